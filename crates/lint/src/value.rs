//! A place in a document, which may hold nothing.
//!
//! Rules read through this. Whatever is absent, of the wrong type or still a placeholder reads as
//! `None`, so one fault is reported once.

use std::str::FromStr;

use seedbed_source::{At, Kind, Node, Span};

use crate::format;
use crate::scalar::Scalar;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Value<'a> {
    node: Option<&'a Node>,
    /// Where to point: a scalar itself, else its key, else the nearest thing that was written.
    pub span: Span,
}

impl<'a> Value<'a> {
    pub(crate) fn of(node: &'a Node) -> Self {
        Self::under(node.entries().first().map_or(node.span, |entry| entry.key.span), node)
    }

    fn under(key: Span, node: &'a Node) -> Self {
        let span = if node.text().is_some() { node.span } else { key };
        Self { node: Some(node).filter(|node| !node.is_null()), span }
    }

    /// The value at a path of keys joined by dots.
    pub(crate) fn get(self, path: &str) -> Self {
        path.split('.').fold(self, Self::key)
    }

    /// The value under one key, which may hold dots.
    pub(crate) fn key(self, key: &str) -> Self {
        let found = self.entries().find(|(name, _)| name.value == key);
        found.map_or(Self { node: None, span: self.span }, |(_, value)| value)
    }

    pub(crate) fn entries(self) -> impl Iterator<Item = (At<&'a str>, Self)> {
        self.node.map_or(&[][..], Node::entries).iter().map(|entry| {
            (At::new(&*entry.key.value, entry.key.span), Self::under(entry.key.span, &entry.value))
        })
    }

    pub(crate) fn items(self) -> impl Iterator<Item = Self> + Clone {
        self.node.map_or(&[][..], Node::items).iter().map(Self::of)
    }

    pub(crate) fn node(self) -> Option<&'a Node> {
        self.node
    }

    pub(crate) fn exists(self) -> bool {
        self.node.is_some()
    }

    /// Whether Go would see something other than empty text or an empty list.
    pub(crate) fn is_filled(self) -> bool {
        self.node.is_some_and(|node| match &node.kind {
            Kind::Scalar { text, .. } => !text.is_empty(),
            Kind::List(items) => !items.is_empty(),
            _ => true,
        })
    }

    /// Whether another program will put the real value here, as in `${token}`.
    pub(crate) fn is_placeholder(self) -> bool {
        self.written().is_some_and(|text| text.contains("${") || text.contains("{{"))
    }

    /// A scalar as it was written, even if it is empty or a placeholder.
    pub(crate) fn written(self) -> Option<&'a str> {
        self.node?.text()
    }

    pub(crate) fn text(self) -> Option<&'a str> {
        self.written().filter(|text| !text.is_empty() && !self.is_placeholder())
    }

    pub(crate) fn is(self, text: &str) -> bool {
        self.written() == Some(text)
    }

    pub(crate) fn parse<T: FromStr>(self) -> Option<T> {
        self.text()?.parse().ok()
    }

    pub(crate) fn bool(self) -> Option<bool> {
        match Scalar::in_manifest(self.text()?) {
            Scalar::Bool(value) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn is_true(self) -> bool {
        self.bool() == Some(true)
    }

    pub(crate) fn integer(self) -> Option<i64> {
        match Scalar::in_manifest(self.text()?) {
            Scalar::Integer(value) => Some(value),
            _ => None,
        }
    }

    /// The number here, or the default where there is nothing.
    pub(crate) fn integer_or(self, default: i64) -> Option<i64> {
        if self.exists() { self.integer() } else { Some(default) }
    }

    pub(crate) fn quantity(self) -> Option<f64> {
        format::quantity(self.text()?)
    }

    /// What this is, for a message: a scalar in backticks, or else its type.
    pub(crate) fn describe(self) -> String {
        self.node.map_or_else(|| "nothing".to_owned(), Node::describe)
    }
}
