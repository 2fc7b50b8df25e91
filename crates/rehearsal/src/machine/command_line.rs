//! Kernel arguments, as Talos and dracut both read them.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use ipnet::Ipv4Net;

pub(crate) struct CommandLine(Vec<(String, String)>);

/// One `ip=` argument.
#[derive(Debug, PartialEq)]
pub(crate) struct IpArgument<'a> {
    /// Empty when it names no link.
    pub link: &'a str,
    /// `None` asks for DHCP.
    pub address: Option<Ipv4Net>,
    pub gateway: Option<Ipv4Addr>,
    pub dns: Vec<Ipv4Addr>,
}

impl CommandLine {
    pub(crate) fn new(words: &[String]) -> Self {
        let pairs = words.iter().map(|word| word.split_once('=').unwrap_or((word, "")));
        Self(pairs.map(|(key, value)| (key.into(), value.trim_matches('"').into())).collect())
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(crate) fn all(&self, wanted: &str) -> impl Iterator<Item = &str> {
        self.pairs().filter(move |(key, _)| *key == wanted).map(|(_, value)| value)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.all(key).next()
    }

    pub(crate) fn ip(&self) -> Result<Vec<IpArgument<'_>>> {
        let parse =
            |value| IpArgument::parse(value).with_context(|| format!("cannot parse ip={value}"));
        self.all("ip").map(parse).collect()
    }
}

impl<'a> IpArgument<'a> {
    /// Reads `dhcp`, `LINK:dhcp` or `ADDRESS::GATEWAY:MASK:HOST:LINK:METHOD:DNS:DNS`.
    fn parse(value: &'a str) -> Result<Self> {
        let fields: Vec<_> = value.split(':').collect();
        let field = |place: usize| fields.get(place).copied().filter(|field| !field.is_empty());
        let dhcp = |link| Self { link, address: None, gateway: None, dns: Vec::new() };
        match fields[..] {
            ["dhcp"] => return Ok(dhcp("")),
            [link, "dhcp"] | [_, _, _, _, _, link, "dhcp", ..] => return Ok(dhcp(link)),
            _ => {}
        }
        let address = fields[0].parse()?;
        let mask = field(3).unwrap_or("32");
        Ok(Self {
            link: field(5).unwrap_or_default(),
            address: Some(match mask.parse() {
                Ok(prefix) => Ipv4Net::new(address, prefix)?,
                Err(_) => Ipv4Net::with_netmask(address, mask.parse()?)?,
            }),
            gateway: field(2).map(str::parse).transpose()?,
            dns: [7, 8].into_iter().filter_map(field).map(str::parse).collect::<Result<_, _>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_is_dotted_or_a_length() {
        let dotted =
            IpArgument::parse("10.0.0.9::10.0.0.1:255.255.255.0:a:eth0:none:10.0.0.2").unwrap();
        assert_eq!(dotted, IpArgument::parse("10.0.0.9::10.0.0.1:24::eth0::10.0.0.2").unwrap());
        assert_eq!(dotted.address, Some("10.0.0.9/24".parse().unwrap()));
        assert_eq!((dotted.link, dotted.dns.len()), ("eth0", 1));
    }

    #[test]
    fn a_name_server_must_be_an_address() {
        assert!(IpArgument::parse("10.0.0.9::10.0.0.1:24::eth0:off:dns.example.com").is_err());
    }
}
