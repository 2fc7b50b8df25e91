//! Reads the values of a talconfig, with its variables put in and its files at hand.

use std::cell::Cell;
use std::str::FromStr;

use seedbed_source::{Kind, Node, Sources};
use serde_json::Value;

use super::Talconfig;
use super::variables::{Use, Variables};
use crate::{Refusal, tree};

/// The most text that is read. A role's patches are read again for each of its nodes.
const MAX_TOTAL_BYTES: usize = 32 << 20;

pub(super) struct Reader<'a> {
    sources: Sources,
    variables: Variables<'a>,
    read: &'a dyn Fn(&str) -> Result<String, String>,
    total_bytes: Cell<usize>,
}

/// What a talconfig says of one key.
pub(super) enum Given<T> {
    Absent,
    /// It names a variable that has no value, as the text says.
    Unset(String),
    Known(T),
}

impl<T: Clone> Given<T> {
    pub(super) fn known(&self) -> Option<T> {
        if let Self::Known(value) = self { Some(value.clone()) } else { None }
    }
}

impl<'a> Reader<'a> {
    /// The reader, and the talconfig's one document.
    pub(super) fn open(talconfig: &Talconfig<'a>) -> Result<(Self, Node), Refusal> {
        let mut sources = Sources::default();
        let documents = tree::parse(&mut sources, talconfig.file).map_err(Refusal)?;
        let (variables, read) = (Variables::of(talconfig)?, talconfig.read);
        let reader = Self { sources, variables, read, total_bytes: Cell::new(0) };
        match &documents[..] {
            [] => Err(Refusal(format!("{} is empty", talconfig.file.name))),
            [root] if root.get("sops").is_some() => {
                Err(reader.refuse(root, "the file is encrypted; import what `sops decrypt` gives"))
            }
            [root] => Ok((reader, root.clone())),
            [_, second, ..] => Err(reader.refuse(second, "a talconfig has only one document")),
        }
    }

    pub(super) fn refuse(&self, at: &Node, fault: &str) -> Refusal {
        let place = self.sources.locate(at.span);
        Refusal(format!("{}, line {}: {fault}", place.file, place.line))
    }

    pub(super) fn line(&self, node: &Node) -> usize {
        self.sources.locate(node.span).line
    }

    /// `kind` finishes the sentence "it must be ...".
    pub(super) fn given<T: FromStr>(
        &self,
        parent: &Node,
        key: &str,
        kind: &str,
    ) -> Result<Given<T>, Refusal> {
        parent.get(key).map_or(Ok(Given::Absent), |node| self.value(node, key, kind))
    }

    pub(super) fn value<T: FromStr>(
        &self,
        node: &Node,
        key: &str,
        kind: &str,
    ) -> Result<Given<T>, Refusal> {
        // As it is written: what a variable stands for may be a secret.
        let unlike =
            || self.refuse(node, &format!("`{key}` is {}, and must be {kind}", node.describe()));
        match node.text().map(|text| self.expand(text, Use::Read)) {
            None if node.is_null() => Ok(Given::Absent),
            None => Err(unlike()),
            Some(Err(cause)) => Ok(Given::Unset(cause)),
            Some(Ok(text)) if text.trim().is_empty() => Ok(Given::Absent),
            Some(Ok(text)) => text.trim().parse().map(Given::Known).map_err(|_| unlike()),
        }
    }

    pub(super) fn flag(&self, parent: &Node, key: &str) -> Result<bool, Refusal> {
        let fault = match self.given::<String>(parent, key, "true or false")? {
            Given::Absent => return Ok(false),
            Given::Known(word) => match word.to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" | "y" => return Ok(true),
                "false" | "no" | "off" | "n" => return Ok(false),
                _ => format!("`{key}` must be true or false"),
            },
            Given::Unset(cause) => format!("`{key}` is not known: {cause}"),
        };
        Err(self.refuse(parent.get(key).unwrap_or(parent), &fault))
    }

    pub(super) fn list<'n>(&self, parent: &'n Node, key: &str) -> Result<&'n [Node], Refusal> {
        let Some(node) = self.mapping(parent)?.get(key) else { return Ok(&[]) };
        match node.kind {
            Kind::List(_) | Kind::Null => Ok(node.items()),
            _ => Err(self.refuse(node, &format!("`{key}` must be a list"))),
        }
    }

    pub(super) fn mapping<'n>(&self, node: &'n Node) -> Result<&'n Node, Refusal> {
        match node.kind {
            Kind::Mapping(_) | Kind::Null => Ok(node),
            _ => Err(self.refuse(node, "a talconfig has lines of `key: value` here")),
        }
    }

    pub(super) fn expand(&self, text: &str, purpose: Use) -> Result<String, String> {
        self.count(self.variables.expand(text, purpose)?)
    }

    pub(super) fn json(&self, node: &Node, purpose: Use) -> Result<Value, String> {
        tree::to_json(node, &|text| self.expand(text, purpose))
    }

    pub(super) fn file(&self, path: &str) -> Result<String, String> {
        self.is_within_limit().map_err(|Refusal(cause)| cause)?;
        self.count((self.read)(path.trim())?)
    }

    pub(super) fn is_within_limit(&self) -> Result<(), Refusal> {
        if self.total_bytes.get() <= MAX_TOTAL_BYTES {
            return Ok(());
        }
        let limit = MAX_TOTAL_BYTES >> 20;
        Err(Refusal(format!("the nodes' patches add up to more than the limit of {limit} MiB")))
    }

    /// Counts text that is copied without being read again.
    pub(super) fn charge(&self, bytes: usize) -> Result<(), Refusal> {
        self.total_bytes.update(|total| total.saturating_add(bytes));
        self.is_within_limit()
    }

    fn count(&self, text: String) -> Result<String, String> {
        // A value costs memory however short it is.
        self.charge(text.len() + 16).map(|()| text).map_err(|Refusal(cause)| cause)
    }
}

/// Whether a value differs from the one that Go gives a key that is left out.
pub(super) fn is_set(node: &Node) -> bool {
    let is_zero =
        |text: &str| ["", "false", "no", "off"].iter().any(|it| text.eq_ignore_ascii_case(it));
    !node.is_null() && !node.text().is_some_and(is_zero)
}

/// The keys of a mapping that are set and are not among `known`.
pub(super) fn other_keys<'n>(node: &'n Node, known: &[&str]) -> Vec<&'n str> {
    let set = node.entries().iter().filter(|entry| is_set(&entry.value));
    set.map(|entry| &*entry.key.value).filter(|key| !known.contains(key)).collect()
}
