//! VMs, their disks and their cards.

use seedbed_model::{Lock, PciFacts};
use serde_json::{Value, json};

use super::{everything, items, object, text};
use crate::support::{Rendered, documents, edited, example};

fn spec(rendered: &Rendered, vm: &str) -> Value {
    object(rendered, &format!("vms/{vm}"), "VirtualMachine")["spec"]["template"]["spec"].take()
}

fn column(list: &Value, key: &str) -> Value {
    items(list).iter().map(|item| item[key].clone()).collect()
}

#[test]
fn linux_gets_its_addresses_and_the_users_cloud_config() {
    let rendered = Rendered::built(&everything());
    let secret = object(&rendered, "vms/standalone/relay", "Secret");
    let user_data = text(&secret["stringData"]["userdata"]);
    assert!(user_data.starts_with("#cloud-config\n"));
    let user_data = &documents(user_data)[0];
    assert_eq!(user_data["ssh_authorized_keys"], json!([rendered.lock.ssh_key]));
    assert_eq!(user_data["packages"], json!(["qemu-guest-agent", "nginx"]));
    assert_eq!((&user_data["package_update"], &user_data["users"]), (&json!(false), &json!([])));

    let ethernets = &documents(text(&secret["stringData"]["networkdata"]))[0]["ethernets"];
    let (first, second) = (&ethernets["nic0"], &ethernets["nic1"]);
    assert_eq!(first["addresses"], json!(["10.10.30.50/24"]));
    assert_eq!(first["routes"][0]["via"], "10.10.30.1");
    assert_eq!(json!([second["dhcp4"], second["mtu"]]), json!([true, 9000]));
    assert_eq!(second["dhcp4-overrides"]["use-routes"], false);
    assert_eq!(
        column(
            &spec(&rendered, "standalone/relay")["domain"]["devices"]["interfaces"],
            "macAddress"
        ),
        json!(["52:54:00:12:34:56", second["match"]["macaddress"]])
    );
    assert!(
        !rendered.text("clusters/harvester/vms/standalone/relay.yaml").contains("ScheduleVMBackup")
    );
}

#[test]
fn windows_can_be_installed_with_no_driver_of_its_own() {
    let rendered = Rendered::built(&example("passthrough"));
    let vm = object(&rendered, "vms/standalone/gaming", "VirtualMachine");
    assert_eq!(vm["spec"]["runStrategy"], "Halted");
    let domain = &vm["spec"]["template"]["spec"]["domain"];
    assert_eq!(
        domain["devices"]["disks"],
        json!([
            { "name": "root", "bootOrder": 1, "disk": { "bus": "sata" } },
            { "name": "installer", "bootOrder": 2, "cdrom": { "bus": "sata" } },
            { "name": "drivers", "cdrom": { "bus": "sata" } },
        ])
    );
    assert_eq!(domain["devices"]["interfaces"][0]["model"], "e1000");
    assert_eq!(domain["features"]["hyperv"]["spinlocks"]["spinlocks"], 8191);
    assert_eq!(domain["firmware"]["bootloader"]["efi"]["secureBoot"], false);
    assert_eq!(spec(&rendered, "standalone/nas")["domain"].get("firmware"), None);
}

#[test]
fn sizes_are_fit_for_kubevirt_and_longhorn() {
    for (written, memory, disk) in [
        ("4Gi", "4Gi", "4Gi"),
        ("4GB", "3816Mi", "4G"),
        ("1TB", "953676Mi", "1T"),
        ("4097Mi", "4098Mi", "4097Mi"),
        // Smaller than the image, which Longhorn would refuse for ever.
        ("1.5Gi", "1536Mi", "3Gi"),
    ] {
        let edits = [format!("memory: {written}"), format!("size: {written}")];
        let lab = edited("minimal", &[("size: 20Gi", &edits[1]), ("memory: 4Gi", &edits[0])]);
        let rendered = Rendered::built(&lab);
        let limits = &spec(&rendered, "standalone/sandbox")["domain"]["resources"]["limits"];
        let claim = object(&rendered, "vms/standalone/sandbox", "PersistentVolumeClaim");
        assert_eq!(limits["memory"], memory);
        assert_eq!(claim["spec"]["resources"]["requests"]["storage"], disk);
    }
}

fn passthrough(edits: &[(&str, &str)], change: impl FnOnce(&mut Lock)) -> Rendered {
    let facts = Rendered::built(&example("passthrough")).lock;
    Rendered::with(&edited("passthrough", edits), |_, lock| {
        *lock = facts;
        change(lock);
    })
}

