//! Phrases that findings share.

use std::fmt::Display;

/// How many of a long list are named or pointed at.
pub(crate) const SHOWN: usize = 4;

/// `1 node`, `3 nodes`, `2 addresses`.
pub(crate) fn counted<N: Display + From<u8> + PartialEq + Copy>(count: N, noun: &str) -> String {
    let ending = match noun {
        _ if count == N::from(1) => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

/// Names in backticks, as a sentence lists them. A long list ends in a count.
pub(crate) fn listed(names: &[impl Display]) -> String {
    let mut parts: Vec<_> = names.iter().take(SHOWN).map(|name| format!("`{name}`")).collect();
    if names.len() > SHOWN {
        parts.push(format!("{} more", names.len() - SHOWN));
    }
    match parts.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => parts.concat(),
    }
}

/// A number of bytes to a tenth of its unit, rounded down.
pub(crate) fn about(bytes: impl Into<u128>) -> String {
    let bytes = bytes.into();
    let (shift, unit) = match bytes >> 30 {
        0 => (20, "Mi"),
        1..10_240 => (30, "Gi"),
        _ => (40, "Ti"),
    };
    decimal((bytes * 10) >> shift, unit)
}

/// A count of tenths, without a needless `.0`.
pub(crate) fn decimal(tenths: u128, unit: &str) -> String {
    match (tenths / 10, tenths % 10) {
        (whole, 0) => format!("{whole}{unit}"),
        (whole, tenth) => format!("{whole}.{tenth}{unit}"),
    }
}
