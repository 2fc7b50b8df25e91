//! A VyOS config as a tree, and its two written forms.
//!
//! Nothing is escaped, because VyOS has no escape that its shell, its two config parsers and its
//! templates all read alike. Keys are ours, and tags and values are checked names, addresses and
//! phrases of ours. Other text must pass [`is_plain`] first.

use std::collections::BTreeMap;
use std::fmt::Display;

/// A node and all below it. A `path` is one key, or several with spaces between them.
#[derive(Default)]
pub(super) struct Tree(BTreeMap<Key, Entry>);

/// Sorted as VyOS saves a config: by key, and then by tag with numbers in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    name: &'static str,
    number: Option<u32>,
    tag: Option<String>,
}

/// A leaf has values, a node has children, and a flag has neither.
#[derive(Default)]
struct Entry {
    values: Vec<String>,
    children: Option<Tree>,
}

/// Whether `text` is a word of ASCII letters, digits and the given punctuation.
pub(super) fn is_plain(text: &str, punctuation: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_alphanumeric() || punctuation.contains(letter);
    !text.is_empty() && text.chars().all(plain)
}

impl Tree {
    /// The node at `path`, made if it is not there.
    pub(super) fn section(&mut self, path: &'static str) -> &mut Self {
        self.entry(path, None).children.get_or_insert_default()
    }

    /// One of several nodes of a kind, such as `rule 10`.
    pub(super) fn instance(&mut self, path: &'static str, tag: impl Display) -> &mut Self {
        self.entry(path, Some(tag.to_string())).children.get_or_insert_default()
    }

    pub(super) fn flag(&mut self, path: &'static str) -> &mut Self {
        self.entry(path, None);
        self
    }

    /// Gives a leaf its value, or one more if it takes several.
    pub(super) fn set(&mut self, path: &'static str, value: impl Display) -> &mut Self {
        let (values, value) = (&mut self.entry(path, None).values, value.to_string());
        if !values.contains(&value) {
            values.push(value);
        }
        self
    }

    pub(super) fn set_each(
        &mut self,
        path: &'static str,
        values: impl IntoIterator<Item = impl Display>,
    ) -> &mut Self {
        values.into_iter().fold(self, |tree, value| tree.set(path, value))
    }

    fn entry(&mut self, path: &'static str, tag: Option<String>) -> &mut Entry {
        if let Some((first, rest)) = path.split_once(' ') {
            return self.section(first).entry(rest, tag);
        }
        let number = tag.as_ref().and_then(|tag| tag.parse().ok());
        self.0.entry(Key { name: path, number, tag }).or_default()
    }

    pub(super) fn braces(&self) -> String {
        let mut text = String::new();
        self.write_braces("", &mut text);
        text
    }

    fn write_braces(&self, indent: &str, text: &mut String) {
        for (key, Entry { values, children }) in &self.0 {
            let head = format!("{indent}{key}");
            match children {
                Some(children) => {
                    text.extend([&head, " {\n"]);
                    children.write_braces(&format!("{indent}    "), text);
                    text.extend([indent, "}\n"]);
                }
                None if values.is_empty() => text.extend([&head, "\n"]),
                None => text.extend(values.iter().flat_map(|value| [&head, " \"", value, "\"\n"])),
            }
        }
    }

    pub(super) fn commands(&self) -> String {
        let mut text = String::new();
        self.write_commands("set", &mut text);
        text
    }

    fn write_commands(&self, above: &str, text: &mut String) {
        for (key, Entry { values, children }) in &self.0 {
            let head = format!("{above} {key}");
            match children {
                Some(children) if !children.0.is_empty() => children.write_commands(&head, text),
                _ if values.is_empty() => text.extend([&head, "\n"]),
                _ => text.extend(values.iter().flat_map(|value| [&head, " '", value, "'\n"])),
            }
        }
    }
}

impl Display for Key {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name)?;
        self.tag.iter().try_for_each(|tag| write!(formatter, " {tag}"))
    }
}
