//! The keys of a talconfig that the lab file can say only as patches.

use seedbed_source::Node;
use serde_json::{Value, json};

use super::fields::Fields;
use super::patches::{Patches, TEMPLATE, document, setting};
use super::reader::{Reader, is_set};
use super::variables::Use;
use crate::Refusal;
use crate::tree::{list, text};
use crate::yaml::compact;

/// A node's keys that talhelper copies into Talos's main document, and where.
const COPIED: [(&str, &str); 5] = [
    ("nodeLabels", "machine.nodeLabels"),
    ("nodeAnnotations", "machine.nodeAnnotations"),
    ("nodeTaints", "machine.nodeTaints"),
    ("machineDisks", "machine.disks"),
    ("kernelModules", "machine.kernel.modules"),
];
/// Those that it makes a document of each entry of, and its kind.
const DOCUMENTS: [(&str, &str); 3] = [
    ("extensionServices", "ExtensionServiceConfig"),
    ("volumes", "VolumeConfig"),
    ("userVolumes", "UserVolumeConfig"),
];

/// For every node. `endpoint` is the one that Seedbed would give the cluster.
pub(super) fn of_cluster(
    reader: &Reader<'_>,
    root: &Node,
    endpoint: Option<&str>,
    global: &Patches,
) -> Result<Patches, Refusal> {
    let mut patches = Patches::default();
    // The endpoint is also the issuer of every service account's token, so it must not change.
    let kept = [
        ("endpoint", "cluster.controlPlane.endpoint", endpoint),
        ("domain", "cluster.network.dnsDomain", Some("cluster.local")),
    ];
    for (key, path, default) in kept {
        let is_default = reader.given::<String>(root, key, "text")?.known().as_deref() == default;
        if let Some(node) = root.get(key).filter(|node| is_set(node) && !is_default) {
            patches.add(key, reader.json(node, Use::Copied).map(|value| setting(path, value)));
        }
    }
    let key = "additionalMachineCertSans";
    add_names(reader, key, reader.list(root, key)?, "machine.certSANs", &mut patches);

    let named = root.get("cniConfig").and_then(|config| config.get("name")?.text());
    let overrides = global.carried().map(|it| text(it, "/cluster/network/cni/name"));
    let cni = overrides.filter(|name| !name.is_empty()).last().or(named).unwrap_or("flannel");
    if cni != "none" {
        let reason =
            "the platform runs Cilium, which `up` would put beside it; move to Cilium first";
        patches.hold(format!("the CNI `{cni}`"), reason);
    }
    Ok(patches)
}

pub(super) fn of_control_plane(
    reader: &Reader<'_>,
    root: &Node,
    has_workers: bool,
) -> Result<Patches, Refusal> {
    let mut patches = Patches::default();
    let key = "additionalApiServerCertSans";
    add_names(reader, key, reader.list(root, key)?, "cluster.apiServer.certSANs", &mut patches);
    let key = "allowSchedulingOnControlPlanes";
    let schedules = reader.flag(root, key)? || reader.flag(root, "allowSchedulingOnMasters")?;
    // Seedbed allows it exactly when there are no workers.
    if schedules == has_workers {
        patches.add(key, Ok(json!({ "cluster": { key: schedules } })));
    }
    for entry in reader.list(root, "inlineManifests")? {
        let subject = format!("the inline manifest at line {}", reader.line(entry));
        let manifest = with_contents(reader, entry, "contents");
        patches.add(&subject, manifest.map(|it| setting("cluster.inlineManifests", json!([it]))));
    }
    Ok(patches)
}

/// In talhelper's order, which ends with the node's own patches.
pub(super) fn of_node(reader: &Reader<'_>, fields: &Fields<'_>) -> Result<Patches, Refusal> {
    let mut patches = Patches::default();
    let subject = |key: &str, node| format!("{key} at line {}", reader.line(node));
    for (key, path) in COPIED {
        let Some(node) = fields.get(key) else { continue };
        let value = reader.json(node, Use::Copied).and_then(|value| {
            let mut values = value.as_object().into_iter().flat_map(|it| it.values());
            let is_template = values.any(|it| it.as_str().is_some_and(|it| it.contains("{{")));
            if is_template { Err(TEMPLATE.to_owned()) } else { Ok(setting(path, value)) }
        });
        patches.add(&subject(key, node), value);
    }
    let names = fields.joined(reader, "certSANs", "overrideMachineCertSANs")?;
    add_names(reader, "certSANs", &names, "machine.certSANs", &mut patches);
    for entry in fields.list(reader, "machineFiles")? {
        let file = with_contents(reader, entry, "content");
        let patch = file.map(|file| setting("machine.files", json!([file])));
        patches.add(&subject("machineFiles", entry), patch);
    }
    if reader.flag(fields.owner("disableSearchDomain"), "disableSearchDomain")? {
        let search = json!({ "searchDomains": { "disableDefault": true } });
        patches.add("disableSearchDomain", Ok(document("ResolverConfig", &search)));
    }
    for (key, kind) in DOCUMENTS {
        for entry in fields.list(reader, key)? {
            let fields = reader.json(reader.mapping(entry)?, Use::Copied);
            patches.add(&subject(key, entry), fields.map(|fields| document(kind, &fields)));
        }
    }
    if let Some(node) = fields.get("ingressFirewall") {
        let subject = subject("ingressFirewall", node);
        match reader.json(reader.mapping(node)?, Use::Copied) {
            Ok(firewall) => {
                let default = compact(json!({ "ingress": firewall["defaultAction"] }));
                patches.add(&subject, Ok(document("NetworkDefaultActionConfig", &default)));
                for rule in list(&firewall, "/rules") {
                    patches.add(&subject, Ok(document("NetworkRuleConfig", rule)));
                }
            }
            Err(reason) => patches.hold(subject, reason),
        }
    }
    for entry in &fields.joined(reader, "patches", "overridePatches")? {
        patches.add_patch(reader, entry, true);
    }
    for entry in &fields.joined(reader, "extraManifests", "overrideExtraManifests")? {
        patches.add_patch(reader, entry, false);
    }
    Ok(patches)
}

/// Adds names for a certificate. One that cannot be copied does not hold back the others.
fn add_names(reader: &Reader<'_>, key: &str, entries: &[Node], path: &str, patches: &mut Patches) {
    let mut names = Vec::new();
    for entry in entries.iter().filter(|entry| is_set(entry)) {
        match reader.json(entry, Use::Copied) {
            Ok(name) => names.push(name),
            Err(reason) => patches.hold(format!("{key} {}", entry.describe()), reason),
        }
    }
    if !names.is_empty() {
        patches.add(key, Ok(setting(path, names.into())));
    }
}

/// An entry whose `key` may name a file with `@`, which talhelper reads in its place.
fn with_contents(reader: &Reader<'_>, entry: &Node, key: &str) -> Result<Value, String> {
    let Value::Object(mut fields) = reader.json(entry, Use::Copied)? else {
        return Err("it is not a mapping".to_owned());
    };
    let has_variables = fields.shift_remove("skipEnvsubst") != Some(true.into());
    if let Some(path) = fields.get(key).and_then(|it| it.as_str()?.strip_prefix('@')) {
        let contents = reader.file(path)?;
        if contents.contains("ENC[") {
            return Err(format!("{path} is encrypted, and lab.yaml holds no secret"));
        }
        let contents =
            if has_variables { reader.expand(&contents, Use::Copied)? } else { contents };
        fields.insert(key.to_owned(), contents.into());
    }
    Ok(fields.into())
}
