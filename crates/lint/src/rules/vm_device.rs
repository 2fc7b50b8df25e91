//! A VM's disks and interfaces, and the volumes and networks behind them.

use std::collections::{HashMap, HashSet};

use seedbed_source::{Rule, Severity, closest};

use super::vm_start::VMS;
use super::{Check, Findings, repeats, vm};
use crate::cluster::Cluster;
use crate::object::{Kind, Object};
use crate::value::Value;

pub(super) const CHECKS: &[Check] = &[
    UNPAIRED_VM_DEVICE,
    UNATTACHED_VOLUME,
    DUPLICATE_VM_DEVICE,
    DUPLICATE_BOOT_ORDER,
    INVALID_VM_DISK,
    INVALID_VM_INTERFACE,
];

const DISKS: &str = "domain.devices.disks";
const INTERFACES: &str = "domain.devices.interfaces";

/// The items of a list by name.
pub(super) fn by_name<'a>(vm: &'a Object, list: &str) -> HashMap<&'a str, Value<'a>> {
    let items = vm.instance().get(list).items();
    items.filter_map(|item| Some((item.key("name").written()?, item))).collect()
}

const UNPAIRED_VM_DEVICE: Check = Check {
    rule: Rule {
        name: "unpaired-vm-device",
        severity: Severity::Error,
        explanation: "Finds a disk with no volume, an interface with no network, a network with \
            no interface, or a data volume that is not used.\n\n\
            They are paired by name, and KubeVirt refuses the VM. Since Harvester 1.8 a CD \
            drive on the SATA bus may be empty.",
        bad: vm!(
            devices: "          disks: [{name: root}]\n",
            spec: "      volumes: [{name: boot, emptyDisk: {capacity: 1Gi}}]\n"
        ),
        good: vm!(
            devices: "          disks: [{name: root}]\n",
            spec: "      volumes: [{name: root, emptyDisk: {capacity: 1Gi}}]\n"
        ),
    },
    kinds: VMS,
    run: unpaired_vm_device,
};

fn unpaired_vm_device(vm: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    for (list, what, partners, partner) in [
        (DISKS, "disk", "volumes", "volume"),
        (INTERFACES, "interface", "networks", "network"),
        ("networks", "network", INTERFACES, "interface"),
    ] {
        let (ours, theirs) = (by_name(vm, list), by_name(vm, partners));
        let mut spare: Vec<_> =
            theirs.keys().copied().filter(|name| !ours.contains_key(name)).collect();
        spare.sort_unstable();
        spare.truncate(20);
        for item in vm.instance().get(list).items() {
            let name = item.key("name");
            let may_be_empty =
                item.get("cdrom.bus").is("sata") && cluster.version.allows_empty_cd_drives();
            let Some(text) = name.text().filter(|text| !theirs.contains_key(text) && !may_be_empty)
            else {
                continue;
            };
            let help = match closest(text, spare.iter().copied()).or(spare.first().copied()) {
                Some(other) => {
                    format!("give it and the {partner} `{other}` one name, or add its own")
                }
                None => format!("add an item named `{text}` to `{partners}`"),
            };
            out.at(name.span, format!("{what} `{text}` has no {partner} of that name")).help(help);
        }
    }
    let volumes = vm.instance().key("volumes").items();
    let sources = volumes
        .flat_map(|it| [it.get("dataVolume.name"), it.get("persistentVolumeClaim.claimName")]);
    let used: HashSet<_> = sources.filter_map(Value::written).collect();
    for name in vm.get("spec.dataVolumeTemplates").items().map(|item| item.get("metadata.name")) {
        if let Some(text) = name.text().filter(|text| !used.contains(text)) {
            out.at(name.span, format!("no volume uses the data volume `{text}`"))
                .help(format!("add a volume with `dataVolume: {{name: {text}}}`"));
        }
    }
}

const UNATTACHED_VOLUME: Check = Check {
    rule: Rule {
        name: "unattached-volume",
        severity: Severity::Warning,
        explanation: "Finds a VM's volume that no disk or filesystem presents to the guest.\n\n\
            KubeVirt makes up a disk for it when a VM starts, with no boot order and a default \
            bus, and refuses an instance that is created directly.",
        bad: vm!(spec: "      volumes: [{name: scratch, emptyDisk: {capacity: 1Gi}}]\n"),
        good: vm!(
            devices: "          disks: [{name: scratch}]\n",
            spec: "      volumes: [{name: scratch, emptyDisk: {capacity: 1Gi}}]\n"
        ),
    },
    kinds: VMS,
    run: unattached_volume,
};

