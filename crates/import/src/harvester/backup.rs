//! The backup target, and each VM's daily schedule.

use seedbed_model::{Lock, NfsExport};
use serde_json::{Map, Value, json};

use super::Guess;
use super::cluster::{SCHEDULES, SETTINGS};
use crate::Refusal;
use crate::tree::text;
use crate::yaml::compact;

/// Between the schedules that Seedbed writes.
const MINUTES_APART: u32 = 10;

pub(super) fn add(guess: &mut Guess<'_>, vms: &mut Map<String, Value>) -> Result<(), Refusal> {
    let Some((setting, target)) = guess.setting("backup-target") else { return Ok(()) };
    let export = text(&target, "/endpoint").parse::<NfsExport>();
    let Some(export) = export.ok().filter(|_| target["type"] == "nfs") else {
        guess.reasons.insert(SETTINGS.key(setting), "a lab backs up only to NFS".to_owned());
        return Ok(());
    };
    let schedules = guess.each(SCHEDULES, |_, schedule| {
        let vm = text(schedule, "/spec/vmbackup/source/name");
        if !vms.contains_key(vm) {
            return Err("its VM is left out".to_owned());
        }
        if vm != super::cluster::name(schedule) {
            return Err("a lab's schedule is named after its VM".to_owned());
        }
        let minute = minute_of_day(text(schedule, "/spec/cron"));
        let retain = schedule["spec"]["retain"].as_u64().and_then(|it| u16::try_from(it).ok());
        minute.zip(retain).ok_or_else(|| "a lab backs up once a day".to_owned())
    });
    let first = schedules.iter().map(|(_, schedule)| *schedule).min();
    let hour = first.map(|(minute, _)| minute / 60);
    let slots: Map<_, _> = (schedules.into_iter())
        .map(|(vm, (minute, _))| (vm, ((minute - hour.unwrap_or(0) * 60) / MINUTES_APART).into()))
        .collect();
    for (_, vm) in vms.iter_mut().filter(|(name, _)| !slots.contains_key(*name)) {
        vm["backup"] = false.into();
    }
    guess.draft.lock = with_backup_slots(&guess.draft.lock, &slots.into())?;
    let retain = first.map(|(_, retain)| retain);
    guess.draft.backup =
        Some(compact(json!({ "nfs": export.to_string(), "hour": hour, "retain": retain })));
    Ok(())
}

fn minute_of_day(cron: &str) -> Option<u32> {
    let (minute, hour) = cron.strip_suffix(" * * *")?.split_once(' ')?;
    Some(u32::from(hour.parse::<u8>().ok()?) * 60 + u32::from(minute.parse::<u8>().ok()?))
}

/// A lock's allocations are private to it, and can be given only as its text.
fn with_backup_slots(lock: &Lock, slots: &Value) -> Result<Lock, Refusal> {
    let mut fields = json!(lock);
    fields["backupSlots"] = slots.clone();
    Lock::parse(&fields.to_string()).map_err(|error| Refusal(error.to_string()))
}
