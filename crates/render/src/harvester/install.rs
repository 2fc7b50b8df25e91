//! The config that Harvester's unattended installer fetches.

use seedbed_model::{
    BondMode, Harvester, HarvesterNode, Item, Lab, Lock, MANAGEMENT_UPLINK, Machine, Version,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::Repository;
use crate::manifest::tidy;
use crate::repository::yaml;

/// The parts of an install config that stay out of the repository.
pub struct InstallSecrets<'a> {
    pub token: &'a str,
    /// For the user `rancher` at the console.
    pub password: &'a str,
    pub iso_url: String,
    pub webhooks: Vec<Webhook>,
}

/// An address that the installer calls when `event` happens.
#[derive(Serialize)]
pub struct Webhook {
    pub event: &'static str,
    pub method: &'static str,
    pub url: String,
}

/// The address of one file of a release, such as `amd64.iso`.
pub fn release_file(version: Version, file: &str) -> String {
    format!("https://releases.rancher.com/harvester/v{version}/harvester-v{version}-{file}")
}

/// The first node does, unless the cluster has since outlived one of its nodes.
pub fn creates_cluster(lock: &Lock, harvester: &Harvester, machine: &Item<Machine>) -> bool {
    harvester.nodes.first().is_some_and(|first| first.machine.is(machine))
        && !lock.clusters.get(crate::argocd::HARVESTER).is_some_and(|built| built.joins)
}

/// The whole config of one node.
pub fn install_config(
    lab: &Lab,
    lock: &Lock,
    harvester: &Harvester,
    node: &HarvesterNode,
    secrets: &InstallSecrets<'_>,
) -> String {
    yaml([config(lab, lock, harvester, node, secrets)])
}

pub(super) fn render(lab: &Lab, lock: &Lock, harvester: &Harvester, repository: &mut Repository) {
    let placeholders = InstallSecrets {
        token: "${harvesterClusterToken}",
        password: "${harvesterNodePassword}",
        iso_url: release_file(*harvester.version, "amd64.iso"),
        webhooks: Vec::new(),
    };
    for node in harvester.nodes.iter() {
        repository.add_yaml(
            format!("infrastructure/harvester/{}.yaml", node.machine.name),
            "An install config. The boot server fills in the two secrets and serves the ISO itself.",
            [config(lab, lock, harvester, node, &placeholders)],
        );
    }
}

fn config(
    lab: &Lab,
    lock: &Lock,
    harvester: &Harvester,
    node: &HarvesterNode,
    secrets: &InstallSecrets<'_>,
) -> Value {
    let (machine, network) = (&node.machine, &harvester.network);
    let creates = creates_cluster(lock, harvester, machine);
    // The tenth address of the service range, as in the installer's default.
    let cluster_dns = harvester.service_subnet.hosts().nth(9);
    let enables_pci = creates && harvester.nodes.iter().any(|node| !node.machine.pci.is_empty());
    tidy(json!({
        "scheme_version": 1,
        "server_url": (!creates).then(|| format!("https://{}:443", harvester.vip)),
        "token": secrets.token,
        "os": {
            "hostname": machine.name.as_str(),
            "password": secrets.password,
            "ssh_authorized_keys": crate::ssh_keys(lab, lock),
            "dns_nameservers": network.dns.iter().map(|server| **server).collect::<Vec<_>>(),
            "ntp_servers": network.ntp.iter().map(|server| server.as_str()).collect::<Vec<_>>(),
        },
        "install": {
            "mode": if creates { "create" } else { "join" },
            "device": machine.system_disk.path.as_str(),
            "data_disk": machine.data_disk().map(|disk| disk.path.as_str()),
            "iso_url": secrets.iso_url,
            "skipchecks": harvester.skip_hardware_checks.then_some(true),
            "management_interface": management_interface(lab, harvester, node),
            "vip": creates.then_some(*harvester.vip),
            "vip_mode": creates.then_some("static"),
            "cluster_pod_cidr": creates.then_some(*harvester.pod_subnet),
            "cluster_service_cidr": creates.then_some(*harvester.service_subnet),
            "cluster_dns": cluster_dns.filter(|_| creates),
            // The default of three would leave every volume of a smaller cluster degraded.
            "harvester": creates.then(|| json!({ "storage_class": { "replica_count": harvester.replicas(None) } })),
            "addons": enables_pci.then(|| json!({ "harvester_pcidevices_controller": { "enabled": true } })),
            "webhooks": secrets.webhooks,
        },
    }))
}

fn management_interface(lab: &Lab, harvester: &Harvester, node: &HarvesterNode) -> Value {
    let network = &harvester.network;
    let nics = harvester.management_nics(&node.machine);
    let mode = harvester
        .uplinks
        .named(MANAGEMENT_UPLINK)
        .map_or(BondMode::ActiveBackup, |uplink| *uplink.bond);
    json!({
        // By MAC alone: the installer looks up whatever name its kernel gave the NIC.
        "interfaces": nics.iter().map(|nic| json!({ "hwAddr": *nic.mac })).collect::<Vec<_>>(),
        "method": "static",
        "ip": *node.address,
        "subnet_mask": network.subnet.netmask(),
        "gateway": *network.gateway,
        "vlan_id": lab.tag(network).map(seedbed_model::Vlan::id),
        "mtu": *network.mtu,
        "bond_options": { "mode": mode.to_string(), "miimon": "100" },
    })
}
