//! Adds machines to a lab file by inserting text, so that every byte that was there stays.

use seedbed_source::{Kind, Node, Sources, Span};

use crate::Entry;

const KEY: &str = "machines";

/// The lab file is written in a way that leaves no safe place to insert.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`machines` is not written out as a plain mapping, so the entries must be added by hand")]
pub struct CannotAdd;

/// The lab file with `entries` under `machines`. It is read back, and must differ in nothing else.
pub fn add_machines(text: &str, entries: &[Entry]) -> Result<String, CannotAdd> {
    let body = text.trim_start_matches('\u{feff}');
    let file = File::read(body)?;
    let (place, addition) = file.insertion(entries).ok_or(CannotAdd)?;
    let (before, after) = body.split_at_checked(place).ok_or(CannotAdd)?;
    let changed = format!("{before}{}{after}", addition.replace('\n', file.line_end));

    let now = File::read(&changed)?.root;
    let others = |root| pairs(root).into_iter().filter(|(key, _)| key != KEY).collect::<Vec<_>>();
    let machines = |root: &Node| root.get(KEY).map(pairs).unwrap_or_default();
    let is_new = |(name, _): &(String, Node)| entries.iter().any(|entry| entry.name == *name);
    let (added, kept): (Vec<_>, Vec<_>) = machines(&now).into_iter().partition(is_new);
    let is_faithful = added.len() == entries.len()
        && same_entries(&kept, &machines(&file.root))
        && same_entries(&others(&now), &others(&file.root));
    is_faithful.then(|| format!("{}{changed}", &text[..text.len() - body.len()])).ok_or(CannotAdd)
}

struct File<'a> {
    text: &'a str,
    line_end: &'static str,
    sources: Sources,
    root: Node,
}

impl<'a> File<'a> {
    fn read(text: &'a str) -> Result<Self, CannotAdd> {
        let (mut sources, mut faults) = (Sources::default(), Vec::new());
        let documents = sources.load("", text, &mut faults).map_err(|_| CannotAdd)?;
        let root = documents.into_iter().find(|root| !root.is_null());
        let line_end = ["\r\n", "\n", "\r"].into_iter().find(|end| text.contains(end));
        let root = root.filter(|_| faults.is_empty()).ok_or(CannotAdd)?;
        Ok(Self { text, line_end: line_end.unwrap_or("\n"), sources, root })
    }

    /// Where to insert, and what.
    fn insertion(&self, entries: &[Entry]) -> Option<(usize, String)> {
        let flow = entries.iter().map(Entry::flow).collect::<Vec<_>>().join(", ");
        let margin = self.column(self.root.entries().first()?.key.span);
        let block = |indent: usize| {
            let lines = entries.iter().flat_map(Entry::lines);
            lines.flat_map(|line| ["\n".to_owned(), " ".repeat(indent), line]).collect::<String>()
        };
        let Some(machines) = self.root.entries().iter().find(|entry| &*entry.key.value == KEY)
        else {
            if let Some(inside) = self.inside_braces(&self.root) {
                return Some((inside, format!(" {KEY}: {{ {flow} }},")));
            }
            let end = self.end_of_block(self.root.entries().last()?.key.span);
            return Some((end, format!("\n\n{}{KEY}:{}", " ".repeat(margin), block(margin + 2))));
        };
        let first = machines.value.entries().first();
        Some(match self.inside_braces(&machines.value) {
            Some(inside) => (inside, format!(" {flow}{}", if first.is_some() { "," } else { " " })),
            None => (
                self.end_of_block(machines.key.span),
                block(first.map_or(margin + 2, |first| self.column(first.key.span))),
            ),
        })
    }

    /// Just after the opening brace of a mapping in flow style.
    fn inside_braces(&self, mapping: &Node) -> Option<usize> {
        let (start, line) = self.lines().nth(self.sources.locate(mapping.span).line - 1)?;
        let (offset, first) = line.char_indices().nth(self.column(mapping.span))?;
        (first == '{').then_some(start + offset + 1)
    }

    /// The end of the last line that belongs to a key. Comments that are indented under it belong.
    fn end_of_block(&self, key: Span) -> usize {
        let (margin, mut end) = (self.column(key), 0);
        for (start, line) in self.lines().skip(self.sources.locate(key).line - 1) {
            let content = line.trim_start();
            let is_indented = !content.is_empty() && line.len() - content.len() > margin;
            // A list may stand level with its key.
            if end == 0 || is_indented || content.starts_with("- ") {
                end = start + line.len();
            } else if !content.is_empty() && !content.starts_with('#') {
                break;
            }
        }
        end
    }

    fn column(&self, span: Span) -> usize {
        self.sources.locate(span).column - 1
    }

    /// Each line without its ending, and where it starts.
    fn lines(&self) -> impl Iterator<Item = (usize, &'a str)> {
        let last = if self.line_end == "\r" { '\r' } else { '\n' };
        self.text.split_inclusive(last).scan(0, |next, line| {
            let start = std::mem::replace(next, *next + line.len());
            Some((start, line.trim_end_matches(['\r', '\n'])))
        })
    }
}

fn same_entries(left: &[(String, Node)], right: &[(String, Node)]) -> bool {
    left.len() == right.len()
        && left.iter().zip(right).all(|(left, right)| left.0 == right.0 && same(&left.1, &right.1))
}

fn same(left: &Node, right: &Node) -> bool {
    match (&left.kind, &right.kind) {
        (Kind::Null, Kind::Null) => true,
        (Kind::Scalar { text: left, .. }, Kind::Scalar { text: right, .. }) => left == right,
        (Kind::List(left), Kind::List(right)) => {
            left.len() == right.len()
                && left.iter().zip(&**right).all(|(left, right)| same(left, right))
        }
        (Kind::Mapping(_), Kind::Mapping(_)) => same_entries(&pairs(left), &pairs(right)),
        _ => false,
    }
}

fn pairs(mapping: &Node) -> Vec<(String, Node)> {
    mapping
        .entries()
        .iter()
        .map(|entry| (entry.key.value.to_string(), entry.value.clone()))
        .collect()
}
