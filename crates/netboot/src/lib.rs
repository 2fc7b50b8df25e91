//! The boot server: DHCP, proxy DHCP, TFTP and HTTP, for machines known by their MAC.
//!
//! [`Server::start`] takes a [`Config`] and answers until it is dropped. [`Server::arm`] serves one
//! machine a [`Payload`] at unguessable [`Urls`], and [`Armed::offer`] makes its next network boot
//! run a [`BootOrder`]. Every other boot goes on to the machine's disk. Each machine has a
//! [`Timeline`], which says how far its boot came and what may have stopped it.
//!
//! The server runs on plain threads with blocking sockets: one for each port and one for each
//! transfer. A slow disk then holds up only the transfer that reads it, files go out by `sendfile`,
//! and a lock-step TFTP transfer pays for no scheduler but the kernel's.

mod armed;
mod config;
mod dhcp;
mod download;
mod error;
mod event;
mod files;
mod host;
mod http;
mod ports;
mod script;
mod server;
mod sockets;
mod state;
mod strangers;
mod tftp;
mod timeline;
mod urls;
mod workers;

pub use armed::{Armed, Payload};
pub use config::{Config, Drivers, Loader, Machine, Mode, Subnet};
pub use dhcp::{Architecture, Client};
pub use error::{ArmError, StartError};
pub use event::{Event, Events, What, Who};
pub use host::{HostAddress, host_addresses};
pub use ports::try_ports;
pub use script::BootOrder;
pub use server::Server;
pub use strangers::Strangers;
pub use timeline::{Stage, Stall, Timeline};
pub use urls::{Token, Urls};
