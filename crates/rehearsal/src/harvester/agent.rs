//! What runs on every node: Longhorn's manager, the network agent and the PCI controller.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{STORAGE_NODES, UPLINK_STATUSES, UPLINKS, host, pci};
use crate::json::Lenient;
use crate::kubernetes::Api;
use crate::machine::Machine;
use crate::pki;

pub(super) struct Agent<'a> {
    pub api: &'a Api,
    pub machine: &'a Machine,
    pub node: &'a str,
    pub boot: &'a str,
    pub management_nic: usize,
}

impl Agent<'_> {
    /// Runs for ever.
    pub(super) async fn run(&self) {
        let (api, console) = (self.api, &self.machine.console);
        let mut changes = api.changes(&[UPLINKS]);
        while let Err(error) = self.add_disk().await {
            console.say_once(error.context("longhorn-manager"));
            changes.next().await;
        }
        let uplinks = async {
            loop {
                if let Err(error) = self.raise_uplinks().await {
                    console.say_once(error.context("harvester-network-controller"));
                }
                changes.next().await;
            }
        };
        tokio::join!(uplinks, pci::run(self), host::run(self));
    }

    async fn add_disk(&self) -> Result<()> {
        let node = json!({
            "apiVersion": "longhorn.io/v1beta2",
            "kind": "Node",
            "metadata": {"name": self.node},
            "spec": {"name": self.node, "allowScheduling": true, "disks": {
                format!("default-disk-{}", &pki::token()[..12]): {
                    "path": "/var/lib/harvester/defaultdisk", "diskType": "filesystem", "allowScheduling": true, "tags": [],
                },
            }},
        });
        self.api.create(STORAGE_NODES, node).await?;
        let path = format!("{STORAGE_NODES}/{}", self.node);
        let node = self.api.get(&path).await?.unwrap_or_default();
        let well = json!(["Ready", "Schedulable"].map(|it| json!({"type": it, "status": "True"})));
        let keys = node.at("/spec/disks").as_object().into_iter().flat_map(|disks| disks.keys());
        let disks: Value = keys.map(|key| (key, json!({"conditions": well}))).collect();
        let status = json!({"status": {"conditions": well, "diskStatus": disks}});
        self.api.update(&format!("{path}/status"), &node, &status).await.map(drop)
    }

    async fn raise_uplinks(&self) -> Result<()> {
        let mut bonded = vec![self.management_nic];
        for uplink in self.api.list(UPLINKS).await? {
            let ready = match self.bond(&uplink, &mut bonded) {
                Ok(()) => json!({"type": "ready", "status": "True"}),
                Err(error) => {
                    json!({"type": "ready", "status": "False", "message": error.to_string()})
                }
            };
            let (name, network) =
                (format!("{}-{}", uplink.name(), self.node), uplink.text("/spec/clusterNetwork"));
            let status = json!({
                "apiVersion": "network.harvesterhci.io/v1beta1",
                "kind": "VlanStatus",
                "metadata": {"name": name},
                "status": {
                    "clusterNetwork": network, "linkMonitor": network, "vlanConfig": uplink.name(), "node": self.node,
                    "conditions": [ready],
                },
            });
            let path = format!("{UPLINK_STATUSES}/{name}");
            match self.api.get(&path).await? {
                Some(seen) => _ = self.api.update(&path, &seen, &status).await?,
                None => self.api.create(UPLINK_STATUSES, status).await?,
            }
        }
        Ok(())
    }

    fn bond(&self, uplink: &Value, bonded: &mut Vec<usize>) -> Result<()> {
        for name in uplink.texts("/spec/uplink/nics") {
            let Some(nic) = self.machine.hardware.nic_named(name) else {
                bail!("get link {name} failed: Link not found")
            };
            ensure!(!bonded.contains(&nic), "{name} has been enslaved by another link");
            bonded.push(nic);
        }
        Ok(())
    }
}
