//! A config as VyOS holds it: a tree of words, in which a value is only the last word of a path.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

static EMPTY: Config = Config { children: BTreeMap::new(), is_value: false };

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Config {
    children: BTreeMap<String, Config>,
    is_value: bool,
}

impl Config {
    /// Reads a `config.boot`, and migrates it as its footer asks.
    pub(super) fn load(text: &str) -> Result<Self> {
        let (mut config, mut open) = (Self::default(), Vec::<&str>::new());
        let lines = text.lines().map(str::trim).zip(1..);
        for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with("//"))
        {
            let fault = || format!("Invalid config file (syntax error): error at line {number}");
            if line == "}" {
                open.pop().with_context(fault)?;
            } else if let Some(head) = line.strip_suffix('{') {
                open.push(head);
                config.set(&open.join(" "));
            } else {
                let (key, value) = line.split_once(' ').unwrap_or((line, ""));
                let leaf = config.set(&format!("{} {key}", open.join(" ")));
                if !value.is_empty() {
                    let value =
                        value.strip_prefix('"').map_or(Some(value), |it| it.strip_suffix('"'));
                    leaf.add(value.filter(|it| !it.contains('"')).with_context(fault)?);
                }
            }
        }
        ensure!(open.is_empty(), "Invalid config file (syntax error): error at its end");
        // `src/migration-scripts/https/6-to-7`
        if !text.contains("https@7") && config.has("service https api") {
            config.set("service https api rest");
        }
        Ok(config)
    }

    pub(super) fn set(&mut self, path: &str) -> &mut Self {
        path.split_whitespace()
            .fold(self, |node, word| node.children.entry(word.into()).or_default())
    }

    fn add(&mut self, value: &str) {
        self.children.entry(value.into()).or_default().is_value = true;
    }

    fn find(&self, path: &str) -> Option<&Self> {
        path.split_whitespace().try_fold(self, |node, word| node.children.get(word))
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.find(path).is_some()
    }

    /// What is under a path, which may be nothing.
    pub(super) fn at(&self, path: &str) -> &Self {
        self.find(path).unwrap_or(&EMPTY)
    }

    pub(super) fn each(&self, path: &str) -> impl Iterator<Item = (&str, &Self)> + use<'_> {
        self.at(path).children.iter().map(|(word, node)| (word.as_str(), node))
    }

    pub(super) fn word(&self, path: &str) -> Option<&str> {
        self.each(path).next().map(|(word, _)| word)
    }

    /// The words under a path that read as a `T`.
    pub(super) fn all<T: FromStr>(&self, path: &str) -> Vec<T> {
        self.each(path).filter_map(|(word, _)| word.parse().ok()).collect()
    }

    pub(super) fn one<T: FromStr>(&self, path: &str) -> Option<T> {
        self.word(path)?.parse().ok()
    }

    /// Every path to a leaf, with whether its last word is a value.
    pub(super) fn statements(&self) -> Vec<(Vec<&str>, bool)> {
        if self.children.is_empty() {
            return vec![(Vec::new(), self.is_value)];
        }
        let below = self.each("").flat_map(|(word, node)| {
            let statements = node.statements().into_iter();
            statements.map(move |(path, is_value)| ([vec![word], path].concat(), is_value))
        });
        below.collect()
    }

    /// As `show configuration commands` prints it.
    pub(super) fn commands(&self) -> String {
        let lines = self.statements().into_iter().map(|(path, is_value)| match path.split_last() {
            Some((value, path)) if is_value => format!("set {} '{value}'\n", path.join(" ")),
            _ => format!("set {}\n", path.join(" ")),
        });
        lines.collect()
    }

    /// As [`Self::load`] reads it, without a footer.
    pub(super) fn text(&self) -> String {
        let entries = self.children.iter().map(|(word, node)| {
            if node.children.values().any(|child| child.is_value) {
                node.children.keys().flat_map(|value| [word, " \"", value, "\"\n"]).collect()
            } else if node.children.is_empty() {
                format!("{word}\n")
            } else {
                format!("{word} {{\n{}}}\n", node.text())
            }
        });
        entries.collect()
    }

    /// What `system_login.py` does to a password at every commit, with a new salt.
    pub(super) fn hash_passwords(&mut self) {
        for user in self.set("system login user").children.values_mut() {
            let login = &mut user.set("authentication").children;
            if login.remove("plaintext-password").is_some() {
                let mut hashed = Self::default();
                hashed.add(&format!("$6$rounds=656000${}", crate::pki::token()));
                login.insert("encrypted-password".into(), hashed);
            }
        }
    }
}
