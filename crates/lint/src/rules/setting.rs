//! Settings, as manifests or under an install config's `system_settings`.

use seedbed_source::{Node, Rule, Severity, closest, suggest};

use super::{Check, Findings, install_config, setting};
use crate::cluster::Cluster;
use crate::fields;
use crate::object::{Kind, Object};
use crate::value::Value;

pub(super) const CHECKS: &[Check] =
    &[UNKNOWN_SETTING, UNKNOWN_SYSTEM_SETTING, INVALID_BACKUP_TARGET, INVALID_SETTING];

pub(super) const HOLDERS: &[Kind] = &[Kind::Setting, Kind::InstallConfig];

/// The settings that an object gives a value to, by name.
pub(super) fn values<'a>(object: &'a Object, cluster: &Cluster<'_>) -> Vec<(&'a str, Value<'a>)> {
    let mut values = match object.kind {
        Kind::Setting => vec![(object.name(), object.get("value"))],
        Kind::InstallConfig => {
            let entries = object.get("system_settings").entries();
            entries.map(|(name, value)| (name.value, value)).collect()
        }
        _ => Vec::new(),
    };
    values.retain(|(name, _)| cluster.version.settings().any(|known| known == *name));
    values
}

/// The JSON that an object gives to one setting.
pub(super) fn json(object: &Object, cluster: &Cluster<'_>, name: &str) -> Option<Node> {
    let (_, value) = values(object, cluster).into_iter().find(|(given, _)| *given == name)?;
    fields::json(value, name)
}

/// Whether any file gives a setting a value.
pub(super) fn is_set(cluster: &Cluster<'_>, name: &str) -> bool {
    let installs = cluster.all(Kind::InstallConfig).iter();
    cluster.named(Kind::Setting, name).iter().any(|setting| setting.get("value").is_filled())
        || installs.into_iter().any(|config| config.get("system_settings").key(name).is_filled())
}

const UNKNOWN_SETTING: Check = Check {
    rule: Rule {
        name: "unknown-setting",
        severity: Severity::Warning,
        explanation: "Finds a Setting whose name Harvester does not know.\n\n\
            It is admitted, and nothing reads it.",
        bad: setting!("loglevel", "debug"),
        good: setting!("log-level", "debug"),
    },
    kinds: &[Kind::Setting],
    run: unknown_setting,
};

fn unknown_setting(setting: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let (name, version) = (setting.get("metadata.name"), cluster.version);
    let Some(text) = name.text().filter(|_| values(setting, cluster).is_empty()) else { return };
    let help = match closest(text, version.settings()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => "take a name from `kubectl get settings.harvesterhci.io`".to_owned(),
    };
    out.at(name.span, format!("Harvester {version} has no setting `{text}`"))
        .note("it is admitted, and has no effect")
        .help(help);
}

const UNKNOWN_SYSTEM_SETTING: Check = Check {
    rule: Rule {
        name: "unknown-system-setting",
        severity: Severity::Error,
        explanation: "Finds a name under `system_settings` that the installer does not allow.\n\n\
            The first node's installer stops.",
        bad: install_config!("system_settings: {loglevel: debug}\n"),
        good: install_config!("system_settings: {log-level: debug}\n"),
    },
    kinds: &[Kind::InstallConfig],
    run: unknown_system_setting,
};

fn unknown_system_setting(config: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let version = cluster.version;
    let allowed: Vec<_> = version.install_settings().collect();
    // Other nodes' installers do not look at the settings.
    let settings = config.get("system_settings").entries();
    for (name, _) in settings.filter(|_| config.get("install.mode").is("create")) {
        if !allowed.contains(&name) {
            let help = if version.settings().any(|known| known == name.value) {
                "apply it as a Setting once the cluster is up".to_owned()
            } else {
                suggest(&name, &allowed)
            };
            out.at(name.span, format!("the installer of Harvester {version} cannot set `{name}`"))
                .note("the installer stops")
                .help(help);
        }
    }
}

