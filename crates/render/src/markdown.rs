//! Tables and lists for the repository's pages. Text of the user's goes in as code spans of checked
//! names, which hold no backtick and no bar.

/// Rows for people, in a page or on a terminal. Names stand between backticks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table<const COLUMNS: usize> {
    pub head: [&'static str; COLUMNS],
    pub rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn markdown(self) -> String {
        table(self.head, self.rows)
    }
}

/// Columns are not padded, so that one long cell changes one line.
pub(crate) fn table<const COLUMNS: usize>(
    head: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let rows = rows.into_iter().map(|row| format!("| {} |\n", row.join(" | ")));
    let head = format!("| {} |\n|{}\n", head.join(" | "), "---|".repeat(COLUMNS));
    std::iter::once(head).chain(rows).collect()
}

pub(crate) fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items.into_iter().map(|item| ["- ", item.as_ref(), "\n"].concat()).collect()
}
