//! Storage classes of Harvester's own drivers. Others may be meant for another cluster.

use seedbed_source::{Rule, Severity, suggest};

use super::{Check, Findings, storage_class};
use crate::cluster::Cluster;
use crate::format::{self, is_digits};
use crate::object::{Kind, Object};
use crate::value::Value;

pub(super) const CHECKS: &[Check] = &[
    TWO_DEFAULT_CLASSES,
    DEFAULT_CLASS_TAKEN,
    INVALID_DATA_LOCALITY,
    INVALID_ENCRYPTION,
    INVALID_CDI_ANNOTATION,
];

pub(super) const BUILT_IN: [&str; 4] =
    [STOCK_DEFAULT, "longhorn", "longhorn-static", "vmstate-persistence"];
pub(super) const MODES: &str = "cdi.harvesterhci.io/storageProfileVolumeModeAccessModes";
const STOCK_DEFAULT: &str = "harvester-longhorn";
const DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";

pub(super) fn is_longhorn(class: &Object) -> bool {
    class.get("provisioner").is("driver.longhorn.io")
}

pub(super) fn backing_image(class: &Object) -> Option<Value<'_>> {
    Some(class.get("parameters.backingImage")).filter(|image| image.is_filled())
}

fn is_default(class: &Object) -> bool {
    let ours = is_longhorn(class) || class.get("provisioner").is("lvm.driver.harvesterhci.io");
    ours && class.annotation(DEFAULT).is("true")
}

const TWO_DEFAULT_CLASSES: Check = Check {
    rule: Rule {
        name: "two-default-classes",
        severity: Severity::Error,
        explanation: "Finds two storage classes that are both marked as the default.\n\n\
            Harvester refuses the second.",
        bad: concat!(
            storage_class!(
                "harvester-longhorn",
                "  annotations: {storageclass.kubernetes.io/is-default-class: \"true\"}\n"
            ),
            storage_class!(
                "fast",
                "  annotations: {storageclass.kubernetes.io/is-default-class: \"true\"}\n"
            ),
        ),
        good: concat!(
            storage_class!(
                "harvester-longhorn",
                "  annotations: {storageclass.kubernetes.io/is-default-class: \"false\"}\n"
            ),
            storage_class!(
                "fast",
                "  annotations: {storageclass.kubernetes.io/is-default-class: \"true\"}\n"
            ),
        ),
    },
    kinds: &[Kind::StorageClass],
    run: two_default_classes,
};

fn two_default_classes(class: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    if is_default(class)
        && let Some(other) = cluster.before(class).find(|other| is_default(other))
    {
        out.at(
            class.annotation(DEFAULT).span,
            format!("`{}` is already the default", other.name()),
        )
        .related(other.annotation(DEFAULT).span, "made the default here")
        .help("set one of the two to `\"false\"`");
    }
}

const DEFAULT_CLASS_TAKEN: Check = Check {
    rule: Rule {
        name: "default-class-taken",
        severity: Severity::Warning,
        explanation: "Finds a default storage class while nothing unsets Harvester's own.\n\n\
            `harvester-longhorn` is the default after an install, and Harvester refuses a \
            second.",
        bad: storage_class!(
            "fast",
            "  annotations: {storageclass.kubernetes.io/is-default-class: \"true\"}\n"
        ),
        good: storage_class!("fast", ""),
    },
    kinds: &[Kind::StorageClass],
    run: default_class_taken,
};

fn default_class_taken(class: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    if is_default(class) && cluster.named(Kind::StorageClass, STOCK_DEFAULT).is_empty() {
        out.at(
            class.annotation(DEFAULT).span,
            format!("`{STOCK_DEFAULT}` is Harvester's default class"),
        )
        .note("unless that was changed in the cluster, Harvester refuses this one")
        .help(format!(
            "remove the annotation, or first set it to `\"false\"` on `{STOCK_DEFAULT}`"
        ));
    }
}

