//! Amounts of memory and disk.

use std::fmt;
use std::str::FromStr;

/// A number of bytes. `Gi` and `GB` both keep their true meanings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size(u64);

/// Kubernetes' suffixes, largest first.
const UNITS: [(&str, u64); 10] = [
    ("Pi", 1 << 50),
    ("P", 1_000_000_000_000_000),
    ("Ti", 1 << 40),
    ("T", 1_000_000_000_000),
    ("Gi", 1 << 30),
    ("G", 1_000_000_000),
    ("Mi", 1 << 20),
    ("M", 1_000_000),
    ("Ki", 1 << 10),
    ("k", 1_000),
];

impl Size {
    /// Low enough that sums over a whole lab stay far inside 128 bits, and single sizes inside 64.
    const LARGEST: u64 = 16 << 50;

    pub const fn from_bytes(bytes: u64) -> Self {
        Self(bytes)
    }

    pub const fn gibibytes(count: u64) -> Self {
        Self(count << 30)
    }

    pub const fn bytes(self) -> u64 {
        self.0
    }

    /// The exact size as a Kubernetes quantity, in the largest unit that divides it.
    pub fn quantity(self) -> String {
        match UNITS.iter().find(|(_, unit)| self.0 != 0 && self.0.is_multiple_of(*unit)) {
            Some((suffix, unit)) => format!("{}{suffix}", self.0 / unit),
            None => self.0.to_string(),
        }
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, suffix) = super::number::split_unit(text);
        if suffix.starts_with(',') {
            return Err("a comma is ambiguous; write 1.5TB or 1500GB".to_owned());
        }
        if suffix.is_empty() && !number.is_empty() {
            return Err(format!("add a unit, as in {number}Gi or {number}GB"));
        }
        // To Kubernetes a small m means a thousandth, so it is not taken for mega.
        let bare = suffix.strip_suffix(['B', 'b']).unwrap_or(suffix);
        let unit = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(bare) && suffix != "m");
        match unit.and_then(|(_, unit)| super::number::scale(number, *unit)) {
            Some(0) => Err("a size must be more than zero".to_owned()),
            Some(bytes) if bytes <= Self::LARGEST => Ok(Self(bytes)),
            _ => Err("write a number and a unit, such as 16Gi or 500GB, up to 16Pi".to_owned()),
        }
    }
}

/// As people write it: `16Gi`, `500GB`.
impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quantity = self.quantity();
        let suffix = if quantity.ends_with('i') { "" } else { "B" };
        formatter.pad(&format!("{quantity}{suffix}"))
    }
}
