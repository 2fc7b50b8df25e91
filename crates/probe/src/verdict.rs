//! Whether an installer may be armed.

use seedbed_model::{Item, Machine, System};

use crate::compare::{erased, mismatches};
use crate::installs::Found;
use crate::{Disk, Mismatch, Report};

/// What the user has agreed to lose.
#[derive(Clone, Copy, Debug)]
pub enum Leave<'a> {
    /// Anything but an install.
    FirstInstall,
    /// That, and what an unfinished install of ours wrote.
    Resume,
    /// Whatever is on the disks that the install erases, and the Talos on the disk at `also`.
    Replace { also: Option<&'a str> },
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Clear,
    /// The wanted system is on the system disk already.
    Installed,
    Refused(Vec<Mismatch>),
}

/// Decides whether `system` may be installed on the machine that sent `report`.
pub fn judge(
    report: &Report,
    machine: &Item<Machine>,
    system: System,
    leave: Leave<'_>,
) -> Verdict {
    let mismatches = mismatches(report, machine, system);
    if !mismatches.is_empty() {
        return Verdict::Refused(mismatches);
    }
    let (name, path) = (&machine.name, &machine.system_disk.path);
    let erased: Vec<_> =
        erased(machine, system).filter_map(|disk| report.disk(&disk.path)).collect();
    let mut reasons = Vec::new();
    for found in report.disks.iter().filter_map(Disk::install) {
        let Found { disk, only_volumes, .. } = found;
        let (is_erased, is_wanted) = (erased.contains(&disk), found.system == system);
        let is_former = |also| system == System::Talos && disk.names().any(|name| name == also);
        let cure = match leave {
            _ if !is_erased && !is_wanted && (only_volumes || disk.removable) => continue,
            Leave::Replace { also: Some(also) } if is_former(also) => continue,
            // Talos would wipe that one unasked, and Harvester would strip its labels or mount it.
            _ if is_wanted && !is_erased => {
                let role = if only_volumes { "data" } else { "system" };
                format!("make {} its `{role}` disk, or wipe or unplug that", disk.path())
            }
            Leave::Replace { .. } => continue,
            Leave::Resume if is_wanted => continue,
            _ if is_wanted && !only_volumes && report.disk(path) == Some(disk) => {
                return Verdict::Installed;
            }
            _ => format!("correct lab.yaml, or have `--reinstall {name}` install it all the same"),
        };
        let found = format!("{name} holds {found}, and lab.yaml wants {system} on {path}");
        reasons.push(Mismatch { found, cure });
    }
    if reasons.is_empty() { Verdict::Clear } else { Verdict::Refused(reasons) }
}
