//! Names, labels and annotations, on every kind of manifest.

use seedbed_source::{Rule, Severity};

use super::{Check, Findings, image};
use crate::cluster::Cluster;
use crate::format::{is_label, is_label_value, is_qualified_name, is_subdomain, slug};
use crate::object::{Kind, Object};
use crate::value::Value;

pub(super) const CHECKS: &[Check] = &[INVALID_METADATA, EXPORTED_METADATA, DUPLICATE_OBJECT];

const INVALID_METADATA: Check = Check {
    rule: Rule {
        name: "invalid-metadata",
        severity: Severity::Error,
        explanation: "Finds a name, namespace, label or annotation that Kubernetes does not \
            allow.\n\n\
            The API server refuses the object. In an install config, a bad node label stops the \
            installer.",
        bad: image!("{name: Debian_13}", "  displayName: debian\n  sourceType: upload\n"),
        good: image!("{name: debian-13}", "  displayName: debian\n  sourceType: upload\n"),
    },
    kinds: &[],
    run: invalid_metadata,
};

fn invalid_metadata(object: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    if object.kind == Kind::InstallConfig {
        return labels(object.get("os.labels"), "the installer stops", out);
    }
    let (metadata, note) = (object.get("metadata"), "the API server refuses the object");
    let (name, namespace) = (metadata.key("name"), metadata.key("namespace"));
    let generated = metadata.key("generateName").is_filled() && !object.embedded;
    if metadata.exists() && !name.is_filled() && !generated {
        let message = format!("this {} has no name", object.kind);
        out.at(name.span, message).note(note).help("set `metadata.name`");
    }
    let bad_name = name.text().filter(|name| !is_subdomain(name)).map(|text| (name, text));
    let bad_space = namespace.text().filter(|name| !is_label(name)).map(|text| (namespace, text));
    for (value, text) in bad_name.into_iter().chain(bad_space) {
        out.at(value.span, format!("{} is not a valid name", value.describe()))
            .note(note)
            .help(format!("use lower-case letters, digits and dashes, as in `{}`", slug(text)));
    }
    for (key, _) in metadata.key("annotations").entries() {
        if !is_qualified_name(&key.to_lowercase()) {
            out.at(key.span, format!("`{key}` is not a valid annotation name"))
                .note(note)
                .help(format!("write it like `example.com/{}`", slug(&key)));
        }
    }
    labels(metadata.key("labels"), note, out);
    labels(object.get("spec.template.metadata.labels"), "the VM cannot start", out);
}

fn labels(labels: Value<'_>, note: &str, out: &mut Findings<'_>) {
    for (key, value) in labels.entries() {
        if !is_qualified_name(&key) {
            out.at(key.span, format!("`{key}` is not a valid label name"))
                .note(note)
                .help(format!("write it like `example.com/{}`", slug(&key)));
        }
        if let Some(text) = value.text().filter(|text| !is_label_value(text)) {
            out.at(value.span, format!("{} is not a valid label value", value.describe()))
                .note(note)
                .help(format!("use up to 63 letters, digits and `-_.`, as in `{}`", slug(text)));
        }
    }
}

const EXPORTED_METADATA: Check = Check {
    rule: Rule {
        name: "exported-metadata",
        severity: Severity::Warning,
        explanation: "Finds a `uid` or `resourceVersion` that was copied from a live object.\n\n\
            It ties the file to one object of one cluster, and applying it anywhere else fails.",
        bad: image!(
            "{name: debian, resourceVersion: \"4711\"}",
            "  displayName: debian\n  sourceType: upload\n"
        ),
        good: image!("  displayName: debian\n  sourceType: upload\n"),
    },
    kinds: &[],
    run: exported_metadata,
};

fn exported_metadata(object: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let copied = [object.get("metadata.uid"), object.get("metadata.resourceVersion")];
    if let Some(value) = copied.into_iter().find(|value| value.is_filled()) {
        out.at(value.span, format!("this {} was exported from a cluster", object.kind))
            .note("server-side apply refuses it unless that very object is still there, unchanged")
            .help("remove `uid`, `resourceVersion` and `status`");
    }
}

const DUPLICATE_OBJECT: Check = Check {
    rule: Rule {
        name: "duplicate-object",
        severity: Severity::Warning,
        explanation: "Finds two manifests for one object.\n\n\
            Whichever is applied last wins, and two Argo CD applications undo each other's \
            work.",
        bad: concat!(
            image!("  displayName: debian\n  sourceType: upload\n"),
            image!("  displayName: ubuntu\n  sourceType: upload\n"),
        ),
        good: concat!(
            image!("  displayName: debian\n  sourceType: upload\n"),
            image!("{name: ubuntu}", "  displayName: ubuntu\n  sourceType: upload\n"),
        ),
    },
    kinds: &[],
    run: duplicate_object,
};

fn duplicate_object(object: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let name = object.get("metadata.name");
    let Some(text) = name.text().filter(|_| !object.kind.is_built_in()) else { return };
    let first = cluster.find(object.kind, &object.namespace, text);
    if let Some(first) = first.filter(|first| !std::ptr::eq(*first, object)) {
        out.at(name.span, format!("{} `{text}` is defined twice", object.kind))
            .related(first.get("metadata.name").span, "first defined here")
            .note("whichever is applied last replaces the other")
            .help("rename one of them, or lint each cluster's files on their own");
    }
}
