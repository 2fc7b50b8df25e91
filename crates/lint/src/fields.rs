//! Holds a document against the field tables: names, types, choices and what is required.

mod advice;
mod rules;
mod shape;
mod spelling;
#[cfg(test)]
mod upstream;
mod walk;

use seedbed_source::{Diagnostic, Kind as NodeKind, Node};

pub(crate) use self::rules::RULES;
use self::shape::Shape;
use self::walk::Walk;
use crate::HarvesterVersion;
use crate::object::{Kind, Object};
use crate::value::Value;

/// The program that reads a document. Each forgives different things.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reader {
    /// The API server, by a custom resource's schema.
    Schema,
    /// The API server, into one of its own types.
    BuiltIn,
    /// Go's JSON decoder, which ignores case and unknown keys.
    Json,
    /// The same, told to refuse unknown keys.
    StrictJson,
    Installer,
}

/// Checks a whole object.
pub(crate) fn check(object: &Object, version: HarvesterVersion, out: &mut Vec<Diagnostic>) {
    walk(object, version, false, out);
}

/// Checks an object that gives only the fields that it changes.
pub(crate) fn check_patch(object: &Object, version: HarvesterVersion, out: &mut Vec<Diagnostic>) {
    walk(object, version, true, out);
}

fn walk(object: &Object, version: HarvesterVersion, patch: bool, out: &mut Vec<Diagnostic>) {
    let reader = match object.kind {
        // It is checked as part of the annotation that holds it.
        _ if object.embedded => return,
        Kind::InstallConfig => Reader::Installer,
        kind if kind.is_built_in() => Reader::BuiltIn,
        _ => Reader::Schema,
    };
    let secret = object.kind == Kind::Secret;
    Walk { reader, version, table: object.kind.name(), patch, secret, out }.start(object.root());
}

/// Checks text that holds JSON, or a plain word, against the named table if there is one.
pub(crate) fn check_embedded(
    value: Value<'_>,
    table: &str,
    version: HarvesterVersion,
    out: &mut Vec<Diagnostic>,
) {
    let Some(shape) = Shape::named(table) else { return };
    let reader = if table == "rwx-network" { Reader::StrictJson } else { Reader::Json };
    let node = match (shape, value.written()) {
        (_, None | Some("")) => return,
        (Shape::Formatted(_), Some(text)) => {
            Node { span: value.span, kind: NodeKind::Scalar { text: text.into(), quoted: true } }
        }
        (_, Some(text)) => match spelling::from_json(text, value.span) {
            Ok(node) => spelling::canonical(&node, shape, Reader::Json),
            Err(_) if value.is_placeholder() => return,
            Err(error) => return out.push(advice::invalid_json(value, shape, &error)),
        },
    };
    Walk { reader, version, table, patch: false, secret: false, out }.start(Value::of(&node));
}

/// The JSON in some text, with keys spelt as in the named table. All of it points at the text.
pub(crate) fn json(value: Value<'_>, table: &str) -> Option<Node> {
    let node = spelling::from_json(value.written()?, value.span).ok()?;
    Some(spelling::canonical(&node, Shape::named(table)?, Reader::Json))
}

/// An install config with keys spelt as in its table.
pub(crate) fn install_config(node: &Node) -> Node {
    let shape = Shape::named(Kind::InstallConfig.name());
    shape.map_or_else(|| node.clone(), |shape| spelling::canonical(node, shape, Reader::Installer))
}
