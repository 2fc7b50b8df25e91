//! The calls of Talos's API that found etcd, list its members and take a node out of it.

use std::fs;
use std::net::Ipv4Addr;
use std::time::Duration;

use prost::Message;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use super::api::{Answer, unknown};
use super::etcd::Etcd;
use super::{Install, Node, Standing, grpc};
use crate::json::Lenient;
use crate::kubernetes::servers::Membership;
use crate::record::locked;

impl Node {
    /// Like the real one, this looks only at its own node: a second node would found a second cluster.
    pub(super) async fn bootstrap(
        &self,
        install: &Install,
        request: grpc::BootstrapRequest,
    ) -> Answer {
        let config = self.config();
        if !config.is_control_plane() {
            return Err(Status::failed_precondition(
                "bootstrap can only be performed on a control plane node",
            ));
        }
        if timeout(Duration::from_secs(5), self.has_time.subscribe().wait_for(|has| *has))
            .await
            .is_err()
        {
            return Err(Status::failed_precondition("time is not in sync yet"));
        }
        let Some(&address) = self.machine.ports.addresses().first() else {
            return Err(Status::failed_precondition("bootstrap is not available yet"));
        };
        let name = config.node_name(address);
        if locked(&install.membership).is_some() || self.machine.files().join("etcd").exists() {
            return Err(Status::already_exists("etcd data directory is not empty"));
        }
        if request.recover_etcd {
            self.recover(&name, address).await.map_err(|error| unknown(&error))?;
        }
        *locked(&install.membership) = Some(Membership::founder(&name, address));
        self.machine.console.say("bootstrap request received");
        let world = &self.machine.world;
        world.record.count_bootstrap(&world.discovery.cluster(&config));
        Ok(Vec::new())
    }

    pub(super) async fn etcd_members(&self) -> Answer {
        let etcd = self.etcd("member list")?;
        // Talos's etcd client waits for a server for as long as its caller does.
        let give_up = Instant::now() + Duration::from_secs(15);
        let members = loop {
            match etcd.members(Ipv4Addr::LOCALHOST).await {
                Ok(members) => break members,
                Err(_) if Instant::now() > give_up => {
                    return Err(Status::cancelled("context canceled"));
                }
                Err(error) if !error.is::<reqwest::Error>() => return Err(unknown(&error)),
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        };
        etcd.has_leader(Ipv4Addr::LOCALHOST).await.map_err(|error| unknown(&error))?;
        let member = |member: &Value| grpc::EtcdMember {
            id: member.text("/ID").parse().unwrap_or_default(),
            hostname: member.text("/name").into(),
            peer_urls: member.texts("/peerURLs").map(String::from).collect(),
            client_urls: member.texts("/clientURLs").map(String::from).collect(),
            is_learner: member["isLearner"] == true,
        };
        let legacy_members = members.iter().map(|member| member.text("/name").into()).collect();
        Ok(grpc::EtcdMembers { legacy_members, members: members.iter().map(member).collect() }
            .encode_to_vec())
    }

    pub(super) async fn forfeit_leadership(&self) -> Answer {
        let moved = self.etcd("etcd forfeit leadership")?.forfeit_leadership().await;
        let member =
            moved.map_err(|error| unknown(&error.context("failed to forfeit leadership")))?;
        Ok(grpc::EtcdForfeitLeadership { member }.encode_to_vec())
    }

    pub(super) async fn leave_etcd(&self, install: &Install) -> Answer {
        let etcd = self.etcd("etcd leave")?;
        let failed = |error: anyhow::Error| unknown(&error.context("failed to leave cluster"));
        let own = etcd.own_id().await.map_err(failed)?;
        let address = self.machine.ports.addresses().first().copied();
        let peers = self
            .machine
            .world
            .discovery
            .peers(&self.config(), address.unwrap_or(Ipv4Addr::LOCALHOST));
        self.standing.send_replace(Standing::Leaving);
        // Through a peer first, since a member that removes itself may stop before it answers.
        let servers: Vec<_> = peers.into_iter().chain([Ipv4Addr::LOCALHOST]).collect();
        if let Err(error) = etcd.remove(&servers, &own).await {
            self.standing.send_replace(Standing::Staying);
            return Err(failed(error));
        }
        self.standing.send_replace(Standing::Gone);
        *locked(&install.membership) = None;
        fs::remove_dir_all(self.machine.files().join("etcd"))
            .map_err(|error| failed(error.into()))?;
        self.machine.console.say("left etcd, and removed its data");
        Ok(Vec::new())
    }

    pub(super) async fn remove_member(&self, request: grpc::EtcdRemoveMemberByIdRequest) -> Answer {
        let (etcd, id) = (self.etcd("etcd remove member")?, request.member_id.to_string().into());
        let removed = etcd.remove(&[Ipv4Addr::LOCALHOST], &id).await;
        removed.map_err(|error| unknown(&error.context("failed to remove member")))?;
        self.machine.console.say(format_args!("removed etcd member {:x}", request.member_id));
        Ok(Vec::new())
    }

    fn etcd(&self, call: &str) -> Result<Etcd, Status> {
        Etcd::new(&*self.control_plane(call)?).map_err(|error| unknown(&error))
    }
}
