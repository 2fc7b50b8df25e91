//! The calls of Talos's API that take a snapshot of etcd, and found etcd from one. The snapshots
//! are real, and so is what restores them.

use std::fs;
use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use axum::extract::Request;
use prost::Message;

use super::api::{Answer, unknown};
use super::{Install, Node, Standing, grpc};
use crate::kubernetes::servers::{etcdctl, peer_url};
use crate::record::locked;

const UPLOADED: &str = "etcd.snapshot";

impl Node {
    pub(super) async fn snapshot(&self) -> Answer {
        self.control_plane("etcd snapshot")?;
        let take = async {
            let file = format!("{}.db", crate::pki::token());
            etcdctl(&self.machine, &["snapshot".into(), "save".into(), file.clone()]).await?;
            let path = self.machine.files().join(file);
            let bytes = fs::read(&path)?;
            fs::remove_file(path)?;
            Ok(bytes)
        };
        take.await.map_err(|error| unknown(&error))
    }

    pub(super) async fn take_snapshot(&self, request: Request) -> Answer {
        self.control_plane("etcd recover")?;
        let chunks = grpc::receive_all::<grpc::Data>(request).await?;
        let bytes: Vec<_> = chunks.into_iter().map(|chunk| chunk.bytes).collect();
        fs::write(self.machine.files().join(UPLOADED), bytes.concat())?;
        Ok(Vec::new())
    }

    /// Makes etcd's data folder from the snapshot that was uploaded.
    pub(super) async fn recover(&self, name: &str, address: Ipv4Addr) -> Result<()> {
        ensure!(self.machine.files().join(UPLOADED).exists(), "no snapshot was uploaded");
        let url = peer_url(address);
        let flags = [
            "snapshot".into(),
            "restore".into(),
            UPLOADED.into(),
            "--data-dir=etcd".into(),
            format!("--name={name}"),
            format!("--initial-cluster={name}={url}"),
            format!("--initial-advertise-peer-urls={url}"),
        ];
        etcdctl(&self.machine, &flags).await?;
        self.machine.console.say("recovered etcd from a snapshot");
        Ok(fs::remove_file(self.machine.files().join(UPLOADED))?)
    }

    /// Only etcd is listed.
    pub(super) fn services(&self, install: &Install) -> Vec<u8> {
        let state = match (
            *self.has_time.borrow(),
            *self.standing.borrow(),
            locked(&install.membership).is_some(),
        ) {
            (false, ..) => "Waiting",
            (_, Standing::Gone, _) => "Finished",
            (.., true) => "Running",
            (.., false) => "Preparing",
        };
        let etcd = grpc::ServiceInfo {
            id: "etcd".into(),
            state: state.into(),
            events: Some(()),
            health: Some(()),
        };
        let services = self.config().is_control_plane().then_some(etcd).into_iter().collect();
        grpc::ServiceList { services }.encode_to_vec()
    }
}
