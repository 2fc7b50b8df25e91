//! `${NAME}` in a talconfig and its patches, which talhelper replaces with a8m/envsubst.

use std::collections::BTreeMap;

use seedbed_source::{MAX_FILE_BYTES, Sources};

use super::Talconfig;
use crate::{Refusal, tree};

pub(super) struct Variables<'a> {
    /// Each value, and whether its file was encrypted.
    from_files: BTreeMap<String, (String, bool)>,
    environment: &'a dyn Fn(&str) -> Option<String>,
}

/// Where the text that a variable is put into ends up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// In the secret store, or read as an address, a name or a version.
    Read,
    /// In the lab file as it stands, so only what was in clear beside the talconfig may go in.
    Copied,
}

impl<'a> Variables<'a> {
    pub(super) fn of(talconfig: &Talconfig<'a>) -> Result<Self, Refusal> {
        let mut from_files = BTreeMap::new();
        for (file, was_encrypted) in &talconfig.variables {
            for document in tree::parse(&mut Sources::default(), *file).map_err(Refusal)? {
                if document.entries().is_empty() {
                    return Err(Refusal(format!("{} must have lines of `NAME: value`", file.name)));
                }
                for entry in document.entries() {
                    let value = entry.value.text().unwrap_or_default().to_owned();
                    from_files.insert(entry.key.to_string(), (value, *was_encrypted));
                }
            }
        }
        Ok(Self { from_files, environment: talconfig.environment })
    }

    /// The error says which variable is in the way.
    pub(super) fn expand(&self, text: &str, purpose: Use) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push_str(before);
            let (reference, later) = match after.strip_prefix('{') {
                Some(inner) => inner.split_once('}').ok_or("a `${` is never closed")?,
                None => after.split_at(name_length(after)),
            };
            rest = later;
            if reference.is_empty() {
                expanded.push('$');
                rest = rest.strip_prefix('$').unwrap_or(rest);
            } else {
                expanded.push_str(&self.resolve(reference, purpose)?);
            }
            if expanded.len() > MAX_FILE_BYTES {
                return Err(format!(
                    "its variables make it larger than {} MiB",
                    MAX_FILE_BYTES >> 20
                ));
            }
        }
        Ok(expanded + rest)
    }

    fn resolve(&self, reference: &str, purpose: Use) -> Result<String, String> {
        let (name, operation) = reference.split_at(name_length(reference));
        let from_environment = || Some(((self.environment)(name)?, true));
        let found = self.from_files.get(name).cloned().or_else(from_environment);
        let fallback = [":-", ":=", "-", "="].iter().find_map(|it| operation.strip_prefix(it));
        if fallback.is_some_and(|it| it.contains('$'))
            || (fallback.is_none() && !operation.is_empty())
        {
            return Err(format!("`${{{reference}}}` is a form that is not read"));
        }
        match found.filter(|(value, _)| !value.is_empty()) {
            Some((_, true)) if purpose == Use::Copied => Err(format!(
                "`${{{name}}}` comes from an encrypted file or the environment, so it may be a secret"
            )),
            Some((value, _)) => Ok(value),
            None => fallback.map(str::to_owned).ok_or_else(|| {
                format!("no talenv file and no environment variable sets `${{{name}}}`")
            }),
        }
    }
}

fn name_length(text: &str) -> usize {
    text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(text.len())
}
