//! Why the server cannot start, or a machine cannot be armed. No error holds a token.

use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;

/// Why [`Server::start`](crate::Server::start) failed. No packet has been sent.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error("the boot server's settings cannot work: {0}")]
    Config(String),
    #[error("cannot list this host's addresses")]
    Interfaces(#[source] io::Error),
    #[error("no interface of this host holds the boot address {0}")]
    AddressNotHeld(Ipv4Addr),
    #[error("cannot serve {}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error(
        "{protocol} port {port} ({service}) is in use: stop the program that holds it, which \
         `sudo ss -lnp --{} 'sport = :{port}'` names",
        protocol.to_lowercase()
    )]
    PortInUse { service: &'static str, protocol: &'static str, port: u16 },
    #[error(
        "{protocol} port {port} ({service}) needs privileges: run as root, or grant them with \
         `sudo setcap cap_net_bind_service,cap_net_raw+ep \"$(command -v seedbed)\"`"
    )]
    PortForbidden { service: &'static str, protocol: &'static str, port: u16 },
    #[error("cannot start a thread")]
    Thread(#[source] io::Error),
    #[error("cannot listen on {protocol} port {port} ({service})")]
    Listen { service: &'static str, protocol: &'static str, port: u16, source: io::Error },
}

/// Why a token, a payload or a boot order was refused. Nothing has changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArmError {
    #[error("a token is 16 to 128 letters, digits, `-` and `_`")]
    BadToken,
    #[error("the boot server knows no machine named {0}")]
    UnknownMachine(String),
    #[error("{0} is already armed")]
    AlreadyArmed(String),
    #[error("the token is already in use for {0}")]
    TokenInUse(String),
    #[error(
        "{0:?} cannot be served: a name is up to 100 letters, digits, `.`, `-` and `_`, and starts \
         with a letter or digit"
    )]
    BadName(String),
    #[error("{0} names both a file and a document")]
    NameUsedTwice(String),
    #[error("cannot serve {}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("the boot order names {0:?}, which is not among the machine's files or documents")]
    NotInPayload(String),
    #[error("the kernel argument {argument:?} would not reach the kernel as written: {why}")]
    BadArgument { argument: String, why: &'static str },
    #[error("the kernel's command line is {length} bytes, and Linux reads only {limit}")]
    CommandLineTooLong { length: usize, limit: usize },
}
