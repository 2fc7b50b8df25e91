//! One entry of a talconfig's `nodes`, with what it inherits from `controlPlane` or `worker`.

use std::net::Ipv4Addr;

use seedbed_model::{DiskPath, Name};
use seedbed_source::Node;
use serde_json::{Value, json};

use super::fields::Fields;
use super::link::Link;
use super::patches::{Patches, setting};
use super::reader::{Given, Reader, is_set, other_keys};
use super::variables::Use;
use super::{NO_KEY, settings};
use crate::Refusal;
use crate::draft::{Draft, Nic, Role};
use crate::yaml::{compact, or_open};

const KEYS: [&str; 28] = [
    "hostname",
    "ipAddress",
    "controlPlane",
    "installDisk",
    "installDiskSelector",
    "ignoreHostname",
    "overridePatches",
    "overrideExtraManifests",
    "overrideMachineCertSANs",
    "nodeLabels",
    "nodeAnnotations",
    "nodeTaints",
    "machineDisks",
    "machineFiles",
    "disableSearchDomain",
    "kernelModules",
    "nameservers",
    "networkInterfaces",
    "extraManifests",
    "certSANs",
    "patches",
    "talosImageURL",
    "schematic",
    "machineSpec",
    "ingressFirewall",
    "extensionServices",
    "volumes",
    "userVolumes",
];
/// The keys above that `controlPlane` and `worker` have too start here.
const FIRST_INHERITED: usize = 9;

pub(super) struct TalosNode {
    pub(super) name: Name,
    pub(super) is_control_plane: bool,
    pub(super) address: Option<Ipv4Addr>,
    pub(super) link: Link,
    pub(super) nameservers: Vec<String>,
    pub(super) extensions: Vec<String>,
    pub(super) patches: Patches,
    disk: Option<DiskPath>,
}

impl TalosNode {
    /// Nothing for an entry that is left out whole.
    pub(super) fn read(
        reader: &Reader<'_>,
        root: &Node,
        entry: &Node,
        draft: &mut Draft,
    ) -> Result<Option<Self>, Refusal> {
        let name: Name = match reader.given(reader.mapping(entry)?, "hostname", "a host name")? {
            Given::Known(name) => name,
            Given::Unset(cause) => {
                return Err(reader.refuse(entry, &format!("`hostname` is not known: {cause}")));
            }
            Given::Absent => return Err(reader.refuse(entry, "this node has no `hostname`")),
        };
        let reached_at = reader.given::<String>(entry, "ipAddress", "an address")?.known();
        if reached_at.as_ref().is_some_and(|addresses| addresses.contains(',')) {
            let reason = "it stands for several machines, and in a lab each has a name of its own";
            draft.leave_out(format!("node {name}"), reason);
            return Ok(None);
        }
        let is_control_plane = reader.flag(entry, "controlPlane")?;
        let role_key = if is_control_plane { "controlPlane" } else { "worker" };
        let role = root.get(role_key).map(|role| reader.mapping(role)).transpose()?;
        let fields = Fields { own: entry, role };
        for key in other_keys(entry, &KEYS) {
            draft.leave_out(format!("{key} of {name}"), NO_KEY);
        }
        for key in role.iter().flat_map(|role| other_keys(role, &KEYS[FIRST_INHERITED..])) {
            draft.leave_out(format!("{role_key}.{key}"), NO_KEY);
        }

        let reached_at = reached_at.and_then(|address| address.parse().ok());
        let link = Link::read(reader, fields.list(reader, "networkInterfaces")?, reached_at)?;
        let mut node = Self {
            is_control_plane,
            address: link.address.map(|it| it.addr()).or(reached_at),
            nameservers: Vec::new(),
            extensions: Vec::new(),
            patches: Patches::default(),
            disk: reader.given(entry, "installDisk", "a device such as /dev/sda")?.known(),
            name,
            link,
        };
        node.read_network(reader, &fields, draft)?;
        node.read_installer(reader, &fields, draft)?;
        node.patches.append(&settings::of_node(reader, &fields)?);
        reader.is_within_limit()?;
        Ok(Some(node))
    }

