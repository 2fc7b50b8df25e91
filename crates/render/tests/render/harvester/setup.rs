//! Install configs, networks, storage and backups.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_model::Lock;
use serde_json::{Value, json};

use super::{embedded, everything, items, object, text};
use crate::support::{Rendered, edited, example};

fn install(rendered: &Rendered, machine: &str) -> Value {
    rendered.documents(&format!("infrastructure/harvester/{machine}.yaml")).remove(0)
}

#[test]
fn the_first_node_creates_the_cluster_and_the_rest_join_it() {
    let rendered = Rendered::fresh(&example("passthrough"));
    let (first, second) = (install(&rendered, "epyc"), install(&rendered, "mid"));
    assert_eq!(first["install"]["mode"], "create");
    assert_eq!(first["install"]["data_disk"], "/dev/disk/by-id/nvme-EXAMPLE_SN0002");
    assert_eq!(first["install"]["addons"]["harvester_pcidevices_controller"]["enabled"], true);
    assert_eq!(first["install"]["management_interface"].get("vlan_id"), None, "it boots there");
    assert_eq!(second["install"]["mode"], "join");
    assert_eq!(second["server_url"], "https://10.60.1.10:443");
    assert_eq!(first["token"], second["token"]);
    for key in ["vip", "data_disk", "addons"] {
        assert_eq!(second["install"].get(key), None);
    }
}

#[test]
fn management_is_bonded_and_tagged() {
    let bond = ("mgmt: { nics: [enp2s0],", "mgmt: { nics: [enp2s0, enp3s0], bond: 802.3ad,");
    let no_data = ("    data: { nics: [enp3s0], networks: [cluster, storage] }\n", "");
    let config = install(&Rendered::fresh(&edited("homelab", &[bond, no_data])), "ms02-2");
    let management = &config["install"]["management_interface"];
    let macs = json!([{ "hwAddr": "02:00:00:00:02:21" }, { "hwAddr": "02:00:00:00:02:22" }]);
    assert_eq!(management["interfaces"], macs);
    assert_eq!(management["bond_options"]["mode"], "802.3ad");
    assert_eq!(management["vlan_id"], 10);
    assert_eq!(config["install"].get("addons"), None);
}

#[test]
fn each_network_rides_its_uplink_at_the_uplinks_mtu() {
    let lab = everything().replace("networks: [mgmt, platform]", "networks: [mgmt]");
    let lab = lab.replace("networks: [cluster, storage]", "networks: [cluster, storage, platform]");
    let rendered = Rendered::fresh(&lab);
    for (name, expected) in [
        ("mgmt", json!(["mgmt-br", 10, null])),
        ("cluster", json!(["data-br", 40, 9000])),
        ("platform", json!(["data-br", 30, 9000])),
        // No uplink lists it: it is the untagged network of the boot NIC.
        ("services", json!(["mgmt-br", null, null])),
    ] {
        let file = format!("config/networks/{name}");
        let config =
            embedded(&object(&rendered, &file, "NetworkAttachmentDefinition")["spec"]["config"]);
        assert_eq!(json!([config["bridge"], config["vlan"], config["mtu"]]), expected, "{name}");
    }
    let uplink = &object(&rendered, "config/networks/uplinks/data", "VlanConfig")["spec"]["uplink"];
    assert_eq!(uplink["linkAttributes"]["mtu"], 9000);
    assert_eq!(uplink["bondOptions"]["mode"], "802.3ad");
    for absent in ["storage", "vips", "uplinks/mgmt"] {
        let path = format!("clusters/harvester/config/networks/{absent}.yaml");
        assert!(!rendered.repository.files.contains_key(&path), "{path}");
    }
}

fn storage_network(subnet: &str, range: &str) -> Value {
    let edits = [("10.60.65.0/24", subnet), ("10.60.65.10-10.60.65.250", range)];
    let rendered = Rendered::fresh(&edited("passthrough", &edits));
    embedded(&object(&rendered, "config/storage-network", "Setting")["value"])
}

/// The addresses that Harvester counts, once the setting has passed its webhook's rules.
fn usable(setting: &Value) -> BTreeSet<Ipv4Addr> {
    let block = |value: &Value| text(value).parse::<Ipv4Net>().expect("it is a block");
    let range = block(&setting["range"]);
    assert!(range == range.trunc() && range.prefix_len() >= 16, "{setting}");
    let excluded: Vec<_> = items(&setting["exclude"]).iter().map(block).collect();
    for (index, block) in excluded.iter().enumerate() {
        assert!(range.contains(block) && block.prefix_len() > range.prefix_len(), "{setting}");
        assert!(excluded[..index].iter().all(|other| other.broadcast() < block.network()));
    }
    range.hosts().filter(|host| !excluded.iter().any(|block| block.contains(host))).collect()
}

