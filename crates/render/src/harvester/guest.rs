//! A VirtualMachine and the claims of its disks, put together device by device.

use seedbed_model::{Firmware, Item, Lock, Mac, Network, PciFacts, Size};
use serde_json::{Map, Value, json};

use super::storage::DEFAULT_CLASS;
use super::{NAMESPACE, Wave, image_facts};
use crate::manifest::Manifest;

/// A VM's memory as a quantity. A decimal size such as 4GB is not a whole number of pages, and
/// KubeVirt resizes only memory that is a multiple of 2Mi.
pub(crate) fn memory(size: Size) -> String {
    Size::from_bytes(size.bytes().next_multiple_of(2 << 20)).quantity()
}

/// What a disk starts as.
#[derive(Clone, Copy)]
pub(super) enum Contents<'a> {
    /// Nothing, in the named storage class or else the default one.
    Blank(Option<&'a str>),
    /// A copy of the named image.
    Image(&'a str),
}

/// How the guest sees a volume.
#[derive(Clone, Copy)]
pub(super) enum Drive {
    Virtio,
    Sata,
    Cdrom,
}

pub(super) struct Guest<'a> {
    name: &'a str,
    /// The VM's `spec.template.spec`.
    pub(super) spec: Value,
    labels: Vec<(&'static str, String)>,
    claims: Vec<Manifest>,
    last_boot_order: u32,
}

impl<'a> Guest<'a> {
    pub(super) fn new(name: &'a str, cpu: u32, size: Size, firmware: Firmware) -> Self {
        // Secure Boot is on unless refused, and trusts only Microsoft's keys.
        let uefi = json!({ "bootloader": { "efi": { "secureBoot": false } } });
        let spec = json!({
            "evictionStrategy": "LiveMigrateIfPossible",
            "domain": {
                "cpu": { "cores": cpu, "sockets": 1, "threads": 1 },
                // Harvester works out the requests from its overcommit setting.
                "resources": { "limits": { "cpu": cpu.to_string(), "memory": memory(size) } },
                "firmware": (firmware == Firmware::Uefi).then_some(uefi),
                "devices": { "disks": [], "interfaces": [], "hostDevices": [] },
            },
            "networks": [],
            "volumes": [],
        });
        Self { name, spec, labels: Vec::new(), claims: Vec::new(), last_boot_order: 0 }
    }

    /// Labels both the VM and its running instance.
    pub(super) fn label(&mut self, key: &'static str, value: impl Into<String>) {
        self.labels.push((key, value.into()));
    }

    /// Adds a disk, next in the boot order. The error is what the VM's file waits for.
    pub(super) fn disk(
        &mut self,
        lock: &Lock,
        name: &str,
        drive: Drive,
        contents: Contents<'_>,
        mut size: Option<Size>,
    ) -> Result<(), String> {
        let claim_name = format!("{}-{name}", self.name);
        let mut claim = Manifest::new("v1", "PersistentVolumeClaim", &claim_name).protected();
        let class = match contents {
            Contents::Blank(class) => class.unwrap_or(DEFAULT_CLASS),
            // A disk is a clone only if it has its image's class, which Harvester names after a UID.
            Contents::Image(image) => {
                let facts = image_facts(lock, image)?;
                claim = claim.annotation("harvesterhci.io/imageId", format!("{NAMESPACE}/{image}"));
                let roomy = size.filter(|size| size.bytes() >= facts.virtual_size);
                size = roomy.or(Some(Size::gibibytes(facts.virtual_size.div_ceil(1 << 30).max(1))));
                &facts.storage_class
            }
        };
        self.claims.push(claim.spec(json!({
            // Live migration attaches a disk to two nodes at once.
            "accessModes": ["ReadWriteMany"],
            "volumeMode": "Block",
            "storageClassName": class,
            "resources": { "requests": { "storage": size.map(Size::quantity) } },
        })));
        let boot_order = self.next_boot_order();
        let source = ("persistentVolumeClaim", json!({ "claimName": claim_name }));
        self.volume(name, drive, Some(boot_order), source);
        Ok(())
    }

    /// Adds a cloud-init disk. `source` names the Secrets that fill it.
    pub(super) fn cloud_init(&mut self, source: Value) {
        // Harvester's web interface knows the disk by this name.
        self.volume("cloudinitdisk", Drive::Virtio, None, ("cloudInitNoCloud", source));
    }

    /// Adds a CD-ROM that comes from a container image.
    pub(super) fn container_disk(&mut self, name: &str, image: &str) {
        self.volume(name, Drive::Cdrom, None, ("containerDisk", json!({ "image": image })));
    }

    /// Adds a NIC. One that `boots` is tried after the disks that came before it.
    pub(super) fn nic(
        &mut self,
        network: &Item<Network>,
        mac: Option<Mac>,
        model: &str,
        boots: bool,
    ) {
        let name = format!("nic-{}", self.list("/networks").len());
        let boot_order = boots.then(|| self.next_boot_order());
        self.list("/domain/devices/interfaces").push(json!({
            "name": name,
            "bootOrder": boot_order,
            "model": model,
            "macAddress": mac,
            "bridge": {},
        }));
        let multus = json!({ "networkName": format!("{NAMESPACE}/{}", network.name) });
        self.list("/networks").push(json!({ "name": name, "multus": multus }));
    }

    /// Passes a PCI device through, once however many cards share its group.
    pub(super) fn host_device(&mut self, machine: &str, device: &PciFacts) {
        let entry = json!({ "name": device.name, "deviceName": device.resource_name });
        let devices = self.list("/domain/devices/hostDevices");
        if !devices.contains(&entry) {
            devices.push(entry);
        }
        // A resource name stands for a model of card, which another node may have too.
        self.spec["nodeSelector"] = json!({ "kubernetes.io/hostname": machine });
    }

    /// The VM, then its claims, then `others`, all placed in the namespace and the last wave.
    pub(super) fn manifests(
        self,
        run_strategy: &str,
        others: impl IntoIterator<Item = Manifest>,
    ) -> Vec<Manifest> {
        let mut vm = Manifest::new("kubevirt.io/v1", "VirtualMachine", self.name).protected();
        let mut labels = Map::from_iter([("harvesterhci.io/vmName".into(), self.name.into())]);
        for (key, value) in self.labels {
            labels.insert(key.into(), value.as_str().into());
            vm = vm.label(key, value);
        }
        let vm = vm.spec(json!({
            "runStrategy": run_strategy,
            "template": { "metadata": { "labels": labels }, "spec": self.spec },
        }));
        let all = std::iter::once(vm).chain(self.claims).chain(others);
        all.map(|manifest| manifest.namespace(NAMESPACE).wave(Wave::Last as i8)).collect()
    }

    fn volume(&mut self, name: &str, drive: Drive, boot_order: Option<u32>, source: (&str, Value)) {
        let (device, bus) = match drive {
            Drive::Virtio => ("disk", "virtio"),
            Drive::Sata => ("disk", "sata"),
            Drive::Cdrom => ("cdrom", "sata"),
        };
        let disk = json!({ "name": name, "bootOrder": boot_order, device: { "bus": bus } });
        self.list("/domain/devices/disks").push(disk);
        let (kind, source) = source;
        self.list("/volumes").push(json!({ "name": name, kind: source }));
    }

    fn next_boot_order(&mut self) -> u32 {
        self.last_boot_order += 1;
        self.last_boot_order
    }

    fn list(&mut self, pointer: &str) -> &mut Vec<Value> {
        self.spec.pointer_mut(pointer).and_then(Value::as_array_mut).expect("`new` made the list")
    }
}
