//! The running server against real sockets, real clients and real firmware, in private namespaces.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod dhcp;
mod firmware;
mod guest;
mod http;
mod lifecycle;
mod network;
mod tftp;