    /// Gives the node a machine, and returns its entry in `platform.nodes`.
    pub(super) fn enlist(self, role: Role, draft: &mut Draft) -> Result<Value, Refusal> {
        let machine = draft.enlist(&self.name, self.link.mac.as_slice(), role)?;
        machine.add_nic(Nic { name: self.link.name, mac: self.link.mac, boots: true });
        let listed = machine.disk.take();
        machine.disk = self.disk.clone().or(listed.clone());
        if let Some(listed) = listed.filter(|it| self.disk.as_ref().is_some_and(|own| own != it)) {
            draft.leave_out(
                format!("disk {listed} of {}", self.name),
                "the talconfig gives another",
            );
        }
        Ok(compact(json!({
            "machine": self.name.as_str(),
            "address": or_open(self.address, "the node's IPv4 address", "192.0.2.3"),
            "role": (!self.is_control_plane).then_some("worker"),
            "patches": self.patches.into_entries(draft),
        })))
    }

    fn read_network(
        &mut self,
        reader: &Reader<'_>,
        fields: &Fields<'_>,
        draft: &mut Draft,
    ) -> Result<(), Refusal> {
        let name = &self.name;
        if !self.link.rest.is_empty() {
            let subject = format!("{} on the NIC of {name}", self.link.rest.join(", "));
            self.patches
                .hold(subject, "Seedbed gives one plain NIC an address, a gateway and a VIP");
        }
        for device in &self.link.others {
            let subject = format!("the network interface at line {}", reader.line(device));
            let patch = |device| setting("machine.network.interfaces", json!([device]));
            self.patches.add(&subject, reader.json(device, Use::Copied).map(patch));
        }
        if self.link.address.is_none() {
            let message = "the talconfig fixes no IPv4 address for it, and `up` will";
            draft.caution(format!("node {name}"), message);
        }
        if reader.flag(fields.own, "ignoreHostname")? {
            self.patches.hold(
                format!("ignoreHostname of {name}"),
                "`up` gives each node its name in lab.yaml",
            );
        }
        for entry in fields.list(reader, "nameservers")? {
            match reader.value(entry, "nameservers", "an address")? {
                Given::Known(server) => self.nameservers.push(server),
                Given::Unset(cause) => {
                    self.patches.hold(format!("name server {}", entry.describe()), cause);
                }
                Given::Absent => {}
            }
        }
        Ok(())
    }

    /// None of this matters until the node is upgraded or installed again.
    fn read_installer(
        &mut self,
        reader: &Reader<'_>,
        fields: &Fields<'_>,
        draft: &mut Draft,
    ) -> Result<(), Refusal> {
        let name = &self.name;
        if fields.own.get("installDiskSelector").is_some_and(is_set) {
            // Talos prefers the selector, so the path may be that of another disk.
            self.disk = None;
            let reason = "a lab names the disk by its path, such as one under /dev/disk/by-id";
            draft.leave_out(format!("installDiskSelector of {name}"), reason);
        }
        if fields.get("talosImageURL").is_some() {
            let reason = "Seedbed names the installer after `platform.extensions`; see that those \
                          are the image's before the next upgrade";
            draft.leave_out(format!("talosImageURL of {name}"), reason);
        }
        let defaults = [("mode", "metal"), ("arch", "amd64")];
        let machine = fields.get("machineSpec").map_or(&[][..], Node::entries);
        for entry in machine.iter().filter(|entry| is_set(&entry.value)) {
            if !defaults.contains(&(&entry.key, entry.value.text().unwrap_or_default())) {
                let reason = "Seedbed's installer is for amd64 metal without Secure Boot";
                draft.leave_out(format!("machineSpec.{} of {name}", entry.key), reason);
            }
        }
        let (mut level, mut path) = (fields.get("schematic"), "schematic".to_owned());
        for key in ["customization", "systemExtensions", "officialExtensions"] {
            let Some(node) = level else { return Ok(()) };
            for other in other_keys(reader.mapping(node)?, &[key]) {
                let reason = "Seedbed's schematics hold only official extensions";
                draft.leave_out(format!("{path}.{other} of {name}"), reason);
            }
            if key == "officialExtensions" {
                for entry in reader.list(node, key)? {
                    match reader.value(entry, key, "an extension's name")? {
                        Given::Unset(cause) => {
                            draft.leave_out(format!("an extension of {name}"), cause);
                        }
                        given => self.extensions.extend(given.known()),
                    }
                }
            }
            (level, path) = (node.get(key), format!("{path}.{key}"));
        }
        Ok(())
    }
}
