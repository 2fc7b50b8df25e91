//! A cluster that was set up by hand, with the objects that a rehearsal's does not have.

use seedbed_import::{Cluster, Credential, Imported, Inputs, KINDS};
use serde_json::{Value, json};

use crate::support::{assert_sound, filled, open_keys, reason, run};

fn object(kind: &str, name: &str, mut rest: Value) -> Value {
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    rest["kind"] = kind.into();
    rest["metadata"]["name"] = name.into();
    rest["metadata"]["namespace"] = namespace.into();
    rest
}

fn node(name: &str, number: u8, labels: &Value) -> Value {
    let arguments = r#"["server","--cluster-cidr","10.62.0.0/16","--service-cidr","10.63.0.0/16"]"#;
    let rest = json!({
        "apiVersion": "v1",
        "metadata": { "labels": labels, "annotations": { "rke2.io/node-args": arguments } },
        "status": {
            "addresses": [{ "type": "InternalIP", "address": format!("10.4.0.{number}") }],
            "capacity": { "cpu": "12", "memory": "65600000Ki" },
            "nodeInfo": { "osImage": "Harvester v1.8.1" },
        },
    });
    object("Node", name, rest)
}

fn attachment(name: &str, bridge: &str, vlan: u16, subnet: &str) -> Value {
    let short = name.split_once('/').expect("it has a namespace").1;
    let config = json!({
        "cniVersion": "0.3.1", "name": short, "type": "bridge", "bridge": bridge,
        "promiscMode": true, "vlan": vlan, "ipam": {},
    });
    let route = json!({ "mode": "auto", "cidr": format!("{subnet}.0/24"), "gateway": format!("{subnet}.254") });
    let rest = json!({
        "metadata": { "annotations": { "network.harvesterhci.io/route": route.to_string() } },
        "spec": { "config": config.to_string() },
    });
    object("NetworkAttachmentDefinition", name, rest)
}

fn image(name: &str, shown: &str, url: &str, imported: &str) -> Value {
    let rest = json!({
        "spec": { "displayName": shown, "sourceType": "download", "url": url, "retry": 3, "checksum": "" },
        "status": {
            "storageClassName": "lh-1", "size": 5, "virtualSize": 9,
            "conditions": [{ "type": "Imported", "status": imported }],
        },
    });
    object("VirtualMachineImage", name, rest)
}

fn bare() -> Vec<Value> {
    let link = |name, mac: u8, master| json!({ "name": name, "mac": format!("02:00:00:00:0c:{mac:02}"), "masterIndex": master });
    let bond = json!([{ "name": "mgmt-bo", "index": 7 }, { "name": "mgmt-br", "index": 8 }]);
    let nics = json!({
        "a": [link("eno1", 1, 7), link("eno2", 2, 0)],
        "b": [link("eno1", 3, 7), link("eno2", 4, 0)],
    });
    vec![
        node("a", 12, &json!({})),
        node("b", 11, &json!({ "node-role.kubernetes.io/control-plane": "true" })),
        object("ConfigMap", "harvester-system/vip", json!({ "data": { "ip": "10.4.0.10" } })),
        object(
            "Secret",
            "fleet-local/local-rke-state",
            json!({ "data": { "serverToken": "aHVudGVyMg==" } }),
        ),
        object("Setting", "server-version", json!({ "value": "v1.8.2" })),
        object(
            "Setting",
            "ntp-servers",
            json!({ "value": r#"{"ntpServers":["time.example.com"]}"# }),
        ),
        object("ClusterNetwork", "mgmt", json!({})),
        object("LinkMonitor", "nic", json!({ "status": { "linkStatus": nics } })),
        object(
            "LinkMonitor",
            "mgmt",
            json!({ "status": { "linkStatus": { "a": bond, "b": bond } } }),
        ),
    ]
}

fn import(objects: &[Value]) -> Result<Imported, String> {
    let mut cluster = Cluster::default();
    for kind in KINDS {
        let is_of_kind = |it: &&Value| {
            it["kind"] == kind.name
                && (it["apiVersion"].is_null() || it["apiVersion"] == kind.api_version)
                && kind.namespace.is_none_or(|namespace| it["metadata"]["namespace"] == namespace)
        };
        cluster.add(kind, objects.iter().filter(is_of_kind).cloned().collect());
    }
    run(Inputs { harvester: Some(&cluster), ..Inputs::default() })
}

fn with(more: &[Value]) -> Imported {
    import(&[&bare(), more].concat()).expect("it is Harvester")
}

fn caution<'a>(imported: &'a Imported, subject: &str) -> &'a str {
    imported
        .cautions
        .iter()
        .find(|note| note.subject.ends_with(subject))
        .map_or("", |note| &note.message)
}

