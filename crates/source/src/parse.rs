//! Builds trees from the YAML parser's events, within limits.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;

use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, ScanError};

use crate::{At, Diagnostic, Entry, Kind, Node, Span};

/// The largest file that is parsed. A lab of 1,000 machines and 5,000 VMs is about 1 MiB.
pub const MAX_FILE_BYTES: usize = 16 << 20;
/// The deepest nesting. Readers recurse, and the deepest upstream schema needs about 40 levels.
const MAX_DEPTH: usize = 100;
/// The most values in a file, counting each use of an alias in full.
const MAX_VALUES: usize = 500_000;
/// Long text counts as several values, so that aliases cannot multiply it either.
const BYTES_PER_VALUE: usize = 64;
/// An anchor costs several times the memory of a value, here and in the parser.
const MAX_ANCHORS: usize = 50_000;
/// The most lesser faults that are reported for one file.
const MAX_FAULTS: usize = 500;

pub(crate) fn documents(
    file: Span,
    text: &str,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<Vec<Node>, Diagnostic> {
    if text.len() > MAX_FILE_BYTES {
        return Err(past_limit(file, &format!("is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    // The parser would take it for the end of the file.
    if let Some(offset) = text.find('\0') {
        let span = file.with_range(offset..offset + 1);
        return Err(Diagnostic::error("yaml-syntax", span, "the file holds a NUL character")
            .help("it is probably UTF-16; save it as UTF-8"));
    }
    let mut options = granit_parser::Options::default();
    options.set_emit_comments(false);
    let mut builder = Builder::default();
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| syntax_error(file, text, &error))?;
        let range = span.byte_range().unwrap_or_default();
        // The parser ends an empty scalar before it starts.
        let span = file.with_range(range.start..range.end.max(range.start));
        builder.take(event, span)?;
    }
    diagnostics.append(&mut builder.faults.0);
    Ok(builder.documents)
}

#[derive(Default)]
struct Builder {
    documents: Vec<Node>,
    open: Vec<Collection>,
    anchors: HashMap<usize, Measured>,
    values: usize,
    faults: Faults,
}

/// Faults that leave a tree which can still be checked.
#[derive(Default)]
struct Faults(Vec<Diagnostic>);

impl Faults {
    fn add(&mut self, fault: impl FnOnce() -> Diagnostic) {
        if self.0.len() < MAX_FAULTS {
            self.0.push(fault());
        }
    }
}

/// A list or mapping that has started and not ended. A mapping's children alternate key and value.
struct Collection {
    span: Span,
    anchor: usize,
    children: Vec<Node>,
    values_before: usize,
    depth: usize,
}

/// A node with its size once aliases are expanded.
#[derive(Clone)]
struct Measured {
    node: Node,
    values: usize,
    depth: usize,
}

impl Builder {
    fn take(&mut self, event: Event<'_>, span: Span) -> Result<(), Diagnostic> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let tagged_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let kind =
                    scalar(&value, tagged_text || !matches!(style, ScalarStyle::Plain { .. }));
                let values = 1 + value.len() / BYTES_PER_VALUE;
                self.count(values, 0, span)?;
                self.finish(Measured { node: Node { span, kind }, values, depth: 0 }, anchor_id);
            }
            Event::Alias { anchor_id, .. } => {
                let mut target = self.anchors.get(&anchor_id).cloned().ok_or_else(|| {
                    Diagnostic::error("yaml-syntax", span, "this alias is inside its own anchor")
                        .help("a value cannot contain itself; write this part out")
                })?;
                target.node.span = span;
                self.count(target.values, target.depth, span)?;
                self.finish(target, 0);
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let values_before = self.values;
                self.count(1, 1, span)?;
                let children = Vec::new();
                self.open.push(Collection {
                    span,
                    anchor: anchor_id,
                    children,
                    values_before,
                    depth: 0,
                });
            }
            Event::SequenceEnd { .. } => self.close(|items, _| Kind::List(items.into())),
            Event::MappingEnd { .. } => {
                // Merging copies entries, and merges nest, so each copy counts.
                let children = self.open.last().map_or(&[][..], |open| &open.children);
                let copies = merges(children).map(|source| source.entries().len()).sum();
                self.count(copies, 0, span)?;
                self.close(|children, faults| mapping(&children, faults));
            }
            _ => {}
        }
        Ok(())
    }

    fn count(&mut self, values: usize, depth: usize, span: Span) -> Result<(), Diagnostic> {
        self.values += values;
        if self.values > MAX_VALUES {
            let what = format!("holds more than {MAX_VALUES} values once aliases are expanded");
            return Err(past_limit(span, &what));
        }
        if self.anchors.len() > MAX_ANCHORS {
            return Err(past_limit(span, &format!("defines more than {MAX_ANCHORS} anchors")));
        }
        if self.open.len() + depth > MAX_DEPTH {
            return Err(too_deep(span));
        }
        Ok(())
    }

    fn close(&mut self, build: impl FnOnce(Vec<Node>, &mut Faults) -> Kind) {
        if let Some(Collection { span, anchor, children, values_before, depth }) = self.open.pop() {
            let node = Node { span, kind: build(children, &mut self.faults) };
            let values = self.values - values_before;
            self.finish(Measured { node, values, depth: depth + 1 }, anchor);
        }
    }

    /// Hands a whole node to its parent. The parser numbers anchors from 1.
    fn finish(&mut self, measured: Measured, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, measured.clone());
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.depth = parent.depth.max(measured.depth);
                parent.children.push(measured.node);
            }
            None if measured.node.is_null() => {}
            None => self.documents.push(measured.node),
        }
    }
}

