//! A machine that the probe found, as the lab file would describe it.

use std::collections::BTreeSet;

use seedbed_model::{Mac, Size};

use crate::{Disk, Firmware, Nic, Report};

/// Harvester's least for a disk that holds everything. Talos and VyOS need far less.
const ROOMY: Size = Size::gibibytes(250);

/// One entry under `machines`.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub report: Report,
    boot: Mac,
}

impl Entry {
    /// Names the machine after the port that it booted from. The error says why it can have no entry.
    pub fn new(
        report: Report,
        boot: Mac,
        is_taken: impl Fn(&str) -> bool,
    ) -> Result<Self, &'static str> {
        if !report.nics.iter().any(|nic| nic.mac == boot) {
            return Err("it does not have the port that it booted from");
        }
        if report.disks.iter().all(|disk| disk.removable) {
            return Err("it has no fixed disk; a RAID controller may need a volume, or AHCI mode");
        }
        let digits = boot.to_string().replace(':', "");
        let short = format!("machine-{}", &digits[6..]);
        let name = if is_taken(&short) { format!("machine-{digits}") } else { short };
        Ok(Self { name, report, boot })
    }

    /// As a block of YAML, with a comment for each thing that a person should know.
    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.notes().iter().map(|note| format!("# {note}")).collect();
        lines.push(format!("{}:", self.name));
        lines.extend(self.sizes().map(|line| format!("  {line}")));
        for (key, entries) in [("disks", self.disks()), ("nics", self.nics())] {
            lines.push(format!("  {key}:"));
            lines.extend(entries.iter().map(|entry| format!("    {entry}")));
        }
        lines
    }

    /// The same in flow style, on one line.
    pub(crate) fn flow(&self) -> String {
        let (sizes, disks, nics) =
            (self.sizes().join(", "), self.disks().join(", "), self.nics().join(", "));
        format!("{}: {{ {sizes}, disks: {{ {disks} }}, nics: {{ {nics} }} }}", self.name)
    }

    fn notes(&self) -> Vec<String> {
        let Report { vendor, product, processor, firmware, disks, pci, .. } = &self.report;
        let maker = format!("{vendor} {product}");
        let what = [maker.trim(), processor].into_iter().filter(|part| !part.is_empty());
        let mut notes = vec![what.collect::<Vec<_>>().join(", ")];
        if *firmware == Firmware::Bios {
            notes.push("It booted in legacy BIOS mode, and Harvester needs UEFI.".to_owned());
        }
        for disk in disks.iter().filter(|disk| !disk.removable) {
            match disk.install() {
                Some(found) => notes.push(format!("It holds {found}.")),
                None if disk.partitions.is_empty() && disk.label.is_empty() => {}
                None => notes.push(format!("{} is not empty.", disk.path())),
            }
        }
        // Listed under `pci`, a card would be taken from its host.
        for device in pci.iter().filter(|device| device.class.starts_with("03")) {
            let group = device
                .iommu_group
                .map_or("no IOMMU group".to_owned(), |group| format!("IOMMU group {group}"));
            notes.push(format!("Graphics: {} at {}, in {group}.", device.id, device.address));
        }
        notes.retain(|note| !note.is_empty());
        notes
    }

    /// Firmware keeps some of the memory for itself, so that is rounded up.
    fn sizes(&self) -> [String; 2] {
        let memory = Size::gibibytes(self.report.memory.div_ceil(1 << 30));
        [format!("cpu: {}", self.report.cpu), format!("memory: {memory}")]
    }

    /// `system` is the smallest roomy disk, or else the largest. None is `data`, which is erased too.
    fn disks(&self) -> Vec<String> {
        let mut disks: Vec<_> = self.report.disks.iter().filter(|disk| !disk.removable).collect();
        disks.sort_by_key(|disk| (disk.bytes < ROOMY.bytes(), disk.bytes.abs_diff(ROOMY.bytes())));
        let describe = |(number, disk): (usize, &Disk)| {
            let name = if number == 1 { "system".to_owned() } else { format!("disk-{number}") };
            format!("{name}: {{ path: {}, size: {} }}", quoted(disk.path()), disk.size())
        };
        (1..).zip(disks).map(describe).collect()
    }

    fn nics(&self) -> Vec<String> {
        let mut macs = BTreeSet::new();
        let nics: Vec<_> = self.report.nics.iter().filter(|nic| macs.insert(nic.mac)).collect();
        let describe = |Nic { name, mac, megabits, .. }: &Nic| {
            let is_shared = nics.iter().filter(|other| other.name == *name).count() > 1;
            let name = if is_shared {
                format!("enx{}", mac.to_string().replace(':', ""))
            } else {
                name.clone()
            };
            let speed = megabits.map(|speed| format!(", speed: {}G", f64::from(speed) / 1000.0));
            let boot = if nics.len() > 1 && *mac == self.boot { ", boot: true" } else { "" };
            format!("{name}: {{ mac: \"{mac}\"{}{boot} }}", speed.unwrap_or_default())
        };
        nics.iter().map(|nic| describe(nic)).collect()
    }
}

/// A disk's path has no quote or backslash, but may have punctuation that means something to YAML.
fn quoted(path: &str) -> String {
    if path.contains([':', '#']) { format!("\"{path}\"") } else { path.to_owned() }
}
