//! The files that were read, and positions in them.

use std::fmt;
use std::ops::{Deref, Range};

use crate::{Diagnostic, Node, parse};

/// Every file that diagnostics may point into.
#[derive(Debug, Default)]
pub struct Sources {
    files: Vec<File>,
}

#[derive(Debug)]
struct File {
    path: String,
    text: String,
    line_starts: Vec<u32>,
    /// How many characters come before each block, so that a column costs little on a long line.
    block_starts: Vec<usize>,
}

impl File {
    const BLOCK: usize = 256;

    fn new(path: &str, text: &str) -> Self {
        // Editors hide a byte order mark, so it must not count as a column.
        let mut text = text.trim_start_matches('\u{feff}').to_owned();
        if !text.contains('\n') {
            // YAML takes a carriage return alone for the end of a line.
            text = text.replace('\r', "\n");
        }
        let line_ends = text.bytes().zip(1..).filter(|(byte, _)| *byte == b'\n');
        let line_starts = std::iter::once(0).chain(line_ends.map(|(_, end)| end)).collect();
        let block_ends = text.as_bytes().chunks(Self::BLOCK).scan(0, |total, block| {
            *total += characters(block);
            Some(*total)
        });
        let block_starts = std::iter::once(0).chain(block_ends).collect();
        Self { path: path.to_owned(), text, line_starts, block_starts }
    }

    /// The line that holds a byte, counted from 0.
    fn line_of(&self, offset: u32) -> usize {
        self.line_starts.partition_point(|start| *start <= offset) - 1
    }

    fn characters_before(&self, offset: u32) -> usize {
        let offset = self.text.len().min(offset as usize);
        let block = offset / Self::BLOCK;
        self.block_starts[block] + characters(&self.text.as_bytes()[block * Self::BLOCK..offset])
    }
}

/// Counts the bytes that do not continue a UTF-8 sequence.
fn characters(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| !matches!(byte, 0x80..0xc0)).count()
}

impl Sources {
    /// Adds a file and parses its YAML documents.
    ///
    /// The error is for a file that cannot be read at all. Lesser faults, such as a repeated key,
    /// go to `diagnostics` and leave a tree that can still be checked.
    pub fn load(
        &mut self,
        path: &str,
        text: &str,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Node>, Diagnostic> {
        let start = self.add(path, text);
        parse::documents(start, self.text(start), diagnostics)
    }

    /// Adds a file without parsing it, and returns the position of its start.
    pub fn add(&mut self, path: &str, text: &str) -> Span {
        self.files.push(File::new(path, text));
        Span { file: narrow(self.files.len() - 1), start: 0, end: 0 }
    }

    /// Where a span starts, as an editor would show it.
    pub fn locate(&self, span: Span) -> Location<'_> {
        let file = self.file(span);
        let line = file.line_of(span.start);
        let column =
            file.characters_before(span.start) - file.characters_before(file.line_starts[line]);
        Location { file: &file.path, line: line + 1, column: column + 1 }
    }

    /// Where the text after a span starts.
    pub fn locate_end(&self, span: Span) -> Location<'_> {
        self.locate(Span { start: span.end, ..span })
    }

    /// The whole lines that a span touches, and the offset at which they start.
    pub(crate) fn lines(&self, span: Span) -> (usize, &str) {
        let file = self.file(span);
        let start = file.line_starts[file.line_of(span.start)] as usize;
        let last = file.line_of(span.end.saturating_sub(1).max(span.start));
        let end = file.line_starts.get(last + 1).map_or(file.text.len(), |end| *end as usize);
        (start, &file.text[start..end])
    }

    /// The whole text of the file that a span is in.
    pub fn text(&self, span: Span) -> &str {
        &self.file(span).text
    }

    fn file(&self, span: Span) -> &File {
        &self.files[span.file as usize]
    }
}

/// A range of bytes in one of the [`Sources`]. Spans sort in reading order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    file: u32,
    start: u32,
    end: u32,
}

impl Span {
    /// The bytes that it covers.
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Other bytes of the same file.
    pub(crate) fn with_range(self, range: Range<usize>) -> Self {
        Self { file: self.file, start: narrow(range.start), end: narrow(range.end) }
    }

    /// The least span that covers both, if they are in one file.
    pub(crate) fn join(self, other: Self) -> Option<Self> {
        let (start, end) = (self.start.min(other.start), self.end.max(other.end));
        (self.file == other.file).then_some(Self { start, end, ..self })
    }
}

fn narrow(offset: usize) -> u32 {
    u32::try_from(offset).unwrap_or(u32::MAX)
}

/// A place in a file. Lines and columns count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    pub file: &'a str,
    pub line: usize,
    pub column: usize,
}

/// A value and where it was written. A default points at whatever left it out.
#[derive(Clone, Copy, Debug)]
pub struct At<T> {
    pub value: T,
    pub span: Span,
}

impl<T> At<T> {
    pub fn new(value: T, span: Span) -> Self {
        Self { value, span }
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: fmt::Display> fmt::Display for At<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(formatter)
    }
}
