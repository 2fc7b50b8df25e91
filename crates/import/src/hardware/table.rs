//! The rows of a hardware.csv, by the names of its columns.

use std::collections::BTreeMap;
use std::str::FromStr;

use csv::StringRecord;

use crate::{File, MAX_MACHINES, Refusal};

const COLUMNS: [&str; 12] = [
    "hostname",
    "mac",
    "ip_address",
    "netmask",
    "gateway",
    "nameservers",
    "disk",
    "labels",
    "bmc_ip",
    "bmc_username",
    "bmc_password",
    "vlan_id",
];
const REQUIRED: [&str; 2] = ["hostname", "mac"];

pub(super) struct Row<'a> {
    file: &'a str,
    line: usize,
    cells: BTreeMap<&'static str, String>,
}

/// The rows that hold anything, and the names of the other columns that do.
pub(super) fn read(file: File<'_>, separator: u8) -> Result<(Vec<Row<'_>>, Vec<String>), Refusal> {
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder.has_headers(false).flexible(true).delimiter(separator);
    let is_blank = |record: &StringRecord| record.iter().all(|cell| cell.trim().is_empty());
    let records = reader.from_reader(file.text.as_bytes()).into_records();
    let records = records.filter(|record| !record.as_ref().is_ok_and(is_blank));
    let records = (records.take(MAX_MACHINES + 2).collect::<Result<Vec<_>, _>>())
        .map_err(|error| Refusal(format!("{}: {error}", file.name)))?;
    let Some((header, records)) = records.split_first() else {
        return Err(Refusal(format!("{} is empty", file.name)));
    };
    let mut lines = Lines { text: file.text.as_bytes(), offset: 0, line: 1 };
    let mut row = |record| Row { file: file.name, line: lines.of(record), cells: BTreeMap::new() };
    let top = row(header);
    let columns = columns(header).map_err(|fault| top.refuse(&fault))?;
    if records.is_empty() {
        return Err(top.refuse("no machine follows the header"));
    }
    if records.len() > MAX_MACHINES {
        return Err(Refusal(format!("{} has more than {MAX_MACHINES} machines", file.name)));
    }

    let (mut rows, mut others) = (Vec::new(), BTreeMap::new());
    for record in records {
        let mut row = row(record);
        for (index, cell) in record.iter().enumerate().filter(|(_, it)| !it.trim().is_empty()) {
            let holds_rows = cell.lines().skip(1).any(|line| {
                line.bytes().filter(|byte| *byte == separator).count() + 1 >= header.len()
            });
            match columns.get(index) {
                None => return Err(row.refuse("it has more cells than the header; put quotes around a cell that holds the separator")),
                Some(None) if !holds_rows => _ = others.insert(index, header[index].trim()),
                Some(Some(column)) if !cell.trim().contains(['\n', '\r']) => {
                    row.cells.insert(column, cell.to_owned());
                }
                Some(_) => return Err(row.refuse("a cell runs over several lines; is a quote left open?")),
            }
        }
        rows.push(row);
    }
    let name = |(index, name): (usize, &str)| match name {
        "" => (index + 1).to_string(),
        name => format!("`{name}`"),
    };
    Ok((rows, others.into_iter().map(name).collect()))
}

/// No error quotes the line: if the header is missing, it holds a password.
fn columns(header: &StringRecord) -> Result<Vec<Option<&'static str>>, String> {
    let names = header.iter().map(|name| name.trim().to_lowercase().replace([' ', '-'], "_"));
    let columns: Vec<_> = names.map(|name| COLUMNS.into_iter().find(|it| *it == name)).collect();
    let count = |column| columns.iter().filter(|it| **it == Some(column)).count();
    if let Some(column) = COLUMNS.into_iter().find(|column| count(column) > 1) {
        return Err(format!("the header has the column `{column}` twice"));
    }
    let Some(missing) = REQUIRED.into_iter().find(|column| count(column) == 0) else {
        return Ok(columns);
    };
    let line = header.as_slice();
    let separators = [(';', "semicolons", "';'"), ('\t', "tabs", "tab"), ('|', "bars", "'|'")];
    Err(match separators.iter().find(|(separator, ..)| line.contains(*separator)) {
        _ if line.contains('\0') => "the file holds NUL characters; save it as UTF-8".to_owned(),
        _ if line.starts_with("sep=") => "remove this `sep=` line, which is not CSV".to_owned(),
        Some((_, name, flag)) if line.to_lowercase().contains("hostname") => {
            format!("the columns are separated by {name}; add `--separator {flag}`")
        }
        _ => format!(
            "this must be the header, and it has no column `{missing}`; remove any title above \
             the header, whose columns are {}",
            COLUMNS.join(", ")
        ),
    })
}

/// Counts lines as an editor does. The reader's own count is off after CRLF and blank lines.
struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl Lines<'_> {
    fn of(&mut self, record: &StringRecord) -> usize {
        let start = record.position().and_then(|at| usize::try_from(at.byte()).ok()).unwrap_or(0);
        while let Some(byte) = self.text.get(self.offset)
            && (self.offset < start || matches!(byte, b'\r' | b'\n'))
        {
            self.offset += 1;
            let is_lone_return = *byte == b'\r' && self.text.get(self.offset) != Some(&b'\n');
            self.line += usize::from(*byte == b'\n' || is_lone_return);
        }
        self.line
    }
}

impl Row<'_> {
    pub(super) fn untrimmed(&self, column: &str) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub(super) fn cell(&self, column: &str) -> &str {
        self.untrimmed(column).trim()
    }

    pub(super) fn required<T: FromStr>(&self, column: &str, kind: &str) -> Result<T, Refusal> {
        self.optional(column, kind)?.ok_or_else(|| self.refuse(&format!("`{column}` is empty")))
    }

    pub(super) fn optional<T: FromStr>(
        &self,
        column: &str,
        kind: &str,
    ) -> Result<Option<T>, Refusal> {
        let cell = Some(self.cell(column)).filter(|cell| !cell.is_empty());
        cell.map(str::parse).transpose().map_err(|_| self.unlike(column, kind))
    }

    pub(super) fn several<T: FromStr>(&self, column: &str, kind: &str) -> Result<Vec<T>, Refusal> {
        let parts = self.cell(column).split('|').map(str::trim).filter(|part| !part.is_empty());
        parts.map(str::parse).collect::<Result<_, _>>().map_err(|_| self.unlike(column, kind))
    }

    pub(super) fn refuse(&self, fault: &str) -> Refusal {
        Refusal(format!("{}, line {}: {fault}", self.file, self.line))
    }

    fn unlike(&self, column: &str, kind: &str) -> Refusal {
        let cell = self.cell(column);
        let cell = cell[..cell.floor_char_boundary(60)].escape_debug();
        self.refuse(&format!("`{column}` is `{cell}`, and must be {kind}"))
    }
}
