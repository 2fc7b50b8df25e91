//! Reads the lines that `probe.sh` writes: a kind, then `key=value` fields, with tabs in between.

use std::collections::BTreeSet;
use std::str::FromStr;

use seedbed_model::DiskPath;

use super::{Device, Disk, Firmware, Nic, Partition, Report, nic_name};

/// A server with 200 disks and 1,000 PCI functions sends about 3,000.
const MOST_LINES: usize = 8192;
/// The most that a file name can have. Longer text is cut.
const LONGEST_TEXT: usize = 255;
/// The lab file's limit, 16Pi.
const MOST_BYTES: u64 = 16 << 50;

/// Why a report is of no use.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadReport {
    #[error("the probe failed: {0}")]
    Failed(String),
    #[error("the probe's report is cut short")]
    CutShort,
    #[error("the probe's report has more than {MOST_LINES} lines")]
    TooLong,
    #[error("line {line} of the probe's report has no valid `{field}`")]
    Field { line: usize, field: &'static str },
}

impl Report {
    pub fn parse(bytes: &[u8]) -> Result<Self, BadReport> {
        let plain = |&byte: &u8| match byte {
            b' '..=b'~' | b'\t' | b'\n' => char::from(byte),
            _ => '?',
        };
        let text: String = bytes.iter().map(plain).collect();
        let lines = (1..).zip(text.lines()).map(|(number, text)| Line { number, text });
        let lines: Vec<_> = lines.take(MOST_LINES + 1).collect();
        match &lines[..] {
            _ if lines.len() > MOST_LINES => Err(BadReport::TooLong),
            [only] if only.kind() == "failed" => Err(BadReport::Failed(only.text("why"))),
            [first, rest @ .., last] if last.kind() == "end" => read(first, rest),
            _ => Err(BadReport::CutShort),
        }
    }
}

fn read(machine: &Line<'_>, lines: &[Line<'_>]) -> Result<Report, BadReport> {
    let of_kind = |kind| lines.iter().filter(move |line| line.kind() == kind);
    let pci: Vec<_> = of_kind("pci").map(device).collect::<Result<_, _>>()?;
    let mut disks = Vec::new();
    for line in lines {
        match (line.kind(), disks.last_mut()) {
            ("disk", _) => disks.push(disk(line)?),
            ("link", Some(Disk { links, .. })) => {
                let path = line.text("path");
                if path.parse::<DiskPath>().is_ok() && !links.contains(&path) {
                    links.push(path);
                }
            }
            ("partition", Some(Disk { partitions, readable, .. })) => {
                *readable &= line.flag("readable");
                let (name, label) = (line.text("name"), line.text("label"));
                partitions.push(Partition { number: line.required("number")?, name, label });
            }
            ("link" | "partition", None) => return Err(line.lacks("disk")),
            _ => {}
        }
    }
    drop_shared_links(&mut disks);
    Ok(Report {
        vendor: machine.text("vendor"),
        product: machine.text("product"),
        serial: machine.text("serial"),
        uuid: machine.text("uuid"),
        firmware: match machine.text("firmware").as_str() {
            "bios" => Firmware::Bios,
            "uefi" => Firmware::Uefi,
            _ => return Err(machine.lacks("firmware")),
        },
        processor: machine.text("processor"),
        cpu: machine.required("cpu")?,
        memory: machine.bytes("memory", 1)?,
        nics: of_kind("nic").filter_map(|line| nic(line, &pci)).collect(),
        disks,
        pci,
    })
}

/// Cheap disks share a serial number, and udev gives such a name to whichever it meets last.
fn drop_shared_links(disks: &mut [Disk]) {
    let mut seen = BTreeSet::new();
    let links = disks.iter().flat_map(|disk| &disk.links);
    let shared: BTreeSet<_> = links.filter(|link| !seen.insert(*link)).cloned().collect();
    for disk in disks {
        disk.links.retain(|link| !shared.contains(link));
    }
}

/// Nothing for a port that is not Ethernet, such as `InfiniBand`.
fn nic(line: &Line<'_>, devices: &[Device]) -> Option<Nic> {
    let (mac, pci) = (line.optional("mac")?, line.address("pci"));
    let place = nic_name::Place {
        pci: pci.as_deref().filter(|_| line.text("bus") != "usb"),
        onboard: line.optional("onboard"),
        slot: line.optional("slot"),
        port: line.text("port").strip_prefix('p').and_then(|number| number.parse().ok()),
    };
    let megabits = line.optional("speed").filter(|speed| (1..=10_000_000).contains(speed));
    Some(Nic { name: nic_name::predict(mac, &place, devices), mac, megabits, pci })
}

fn disk(line: &Line<'_>) -> Result<Disk, BadReport> {
    // Where a device's name has a slash, sysfs has `!`.
    let device = format!("/dev/{}", line.text("name").replace('!', "/"));
    device.parse::<DiskPath>().map_err(|_| line.lacks("name"))?;
    Ok(Disk {
        device,
        links: Vec::new(),
        bytes: line.bytes("sectors", 512)?,
        model: line.text("model"),
        removable: line.flag("removable"),
        readable: line.flag("readable"),
        pci: line.address("pci"),
        label: line.text("label"),
        partitions: Vec::new(),
    })
}

fn device(line: &Line<'_>) -> Result<Device, BadReport> {
    let hexadecimal = |field| {
        let text = line.text(field);
        u32::from_str_radix(text.trim_start_matches("0x"), 16).map_err(|_| line.lacks(field))
    };
    Ok(Device {
        address: line.address("address").ok_or(line.lacks("address"))?,
        id: format!("{:04x}:{:04x}", hexadecimal("vendor")?, hexadecimal("device")?),
        class: format!("{:06x}", hexadecimal("class")?),
        iommu_group: line.optional("group"),
    })
}

struct Line<'a> {
    number: usize,
    text: &'a str,
}

impl Line<'_> {
    fn kind(&self) -> &str {
        self.text.split('\t').next().unwrap_or_default()
    }

    fn text(&self, field: &str) -> String {
        let mut fields = self.text.split('\t');
        let value = fields.find_map(|pair| pair.strip_prefix(field)?.strip_prefix('='));
        value.unwrap_or_default().trim().chars().take(LONGEST_TEXT).collect()
    }

    fn flag(&self, field: &str) -> bool {
        self.text(field) == "1"
    }

    fn optional<T: FromStr>(&self, field: &str) -> Option<T> {
        self.text(field).parse().ok()
    }

    fn required<T: FromStr>(&self, field: &'static str) -> Result<T, BadReport> {
        self.optional(field).ok_or(self.lacks(field))
    }

    fn bytes(&self, field: &'static str, unit: u64) -> Result<u64, BadReport> {
        let bytes = self.required::<u64>(field)?.checked_mul(unit);
        bytes.filter(|bytes| (1..=MOST_BYTES).contains(bytes)).ok_or(self.lacks(field))
    }

    fn address(&self, field: &str) -> Option<String> {
        Some(self.text(field)).filter(|address| nic_name::split(address).is_some())
    }

    fn lacks(&self, field: &'static str) -> BadReport {
        BadReport::Field { line: self.number, field }
    }
}