fn unattached_volume(vm: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let (disks, filesystems) = (by_name(vm, DISKS), by_name(vm, "domain.devices.filesystems"));
    let note = match vm.kind {
        Kind::Vm => "KubeVirt makes up a disk for it, with no boot order and a default bus",
        _ => "KubeVirt refuses the instance",
    };
    for volume in vm.instance().key("volumes").items().filter(|it| !it.key("memoryDump").exists()) {
        let name = volume.key("name");
        let unused = |text: &&str| !disks.contains_key(text) && !filesystems.contains_key(text);
        if let Some(text) = name.text().filter(unused) {
            out.at(name.span, format!("volume `{text}` has no disk"))
                .note(note)
                .help(format!("add `{{name: {text}, disk: {{bus: virtio}}}}` to `{DISKS}`"));
        }
    }
}

const DUPLICATE_VM_DEVICE: Check = Check {
    rule: Rule {
        name: "duplicate-vm-device",
        severity: Severity::Error,
        explanation: "Finds two disks, volumes, interfaces or networks of a VM with one name, \
            or a second of something that a VM has only one of.\n\n\
            KubeVirt refuses the VM.",
        bad: vm!(
            devices: "          interfaces: [{name: nic, masquerade: {}}, {name: nic, masquerade: {}}]\n",
            spec: "      networks: [{name: nic, pod: {}}]\n"
        ),
        good: vm!(
            devices: "          interfaces: [{name: nic, masquerade: {}}]\n",
            spec: "      networks: [{name: nic, pod: {}}]\n"
        ),
    },
    kinds: VMS,
    run: duplicate_vm_device,
};

fn duplicate_vm_device(vm: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let items = |list| vm.instance().get(list).items();
    for list in [DISKS, INTERFACES, "volumes", "networks"] {
        for (first, again) in repeats(items(list).map(|item| item.key("name")), Value::text) {
            out.at(again.span, format!("{} is in `{list}` twice", again.describe()))
                .related(first.span, "first here")
                .help("rename or remove one of them");
        }
    }
    let is_default =
        |network: Value<'_>| network.key("pod").exists() || network.get("multus.default").is_true();
    let defaults = repeats(items("networks"), |network| is_default(network).then_some(()));
    for (first, again) in defaults {
        out.at(again.span, "a VM has only one pod network or default Multus network")
            .related(first.span, "the first")
            .help("make this one a `multus` network without `default`");
    }
    for source in ["serviceAccount", "downwardMetrics", "memoryDump"] {
        let sources = items("volumes").map(|volume| volume.key(source));
        for (first, again) in repeats(sources, |value| value.exists().then_some(())) {
            out.at(again.span, format!("a VM has only one `{source}` volume"))
                .related(first.span, "the first")
                .help("remove one of them");
        }
    }
}

const DUPLICATE_BOOT_ORDER: Check = Check {
    rule: Rule {
        name: "duplicate-boot-order",
        severity: Severity::Error,
        explanation: "Finds two devices of a VM with one `bootOrder`.\n\n\
            Disks and interfaces share the numbers, and KubeVirt refuses the VM.",
        bad: vm!(
            devices: "          disks: [{name: root, bootOrder: 1}]\n"
                "          interfaces: [{name: nic, bootOrder: 1, bridge: {}}]\n",
            spec: "      volumes: [{name: root, emptyDisk: {capacity: 1Gi}}]\n"
                "      networks: [{name: nic, pod: {}}]\n"
        ),
        good: vm!(
            devices: "          disks: [{name: root, bootOrder: 1}]\n"
                "          interfaces: [{name: nic, bootOrder: 2, bridge: {}}]\n",
            spec: "      volumes: [{name: root, emptyDisk: {capacity: 1Gi}}]\n"
                "      networks: [{name: nic, pod: {}}]\n"
        ),
    },
    kinds: VMS,
    run: duplicate_boot_order,
};

fn duplicate_boot_order(vm: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let devices = vm.instance().get(DISKS).items().chain(vm.instance().get(INTERFACES).items());
    let orders = devices.map(|device| device.key("bootOrder"));
    let mut free = orders.clone().filter_map(Value::integer).max().unwrap_or(0);
    for (first, again) in repeats(orders, Value::integer) {
        free = free.saturating_add(1);
        out.at(again.span, format!("two devices have boot order {}", again.describe()))
            .related(first.span, "the other")
            .help(format!("use {free}, which is free"));
    }
}

