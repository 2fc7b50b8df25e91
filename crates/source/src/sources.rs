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
    line_starts: Vec<usize>,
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
        // Editors hide a byte order mark, so it must not count as a column.
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset + 1);
        let line_starts = std::iter::once(0).chain(line_ends).collect();
        self.files.push(File { path: path.to_owned(), text, line_starts });
        Span { file: narrow(self.files.len() - 1), start: 0, end: 0 }
    }

    /// Where a span starts, as an editor would show it.
    pub fn locate(&self, span: Span) -> Location<'_> {
        let file = self.file(span);
        let start = span.range().start;
        let line = file.line_starts.partition_point(|line_start| *line_start <= start);
        let before = file.text.get(file.line_starts[line - 1]..start).unwrap_or_default();
        Location { file: &file.path, line, column: before.chars().count() + 1 }
    }

    /// The whole lines that a span touches, and the offset at which they start.
    pub(crate) fn lines(&self, span: Span) -> (usize, &str) {
        let File { text, line_starts, .. } = self.file(span);
        let first = line_starts.partition_point(|start| *start <= span.range().start) - 1;
        let after = line_starts.partition_point(|start| *start < span.range().end).max(first + 1);
        let end = line_starts.get(after).copied().unwrap_or(text.len());
        (line_starts[first], &text[line_starts[first]..end])
    }

    fn text(&self, span: Span) -> &str {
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

    pub(crate) fn same_file(self, other: Self) -> bool {
        self.file == other.file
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