const INVALID_DATA_LOCALITY: Check = Check {
    rule: Rule {
        name: "invalid-data-locality",
        severity: Severity::Error,
        explanation: "Finds a `dataLocality` other than `disabled` or `best-effort`.\n\n\
            Harvester refuses the class, even with Longhorn's `strict-local`, which would pin a \
            VM to one node.",
        bad: storage_class!("fast", "parameters: {dataLocality: strict-local}\n"),
        good: storage_class!("fast", "parameters: {dataLocality: best-effort}\n"),
    },
    kinds: &[Kind::StorageClass],
    run: invalid_data_locality,
};

fn invalid_data_locality(class: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    const ALLOWED: [&str; 2] = ["best-effort", "disabled"];
    let locality = class.get("parameters.dataLocality");
    if let Some(text) = locality.written().filter(|text| !ALLOWED.contains(text))
        && !locality.is_placeholder()
    {
        out.at(locality.span, format!("Harvester does not allow the data locality `{text}`"))
            .help(suggest(text, &ALLOWED));
    }
}

const INVALID_ENCRYPTION: Check = Check {
    rule: Rule {
        name: "invalid-encryption",
        severity: Severity::Error,
        explanation: "Finds an encrypted class that does not name one Secret three times, or \
            whose Secret lacks one of Longhorn's six keys.\n\n\
            Harvester refuses the class.",
        bad: storage_class!("safe", "parameters: {encrypted: \"true\"}\n"),
        good: storage_class!(
            "safe",
            "\
parameters:
  encrypted: \"true\"
  csi.storage.k8s.io/provisioner-secret-name: disk-key
  csi.storage.k8s.io/provisioner-secret-namespace: default
  csi.storage.k8s.io/node-stage-secret-name: disk-key
  csi.storage.k8s.io/node-stage-secret-namespace: default
  csi.storage.k8s.io/node-publish-secret-name: disk-key
  csi.storage.k8s.io/node-publish-secret-namespace: default
"
        ),
    },
    kinds: &[Kind::StorageClass],
    run: invalid_encryption,
};

fn invalid_encryption(class: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let encrypted = class.get("parameters.encrypted");
    match encrypted.text().filter(|_| is_longhorn(class)) {
        None | Some("0" | "f" | "F" | "false" | "False" | "FALSE") => return,
        Some("1" | "t" | "T" | "true" | "True" | "TRUE") => {}
        Some(_) => {
            let message = format!("`encrypted` cannot be {}", encrypted.describe());
            return out.at(encrypted.span, message).help("write `\"true\"` or `\"false\"`");
        }
    }
    let key = |step: &str, part: &str| format!("csi.storage.k8s.io/{step}-secret-{part}");
    let parameter = |step, part| class.get("parameters").key(&key(step, part));
    let mut missing = Vec::new();
    for step in ["provisioner", "node-stage", "node-publish"] {
        for part in ["name", "namespace"] {
            let (value, first) = (parameter(step, part), parameter("provisioner", part));
            if !value.is_filled() {
                missing.push(key(step, part));
            } else if first.is_filled() && value.written() != first.written() {
                out.at(value.span, "an encrypted class uses one Secret for every step")
                    .related(first.span, "the provisioner's")
                    .help(format!("write {}", first.describe()));
            }
        }
    }
    if !missing.is_empty() {
        out.at(encrypted.span, "an encrypted class must name its Secret")
            .help(format!("add `{}`", missing.join("`, `")));
    }
    let (name, namespace) =
        (parameter("provisioner", "name"), parameter("provisioner", "namespace"));
    if let Some((namespace, text)) = namespace.text().zip(name.text())
        && let Some(secret) = cluster.find(Kind::Secret, namespace, text)
    {
        encryption_secret(secret, name, out);
    }
}