#[test]
fn the_nodes_and_what_the_installer_was_told_are_read_from_the_cluster() {
    let imported = with(&[
        attachment("default/house", "mgmt-br", 0, "10.4.0"),
        attachment("default/shop", "mgmt-br", 30, "10.4.30"),
    ]);
    let disk = |name| ["path", "size"].map(|key| format!("machines.{name}.disks.system.{key}"));
    let expected =
        [&["networks.house.dns".to_owned(), "boot.address".to_owned()][..], &disk("b"), &disk("a")];
    assert_eq!(open_keys(&imported), expected.concat());
    assert_eq!(imported.left_out, []);
    assert_eq!(imported.credentials[0].0, Credential::HarvesterToken);
    assert_eq!(imported.lock.installs["b"].mac.to_string(), "02:00:00:00:0c:03");
    assert!(caution(&imported, "default/shop").contains("adds Seedbed's annotations"));

    let lab = filled(&imported);
    assert_sound(&lab);
    let harvester = lab.harvester.as_ref().unwrap();
    let first = &harvester.nodes[0].machine;
    assert_eq!((first.name.as_str(), first.boot_nic.name.as_str()), ("b", "eno1"));
    assert_eq!((*first.cpu, first.memory.to_string()), (12, "63Gi".to_owned()));
    assert_eq!(harvester.version.to_string(), "1.8.2");
    assert_eq!(harvester.pod_subnet.to_string(), "10.62.0.0/16");
    assert_eq!(harvester.network.gateway.to_string(), "10.4.0.254");
    assert_eq!(harvester.network.ntp[0].as_str(), "time.example.com");
    assert_eq!(seedbed_render::harvester::attached(&lab, harvester).len(), 2);
}

#[test]
fn the_nics_of_a_bond_share_a_mac_so_their_own_are_left_open() {
    let mut objects = bare();
    let monitor = objects.iter_mut().find(|it| it["metadata"]["name"] == "nic").unwrap();
    for links in monitor["status"]["linkStatus"].as_object_mut().unwrap().values_mut() {
        links[1] = links[0].clone();
        links[1]["name"] = "eno2".into();
    }
    let imported = import(&objects).unwrap();
    for key in
        ["machines.a.nics.eno1.mac", "machines.a.nics.eno2.mac", "harvester.uplinks.mgmt.bond"]
    {
        assert!(open_keys(&imported).contains(&key), "{key}");
    }
    assert_eq!(imported.lock.installs["a"].mac.to_string(), "02:00:00:00:0c:01");
}

