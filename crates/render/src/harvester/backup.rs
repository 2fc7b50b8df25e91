//! The backup target, and each VM's daily backup.

use seedbed_model::Backup;
use serde_json::json;

use super::{API_VERSION, FOLDER, Wave};
use crate::Repository;
use crate::manifest::Manifest;
use crate::repository::json_text;

/// Harvester refuses two daily schedules that are closer than this.
const MINUTES_APART: u32 = 10;
const MINUTES_IN_A_DAY: u32 = 24 * 60;

pub(super) fn render(backup: &Backup, repository: &mut Repository) {
    let target = json!({ "type": "nfs", "endpoint": format!("nfs://{}", backup.nfs) });
    repository.add_yaml(
        format!("{FOLDER}/config/backup-target.yaml"),
        "Where VMs are backed up to. Harvester refuses it until it can mount the export.",
        [Manifest::new(API_VERSION, "Setting", "backup-target")
            .wave(Wave::Last as i8)
            .protected()
            .field("value", json_text(&target))],
    );
}

/// `slot` is the VM's place in the day's queue, counted from 0.
pub(super) fn schedule(backup: &Backup, vm: &str, slot: u32) -> Manifest {
    let slots = MINUTES_IN_A_DAY / MINUTES_APART;
    let start = (u32::from(*backup.hour) * 60 + slot % slots * MINUTES_APART) % MINUTES_IN_A_DAY;
    // Harvester wants 2 <= maxFailure < retain <= 250.
    let retain = (*backup.retain).clamp(3, 250);
    let schedule = Manifest::new(API_VERSION, "ScheduleVMBackup", vm).protected().spec(json!({
        "cron": format!("{} {} * * *", start % 60, start / 60),
        "retain": retain,
        "maxFailure": (retain - 1).min(4),
        "vmbackup": {
            "type": "backup",
            "source": { "apiGroup": "kubevirt.io", "kind": "VirtualMachine", "name": vm },
        },
    }));
    if slot < slots {
        return schedule;
    }
    // The day is full, so this one has to share its time.
    schedule.annotation("harvesterhci.io/svmbackupSkipCronCheck", "true")
}