fn encryption_secret(secret: &Object, reference: Value<'_>, out: &mut Findings<'_>) {
    const KEYS: [(&str, &str); 6] = [
        ("CRYPTO_KEY_VALUE", ""),
        ("CRYPTO_KEY_PROVIDER", "secret"),
        (
            "CRYPTO_KEY_CIPHER",
            "aes-xts-plain64 aes-xts-plain aes-cbc-plain aes-cbc-plain64 aes-cbc-essiv:sha256",
        ),
        ("CRYPTO_KEY_HASH", "sha256 sha384 sha512"),
        ("CRYPTO_KEY_SIZE", "256 384 512"),
        ("CRYPTO_PBKDF", "argon2i argon2id pbkdf2"),
    ];
    for (key, allowed) in KEYS {
        let (plain, encoded) = (secret.get("stringData").key(key), secret.get("data").key(key));
        let bytes = plain.written().map(Vec::from).or_else(|| format::decode(encoded.written()?));
        let bytes = bytes.unwrap_or_default();
        let mut choices = allowed.split_whitespace();
        let help = match choices.clone().next() {
            _ if plain.is_placeholder() || encoded.is_placeholder() => continue,
            None if bytes.is_empty() => format!("set `{key}` to the passphrase"),
            Some(usual) if !choices.any(|choice| choice.as_bytes() == bytes) => {
                format!("set `{key}` to `{usual}`")
            }
            _ => continue,
        };
        out.at(reference.span, format!("the Secret has no valid `{key}`"))
            .related(secret.get("metadata.name").span, "the Secret")
            .help(help);
    }
}

const INVALID_CDI_ANNOTATION: Check = Check {
    rule: Rule {
        name: "invalid-cdi-annotation",
        severity: Severity::Error,
        explanation: "Finds a `cdi.harvesterhci.io` annotation with a wrong value, or on a \
            class of Longhorn's first data engine.\n\n\
            Harvester refuses the class.",
        bad: storage_class!(
            "fast",
            "  annotations: {cdi.harvesterhci.io/filesystemOverhead: 6%}\n"
        ),
        good: storage_class!(
            "fast",
            "  annotations: {cdi.harvesterhci.io/filesystemOverhead: \"0.06\"}\n"
        ),
    },
    kinds: &[Kind::StorageClass],
    run: invalid_cdi_annotation,
};

fn invalid_cdi_annotation(class: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    const STRATEGIES: [&str; 3] = ["copy", "snapshot", "csi-clone"];
    const SNAPSHOTS: &str = "cdi.harvesterhci.io/storageProfileVolumeSnapshotClass";
    if !cluster.version.checks_cdi_annotations() {
        return;
    }
    let overhead = class.annotation("cdi.harvesterhci.io/filesystemOverhead");
    let strategy = class.annotation("cdi.harvesterhci.io/storageProfileCloneStrategy");
    let all = [overhead, strategy, class.annotation(SNAPSHOTS), class.annotation(MODES)];
    let engine = class.get("parameters.dataEngine");
    if let Some(first) =
        all.iter().find(|value| value.exists() && is_longhorn(class) && engine.is("v1"))
    {
        out.at(first.span, "Longhorn's first data engine does not use CDI")
            .related(engine.span, "the engine")
            .help("remove the `cdi.harvesterhci.io` annotations");
    }
    let is_fraction = |text: &str| {
        let decimals = text.strip_prefix("0.");
        matches!(text, "0" | "1")
            || decimals.is_some_and(|digits| digits.len() <= 3 && is_digits(digits))
    };
    if overhead.text().is_some_and(|text| !is_fraction(text)) {
        out.at(overhead.span, "the overhead must be from 0 to 1, with up to three decimals")
            .help("write it like `\"0.06\"`");
    }
    match strategy.text() {
        Some("snapshot") if !class.annotation(SNAPSHOTS).is_filled() => out
            .at(strategy.span, "cloning by snapshot needs a snapshot class")
            .help(format!("add the annotation `{SNAPSHOTS}`")),
        Some(text) if !STRATEGIES.contains(&text) => out
            .at(strategy.span, format!("`{text}` is not a clone strategy"))
            .help(suggest(text, &STRATEGIES)),
        _ => {}
    }
}
