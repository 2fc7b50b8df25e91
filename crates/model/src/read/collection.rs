//! Reads lists, optional values, and mappings whose keys are the user's own names.

use std::ops::Deref;
use std::sync::Arc;

use seedbed_source::{At, Entry, Kind, Node, Span};
use serde_json::{Value, json};

use super::{Read, Reader};
use crate::Name;

/// Something that the user named.
#[derive(Debug)]
pub struct Item<T> {
    pub name: At<Name>,
    pub value: T,
}

impl<T> Deref for Item<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Named things in the order of the file. No name occurs twice.
#[derive(Debug)]
pub struct Named<T>(Vec<Arc<Item<T>>>);

impl<T> Named<T> {
    /// Finds one by searching from the start.
    pub fn named(&self, name: &str) -> Option<&Arc<Item<T>>> {
        self.0.iter().find(|item| item.name.as_str() == name)
    }
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for Named<T> {
    type Target = [Arc<Item<T>>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a, T> IntoIterator for &'a Named<T> {
    type Item = &'a Arc<Item<T>>;
    type IntoIter = std::slice::Iter<'a, Arc<Item<T>>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<T: Read + 'static> Read for Named<T> {
    fn read(node: &Node, _: Span, reader: &mut Reader) -> Option<Self> {
        let Kind::Mapping(entries) = &node.kind else {
            reader.scope.give_up_on::<T>();
            return reader.unexpected(
                node,
                "a mapping of names",
                "write each entry as `name: ...`",
            );
        };
        read_all(entries.iter().map(|entry| {
            let item = item(entry, reader).map(Arc::new);
            reader.scope.declare(&entry.key, item.clone());
            item
        }))
        .map(Self)
    }

    fn absent() -> Option<Self> {
        Some(Self::default())
    }

    fn schema() -> Value {
        json!({ "type": "object", "additionalProperties": T::schema() })
    }
}

fn item<T: Read>(Entry { key, value }: &Entry, reader: &mut Reader) -> Option<Item<T>> {
    let key_node =
        Node { span: key.span, kind: Kind::Scalar { text: key.value.clone(), quoted: true } };
    // Trimming would let two different keys become one name.
    let name = match key.parse::<Name>() {
        Ok(name) => Some(At::new(name, key.span)),
        Err(help) => reader.unexpected(&key_node, "a name", &help),
    };
    let value = T::read(value, key.span, reader);
    Some(Item { name: name?, value: value? })
}

/// A lone value stands for a list of one, as in `dns: 10.0.0.1`.
impl<T: Read> Read for Vec<T> {
    fn read(node: &Node, _: Span, reader: &mut Reader) -> Option<Self> {
        let items = match &node.kind {
            Kind::List(items) => items,
            Kind::Scalar { .. } => std::slice::from_ref(node),
            _ => return reader.unexpected(node, "a list", "start each entry with `- `"),
        };
        read_all(items.iter().map(|item| {
            let first_key = item.entries().first().map(|entry| entry.key.span);
            T::read(item, first_key.unwrap_or(item.span), reader)
        }))
    }

    fn absent() -> Option<Self> {
        Some(Vec::new())
    }

    fn schema() -> Value {
        json!({ "type": "array", "items": T::schema() })
    }
}

impl<T: Read> Read for Option<T> {
    fn read(node: &Node, owner: Span, reader: &mut Reader) -> Option<Self> {
        T::read(node, owner, reader).map(Some)
    }

    fn absent() -> Option<Self> {
        Some(None)
    }

    fn schema() -> Value {
        T::schema()
    }
}

/// Like collecting into an `Option`, but it goes on past the first failure.
pub(crate) fn read_all<T>(results: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}