#[test]
fn a_plain_range_becomes_exactly_its_addresses_less_the_gateway() {
    let ends = [1, 2, 3, 10, 63, 64, 127, 128, 129, 250, 253, 254];
    for (first, last) in ends.iter().flat_map(|first| ends.map(|last| (*first, last))) {
        if first < last {
            let range = format!("10.60.65.{first}-10.60.65.{last}");
            let expected = (first.max(2)..=last).map(|host| Ipv4Addr::new(10, 60, 65, host));
            assert_eq!(
                usable(&storage_network("10.60.65.0/24", &range)),
                expected.collect(),
                "{range}"
            );
        }
    }
}

#[test]
fn the_storage_network_says_no_more_than_it_must() {
    let rendered = Rendered::fresh(&example("homelab"));
    assert_eq!(
        embedded(&object(&rendered, "config/storage-network", "Setting")["value"]),
        json!({ "clusterNetwork": "data", "vlan": 60, "range": "10.10.60.0/24", "exclude": ["10.10.60.0/31"] })
    );
}

#[test]
fn a_subnet_wider_than_harvester_takes_is_narrowed() {
    let setting = storage_network("172.16.0.0/12", "172.20.3.1-172.20.3.100");
    assert_eq!(usable(&setting), (1..=100).map(|host| Ipv4Addr::new(172, 20, 3, host)).collect());
}

#[test]
fn the_disk_that_holds_volumes_gets_the_tags_that_a_class_selects() {
    let rendered = Rendered::built(&everything());
    let class = object(&rendered, "config/storage/longhorn-fast", "StorageClass");
    assert_eq!(class["parameters"]["diskSelector"], "ssd");
    for (machine, tags) in [("ms02-1", json!(["ssd", "big"])), ("ms02-2", json!(["ssd"]))] {
        let node = object(&rendered, &format!("config/storage/disks/{machine}"), "Node");
        let key = &rendered.lock.harvester.disks[machine];
        assert_eq!(node["spec"], json!({ "disks": { key: { "tags": tags } } }));
    }
}

#[test]
fn learned_facts_survive_the_lock_file() {
    let lock = Rendered::built(&everything()).lock;
    assert!(!lock.harvester.cards.is_empty());
    assert_eq!(Lock::parse(&lock.to_text()).unwrap(), lock);
}

fn with_vms(numbers: impl IntoIterator<Item = u32>, backup: &str) -> String {
    let mut vms = "  vms:\n".to_owned();
    for number in numbers {
        let vm = "{ cpu: 1, memory: 1Gi, disks: { root: { size: 1Gi } } }";
        writeln!(vms, "    vm-{number}: {vm}").expect("a string takes any text");
    }
    edited("homelab", &[("  vms:\n", &vms), ("backup:\n", &format!("backup:\n  {backup}\n"))])
}

fn schedule(rendered: &Rendered, number: u32) -> Value {
    object(rendered, &format!("vms/standalone/vm-{number}"), "ScheduleVMBackup")
}

#[test]
fn backups_start_ten_minutes_apart_until_the_day_is_full() {
    let rendered = Rendered::fresh(&with_vms(0..145, "hour: 23"));
    let target = embedded(&object(&rendered, "config/backup-target", "Setting")["value"]);
    assert_eq!(target, json!({ "type": "nfs", "endpoint": "nfs://10.10.20.2:/volume1/lab" }));
    let cron = |number| text(&schedule(&rendered, number)["spec"]["cron"]).to_owned();
    assert_eq!([0, 1, 6].map(cron), ["0 23 * * *", "10 23 * * *", "0 0 * * *"]);
    assert_eq!((0..144).map(cron).collect::<BTreeSet<_>>().len(), 144);
    let shares = |number| schedule(&rendered, number).to_string().contains("SkipCronCheck");
    assert_eq!([143, 144].map(shares), [false, true]);
}

#[test]
fn a_backup_keeps_its_time_when_other_vms_come_and_go() {
    let before = Rendered::fresh(&with_vms([1, 2, 3], "hour: 2"));
    let after = Rendered::with(&with_vms([8, 9, 2, 3], "hour: 2"), |lab, lock| {
        *lock = before.lock.clone();
        lock.allocate(lab).unwrap();
    });
    assert_eq!([2, 3].map(|vm| schedule(&before, vm)), [2, 3].map(|vm| schedule(&after, vm)));
    let times = [8, 9, 2, 3].map(|vm| schedule(&after, vm)["spec"]["cron"].to_string());
    assert_eq!(BTreeSet::from(times).len(), 4);
}

#[test]
fn retention_stays_within_what_harvester_admits() {
    for (retain, expected) in [(0, [3, 2]), (3, [3, 2]), (14, [14, 4]), (999, [250, 4])] {
        let spec =
            &schedule(&Rendered::fresh(&with_vms([1], &format!("retain: {retain}"))), 1)["spec"];
        assert_eq!(json!([spec["retain"], spec["maxFailure"]]), json!(expected));
    }
}
