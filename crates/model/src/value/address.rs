//! Addresses of hosts, services and files.

use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;

use super::name::{checked_text, made_of};

/// A run of addresses, with both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressRange {
    first: Ipv4Addr,
    last: Ipv4Addr,
}

impl AddressRange {
    /// Nothing if it would run backwards.
    pub fn new(first: Ipv4Addr, last: Ipv4Addr) -> Option<Self> {
        (first <= last).then_some(Self { first, last })
    }

    pub fn first(self) -> Ipv4Addr {
        self.first
    }

    pub fn last(self) -> Ipv4Addr {
        self.last
    }

    pub fn contains(self, address: Ipv4Addr) -> bool {
        (self.first..=self.last).contains(&address)
    }

    /// What is left below and above `hole`.
    pub fn without(self, hole: Self) -> impl Iterator<Item = Self> {
        let below = hole.first.to_bits().checked_sub(1).map(Ipv4Addr::from);
        let above = hole.last.to_bits().checked_add(1).map(Ipv4Addr::from);
        let below = below.and_then(|last| Self::new(self.first, last.min(self.last)));
        let above = above.and_then(|first| Self::new(first.max(self.first), self.last));
        below.into_iter().chain(above)
    }

    pub fn count(self) -> u64 {
        u64::from(self.last.to_bits() - self.first.to_bits()) + 1
    }
}

impl FromStr for AddressRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ends = text.split_once('-').map(|(first, last)| (first.trim(), last.trim()));
        match ends.map(|(first, last)| (first.parse(), last.parse())) {
            Some((Ok(first), Ok(last))) => {
                Self::new(first, last).ok_or(format!("put the lower one first: {last}-{first}"))
            }
            _ => Err("write both ends in full, such as 10.0.0.100-10.0.0.200".to_owned()),
        }
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.first, self.last)
    }
}

checked_text!(
    /// A DNS name in lower case, or an IPv4 address.
    Host,
    |text| {
        let name = text.strip_suffix('.').unwrap_or(text);
        let good_label = |label: &str| {
            (1..=63).contains(&label.len()) && made_of(label, "-") && label.trim_matches('-') == label
        };
        // Digits and dots alone are a mistyped address, not a name.
        let numeric = name.chars().all(|letter| letter.is_ascii_digit() || letter == '.');
        let good = if numeric {
            name.parse::<Ipv4Addr>().is_ok()
        } else {
            name.len() <= 253 && name.split('.').all(good_label)
        };
        good.then(|| name.to_ascii_lowercase())
            .ok_or("write an address such as 10.0.0.1, or a name of letters, digits, `-` and `.`")
    }
);

impl Host {
    pub(crate) fn lab_domain() -> Self {
        Self("lab.internal".into())
    }

    /// The address, unless this is a name.
    pub fn address(&self) -> Option<Ipv4Addr> {
        self.as_str().parse().ok()
    }
}

impl From<Ipv4Addr> for Host {
    fn from(address: Ipv4Addr) -> Self {
        Self(address.to_string().into())
    }
}

/// A host, and a port if it is not the protocol's usual one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub host: Host,
    pub port: Option<u16>,
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, port) = text.split_once(':').map_or((text, None), |(h, p)| (h, Some(p)));
        let port = port.map(|port| match port.parse() {
            Ok(port @ 1..) => Ok(port),
            _ => Err("write a host, or host:port, with no scheme".to_owned()),
        });
        Ok(Self { port: port.transpose()?, host: host.parse()? })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.host.fmt(formatter)?;
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

/// An HTTP or HTTPS address that holds no password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebAddress(url::Url);

impl WebAddress {
    pub fn url(&self) -> &url::Url {
        &self.0
    }
}

impl FromStr for WebAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match url::Url::parse(text) {
            Ok(url) if url.password().is_some() => {
                Err("no secret belongs in the lab file; see `seedbed secrets list`".to_owned())
            }
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self(url)),
            _ => Err("write a full address that starts with https:// or http://".to_owned()),
        }
    }
}

impl fmt::Display for WebAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A folder on an NFS server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NfsExport {
    pub server: Host,
    pub path: String,
}

impl FromStr for NfsExport {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix("nfs://").unwrap_or(text).split_once(':') {
            Some((server, path)) if path.starts_with('/') && !path.contains(char::is_control) => {
                Ok(Self { server: server.parse()?, path: path.to_owned() })
            }
            _ => Err("write server:/path, such as 10.0.0.2:/volume1/lab".to_owned()),
        }
    }
}

impl fmt::Display for NfsExport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.server, self.path)
    }
}
