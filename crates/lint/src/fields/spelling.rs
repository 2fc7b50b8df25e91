//! Brings the spellings that lenient readers accept to the one in the tables.

use seedbed_source::{At, Entry, Kind, Node, Span};
use serde_json::Value as Json;

use super::Reader;
use super::shape::{Field, Shape};

/// Parses JSON into a tree in which everything has one span.
pub(super) fn from_json(text: &str, span: Span) -> serde_json::Result<Node> {
    serde_json::from_str(text).map(|json| tree(json, span))
}

fn tree(json: Json, span: Span) -> Node {
    let entry = |(key, value): (String, Json)| Entry {
        key: At::new(key.into(), span),
        value: tree(value, span),
    };
    let kind = match json {
        Json::Null => Kind::Null,
        Json::String(text) => Kind::Scalar { text: text.into(), quoted: true },
        Json::Array(items) => Kind::List(items.into_iter().map(|item| tree(item, span)).collect()),
        Json::Object(entries) => Kind::Mapping(entries.into_iter().map(entry).collect()),
        other => Kind::Scalar { text: other.to_string().into(), quoted: false },
    };
    Node { span, kind }
}

pub(super) fn canonical(node: &Node, shape: &'static Shape, reader: Reader) -> Node {
    let kind = match (shape.resolved(), &node.kind) {
        (Shape::Record(record), Kind::Mapping(entries)) => {
            let respell = |entry: &Entry| {
                let field = record.fields.iter().find(|field| means(&entry.key, field, reader));
                field.map_or_else(
                    || entry.clone(),
                    |field| Entry {
                        key: At::new(field.name.into(), entry.key.span),
                        value: canonical(&entry.value, &field.shape, reader),
                    },
                )
            };
            Kind::Mapping(entries.iter().map(respell).collect())
        }
        (Shape::Map(element), Kind::Mapping(entries)) => {
            let descend = |entry: &Entry| Entry {
                key: entry.key.clone(),
                value: canonical(&entry.value, element, reader),
            };
            Kind::Mapping(entries.iter().map(descend).collect())
        }
        (Shape::List(element), Kind::List(items)) => {
            Kind::List(items.iter().map(|item| canonical(item, element, reader)).collect())
        }
        // The installer takes one piece of text for a list of one.
        (Shape::List(element), Kind::Scalar { .. })
            if reader == Reader::Installer && !matches!(**element, Shape::Record(_)) =>
        {
            Kind::List([node.clone()].into())
        }
        (_, kind) => kind.clone(),
    };
    Node { span: node.span, kind }
}

fn means(key: &str, field: &Field, reader: Reader) -> bool {
    if reader != Reader::Installer {
        return key.eq_ignore_ascii_case(field.name);
    }
    let singulars = [field.name.strip_suffix('s'), field.name.strip_suffix("es")];
    key == field.name
        || key.eq_ignore_ascii_case(&field.name.replace('_', ""))
        || singulars.into_iter().flatten().any(|name| key == name || key == name.replace('_', ""))
}