#[test]
fn what_up_would_change_is_left_out_with_the_cause() {
    let url = "https://example.com/disk.img";
    let volume =
        json!({ "name": "disk-0", "persistentVolumeClaim": { "claimName": "wiki-disk-0-x7k2p" } });
    let vm = json!({ "spec": { "template": { "spec": { "volumes": [volume] } } } });
    let mut parameters = json!({ "numberOfReplicas": "2", "dataLocality": "disabled", "staleReplicaTimeout": "30", "migratable": "true" });
    let class = |name, parameters: &Value| {
        let rest = json!({ "provisioner": "driver.longhorn.io", "allowVolumeExpansion": true, "reclaimPolicy": "Delete", "parameters": parameters });
        object("StorageClass", name, rest)
    };
    let plain = class("plain", &parameters);
    parameters["encrypted"] = "true".into();
    let storage = r#"{"vlan":50,"clusterNetwork":"mgmt","range":"10.4.50.0/24"}"#;
    let imported = with(&[
        plain,
        class("vault", &parameters),
        image("default/debian", "debian", url, "True"),
        image("default/image-x7k2p", "disk.img", url, "True"),
        image("default/failed", "failed", url, "False"),
        image("default/signed", "signed", &format!("{url}?token=hunter2"), "True"),
        image("team/debian", "debian", url, "True"),
        object("ClusterNetwork", "data", json!({})),
        object("VlanConfig", "data-uplink", json!({ "spec": { "clusterNetwork": "data" } })),
        attachment("default/mgmt", "data-br", 40, "10.4.40"),
        object("VirtualMachine", "default/wiki", vm),
        object("PersistentVolumeClaim", "default/wiki-disk-0-x7k2p", json!({})),
        object("PersistentVolumeClaim", "default/loose", json!({})),
        object("Setting", "storage-network", json!({ "value": storage })),
        object(
            "Setting",
            "backup-target",
            json!({ "value": r#"{"type":"s3","secretAccessKey":"hunter2"}"# }),
        ),
        object("Setting", "overcommit-config", json!({ "value": "{}" })),
        object(
            "Addon",
            "cattle-logging-system/rancher-logging",
            json!({ "spec": { "enabled": true } }),
        ),
        object("IPPool", "pool", json!({})),
        node("c", 13, &json!({ "node-role.harvesterhci.io/witness": "true" })),
    ]);
    let expected = [
        ("StorageClass vault", "`parameters.encrypted`"),
        ("default/image-x7k2p", "`spec.displayName`"),
        ("default/failed", "has not finished"),
        ("default/signed", "holds a credential"),
        ("team/debian", "only the namespace default"),
        ("ClusterNetwork data", "of the same name"),
        ("VlanConfig data-uplink", "is left out"),
        ("default/mgmt", "its cluster network data is left out"),
        ("VirtualMachine default/wiki", "would be wiki-disk-0"),
        ("default/loose", "disks of its VMs"),
        ("storage-network", "`value`"),
        ("backup-target", "only to NFS"),
        ("overcommit-config", "no key"),
        ("rancher-logging", "no key"),
        ("IPPool pool", "no key"),
        ("Node c", "witness"),
    ];
    for (subject, words) in expected {
        assert!(
            reason(&imported, subject).contains(words),
            "{subject}: {}",
            reason(&imported, subject)
        );
    }
    assert_eq!(imported.left_out.len(), expected.len(), "{:#?}", imported.left_out);
    assert!(!imported.lab.contains("hunter2"));
    assert_eq!(imported.lock.harvester.images.keys().collect::<Vec<_>>(), ["debian"]);
    // Under the name `mgmt`, `up` would overwrite the attachment that was left out.
    assert!(caution(&imported, "default/mgmt-2").contains("`up` creates it"));
    let lab = filled(&imported);
    let harvester = lab.harvester.as_ref().unwrap();
    assert_eq!(
        (harvester.storage_classes.len(), harvester.images.len(), lab.networks.len()),
        (1, 1, 1)
    );
}

#[test]
fn the_management_network_is_not_guessed_among_several() {
    let unknown = |name, vlan| {
        let mut attachment = attachment(name, "mgmt-br", vlan, "");
        attachment["metadata"]["annotations"].take();
        attachment
    };
    let imported = with(&[unknown("default/house", 0), unknown("default/shop", 30)]);
    let open = imported.open.iter().find(|open| open.key == "harvester.network").unwrap();
    assert!(open.hint.contains("house, shop"));
}

#[test]
fn a_storage_range_that_starts_at_the_first_address_leaves_the_gateway_open() {
    let value = json!({ "clusterNetwork": "mgmt", "vlan": 50, "range": "10.4.50.0/24", "exclude": ["10.4.50.128/25"] });
    let imported =
        with(&[object("Setting", "storage-network", json!({ "value": format!("{value:#}\n") }))]);
    assert!(imported.lab.contains("10.4.50.1-10.4.50.127"), "{}", imported.lab);
    assert!(open_keys(&imported).contains(&"networks.storage.gateway"));
}

#[test]
fn another_kind_of_cluster_is_refused() {
    assert!(import(&[node("a", 1, &json!({}))]).unwrap_err().contains("not Harvester"));
}