const INVALID_VM_DISK: Check = Check {
    rule: Rule {
        name: "invalid-vm-disk",
        severity: Severity::Error,
        explanation: "Finds a disk with an option that its bus or its volume does not support.\n\n\
            KubeVirt or Harvester refuses the VM.",
        bad: vm!(
            devices: "          disks: [{name: root, dedicatedIOThread: true, disk: {bus: sata}}]\n",
            spec: "      volumes: [{name: root, emptyDisk: {capacity: 1Gi}}]\n"
        ),
        good: vm!(
            devices: "          disks: [{name: root, dedicatedIOThread: true, disk: {bus: virtio}}]\n",
            spec: "      volumes: [{name: root, emptyDisk: {capacity: 1Gi}}]\n"
        ),
    },
    kinds: VMS,
    run: invalid_vm_disk,
};

fn invalid_vm_disk(vm: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let volumes = by_name(vm, "volumes");
    for disk in vm.instance().get(DISKS).items() {
        let buses = ["disk.bus", "cdrom.bus", "lun.bus"].map(|path| disk.get(path));
        let bus = buses.into_iter().find(|bus| bus.text().is_some());
        if let Some(bus) = bus {
            let (thread, address) = (disk.key("dedicatedIOThread"), disk.get("disk.pciAddress"));
            let read_only = disk.get("disk.readonly");
            for (option, barred, what) in [
                (thread, thread.is_true() && !bus.is("virtio"), "its own I/O thread"),
                (address, address.is_filled() && !bus.is("virtio"), "a PCI address"),
                (read_only, read_only.is_true() && bus.is("sata"), "`readonly`"),
            ] {
                if barred {
                    out.at(
                        option.span,
                        format!("a disk on bus {} cannot have {what}", bus.describe()),
                    )
                    .related(bus.span, "its bus")
                    .help("remove this, or make it a `disk` with `bus: virtio`");
                }
            }
        }
        let Some(volume) = disk.key("name").text().and_then(|name| volumes.get(name)) else {
            continue;
        };
        let claim = volume.key("persistentVolumeClaim");
        if disk.key("lun").exists() && !claim.exists() && !volume.key("dataVolume").exists() {
            out.at(disk.key("lun").span, "a LUN must be backed by a claim or a data volume")
                .related(volume.span, "its volume")
                .help("write `disk` in place of `lun`");
        }
        let swappable =
            claim.key("hotpluggable").is_true() && cluster.version.allows_empty_cd_drives();
        if swappable && disk.key("cdrom").exists() && !disk.get("cdrom.bus").is("sata") {
            out.at(
                disk.get("cdrom.bus").span,
                "a CD drive whose disc can be changed must be on SATA",
            )
            .related(claim.key("hotpluggable").span, "it can be changed")
            .help("write `bus: sata`");
        }
    }
}

const INVALID_VM_INTERFACE: Check = Check {
    rule: Rule {
        name: "invalid-vm-interface",
        severity: Severity::Error,
        explanation: "Finds an interface whose binding does not fit its network or its state.\n\n\
            KubeVirt refuses the VM. `masquerade` is only for the pod network; a VLAN takes \
            `bridge`.",
        bad: vm!(
            devices: "          interfaces: [{name: nic, masquerade: {}}]\n",
            spec: "      networks: [{name: nic, multus: {networkName: default/lan}}]\n"
        ),
        good: vm!(
            devices: "          interfaces: [{name: nic, masquerade: {}}]\n",
            spec: "      networks: [{name: nic, pod: {}}]\n"
        ),
    },
    kinds: VMS,
    run: invalid_vm_interface,
};

fn invalid_vm_interface(vm: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let networks = by_name(vm, "networks");
    for interface in vm.instance().get(INTERFACES).items() {
        let has = |key| interface.key(key).exists();
        let network = interface.key("name").text().and_then(|name| networks.get(name));
        if let Some(multus) = network.map(|network| network.key("multus"))
            && multus.exists()
            && has("masquerade")
        {
            out.at(interface.key("masquerade").span, "`masquerade` works only on the pod network")
                .related(multus.span, "not the pod network")
                .help("write `bridge: {}`");
        }
        for gone in ["slirp", "macvtap", "passt"].into_iter().filter(|key| has(key)) {
            out.at(
                interface.key(gone).span,
                format!("KubeVirt no longer has the `{gone}` binding"),
            )
            .help("write `bridge: {}`");
        }
        if has("binding") && (has("masquerade") || has("sriov")) {
            out.at(interface.key("binding").span, "an interface has one binding")
                .help("remove `binding`, or the other");
        }
        let state = interface.key("state");
        let link_state = state.is("up") || state.is("down");
        if state.is("absent") && (has("masquerade") || has("sriov")) || link_state && has("sriov") {
            out.at(
                state.span,
                format!("this binding does not support the state {}", state.describe()),
            )
            .help("remove `state`");
        }
    }
}
