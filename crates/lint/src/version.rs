//! A Harvester release, and every question whose answer depends on it.

use std::fmt;
use std::str::FromStr;

/// A Harvester release, written `1.8`, `1.8.2` or `v1.8.2`. The default is the newest known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HarvesterVersion {
    minor: u32,
}

impl Default for HarvesterVersion {
    fn default() -> Self {
        Self { minor: 8 }
    }
}

impl FromStr for HarvesterVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.strip_prefix('v').unwrap_or(text).split('.');
        match (parts.next(), parts.next().map(str::parse)) {
            (Some("1"), Some(Ok(minor))) => Ok(Self { minor }),
            _ => Err(format!("`{text}` is not a Harvester version such as 1.8 or v1.8.2")),
        }
    }
}

impl fmt::Display for HarvesterVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "1.{}", self.minor)
    }
}