fn scalar(text: &str, quoted: bool) -> Kind {
    if !quoted && matches!(text, "" | "~" | "null" | "Null" | "NULL") {
        Kind::Null
    } else {
        Kind::Scalar { text: text.into(), quoted }
    }
}

/// Pairs keys with values. Written keys win over merged ones, and earlier merges over later.
fn mapping(children: &[Node], faults: &mut Faults) -> Kind {
    let mut entries = Vec::with_capacity(children.len() / 2);
    let mut seen = HashMap::<&str, Span>::with_capacity(children.len() / 2);
    for [key, value] in children.as_chunks().0.iter().filter(|[key, _]| !is_merge(key)) {
        let Kind::Scalar { text, .. } = &key.kind else {
            faults.add(|| {
                let message = format!("a key must be text, found {}", key.describe());
                Diagnostic::error("yaml-syntax", key.span, message).help("put the key in quotes")
            });
            continue;
        };
        match seen.entry(text) {
            Slot::Vacant(slot) => {
                slot.insert(key.span);
                entries.push(Entry { key: At::new(text.clone(), key.span), value: value.clone() });
            }
            Slot::Occupied(first) => faults.add(|| {
                Diagnostic::error("duplicate-key", key.span, format!("`{text}` is given twice"))
                    .related(*first.get(), "first given here")
                    .help("rename one of them, or join the two")
            }),
        }
    }
    for source in merges(children) {
        if !matches!(source.kind, Kind::Mapping(_)) {
            faults.add(|| {
                let message = format!("`<<` merges mappings, found {}", source.describe());
                Diagnostic::error("yaml-syntax", source.span, message)
                    .help("name an anchored mapping, as in `<<: *defaults`")
            });
        }
        for entry in source.entries() {
            if seen.insert(&entry.key.value, entry.key.span).is_none() {
                entries.push(entry.clone());
            }
        }
    }
    Kind::Mapping(entries.into())
}

fn is_merge(key: &Node) -> bool {
    matches!(&key.kind, Kind::Scalar { text, quoted: false } if &**text == "<<")
}

/// What a mapping's merge keys name, in order.
fn merges(children: &[Node]) -> impl Iterator<Item = &Node> {
    let pairs = children.as_chunks().0.iter().filter(|[key, _]| is_merge(key));
    pairs.flat_map(|[_, value]| match &value.kind {
        Kind::List(items) => items,
        _ => std::slice::from_ref(value),
    })
}

fn syntax_error(file: Span, text: &str, error: &ScanError) -> Diagnostic {
    let offset = text.floor_char_boundary(error.marker().byte_offset().unwrap_or(0));
    let span = file.with_range(offset..offset);
    let help = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(span),
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar => "indent with spaces; YAML does not allow tabs there",
        ErrorKind::UnknownAnchor => "define the anchor, as `&name`, above its first use",
        _ if text[offset..].starts_with("```") => "remove the Markdown fence around the file",
        _ if has_odd_space(&text[..offset]) => {
            "this line or the one above holds a no-break space or the like; type plain spaces"
        }
        _ => "check the indentation, brackets and quotes here and on the line above",
    };
    let message = format!("this is not valid YAML: {}", error.info());
    Diagnostic::error("yaml-syntax", span, message).help(help)
}

/// Text that is copied from a web page has them, and they look like any other space.
fn has_odd_space(before: &str) -> bool {
    let mut near = before.rsplit('\n').take(2);
    near.any(|line| line.contains(|letter: char| letter.is_whitespace() && !letter.is_ascii()))
}

fn too_deep(span: Span) -> Diagnostic {
    past_limit(span, &format!("nests deeper than {MAX_DEPTH} levels"))
}

fn past_limit(span: Span, what: &str) -> Diagnostic {
    Diagnostic::error("past-limit", span, format!("the file {what}"))
        .help("the limit is far above any real lab; check that this is the file you meant")
}
