//! Numbers with a unit or a range.

use std::fmt;
use std::str::FromStr;

/// An 802.1Q VLAN id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vlan(u16);

impl Vlan {
    pub fn id(self) -> u16 {
        self.0
    }
}

impl FromStr for Vlan {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(id @ 1..=4094) => Ok(Self(id)),
            _ => Err("VLAN ids run from 1 to 4094; leave `vlan` out for no tag".to_owned()),
        }
    }
}

impl fmt::Display for Vlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The speed of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Speed(u64);

impl Speed {
    pub const fn gigabits(count: u64) -> Self {
        Self(count * 1000)
    }

    pub fn megabits(self) -> u64 {
        self.0
    }
}

impl FromStr for Speed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, suffix) = split_unit(text);
        let suffix = suffix.to_ascii_lowercase();
        let unit = match suffix.split_at_checked(1) {
            Some((prefix, "" | "b" | "be" | "bit" | "bps" | "b/s" | "bit/s")) => prefix,
            _ => "",
        };
        let megabits = match unit {
            "g" => scale(number, 1000),
            "m" => scale(number, 1),
            _ => None,
        };
        megabits.filter(|speed| *speed > 0).map(Self).ok_or("write it as 100M, 2.5G or 10G".into())
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 / 1000, self.0 % 1000) {
            (whole, 0) => write!(formatter, "{whole}G"),
            (whole @ 1.., 500) => write!(formatter, "{whole}.5G"),
            _ => write!(formatter, "{}M", self.0),
        }
    }
}

/// Splits `2.5 G` into its number and its unit.
pub(super) fn split_unit(text: &str) -> (&str, &str) {
    let end = text.find(|letter: char| !letter.is_ascii_digit() && letter != '.');
    let (number, unit) = text.split_at(end.unwrap_or(text.len()));
    (number, unit.trim_start())
}

/// A decimal number times `unit`, without the rounding of floating point.
pub(super) fn scale(number: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(unit.into())? / divisor).try_into().ok()
}
