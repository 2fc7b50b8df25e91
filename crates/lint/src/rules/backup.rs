//! Backups, their schedules and restores.

use seedbed_source::{Rule, Severity};

use super::{Check, Findings, setting, vm};
use crate::cluster::Cluster;
use crate::cron::Schedule;
use crate::object::{Kind, Object};

pub(super) const CHECKS: &[Check] =
    &[INVALID_BACKUP_SCHEDULE, CLASHING_BACKUP_SCHEDULES, BACKUP_WITHOUT_TARGET, INVALID_RESTORE];

macro_rules! schedule {
    ($name:literal, $cron:literal, $kind:literal) => {
        concat!(
            "---\napiVersion: harvesterhci.io/v1beta1\nkind: ScheduleVMBackup\n",
            "metadata: {name: ",
            $name,
            "}\nspec:\n  cron: \"",
            $cron,
            "\"\n",
            "  vmbackup: {type: ",
            $kind,
            ", source: {kind: VirtualMachine, name: web}}\n",
        )
    };
}

const INVALID_BACKUP_SCHEDULE: Check = Check {
    rule: Rule {
        name: "invalid-backup-schedule",
        severity: Severity::Error,
        explanation: "Finds a schedule that is not cron, runs more than hourly, or allows as \
            many failures as it retains backups.\n\n\
            Harvester refuses it. `retain` is 8 and `maxFailure` 4 unless they are set.",
        bad: concat!(vm!(), schedule!("often", "*/15 * * * *", "snapshot")),
        good: concat!(vm!(), schedule!("hourly", "15 * * * *", "snapshot")),
    },
    kinds: &[Kind::BackupSchedule],
    run: invalid_backup_schedule,
};

fn invalid_backup_schedule(schedule: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let (retain, failures) = (schedule.get("spec.retain"), schedule.get("spec.maxFailure"));
    if let Some((kept, most)) = retain.integer_or(8).zip(failures.integer_or(4))
        && most >= kept
    {
        let span = if failures.exists() { failures.span } else { retain.span };
        out.at(span, format!("`maxFailure` is {most}, and must be less than `retain`, {kept}"))
            .help(format!("write `retain: {}`", most.saturating_add(1)));
    }
    let cron = schedule.get("spec.cron");
    match cron.text().map(Schedule::parse) {
        Some(None) => out.at(cron.span, format!("{} is not a cron schedule", cron.describe())).help(
            "give minute, hour, day, month and weekday (0 to 6), as in `0 2 * * *` for 02:00 daily",
        ),
        Some(Some(times)) if times.fires_twice_in_an_hour() && !is_exempt(schedule) => out
            .at(cron.span, "backups must be at least an hour apart")
            .help("name one minute of the hour, as in `0 * * * *`"),
        _ => {}
    }
}

fn is_exempt(schedule: &Object) -> bool {
    schedule.annotation("harvesterhci.io/svmbackupSkipCronCheck").is_filled()
}

const CLASHING_BACKUP_SCHEDULES: Check = Check {
    rule: Rule {
        name: "clashing-backup-schedules",
        severity: Severity::Error,
        explanation: "Finds two schedules for one VM, or two with one period that start less \
            than 10 minutes apart.\n\n\
            Harvester refuses the second.",
        bad: concat!(
            vm!(),
            schedule!("daily", "0 2 * * *", "snapshot"),
            schedule!("weekly", "0 4 * * 0", "snapshot")
        ),
        good: concat!(vm!(), schedule!("daily", "0 2 * * *", "snapshot")),
    },
    kinds: &[Kind::BackupSchedule],
    run: clashing_backup_schedules,
};

