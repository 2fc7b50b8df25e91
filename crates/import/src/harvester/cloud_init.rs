//! What Seedbed once told a Linux guest at its first boot, read back from the guest's Secret.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use seedbed_model::SshKey;
use serde_json::{Map, Value};

use super::cluster::{Cluster, SECRETS, VMS, name, secret_text};
use crate::File;
use crate::confidential::secret_in;
use crate::draft::Network;
use crate::tree::{self, list, text};

const KEYS: &str = "ssh_authorized_keys";

pub(super) struct CloudInit {
    user_data: Value,
    network_data: Value,
}

impl CloudInit {
    pub(super) fn of(cluster: &Cluster, vm: &Value) -> Option<Self> {
        let secret = cluster.get(SECRETS, &format!("{}-cloud-init", name(vm)))?;
        let read =
            |name| tree::documents(File { name, text: &secret_text(secret, name)? }).ok()?.pop();
        Some(Self { user_data: read("userdata")?, network_data: read("networkdata")? })
    }

    /// The fixed address of a NIC, counted from 0.
    pub(super) fn address(&self, nic: usize) -> Option<Ipv4Net> {
        text(self.ethernet(nic), "/addresses/0").parse().ok()
    }

    /// The value of `cloudInit`: the user data without what Seedbed puts there itself.
    pub(super) fn own(&self, vm: &str, lab_keys: usize) -> Result<Map<String, Value>, String> {
        let mut own = Map::new();
        for (key, value) in self.user_data.as_object().into_iter().flatten() {
            let seedbeds = match key.as_str() {
                "hostname" if value == vm => continue,
                "package_update" if value == true => continue,
                "packages" | "runcmd" => 1,
                KEYS => lab_keys,
                _ => 0,
            };
            match value.as_array().and_then(|items| items.get(seedbeds..)) {
                Some([]) if seedbeds > 0 => {}
                rest => _ = own.insert(key.clone(), rest.map_or(value.clone(), Value::from)),
            }
        }
        match secret_in(&own.clone().into()) {
            Some(name) => Err(format!(
                "`{name}` in its cloud-init data looks like a secret, and lab.yaml holds none"
            )),
            None => Ok(own),
        }
    }

    fn ethernet(&self, nic: usize) -> &Value {
        &self.network_data["ethernets"][format!("nic{nic}")]
    }
}

/// The keys that all of these guests' lists begin with, which become the lab's `sshKeys`.
pub(super) fn common_keys(guests: impl Iterator<Item = CloudInit>) -> Vec<Value> {
    let lists = guests.map(|guest| list(&guest.user_data[KEYS], "").to_vec());
    let common = lists.reduce(|common, keys| {
        common
            .into_iter()
            .zip(keys)
            .take_while(|(one, other)| one == other)
            .map(|it| it.0)
            .collect()
    });
    common.into_iter().flatten().take_while(|key| text(key, "").parse::<SshKey>().is_ok()).collect()
}

/// What guests with fixed addresses were told of each network, by its name.
pub(super) fn networks(cluster: &Cluster) -> BTreeMap<String, Network> {
    let mut networks = BTreeMap::<_, Network>::new();
    for (vm, guest) in cluster.own(VMS).filter_map(|vm| Some((vm, CloudInit::of(cluster, vm)?))) {
        for (nic, attached) in list(vm, "/spec/template/spec/networks").iter().enumerate() {
            let Some((name, address)) = attachment(attached).zip(guest.address(nic)) else {
                continue;
            };
            let servers = list(guest.ethernet(nic), "/nameservers/addresses").iter();
            networks.entry(name.to_owned()).or_default().complete(Network {
                subnet: Some(address.trunc()),
                gateway: text(guest.ethernet(nic), "/routes/0/via").parse().ok(),
                dns: servers.filter_map(|server| text(server, "").parse().ok()).collect(),
                ..Network::default()
            });
        }
    }
    networks
}

/// The attachment of the lab's namespace that an entry of a VM's `networks` names.
pub(super) fn attachment(network: &Value) -> Option<&str> {
    let (namespace, name) = text(network, "/multus/networkName").split_once('/')?;
    (namespace == seedbed_render::harvester::NAMESPACE).then_some(name)
}
