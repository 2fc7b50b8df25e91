//! What turns Alpine's kernel and initramfs into the probe.

use seedbed_model::Mac;

const SCRIPT: &str = include_str!("probe.sh");
/// At the root, since a folder in the overlay would replace one of Alpine's links.
const SCRIPT_NAME: &str = "seedbed-probe";

/// Where the probe is to call, and what it does afterwards.
pub struct Errand {
    /// The URL of Alpine's `modloop`.
    pub drivers: String,
    /// The URL that takes the report.
    pub report: String,
    /// A URL that it then calls every second, for as long as that succeeds.
    pub waiting: String,
    /// A URL that it calls next. If that succeeds it switches the machine off.
    pub off: String,
    /// The seconds from then until it restarts the machine.
    pub linger: u32,
    /// The port to use. Without one it tries each in turn.
    pub mac: Option<Mac>,
}

impl Errand {
    /// The kernel's arguments.
    pub fn arguments(&self) -> Vec<String> {
        let Self { drivers, report, waiting, off, linger, mac } = self;
        let fixed = [
            "console=ttyS0,115200",
            "console=tty0",
            "quiet",
            "nomodeset",
            "panic=60",
            "ipv6.disable=1",
            // Without an IOMMU there are no groups to report. AMD's is on by default.
            "intel_iommu=on",
            "iommu=pt",
        ];
        let mut arguments = Vec::from(fixed.map(str::to_owned));
        arguments.extend([
            format!("rdinit=/{SCRIPT_NAME}"),
            format!("seedbed_drivers={drivers}"),
            format!("seedbed_report={report}"),
            format!("seedbed_waiting={waiting}"),
            format!("seedbed_off={off}"),
            format!("seedbed_linger={linger}"),
        ]);
        arguments.extend(mac.map(|mac| format!("seedbed_mac={mac}")));
        arguments
    }
}

/// An initramfs that holds the script (Linux's `buffer-format.rst`).
///
/// It must come before Alpine's: Linux reads it only at a multiple of four bytes, and under UEFI
/// may join the files with no padding.
pub fn overlay() -> Vec<u8> {
    const EXECUTABLE_FILE: usize = 0o100_755;
    let mut archive = Vec::new();
    for (name, mode, content) in [(SCRIPT_NAME, EXECUTABLE_FILE, SCRIPT), ("TRAILER!!!", 0, "")] {
        // Inode, mode, user, group, links, time, size, four device numbers, name's size, checksum.
        let header = [0, mode, 0, 0, 1, 0, content.len(), 0, 0, 0, 0, name.len() + 1, 0];
        let header = header.map(|field| format!("{field:08x}")).concat();
        for part in [&format!("070701{header}{name}\0"), content] {
            archive.extend(part.bytes());
            archive.resize(archive.len().next_multiple_of(4), 0);
        }
    }
    archive
}