fn clashing_backup_schedules(schedule: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    const VM: &str = "spec.vmbackup.source.name";
    const GAP_MINUTES: u32 = 10;
    let same_vm = |other: &&Object| {
        other.namespace == schedule.namespace
            && schedule.get(VM).text().is_some_and(|name| other.get(VM).is(name))
    };
    if let Some(other) = cluster.before(schedule).find(same_vm) {
        out.at(
            schedule.get(VM).span,
            format!("this VM already has the schedule `{}`", other.name()),
        )
        .related(other.get(VM).span, "scheduled here")
        .help("keep one schedule for each VM");
    }
    let times = |object: &Object| Schedule::parse(object.get("spec.cron").text()?);
    let Some(ours) = times(schedule).filter(|_| !is_exempt(schedule)) else { return };
    let close = |other: &&Object| times(other).is_some_and(|it| ours.is_within(GAP_MINUTES, &it));
    if let Some(other) = cluster.before(schedule).find(close) {
        let message = format!("this starts within {GAP_MINUTES} minutes of `{}`", other.name());
        out.at(schedule.get("spec.cron").span, message)
            .related(other.get("spec.cron").span, "the same period")
            .help(format!("start it at least {GAP_MINUTES} minutes from every other"));
    }
}

const BACKUP_WITHOUT_TARGET: Check = Check {
    rule: Rule {
        name: "backup-without-target",
        severity: Severity::Warning,
        explanation: "Finds a backup while no file sets `backup-target`.\n\n\
            Harvester refuses it unless the cluster has a target. A snapshot needs none.",
        bad: concat!(vm!(), schedule!("daily", "0 2 * * *", "backup")),
        good: concat!(
            vm!(),
            schedule!("daily", "0 2 * * *", "backup"),
            setting!("backup-target", r#"{"type": "nfs", "endpoint": "nfs://nas:/backups"}"#),
        ),
    },
    kinds: &[Kind::Backup, Kind::BackupSchedule],
    run: backup_without_target,
};

fn backup_without_target(object: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let kind =
        object.get(if object.kind == Kind::Backup { "spec.type" } else { "spec.vmbackup.type" });
    if (!kind.exists() || kind.is("backup")) && !setting::is_set(cluster, "backup-target") {
        out.at(kind.span, "no backup target is among these files")
            .note("unless the cluster has one, Harvester refuses the object")
            .help("set the Setting `backup-target`, or write `type: snapshot`");
    }
}

macro_rules! restore {
    ($policy:literal) => {
        concat!(
            vm!(),
            "---\napiVersion: harvesterhci.io/v1beta1\nkind: VirtualMachineBackup\n",
            "metadata: {name: before}\n",
            "spec: {type: snapshot, source: {kind: VirtualMachine, name: web}}\n",
            "---\napiVersion: harvesterhci.io/v1beta1\nkind: VirtualMachineRestore\n",
            "metadata: {name: undo}\nspec:\n  target: {kind: VirtualMachine, name: web}\n",
            "  virtualMachineBackupName: before\n  virtualMachineBackupNamespace: default\n",
            "  deletionPolicy: ",
            $policy,
            "\n",
        )
    };
}

const INVALID_RESTORE: Check = Check {
    rule: Rule {
        name: "invalid-restore",
        severity: Severity::Error,
        explanation: "Finds a restore of a snapshot that goes to another namespace, or deletes \
            the volumes that hold the snapshot.\n\n\
            Harvester refuses it.",
        bad: restore!("delete"),
        good: restore!("retain"),
    },
    kinds: &[Kind::Restore],
    run: invalid_restore,
};

fn invalid_restore(restore: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let (spec, from) = (restore.get("spec"), restore.get("spec.virtualMachineBackupNamespace"));
    let Some((namespace, name)) = from.text().zip(spec.key("virtualMachineBackupName").text())
    else {
        return;
    };
    let kind = cluster.find(Kind::Backup, namespace, name).map(|backup| backup.get("spec.type"));
    let Some(kind) = kind.filter(|kind| kind.is("snapshot")) else { return };
    if !restore.namespace.is_empty() && restore.namespace != namespace {
        out.at(from.span, "a snapshot cannot be restored to another namespace")
            .related(kind.span, "a snapshot")
            .help(format!("put the restore in `{namespace}`"));
    }
    let policy = spec.key("deletionPolicy");
    if !spec.key("newVM").is_true() && !policy.is("retain") && !policy.is_placeholder() {
        out.at(policy.span, "the old volumes hold the snapshot, so they cannot be deleted")
            .related(kind.span, "a snapshot")
            .help("write `deletionPolicy: retain`");
    }
}
