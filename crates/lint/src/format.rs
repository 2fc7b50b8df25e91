//! The forms that text must take: names, addresses and sizes, as upstream's Go code reads them.

use std::net::{IpAddr, Ipv4Addr};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ipnet::IpNet;

/// A form of text that the field tables can ask for.
#[derive(Debug)]
pub(crate) struct Format {
    name: &'static str,
    pub accepts: fn(&str) -> bool,
    /// Finishes the sentence "it must be ...".
    pub wanted: &'static str,
    pub example: &'static str,
}

impl Format {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.name == name)
    }

    const fn new(
        name: &'static str,
        accepts: fn(&str) -> bool,
        wanted: &'static str,
        example: &'static str,
    ) -> Self {
        Self { name, accepts, wanted, example }
    }
}

static FORMATS: [Format; 17] = [
    Format::new("label", is_label, "up to 63 lower-case letters, digits and dashes", "web-1"),
    Format::new("subdomain", is_subdomain, "lower-case letters, digits, dashes and dots", "web-1"),
    Format::new("word", |text| made_of(text, "-_"), "letters, digits, `-` and `_`", "nic-1"),
    Format::new("host", is_host, "a host name or an address", "pool.ntp.org"),
    Format::new("reference", is_reference, "a name, or a namespace and a name", "default/lan"),
    Format::new("serial", is_serial, "up to 256 letters, digits and `_.+-`", "disk-1"),
    Format::new("ip", |text| text.parse::<IpAddr>().is_ok(), "an IP address", "10.0.0.10"),
    Format::new("ipv4", |text| text.parse::<Ipv4Addr>().is_ok(), "an IPv4 address", "10.0.0.10"),
    Format::new("cidr", |text| text.parse::<IpNet>().is_ok(), "a subnet", "10.0.0.0/24"),
    Format::new("mask", |text| prefix_length(text).is_some(), "a dotted mask", "255.255.255.0"),
    Format::new("mac", |text| mac(text).is_some(), "a MAC address", "52:54:00:12:34:56"),
    Format::new("pci", is_pci_address, "a PCI address", "0000:01:00.0"),
    Format::new("base64", |text| decode(text).is_some(), "base64", "aGVsbG8="),
    Format::new("ratio", is_overhead_ratio, "0, or a number from 1 to 10", "1.5"),
    Format::new("token", is_token, "printable ASCII on one line", "a-long-random-phrase"),
    Format::new("state-path", is_state_path, "an absolute path outside /tmp", "/var/lib/app"),
    Format::new("partition-size", is_partition_size, "a whole number of Mi or Gi", "150Gi"),
];

/// An RFC 1123 label.
pub(crate) fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_name_part(text)
}

/// An RFC 1123 subdomain, which is what most objects' names must be.
pub(crate) fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_name_part)
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.len() <= 63 && made_of(text, "-_.") && trim_punctuation(text) == text
}

/// The key of a label or an annotation.
pub(crate) fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').unwrap_or(("a", text));
    is_subdomain(prefix) && !name.is_empty() && is_label_value(name)
}

/// The nearest text that is both a label and a label's value.
pub(crate) fn slug(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    let mut slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    slug.truncate(63);
    match trim_punctuation(&slug) {
        "" => "name".to_owned(),
        slug => slug.to_lowercase(),
    }
}

/// A MAC written with colons, with dashes, or in three dotted groups.
pub(crate) fn mac(text: &str) -> Option<u64> {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().find_map(|(separator, width)| {
        let digits = text.replace(separator, "");
        let grouped = text.split(separator).all(|group| group.len() == width);
        (grouped && digits.len() == 12 && is_hex(&digits))
            .then(|| u64::from_str_radix(&digits, 16).ok())?
    })
}

pub(crate) fn prefix_length(mask: &str) -> Option<u8> {
    ipnet::ipv4_mask_to_prefix(mask.parse().ok()?).ok()
}

/// Base64, in which line ends do not count.
pub(crate) fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}

/// A Kubernetes quantity, such as `500m` or `16Gi`.
pub(crate) fn quantity(text: &str) -> Option<f64> {
    let digits = text.find(|letter: char| letter.is_ascii_alphabetic()).unwrap_or(text.len());
    let (number, suffix) = text.split_at(digits);
    let power =
        |units: &[&str]| (1..).zip(units).find(|(_, unit)| **unit == suffix).map(|(n, _)| n);
    let scale = if suffix.is_empty() {
        1.0
    } else if let Some(power) = power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        1024_f64.powi(power)
    } else if let Some(power) = power(&["k", "M", "G", "T", "P", "E"]) {
        1000_f64.powi(power)
    } else if let Some(power) = power(&["m", "u", "n"]) {
        1000_f64.powi(-power)
    } else {
        10_f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?)
    };
    Some(number.parse::<f64>().ok()? * scale)
}

/// Whether a line of an `authorized_keys` file holds a key: its type, then a blob that repeats it.
pub(crate) fn is_public_key(text: &str) -> bool {
    let words: Vec<_> = text.split_whitespace().collect();
    words.windows(2).any(|pair| {
        let blob = decode(pair[1]).unwrap_or_default();
        let Some((kind, mut rest)) = ssh_string(&blob) else { return false };
        // A certificate holds bare numbers too; every plain key is strings to its end.
        let certificate = pair[0].contains("-cert-");
        let has_body = !rest.is_empty();
        while let Some((_, after)) = ssh_string(rest) {
            rest = after;
        }
        kind == pair[0].as_bytes() && has_body && (certificate || rest.is_empty())
    })
}

pub(crate) fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Splits off a string as RFC 4251 writes it: a length, then that many bytes.
fn ssh_string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}

fn is_name_part(text: &str) -> bool {
    let lower_case = !text.contains(|letter: char| letter.is_ascii_uppercase());
    !text.is_empty() && lower_case && made_of(text, "-") && trim_punctuation(text) == text
}

fn is_host(text: &str) -> bool {
    made_of(text, "-_.") || text.parse::<IpAddr>().is_ok()
}

fn is_reference(text: &str) -> bool {
    text.splitn(2, '/').all(is_subdomain)
}

fn is_serial(text: &str) -> bool {
    text.len() <= 256 && made_of(text, "_.+-")
}

fn is_pci_address(text: &str) -> bool {
    text.replace(|letter: char| letter.is_ascii_hexdigit(), "0") == "0000:00:00.0"
}

fn is_overhead_ratio(text: &str) -> bool {
    text.parse().is_ok_and(|ratio: f64| ratio == 0.0 || (1.0..=10.0).contains(&ratio))
}

fn is_token(text: &str) -> bool {
    text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
}

fn is_state_path(text: &str) -> bool {
    text.starts_with('/') && text != "/tmp" && !text.starts_with("/tmp/")
}

fn is_partition_size(text: &str) -> bool {
    text.strip_suffix("Mi").or(text.strip_suffix("Gi")).is_some_and(is_digits)
}

fn made_of(text: &str, punctuation: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || punctuation.contains(letter))
}

fn trim_punctuation(text: &str) -> &str {
    text.trim_matches(['-', '_', '.'])
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_format_accepts_its_example_and_refuses_something() {
        for format in &super::FORMATS {
            assert!((format.accepts)(format.example), "{}", format.name);
            assert!(!(format.accepts)("é é"), "{}", format.name);
        }
    }
}
