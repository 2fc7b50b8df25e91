//! Release numbers.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// A release, read with or without a leading `v` and written without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u16,
    pub minor: u16,
    pub patch: u16,
}

impl Version {
    pub const fn new(major: u16, minor: u16, patch: u16) -> Self {
        Self { major, minor, patch }
    }

    /// The minor releases of Kubernetes that this release of Talos runs, if that is known.
    /// From `pkg/machinery/compatibility` in Talos.
    pub fn kubernetes_minors(self) -> Option<RangeInclusive<u16>> {
        match (self.major, self.minor) {
            (1, 12) => Some(30..=35),
            (1, 13) => Some(31..=36),
            (1, 14) => Some(32..=37),
            _ => None,
        }
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.strip_prefix(['v', 'V']).unwrap_or(text).split('.');
        match numbers.map(str::parse).collect::<Result<Vec<u16>, _>>().as_deref() {
            Ok(&[major, minor, patch]) => Ok(Self { major, minor, patch }),
            Ok([major, minor]) => Err(format!("name the exact release, as in {major}.{minor}.0")),
            _ => Err("write three numbers, such as 1.12.6".to_owned()),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
