//! The words for what a field should have been, and for how to mend it.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use seedbed_source::{Diagnostic, Kind, suggest};

use super::rules::INVALID_JSON;
use super::shape::Shape;
use crate::format::{self, Format};
use crate::scalar::Scalar;
use crate::value::Value;

pub(super) fn unknown_field(
    table: &str,
    parent: &str,
    key: &str,
    near: Option<&str>,
    names: &[&str],
) -> String {
    if let Some(help) = misconception(table, parent, key) {
        return help.to_owned();
    }
    if let Some(near) = near {
        return format!("did you mean `{near}`?");
    }
    let mut homes = Vec::new();
    if let Some(shape) = Shape::named(table) {
        find_homes(shape, "", key, &mut homes);
    }
    match (homes.as_slice(), names) {
        ([home], _) => format!("move it to `{home}`"),
        (_, []) => "remove it; this mapping takes no fields".to_owned(),
        _ => format!("remove it, or {}", suggest("", names)),
    }
}

/// Fields that people expect, and where the thing really goes.
fn misconception(table: &str, parent: &str, key: &str) -> Option<&'static str> {
    Some(match (table, parent, key) {
        ("ClusterNetwork", _, "spec") => {
            "remove `spec`: a ClusterNetwork is only a name, and a VlanConfig gives it an uplink"
        }
        ("VlanConfig", _, "vlan" | "vlanID" | "vlanId") => {
            "remove it: a VlanConfig is an uplink for all VLANs, and each VLAN is a \
             NetworkAttachmentDefinition with `vlan` in its `config`"
        }
        ("VlanConfig", "linkAttributes", "txQueueLen") => "did you mean `txQLen`?",
        ("VirtualMachineImage", "spec", "storageClassName") => {
            "did you mean `targetStorageClassName`?"
        }
        ("Setting", _, "spec") => "put the setting's text in `value`, at the top level",
        ("InstallConfig", "install", "networks") => "use `management_interface`, which replaced it",
        ("InstallConfig", "management_interface", "default_route") => {
            "remove it: the default route is always on this interface"
        }
        ("NetworkConfig", _, "vlanId" | "vlanID") => "did you mean `vlan`?",
        _ => return None,
    })
}

/// Every path at which a field of this name is allowed.
fn find_homes(shape: &'static Shape, path: &str, key: &str, homes: &mut Vec<String>) {
    match shape.resolved() {
        Shape::List(element) => find_homes(element, &format!("{path}[]"), key, homes),
        Shape::Record(record) => {
            for field in &record.fields {
                let dot = if path.is_empty() { "" } else { "." };
                let path = format!("{path}{dot}{}", field.name);
                find_homes(&field.shape, &path, key, homes);
                if field.name == key {
                    homes.push(path);
                }
            }
        }
        _ => {}
    }
}

/// Finishes the sentence "it must be ...".
pub(super) fn wanted(shape: &Shape) -> String {
    match shape {
        Shape::Choice { words, .. } => {
            let words: Vec<_> = words.iter().copied().filter(|word| !word.is_empty()).collect();
            format!("one of `{}`", words.join("`, `"))
        }
        Shape::Integer(allowed) => range(allowed),
        Shape::Text | Shape::Formatted(_) => "text".to_owned(),
        Shape::Bool => "`true` or `false`".to_owned(),
        Shape::Quantity => "a whole number or text, such as `2`, `500m` or `4Gi`".to_owned(),
        Shape::Port => "a port's number or name".to_owned(),
        Shape::List(_) => "a list".to_owned(),
        Shape::Map(_) | Shape::Record(_) => "a mapping".to_owned(),
        Shape::Any | Shape::Named(_) => "a value".to_owned(),
    }
}

pub(super) fn range(range: &RangeInclusive<i64>) -> String {
    match (*range.start(), *range.end()) {
        (i64::MIN, _) => "a whole number".to_owned(),
        (least, i64::MAX) => format!("a whole number of {least} or more"),
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("a whole number from {least} to {most}"),
    }
}

/// A value, with its type where the way that it is written hides that.
pub(super) fn found(value: Value<'_>) -> String {
    let kind = match value.node().map(|node| &node.kind) {
        Some(Kind::Scalar { text, quoted: true }) if !text.is_empty() => "the text ",
        Some(Kind::Scalar { text, quoted: false }) => match Scalar::in_manifest(text) {
            Scalar::Bool(_) => "the boolean ",
            Scalar::Integer(_) | Scalar::Fraction => "the number ",
            Scalar::Text => "",
        },
        _ => "",
    };
    format!("{kind}{}", value.describe())
}

pub(super) fn retype(value: Value<'_>, shape: &Shape) -> String {
    let unquoted = value.written().map(Scalar::in_manifest);
    match (shape, unquoted) {
        (Shape::Text | Shape::Formatted(_), Some(_))
        | (Shape::Quantity, Some(Scalar::Fraction)) => "put it in quotes".to_owned(),
        (Shape::Integer(_), Some(Scalar::Integer(_))) | (Shape::Bool, Some(Scalar::Bool(_))) => {
            "remove the quotes".to_owned()
        }
        _ if !value.exists() => "remove the empty item".to_owned(),
        (Shape::Text, None) => {
            "if it is JSON or YAML, write it as one block of text under `|`".into()
        }
        (Shape::List(_), _) => "write each item on its own line, after `- `".to_owned(),
        (Shape::Record(record), _) => match record.fields.first() {
            Some(field) => format!("write fields under it, such as `{}`", field.name),
            None => "write `{}`".to_owned(),
        },
        _ => format!("write {}", wanted(shape)),
    }
}

pub(super) fn reformat(text: &str, format: &Format) -> String {
    let net = text.parse::<IpNet>().ok();
    let mask = IpNet::new(IpAddr::from([0; 4]), text.trim_matches('/').parse().unwrap_or(u8::MAX));
    let is_name = (format.accepts)("a") && !(format.accepts)("A");
    let mends = [
        net.map(|net| net.addr().to_string()),
        mask.ok()
            .filter(|_| format.example.starts_with("255"))
            .map(|net| net.netmask().to_string()),
        is_name.then(|| format::slug(text)),
    ];
    match mends.into_iter().flatten().find(|mend| (format.accepts)(mend)) {
        Some(mend) => format!("write `{mend}`"),
        None => format!("write it like `{}`", format.example),
    }
}

pub(super) fn requantify(text: &str) -> String {
    let bare = text.replace(' ', "").to_uppercase();
    let mend = bare.trim_end_matches('B').replace('I', "i");
    let mend = mend.strip_suffix('K').map_or(mend.clone(), |number| format!("{number}k"));
    match format::quantity(&mend) {
        Some(_) => format!("write `{mend}`"),
        None => "write a number and a unit, such as `500m` or `4Gi`".to_owned(),
    }
}

pub(super) fn invalid_json(
    value: Value<'_>,
    shape: &Shape,
    error: &serde_json::Error,
) -> Diagnostic {
    let (message, help) = match shape {
        Shape::Integer(allowed) => {
            (format!("this must be {}", range(allowed)), "write digits only, with no unit")
        }
        _ => (
            format!("this text is not valid JSON: {error}"),
            "put keys and text in double quotes, and no comma after the last item",
        ),
    };
    INVALID_JSON.at(value.span, message).note("Harvester refuses the object").help(help)
}
