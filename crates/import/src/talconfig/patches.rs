//! A list of Talos patches, in which an open value holds the place of one that cannot be carried over.

use std::sync::Arc;

use seedbed_source::{Node, Sources};
use serde_json::{Value, json};

use super::reader::Reader;
use super::variables::Use;
use crate::confidential::secret_in;
use crate::draft::Draft;
use crate::yaml::open;
use crate::{File, Note, tree};

#[derive(Clone, Default)]
pub(super) struct Patches(Vec<Entry>);

#[derive(Clone)]
enum Entry {
    Carried(Arc<Value>),
    Held(Note),
}

impl Patches {
    pub(super) fn hold(&mut self, subject: impl Into<String>, reason: impl Into<String>) {
        self.0.push(Entry::Held(Note { subject: subject.into(), message: reason.into() }));
    }

    /// Adds a patch, or holds its place for the reason given or because it is unfit for the lab file.
    pub(super) fn add(&mut self, subject: &str, patch: Result<Value, String>) {
        match patch.and_then(fit) {
            Ok(patch) => self.0.push(Entry::Carried(Arc::new(patch))),
            Err(reason) => self.hold(subject, reason),
        }
    }

    /// Adds one entry of `patches` or `extraManifests`: a file's name, or a patch itself.
    pub(super) fn add_patch(&mut self, reader: &Reader<'_>, entry: &Node, has_variables: bool) {
        let written = entry.text().unwrap_or_default().trim();
        // Talos takes a lone word for a file's name, with or without the `@`.
        let is_word = !written.is_empty() && !written.contains([' ', '\n', '{', '[']);
        let path = written.strip_prefix('@').or(is_word.then_some(written));
        let subject = match path {
            Some(path) => format!("patch {path}"),
            None => format!("the patch at line {}", reader.line(entry)),
        };
        let documents = || {
            let text = match path {
                Some(path) => reader.file(&reader.expand(path, Use::Read)?)?,
                None => entry.text().ok_or("talhelper takes a patch only as text")?.to_owned(),
            };
            if text.contains("{{") {
                return Err(TEMPLATE.to_owned());
            }
            tree::parse(&mut Sources::default(), File { name: path.unwrap_or("it"), text: &text })
        };
        match documents() {
            Ok(documents) => {
                for document in &documents {
                    let value = match document.get("sops") {
                        Some(_) => Err("it is encrypted, and lab.yaml holds no secret".to_owned()),
                        None if has_variables => reader.json(document, Use::Copied),
                        None => tree::to_json(document, &|text| Ok(text.to_owned())),
                    };
                    self.add(&subject, value);
                }
            }
            Err(reason) => self.hold(subject, reason),
        }
    }

    pub(super) fn append(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    pub(super) fn prepend(&mut self, other: &Self) {
        self.0.splice(..0, other.0.iter().cloned());
    }

    pub(super) fn carried(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().filter_map(|entry| match entry {
            Entry::Carried(patch) => Some(&**patch),
            Entry::Held(_) => None,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        let size = |entry: &Entry| match entry {
            Entry::Carried(patch) => patch.to_string().len(),
            Entry::Held(note) => note.subject.len() + note.message.len(),
        };
        self.0.iter().map(size).sum()
    }

    /// Replaces each patch with those that `change` makes of it.
    pub(super) fn rework(&mut self, mut change: impl FnMut(Value) -> Vec<Value>) {
        let entries = std::mem::take(&mut self.0).into_iter().flat_map(|entry| match entry {
            Entry::Carried(patch) => (change(Arc::unwrap_or_clone(patch)).into_iter())
                .map(|patch| Entry::Carried(Arc::new(patch)))
                .collect(),
            held @ Entry::Held(_) => vec![held],
        });
        self.0 = entries.collect();
    }

    /// Whether it matters which of the two lists is applied first.
    pub(super) fn overlap(&self, other: &Self) -> bool {
        self.carried().any(|one| {
            let is_alike = |it: &&Value| it["kind"] == one["kind"] && it["name"] == one["name"];
            other.carried().filter(is_alike).any(|it| disagree(one, it))
        })
    }

    pub(super) fn into_entries(self, draft: &mut Draft) -> Vec<Value> {
        let entries = self.0.into_iter().map(|entry| match entry {
            Entry::Carried(patch) => Arc::unwrap_or_clone(patch),
            Entry::Held(note) => {
                let hint = format!(
                    "{} is left out: write it here, or delete this line to lose it",
                    note.subject
                );
                draft.left_out.push(note);
                open(hint, json!({}))
            }
        });
        entries.collect()
    }
}

pub(super) const TEMPLATE: &str = "it is a Go template, which only talhelper can fill in";

fn fit(patch: Value) -> Result<Value, String> {
    if patch.is_array() {
        return Err(
            "it is a JSON patch, which Talos refuses for a config of several documents".into()
        );
    }
    if !patch.is_object() {
        return Err("it is not a mapping".into());
    }
    match secret_in(&patch) {
        Some(name) => Err(format!("`{name}` in it looks like a secret, and lab.yaml holds none")),
        None => Ok(patch),
    }
}

fn disagree(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => {
            one.contains_key("$patch") != other.contains_key("$patch")
                || one
                    .iter()
                    .any(|(key, value)| other.get(key).is_some_and(|it| disagree(value, it)))
        }
        _ => one != other,
    }
}

/// One of Talos's documents other than the main one.
pub(super) fn document(kind: &str, fields: &Value) -> Value {
    let mut document = json!({ "apiVersion": "v1alpha1", "kind": kind });
    for (key, value) in fields.as_object().into_iter().flatten() {
        document[key] = value.clone();
    }
    document
}

/// A patch that sets one value, at a path with dots between its keys.
pub(super) fn setting(path: &str, value: Value) -> Value {
    path.rsplit('.').fold(value, |inner, key| json!({ key: inner }))
}
