//! etcd's membership calls, through its JSON gateway.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Client;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::config::{Config, authority};
use crate::json::Lenient;
use crate::kubernetes::servers::{Membership, peer_url};
use crate::net::http::{self, Trust};

pub(super) struct Etcd(Client);

impl Etcd {
    pub(super) fn new(config: &Config) -> Result<Self> {
        let authority = authority(config.cluster.at("/etcd/ca"))?;
        let identity = authority.issue("talos", "", &[])?;
        http::client(Trust::Only(&authority.certificate), Some(&identity)).map(Self)
    }

    pub(super) async fn members(&self, server: Ipv4Addr) -> Result<Vec<Value>> {
        Ok(self.call(server, "cluster/member/list", json!({})).await?.items("/members").into())
    }

    pub(super) async fn is_leader(&self) -> Result<bool> {
        let status = self.call(Ipv4Addr::LOCALHOST, "maintenance/status", json!({})).await?;
        Ok(status["leader"] == status["header"]["member_id"])
    }

    pub(super) async fn has_leader(&self, server: Ipv4Addr) -> Result<()> {
        let status = self.call(server, "maintenance/status", json!({})).await?;
        ensure!(!status["leader"].is_null(), "etcdserver: no leader");
        Ok(())
    }

    pub(super) async fn own_id(&self) -> Result<Value> {
        let status = self.call(Ipv4Addr::LOCALHOST, "maintenance/status", json!({})).await?;
        Ok(status.at("/header/member_id").clone())
    }

    /// Returns the name of the new leader, which is empty if this node did not lead.
    pub(super) async fn forfeit_leadership(&self) -> Result<String> {
        let (own, members) = (self.own_id().await?, self.members(Ipv4Addr::LOCALHOST).await?);
        let heir = members.iter().find(|member| member["ID"] != own);
        let heir = heir.context("cannot forfeit leadership, only one member")?;
        if !self.is_leader().await? {
            return Ok(String::new());
        }
        let request = json!({"targetID": heir["ID"]});
        self.call(Ipv4Addr::LOCALHOST, "maintenance/transfer-leadership", request).await?;
        Ok(heir.text("/name").to_owned())
    }

    /// Removes a member, through the first of `servers` that answers.
    pub(super) async fn remove(&self, servers: &[Ipv4Addr], id: &Value) -> Result<()> {
        loop {
            let mut refusal = anyhow!("no member of etcd answers");
            for &server in servers {
                match self.call(server, "cluster/member/remove", json!({"ID": id})).await {
                    Err(error) if error.is::<reqwest::Error>() => {}
                    Err(error) if !error.to_string().contains("member not found") => {
                        refusal = error;
                    }
                    _ => return Ok(()),
                }
            }
            // etcd says so until its members have been connected for some seconds.
            if !refusal.to_string().contains("unhealthy cluster") {
                return Err(refusal);
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// Asks a member to take this node in as a learner.
    pub(super) async fn join(
        &self,
        server: Ipv4Addr,
        name: &str,
        own: Ipv4Addr,
    ) -> Result<Membership> {
        let url = peer_url(own);
        let mut members = self.members(server).await?;
        ensure!(members.iter().all(|member| member["name"] != name), "member already exists");
        if !members.iter().any(|member| member["peerURLs"][0] == url) {
            let added = self
                .call(server, "cluster/member/add", json!({"peerURLs": [url], "isLearner": true}))
                .await?;
            members = added.items("/members").into();
        }
        let entry = |member: &Value| match member.text("/peerURLs/0") {
            peer if peer == url => format!("{name}={peer}"),
            peer => format!("{}={peer}", member.text("/name")),
        };
        Ok(Membership { members: members.iter().map(entry).collect(), joins: true })
    }

    /// Succeeds once this node votes.
    pub(super) async fn promote(&self, server: Ipv4Addr, own: Ipv4Addr) -> Result<()> {
        for member in self.members(server).await? {
            if member["peerURLs"][0] == peer_url(own) && member["isLearner"] == true {
                self.call(server, "cluster/member/promote", json!({"ID": member["ID"]})).await?;
            }
        }
        Ok(())
    }

    async fn call(&self, server: Ipv4Addr, method: &str, request: Value) -> Result<Value> {
        let request = self.0.post(format!("https://{server}:2379/v3/{method}")).json(&request);
        let answer: Value = request.timeout(Duration::from_secs(5)).send().await?.json().await?;
        ensure!(answer["error"].is_null(), "{}", answer.text("/error"));
        Ok(answer)
    }
}
