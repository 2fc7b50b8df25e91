//! Reads single words. Quotes change nothing: the key decides what its text means.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_source::{At, Node, Span};
use serde_json::{Value, json};

use super::{Read, Reader};
use crate::{
    AddressRange, Branch, DiskPath, Endpoint, GitUrl, Host, Mac, Name, NfsExport, PciId, Size,
    Speed, SshKey, Version, Vlan, WebAddress,
};

/// Each row is a type, what to call it, an example, its JSON Schema and how to parse it.
macro_rules! scalars {
    ($($type:ty, $noun:literal, $example:literal, $schema:tt, $parse:expr;)*) => {$(
        impl Read for $type {
            fn read(node: &Node, _: Span, reader: &mut Reader) -> Option<Self> {
                let parse: fn(&str) -> Result<Self, Option<String>> = $parse;
                match node.text().map_or(Err(None), |text| parse(text.trim())) {
                    Ok(value) => Some(value),
                    Err(help) => {
                        let help = help.unwrap_or(concat!("write one like ", $example).to_owned());
                        reader.unexpected(node, $noun, &help)
                    }
                }
            }

            fn schema() -> Value {
                let mut schema = json!($schema);
                schema["title"] = $noun.into();
                schema
            }
        }
    )*};
}

scalars! {
    String, "text", "`text`, in quotes if it holds `: ` or `#`", { "type": ["string", "number"] }, plain;
    bool, "true or false", "`true`", { "type": "boolean" }, boolean;
    u16, "a whole number up to 65535", "`1500`", { "type": "integer", "minimum": 0, "maximum": 65535 }, plain;
    u32, "a whole number", "`4`", { "type": "integer", "minimum": 0, "maximum": u32::MAX }, plain;
    Vlan, "a VLAN id", "`10`", { "type": "integer", "minimum": 1, "maximum": 4094 }, explained;
    Ipv4Addr, "an IPv4 address", "`10.0.0.5`", { "type": "string", "pattern": r"^\d+(\.\d+){3}$" }, address;
    Ipv4Net, "a subnet", "`10.0.0.0/24`", { "type": "string", "pattern": r"^\d+(\.\d+){3}/\d+$" }, subnet;
    AddressRange, "a range of addresses", "`10.0.0.100-10.0.0.200`", { "type": "string" }, explained;
    Host, "a host name or address", "`lab.internal`", { "type": "string" }, explained;
    Endpoint, "a host, or host:port", "`10.0.0.5`", { "type": "string" }, explained;
    WebAddress, "a URL", "`https://example.com/path`", { "type": "string" }, explained;
    NfsExport, "an NFS export", "`10.0.0.2:/volume1/lab`", { "type": "string" }, explained;
    GitUrl, "a git remote", "`https://example.com/lab.git`", { "type": "string" }, explained;
    Branch, "a branch", "`main`", { "type": ["string", "number"] }, explained;
    Mac, "a MAC address", "`02:00:00:00:01:0a`", { "type": ["string", "number"], "pattern": "^([0-9A-Fa-f]{2}[:.-]?){6}$" }, explained;
    Name, "a name", "`node-1`", { "type": ["string", "number"] }, explained;
    DiskPath, "a disk's path", "`/dev/nvme0n1`", { "type": "string" }, explained;
    PciId, "a PCI id", "`10de:1fb9`", { "type": "string" }, explained;
    SshKey, "a public SSH key", "`ssh-ed25519 AAAA...`", { "type": "string" }, explained;
    Size, "a size", "`16Gi` or `500GB`", { "type": "string", "pattern": r"^[\d.]+\s*[KMGTPkmgtp][Ii]?[Bb]?$" }, explained;
    Speed, "a link speed", "`10G`", { "type": "string" }, explained;
    Version, "a version", "`1.12.6`", { "type": "string", "pattern": r"^[Vv]?\d+\.\d+\.\d+$" }, explained;
}

/// For types whose error says what to write instead.
fn explained<T: std::str::FromStr<Err = String>>(text: &str) -> Result<T, Option<String>> {
    text.parse().map_err(Some)
}

/// For types where the example says it better than their error does.
fn plain<T: std::str::FromStr>(text: &str) -> Result<T, Option<String>> {
    text.parse().map_err(|_| None)
}

pub(super) fn boolean(text: &str) -> Result<bool, Option<String>> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(None),
    }
}

fn address(text: &str) -> Result<Ipv4Addr, Option<String>> {
    text.parse().map_err(|_| match text.parse::<Ipv4Net>() {
        Ok(with_prefix) => {
            Some(format!("write `{}`; the network gives the prefix", with_prefix.addr()))
        }
        Err(_) => leading_zero(text),
    })
}

fn subnet(text: &str) -> Result<Ipv4Net, Option<String>> {
    if let Some(help) = leading_zero(text) {
        return Err(Some(help));
    }
    text.parse().map_err(|_| {
        text.parse::<Ipv4Addr>()
            .ok()
            .map(|bare| format!("add the prefix length, as in `{bare}/24`"))
    })
}

fn leading_zero(text: &str) -> Option<String> {
    text.split('.')
        .any(|part| {
            part.starts_with('0') && part[1..].starts_with(|next: char| next.is_ascii_digit())
        })
        .then(|| "remove the leading zeros, which some programs read as octal".to_owned())
}

impl<T: Read> Read for At<T> {
    fn read(node: &Node, owner: Span, reader: &mut Reader) -> Option<Self> {
        // A mapping starts on the line below its key, and the key is what people look for.
        let span = if node.entries().is_empty() { node.span } else { owner };
        T::read(node, owner, reader).map(|value| At::new(value, span))
    }

    fn schema() -> Value {
        T::schema()
    }
}

/// Defines an enum that the lab file writes as one of a few words.
macro_rules! choice {
    ($(#[doc = $doc:literal])* pub enum $name:ident {
        $($(#[doc = $variant_doc:literal])* $variant:ident = $word:literal,)*
    }) => {
        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[doc = $variant_doc])* $variant,)*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(match self { $(Self::$variant => $word,)* })
            }
        }

        impl $crate::read::Read for $name {
            fn read(
                node: &seedbed_source::Node,
                _: seedbed_source::Span,
                reader: &mut $crate::read::Reader,
            ) -> Option<Self> {
                let text = node.text().unwrap_or_default().trim();
                $(if text.eq_ignore_ascii_case($word) {
                    return Some(Self::$variant);
                })*
                let words = [$($word),*];
                let help = seedbed_source::suggest(text, &words);
                reader.unexpected(node, &format!("one of {}", words.join(", ")), &help)
            }

            fn schema() -> serde_json::Value {
                serde_json::json!({ "enum": [$($word),*] })
            }
        }
    };
}
pub(crate) use choice;
