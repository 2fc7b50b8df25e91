//! A YAML document as a tree, with aliases and merge keys already applied.

use std::sync::Arc;

use crate::{At, Span};

/// One value. The span of a list or mapping is its first token, or the alias that named it.
#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub kind: Kind,
}

/// What a [`Node`] holds. Children are shared, so an alias costs no copy.
#[derive(Clone, Debug)]
pub enum Kind {
    /// Nothing, `~` or `null`.
    Null,
    /// Text as it was written. Its reader decides what `no` or `1.10` means.
    Scalar {
        text: Arc<str>,
        quoted: bool,
    },
    List(Arc<[Node]>),
    Mapping(Arc<[Entry]>),
}

/// One key of a mapping and its value.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: At<Arc<str>>,
    pub value: Node,
}

impl Node {
    /// The text of a scalar.
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The items of a list; none for anything else.
    pub fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ => &[],
        }
    }

    /// The entries of a mapping; none for anything else.
    pub fn entries(&self) -> &[Entry] {
        match &self.kind {
            Kind::Mapping(entries) => entries,
            _ => &[],
        }
    }

    /// The value under a key of a mapping.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| &*entry.key.value == key).map(|entry| &entry.value)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }

    /// What this is, in words that finish the sentence "found ...".
    pub fn describe(&self) -> String {
        const LONGEST: usize = 60;
        match &self.kind {
            Kind::Null => "nothing".to_owned(),
            Kind::Scalar { text, .. } if text.is_empty() => "empty text".to_owned(),
            Kind::Scalar { text, .. } => match text.char_indices().nth(LONGEST) {
                Some((end, _)) => format!("`{}...`", text[..end].replace('\n', "\\n")),
                None => format!("`{}`", text.replace('\n', "\\n")),
            },
            Kind::List(_) => "a list".to_owned(),
            Kind::Mapping(_) => "a mapping".to_owned(),
        }
    }
}
