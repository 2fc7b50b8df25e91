//! Builds lab files, checks them, and takes the fixes that findings offer.

use seedbed_model::Lab;
use seedbed_source::{Diagnostic, Kind, Node, Sources, Span};
use serde_json::Value;

pub(crate) const BASE: &str = include_str!("base.yaml");
pub(crate) const HOMELAB: &str = include_str!("../../../../examples/homelab/lab.yaml");
pub(crate) const MINIMAL: &str = include_str!("../../../../examples/minimal/lab.yaml");
pub(crate) const PASSTHROUGH: &str = include_str!("../../../../examples/passthrough/lab.yaml");

/// A lab file and all that is said about it.
pub(crate) struct Checked {
    pub(crate) text: String,
    pub(crate) sources: Sources,
    pub(crate) lab: Option<Lab>,
    pub(crate) findings: Vec<Diagnostic>,
}

impl Checked {
    /// Every file exists but those with `missing` in their name.
    pub(crate) fn new(text: &str) -> Self {
        let (mut sources, mut findings) = (Sources::default(), Vec::new());
        let lab = seedbed_model::read(&mut sources, "lab.yaml", text, &mut findings);
        if let Some(lab) = &lab {
            findings = seedbed_check::check(lab, &|path| !path.contains("missing"));
            seedbed_check::allow(lab, &["from-another-crate"], &mut findings);
        }
        Self { text: text.to_owned(), sources, lab, findings }
    }

    pub(crate) fn of(tree: &Value) -> Self {
        Self::new(&serde_json::to_string_pretty(tree).unwrap())
    }

    /// The findings that `before` does not have.
    pub(crate) fn since(&self, before: &Self) -> Vec<&Diagnostic> {
        let is_new = |found: &&Diagnostic| {
            before
                .findings
                .iter()
                .all(|old| (old.rule, &old.message) != (found.rule, &found.message))
        };
        self.findings.iter().filter(is_new).collect()
    }

    pub(crate) fn show<'a>(&self, findings: impl IntoIterator<Item = &'a Diagnostic>) -> String {
        let texts = findings.into_iter().map(|found| self.sources.to_text(found, false));
        texts.collect::<Vec<_>>().join("\n\n")
    }

    pub(crate) fn errors(&self) -> Vec<&Diagnostic> {
        self.findings.iter().filter(|found| found.is_error()).collect()
    }

    /// The lab with the fixes of these findings made, if each names a value.
    pub(crate) fn mended(&self, findings: &[&Diagnostic]) -> Option<Self> {
        let root = parse(&self.text).unwrap();
        let mut tree = to_value(&root);
        for finding in findings {
            let (verb, rest) = finding.help.split_once(" `")?;
            let advice = rest.split_once('`')?.0;
            let (mut path, is_key) = path_to(&root, finding.span)?;
            match verb {
                "use" => *tree.pointer_mut(&path)? = advice.into(),
                "set" => {
                    path.truncate(if is_key { path.len() } else { path.rfind('/')? });
                    let (key, value) = advice.split_once(": ")?;
                    tree.pointer_mut(&path)?[key] = value.into();
                }
                "rename it" => {
                    let old = format!("\"{}\"", self.text[finding.span.range()].trim_matches('"'));
                    let renamed = tree.to_string().replace(&old, &format!("\"{advice}\""));
                    tree = serde_json::from_str(&renamed).unwrap();
                }
                _ => return None,
            }
        }
        Some(Self::of(&tree))
    }
}

/// `lab` with `fragment` laid over it. The error is what is wrong with the fragment as YAML.
pub(crate) fn overlay(lab: &str, fragment: &str) -> Result<Value, Diagnostic> {
    let (mut tree, fragment) = (to_value(&parse(lab)?), to_value(&parse(fragment)?));
    merge(&mut tree, &fragment);
    if lab == BASE {
        let users = [&tree["router"], &tree["platform"], &tree["harvester"], &fragment["machines"]];
        let named = serde_json::to_string(&users).unwrap();
        let machines = tree["machines"].as_object_mut().unwrap();
        // `gateway` is also a key of the lab file, so that machine counts only as a value.
        let as_key = |name: &str| name != "gateway" && named.contains(&format!("\"{name}\""));
        machines.retain(|name, _| as_key(name) || named.contains(&format!(":\"{name}\"")));
    }
    Ok(tree)
}

fn merge(tree: &mut Value, fragment: &Value) {
    let (Some(tree), Some(fragment)) = (tree.as_object_mut(), fragment.as_object()) else {
        return *tree = fragment.clone();
    };
    for (key, value) in fragment {
        if value.is_null() {
            tree.shift_remove(key);
        } else {
            merge(tree.entry(key).or_insert(Value::Null), value);
        }
    }
}

pub(crate) fn parse(text: &str) -> Result<Node, Diagnostic> {
    let mut faults = Vec::new();
    let mut documents = Sources::default().load("lab.yaml", text, &mut faults)?;
    faults.pop().map_or_else(|| Ok(documents.remove(0)), Err)
}

pub(crate) fn to_value(node: &Node) -> Value {
    match &node.kind {
        Kind::Null => Value::Null,
        Kind::Scalar { text, .. } => text.as_ref().into(),
        Kind::List(items) => items.iter().map(to_value).collect(),
        Kind::Mapping(entries) => {
            entries.iter().map(|entry| (entry.key.to_string(), to_value(&entry.value))).collect()
        }
    }
}

/// The JSON pointer to a span, and whether the span is the key of what it points to.
fn path_to(node: &Node, span: Span) -> Option<(String, bool)> {
    if node.text().is_some() {
        return (node.span == span).then(|| (String::new(), false));
    }
    let below = |step: &dyn std::fmt::Display, child| {
        path_to(child, span).map(|(path, is_key)| (format!("/{step}{path}"), is_key))
    };
    let in_list = node.items().iter().enumerate().find_map(|(index, item)| below(&index, item));
    in_list.or_else(|| {
        node.entries().iter().find_map(|entry| {
            let own = (entry.key.span == span).then(|| (format!("/{}", entry.key), true));
            own.or_else(|| below(&entry.key, &entry.value))
        })
    })
}

/// Says what is wrong unless `fragment` over `lab` gives one new finding, of `rule`, that is
/// complete, and whose fix leaves no error and nothing new of its rule.
pub(crate) fn expect_one(lab: &str, fragment: &str, rule: &str) -> Result<(), String> {
    let checked = match overlay(lab, fragment) {
        Ok(tree) => Checked::of(&tree),
        Err(fault) if fault.rule == rule => return Ok(()),
        Err(fault) => return Err(format!("{fragment}\nis not YAML: {}", fault.message)),
    };
    let before = Checked::of(&overlay(lab, "{}").unwrap());
    let fail = |why: &str, shown: String| Err(format!("{rule}: {why}\n{fragment}\n{shown}"));
    let new = checked.since(&before);
    let [finding] = new.as_slice() else { return fail("not one finding", checked.show(new)) };
    let is_complete = !finding.help.is_empty() && (finding.note.is_some() || checked.lab.is_none());
    if finding.rule != rule || !is_complete {
        return fail("another rule, or no note or help", checked.show(new));
    }
    if let Some(mended) = checked.mended(&new) {
        let left = mended.since(&before);
        if left.iter().any(|found| found.is_error() || found.rule == rule) {
            return fail("the fix does not mend it", checked.show(new) + "\n" + &mended.show(left));
        }
    }
    Ok(())
}

/// Fails with every failure, so that one run shows them all.
pub(crate) fn all(results: impl IntoIterator<Item = Result<(), String>>) {
    let failures: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n=====\n"));
}