#[test]
fn a_card_goes_with_its_whole_iommu_group() {
    let rendered = passthrough(&[], |lock| {
        let group = lock.harvester.cards.get_mut("epyc/gpu").unwrap();
        let (name, id, address) =
            ("epyc-000041002".into(), "10de:1ada".into(), "0000:41:00.2".into());
        group.push(PciFacts { name, id, address, ..group[0].clone() });
    });
    let group = &rendered.lock.harvester.cards["epyc/gpu"];
    let vm = spec(&rendered, "standalone/gaming");
    let expected =
        group.iter().map(|it| json!({ "name": it.name, "deviceName": it.resource_name }));
    assert_eq!(vm["domain"]["devices"]["hostDevices"], expected.collect::<Value>());
    assert_eq!(vm["nodeSelector"], json!({ "kubernetes.io/hostname": "epyc" }));
    let claims = rendered.documents("clusters/harvester/config/devices/epyc/gpu.yaml");
    assert_eq!(claims.len(), 3);
    for (claim, device) in claims.iter().zip(group) {
        let owner = &claim["metadata"]["ownerReferences"][0];
        assert_eq!(
            json!([owner["kind"], owner["name"], owner["uid"]]),
            json!(["PCIDevice", device.name, device.uid])
        );
        assert_eq!(claim["spec"]["address"], device.address);
    }
}

#[test]
fn cards_that_share_a_group_are_claimed_and_listed_once() {
    let rendered = passthrough(&[("[epyc/gpu]", "[epyc/gpu, epyc/hba]")], |lock| {
        let all: Vec<_> = lock.harvester.cards.values().flatten().cloned().collect();
        lock.harvester.cards.values_mut().for_each(|group| group.clone_from(&all));
    });
    let claims = rendered.manifests().into_iter().filter(|(_, it)| it["kind"] == "PCIDeviceClaim");
    assert_eq!(claims.count(), 3);
    assert_eq!(
        items(&spec(&rendered, "standalone/gaming")["domain"]["devices"]["hostDevices"]).len(),
        3
    );
}

#[test]
fn a_replaced_card_waits_to_be_found_again() {
    let rendered = passthrough(&[("1000:0097", "1000:00c4")], |_| {});
    let awaited: Vec<_> = rendered.repository.deferred.iter().map(|file| &file.awaits).collect();
    assert_eq!(awaited, ["the PCI devices of card epyc/hba"; 2]);
}

#[test]
fn platform_nodes_keep_apart_and_clone_talos() {
    let rendered = Rendered::built(&example("homelab"));
    let vm = object(&rendered, "vms/platform/platform-cp-2", "VirtualMachine");
    let other = object(&rendered, "vms/platform/platform-cp-3", "VirtualMachine");
    let vm = &vm["spec"]["template"]["spec"];
    let term =
        &vm["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"][0];
    let selector = term["podAffinityTerm"]["labelSelector"]["matchLabels"].as_object().unwrap();
    let labels = &other["spec"]["template"]["metadata"]["labels"];
    assert!(!selector.is_empty() && selector.iter().all(|(key, value)| labels[key] == *value));
    assert_eq!(
        vm["volumes"][1]["cloudInitNoCloud"],
        json!({ "secretRef": { "name": "platform-cp-2-talos" } })
    );

    let claim = object(&rendered, "vms/platform/platform-cp-2", "PersistentVolumeClaim");
    let image = text(&claim["metadata"]["annotations"]["harvesterhci.io/imageId"]);
    let image =
        object(&rendered, &image.replace("default", "config/images"), "VirtualMachineImage");
    assert!(text(&image["spec"]["url"]).ends_with("/v1.12.6/nocloud-amd64.qcow2"));
    let mac = text(&vm["domain"]["devices"]["interfaces"][0]["macAddress"]);
    assert!(rendered.text("infrastructure/talos/nodes/platform-cp-2.yaml").contains(mac));
}

#[test]
fn a_node_netboots_from_the_boot_network_while_its_disk_is_blank() {
    let rendered = Rendered::fresh(&everything());
    let vm = spec(&rendered, "platform/platform-worker");
    let (devices, lock) = (&vm["domain"]["devices"], &rendered.lock);
    assert_eq!(column(&devices["disks"], "bootOrder"), json!([1]));
    assert_eq!(column(&devices["interfaces"], "bootOrder"), json!([null, 2]));
    assert_eq!(vm["networks"][1]["multus"]["networkName"], "default/services");
    let macs = [lock.node_mac("platform-worker"), lock.node_boot_mac("platform-worker")];
    assert_ne!(macs[0], macs[1]);
    assert_eq!(column(&devices["interfaces"], "macAddress"), json!(macs));
    let address = lock.node_boot_address("platform-worker").unwrap();
    assert!(rendered.lab.boot.network.subnet.contains(&address));

    let node = "    two: { vm: { cpu: 2, memory: 4Gi, disk: 20Gi, install: netboot }, address: 192.168.177.11 }\n\nharvester:";
    let flat =
        spec(&Rendered::fresh(&edited("minimal", &[("\nharvester:", node)])), "platform/two");
    assert_eq!(column(&flat["domain"]["devices"]["interfaces"], "bootOrder"), json!([2]));
}
