//! Reads a rendered config back, as the list of its statements.

use super::BOOT_FILE;
use crate::support::Rendered;

/// Each statement is the words that follow `set`.
#[derive(Debug, PartialEq)]
pub(super) struct Config(pub(super) Vec<Vec<String>>);

impl Config {
    pub(super) fn of(rendered: &Rendered) -> Self {
        Self::parse(rendered.text(BOOT_FILE))
    }

    /// A strict part of the grammar of vyos1x-config: no escapes, and one statement to a line.
    pub(super) fn parse(text: &str) -> Self {
        let bare = |word: &str| {
            let special = word.contains(['{', '}', '"', '\'', '\\']) || word.starts_with('/');
            assert!(!word.is_empty() && !special, "`{word}` is no identifier");
            word.to_owned()
        };
        let (mut statements, mut open) = (Vec::new(), Vec::<(Vec<String>, usize)>::new());
        for line in
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//"))
        {
            let above = open.last().map(|(path, _)| path.clone()).unwrap_or_default();
            if line == "}" {
                let (path, before) = open.pop().expect("a node is open");
                statements.extend((statements.len() == before).then_some(path));
            } else if let Some(head) = line.strip_suffix(" {") {
                assert!(head.split(' ').count() <= 2, "`{line}` has more than a name and a tag");
                open.push((
                    above.into_iter().chain(head.split(' ').map(bare)).collect(),
                    statements.len(),
                ));
            } else if let Some((name, quoted)) = line.split_once(' ') {
                let value = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
                let value = value.filter(|value| !value.contains(['"', '\\'])).expect(line);
                statements.push([above, vec![bare(name), value.to_owned()]].concat());
            } else {
                statements.push([above, vec![bare(line)]].concat());
            }
        }
        assert!(open.is_empty(), "every node is closed");
        Self(statements)
    }

    /// What follows `path` in each statement that starts with it.
    pub(super) fn under(&self, path: &str) -> Self {
        let path: Vec<_> = path.split(' ').map(str::to_owned).collect();
        Self(
            self.0
                .iter()
                .filter_map(|words| words.strip_prefix(&path[..]))
                .map(Vec::from)
                .collect(),
        )
    }

    pub(super) fn has(&self, path: &str) -> bool {
        !self.under(path).0.is_empty()
    }

    /// The values of a leaf, or the tags or keys of a node.
    pub(super) fn values(&self, path: &str) -> Vec<String> {
        self.under(path).keys()
    }

    pub(super) fn keys(&self) -> Vec<String> {
        let mut keys: Vec<_> = self.0.iter().filter_map(|words| words.first().cloned()).collect();
        keys.dedup();
        keys
    }

    pub(super) fn one<T: std::str::FromStr>(&self, path: &str) -> T {
        match self.values(path).as_slice() {
            [value] => value.parse().unwrap_or_else(|_| panic!("`{path}` is `{value}`")),
            values => panic!("`{path}` is {values:?}"),
        }
    }

    pub(super) fn each(&self, path: &str) -> Vec<(String, Self)> {
        let below = self.under(path);
        below.keys().into_iter().map(|tag| (tag.clone(), below.under(&tag))).collect()
    }

    /// Every port and VLAN, by the name that Linux gives it.
    pub(super) fn links(&self) -> Vec<(String, Self)> {
        let ports = self.each("interfaces ethernet").into_iter();
        let with_vlans = ports.flat_map(|(name, port)| {
            let vlans =
                port.each("vif").into_iter().map(|(id, vlan)| (format!("{name}.{id}"), vlan));
            let vlans: Vec<_> = vlans.collect();
            std::iter::once((name, port)).chain(vlans)
        });
        with_vlans.collect()
    }
}
