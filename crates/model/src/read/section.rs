//! Reads mappings whose keys are fixed.

use seedbed_source::{Diagnostic, Entry, Kind, Node, Span, closest, suggest};
use serde_json::{Map, Value, json};

use super::{Read, Reader};

/// Defines a struct together with its reader and its schema, so that the three cannot disagree.
///
/// A field is written `name as "key": Type = default`. Fields are read in order, so what is
/// referred to goes first. A default is the value inside an `At`.
macro_rules! section {
    ($(#[doc = $doc:literal])* $visibility:vis struct $name:ident {
        $($(#[doc = $field_doc:literal])+ $field:ident as $key:literal: $type:ty $(= $default:expr)?,)*
    }) => {
        $(#[doc = $doc])*
        #[derive(Debug)]
        $visibility struct $name {
            $($(#[doc = $field_doc])+ $visibility $field: $type,)*
        }

        impl $crate::read::Read for $name {
            fn read(
                node: &seedbed_source::Node,
                owner: seedbed_source::Span,
                reader: &mut $crate::read::Reader,
            ) -> Option<Self> {
                let fields = $crate::read::Fields::new(node, owner, &[$($key),*], reader)?;
                $(let $field = fields.read(
                    $key,
                    concat!($($field_doc),+),
                    || <$type as $crate::read::Read>::absent()
                        $(.or(Some(seedbed_source::At::new($default, owner))))?,
                    reader,
                );)*
                Some(Self { $($field: $field?,)* })
            }

            fn schema() -> serde_json::Value {
                $crate::read::section_schema([$($crate::read::Key {
                    name: $key,
                    description: concat!($($field_doc),+),
                    schema: <$type as $crate::read::Read>::schema(),
                    optional: <$type as $crate::read::Read>::absent().is_some(),
                    default: None$(.or(Some($default.to_string())))?,
                },)*])
            }
        }
    };
}
pub(crate) use section;

/// The entries of one mapping, matched to the keys that it may have.
pub(crate) struct Fields<'a> {
    owner: Span,
    entries: Vec<(&'a str, &'a Entry)>,
}

impl<'a> Fields<'a> {
    /// Reports keys that are not among `keys`. Those starting `x-` are left for anchors.
    pub(crate) fn new(
        node: &'a Node,
        owner: Span,
        keys: &[&'a str],
        reader: &mut Reader,
    ) -> Option<Self> {
        if !matches!(node.kind, Kind::Mapping(_) | Kind::Null) {
            let help = format!("its keys are {}", keys.join(", "));
            return reader.unexpected(node, "a mapping", &help);
        }
        let (known, unknown): (Vec<_>, Vec<_>) =
            node.entries().iter().partition(|entry| keys.contains(&&*entry.key.value));
        let mut entries: Vec<_> =
            known.into_iter().map(|entry| (&*entry.key.value, entry)).collect();
        for entry in unknown {
            let written = &*entry.key.value;
            if !written.starts_with("x-") && !reader.is_full() {
                let message = format!("unknown key `{written}`");
                let error = Diagnostic::error("unknown-key", entry.key.span, message);
                reader.fail::<()>(error.help(help_for_key(written, keys)));
                // Read it as the key that was meant, so that one slip is one error.
                let is_unused = |key: &&str| entries.iter().all(|(used, _)| used != key);
                let meant = closest(bare_key(written), keys.iter().copied().filter(is_unused));
                entries.extend(meant.map(|meant| (meant, entry)));
            }
        }
        Some(Self { owner, entries })
    }

    pub(crate) fn read<T: Read>(
        &self,
        key: &str,
        description: &str,
        absent: impl FnOnce() -> Option<T>,
        reader: &mut Reader,
    ) -> Option<T> {
        let entry = self.entries.iter().find(|(name, _)| *name == key).map(|(_, entry)| entry);
        if let Some(entry) = entry.filter(|entry| !entry.value.is_null()) {
            return T::read(&entry.value, entry.key.span, reader);
        }
        // Its value may be part of the misspelt key, which has been reported.
        if entry.is_some_and(|entry| &*entry.key.value != key) {
            return None;
        }
        absent().or_else(|| {
            let (span, message) = match entry {
                Some(entry) => (entry.key.span, format!("`{key}` has no value")),
                None => (self.owner, format!("`{key}` is missing")),
            };
            let help = format!("add `{key}`:{description}");
            reader.fail(Diagnostic::error("missing-key", span, message).help(help))
        })
    }
}

/// `cpu:4`, with no space, is one key to YAML.
pub(super) fn bare_key(written: &str) -> &str {
    written.split(':').next().unwrap_or(written).trim()
}

fn help_for_key(written: &str, keys: &[&str]) -> String {
    if written.contains(|letter: char| letter.is_whitespace() && !letter.is_ascii()) {
        return "this line holds a no-break space or the like; type plain spaces".to_owned();
    }
    match written.split_once(':') {
        Some((key, value)) if keys.contains(&key) => format!("add a space: `{key}: {value}`"),
        _ => suggest(written, keys),
    }
}

/// What the schema says about one key of a section.
pub(crate) struct Key {
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
    pub(crate) schema: Value,
    pub(crate) optional: bool,
    pub(crate) default: Option<String>,
}

pub(crate) fn section_schema(keys: impl IntoIterator<Item = Key>) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for Key { name, description, mut schema, optional, default } in keys {
        schema["description"] = description.trim().into();
        match default {
            Some(text) => schema["default"] = serde_json::from_str(&text).unwrap_or(text.into()),
            None if optional => {}
            None => required.push(name),
        }
        properties.insert(name.to_owned(), schema);
    }
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "patternProperties": { "^x-": {} },
        "additionalProperties": false,
    })
}

/// Reads a type by way of the section that the user writes, for defaults that depend on other
/// keys and for choices that the type should make impossible to get wrong.
macro_rules! resolved {
    ($type:ident from $written:ident, $resolve:expr) => {
        impl $crate::read::Read for $type {
            fn read(
                node: &seedbed_source::Node,
                owner: seedbed_source::Span,
                reader: &mut $crate::read::Reader,
            ) -> Option<Self> {
                let resolve: fn(
                    $written,
                    seedbed_source::Span,
                    &mut $crate::read::Reader,
                ) -> Option<Self> = $resolve;
                resolve(<$written as $crate::read::Read>::read(node, owner, reader)?, owner, reader)
            }

            fn schema() -> serde_json::Value {
                <$written as $crate::read::Read>::schema()
            }
        }
    };
}
pub(crate) use resolved;