const INVALID_BACKUP_TARGET: Check = Check {
    rule: Rule {
        name: "invalid-backup-target",
        severity: Severity::Error,
        explanation: "Finds a backup target that lacks a field of its type, or has one of the \
            other's.\n\n\
            Harvester refuses the setting. An S3 target with neither key passes here, because \
            Harvester blanks both once it has stored them.",
        bad: setting!("backup-target", r#"{"type": "nfs", "bucketName": "backups"}"#),
        good: setting!("backup-target", r#"{"type": "nfs", "endpoint": "nfs://nas:/backups"}"#),
    },
    kinds: HOLDERS,
    run: invalid_backup_target,
};

fn invalid_backup_target(object: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    const S3: [&str; 4] = ["bucketName", "bucketRegion", "accessKeyId", "secretAccessKey"];
    let Some(target) = json(object, cluster, "backup-target") else { return };
    let target = Value::of(&target);
    let has = |key: &&str| target.key(key).is_filled();
    let (kind, needed, barred): (_, &[&str], &[&str]) = match target.key("type").written() {
        Some("nfs") => ("an NFS", &["endpoint"], &S3),
        Some("s3") if S3[2..].iter().any(has) => ("an S3", &S3, &[]),
        Some("s3") => ("an S3", &S3[..2], &[]),
        None | Some("") if has(&"endpoint") || S3.iter().any(has) => ("a", &["type"], &[]),
        _ => return,
    };
    for key in needed.iter().filter(|key| !has(key)) {
        out.at(target.span, format!("{kind} backup target needs `{key}`"))
            .help(format!("add `\"{key}\"`"));
    }
    for key in barred.iter().filter(|key| has(key)) {
        out.at(target.span, format!("{kind} backup target cannot have `{key}`"))
            .help("remove it, or use `\"type\": \"s3\"`");
    }
}

const INVALID_SETTING: Check = Check {
    rule: Rule {
        name: "invalid-setting",
        severity: Severity::Error,
        explanation: "Finds a repeated NTP server, an unknown TLS protocol, or a proxy with no \
            exceptions.\n\n\
            Harvester refuses the setting.",
        bad: setting!("ssl-parameters", r#"{"protocols": "TLSv1.2,TLSv1.3"}"#),
        good: setting!("ssl-parameters", r#"{"protocols": "TLSv1.2 TLSv1.3"}"#),
    },
    kinds: HOLDERS,
    run: invalid_setting,
};

fn invalid_setting(object: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    const PROTOCOLS: [&str; 6] = ["SSLv2", "SSLv3", "TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
    if let Some(ntp) = json(object, cluster, "ntp-servers") {
        for (_, again) in super::repeats(Value::of(&ntp).key("ntpServers").items(), Value::text) {
            out.at(again.span, format!("{} is listed twice", again.describe())).help("remove one");
        }
    }
    if let Some(tls) = json(object, cluster, "ssl-parameters") {
        let given = Value::of(&tls).key("protocols").text().unwrap_or_default().split(' ');
        for word in given.filter(|word| !word.is_empty() && !PROTOCOLS.contains(word)) {
            out.at(tls.span, format!("`{word}` is not a protocol"))
                .help("separate them with spaces, as in `TLSv1.2 TLSv1.3`");
        }
    }
    // An install config's proxy is set before there is a node to look for.
    if let Some(proxy) =
        json(object, cluster, "http-proxy").filter(|_| object.kind == Kind::Setting)
    {
        let has = |key| Value::of(&proxy).key(key).is_filled();
        if (has("httpProxy") || has("httpsProxy")) && !has("noProxy") {
            out.at(proxy.span, "`noProxy` must cover the address of every node")
                .help("add the nodes' subnet, as in `\"noProxy\": \"10.0.0.0/24\"`");
        }
    }
}
