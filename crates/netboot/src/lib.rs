//! The boot server: DHCP, proxy DHCP, TFTP and HTTP, for machines known by their MAC.
//!
//! [`Server::start`] takes a [`Config`] and answers until it is dropped. [`Server::arm`] serves one
//! machine a [`Payload`] at unguessable [`Urls`], and [`Armed::offer`] makes its next network boot
//! run a [`BootOrder`]. Every other boot goes on to the machine's disk.

mod armed;
mod config;
mod error;
mod event;
mod host;
mod script;
mod server;
mod urls;

pub use armed::{Armed, Payload};
pub use config::{Config, Drivers, Loader, Machine, Mode, Subnet};
pub use error::{ArmError, StartError};
pub use event::{Event, Events, What, Who};
pub use host::{HostAddress, host_addresses};
pub use script::BootOrder;
pub use server::Server;
pub use urls::{Token, Urls};
