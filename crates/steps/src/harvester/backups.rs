//! Whether each VM's daily backup is really being made.

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use seedbed_drivers::kubernetes::Collection;
use seedbed_render::harvester::NAMESPACE;
use serde_json::Value;

use super::API_VERSION;
use crate::health;

pub(crate) const SCHEDULES: Collection<'_> = Collection {
    api_version: API_VERSION,
    plural: "schedulevmbackups",
    namespace: Some(NAMESPACE),
};
pub(super) const BACKUPS: Collection<'_> =
    Collection { plural: "virtualmachinebackups", ..SCHEDULES };
/// A day, and time for a large disk to be copied.
const OVERDUE: SignedDuration = SignedDuration::from_hours(30);

/// Says how old the stalest VM's last backup is, or which VM has missed one.
pub(super) fn judge(
    vms: &[&str],
    schedules: &[Value],
    backups: &[Value],
    now: Timestamp,
) -> Result<String> {
    let age = |object: &Value| {
        Some(now.duration_since(object["metadata"]["creationTimestamp"].as_str()?.parse().ok()?))
    };
    let (mut stalest, mut not_due) = (None, 0);
    for &vm in vms {
        let schedule =
            health::find(schedules, vm).with_context(|| format!("{vm} has no schedule"))?;
        ensure!(
            schedule["spec"]["suspend"] != true && schedule["status"]["suspended"] != true,
            "the schedule of {vm} is suspended; resume it in Harvester"
        );
        // A snapshot stays on the cluster's own disks.
        let finished = backups.iter().filter(|backup| {
            backup["spec"]["source"]["name"] == vm
                && backup["spec"]["type"] != "snapshot"
                && backup["status"]["readyToUse"] == true
        });
        match finished.filter_map(age).min() {
            Some(last) if last > OVERDUE => {
                bail!("the last backup of {vm} is {} h old", last.as_hours())
            }
            None if age(schedule) > Some(OVERDUE) => bail!("{vm} has never been backed up"),
            None => not_due += 1,
            last => stalest = stalest.max(last),
        }
    }
    let parts = [
        Some(format!("{} scheduled", vms.len())),
        stalest.map(|age| format!("the oldest last backup is {} h old", age.as_hours())),
        (not_due > 0).then(|| format!("{not_due} not yet due")),
    ];
    Ok(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// For a schedule and backups of these ages in hours.
    fn verdict(schedule: i64, backups: &[(i64, &str, bool)]) -> String {
        let now = Timestamp::UNIX_EPOCH;
        let metadata = |hours| {
            let made = now - SignedDuration::from_hours(hours);
            json!({ "name": "web", "creationTimestamp": made.to_string() })
        };
        let backup = |&(hours, kind, ready): &(i64, &str, bool)| {
            json!({
                "metadata": metadata(hours),
                "spec": { "type": kind, "source": { "name": "web" } },
                "status": { "readyToUse": ready },
            })
        };
        let backups: Vec<_> = backups.iter().map(backup).collect();
        judge(&["web"], &[json!({ "metadata": metadata(schedule) })], &backups, now)
            .unwrap_or_else(|error| format!("failed: {error}"))
    }

    #[test]
    fn only_a_finished_backup_off_the_cluster_counts() {
        assert_eq!(verdict(3, &[]), "1 scheduled, 1 not yet due");
        assert_eq!(verdict(31, &[]), "failed: web has never been backed up");
        assert_eq!(
            verdict(99, &[(50, "backup", true), (2, "backup", true)]),
            "1 scheduled, the oldest last backup is 2 h old"
        );
        assert_eq!(
            verdict(99, &[(50, "backup", true), (2, "backup", false), (1, "snapshot", true)]),
            "failed: the last backup of web is 50 h old"
        );
    }
}
