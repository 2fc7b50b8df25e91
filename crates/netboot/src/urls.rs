//! The unguessable addresses of an armed machine.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};

use crate::ArmError;

/// A path that is never found, which sends HTTP boot on to the next device at once.
pub(crate) const NO_LOADER: &str = "/nothing-to-boot.efi";

/// Where a machine's payload is, or will be once it is armed with the same token.
#[derive(Clone, Debug)]
pub struct Urls {
    server: SocketAddrV4,
    token: Token,
}

impl Urls {
    /// `address` and `http_port` are those of the server's [`Config`](crate::Config).
    pub fn new(address: Ipv4Addr, http_port: u16, token: &Token) -> Self {
        Self { server: SocketAddrV4::new(address, http_port), token: token.clone() }
    }

    /// The URL of a file or a document.
    pub fn download(&self, name: &str) -> String {
        format!("http://{}/armed/{}/{name}", self.server, self.token.0)
    }

    /// The URL of a report endpoint.
    pub fn report(&self, name: &str) -> String {
        format!("http://{}/report/{}/{name}", self.server, self.token.0)
    }
}

/// The secret part of an armed machine's URLs. It cannot be printed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Token(String);

impl Token {
    /// Takes 16 to 128 letters, digits, `-` and `_`, which the caller chose at random.
    pub fn new(text: &str) -> Result<Self, ArmError> {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if plain && (16..=128).contains(&text.len()) {
            Ok(Self(text.to_owned()))
        } else {
            Err(ArmError::BadToken)
        }
    }

    pub(crate) fn random() -> Self {
        Self(format!("{:032x}", rand::random::<u128>()))
    }

    /// `text` with this token blanked out.
    pub(crate) fn redact(&self, text: &str) -> String {
        text.replace(&self.0, "<token>")
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

/// Whether a name can stand as it is in a URL, a file name, an iPXE script and a kernel argument.
pub(crate) fn is_plain_name(name: &str, longest: usize) -> bool {
    name.len() <= longest
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}
