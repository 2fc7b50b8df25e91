//! DHCP on port 67 and proxy DHCP on port 4011: the sockets around [`answer`].

mod answer;
mod client;
mod packet;
#[cfg(test)]
mod tests;

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use nix::libc::{in_addr, in_pktinfo};
use nix::sys::socket::{ControlMessage, MsgFlags, SockaddrIn, recvmsg, sendmsg};
use seedbed_model::Mac;

use self::answer::{Intent, Knowledge, Reply, answer};
pub use self::client::{Architecture, Client};
use crate::state::{Sender, State};
use crate::{Config, Loader, Machine, Mode, What, strangers};

/// While packets keep coming, they gather for this long. To be woken for each costs more than its answer.
const GATHER: Duration = Duration::from_micros(200);

/// Answers what arrives on `socket` until the server stops.
pub(crate) fn listen(socket: &UdpSocket, port: u16, state: &Arc<State>) {
    let mut buffer = [0; 4096];
    let mut flags = MsgFlags::empty();
    let mut has_paused = false;
    while !state.is_stopped() {
        let mut parts = [IoSliceMut::new(&mut buffer)];
        let received = recvmsg::<SockaddrIn>(socket.as_raw_fd(), &mut parts, None, flags);
        match received.map(|received| (received.bytes, received.address)) {
            // The socket was shut down.
            _ if state.is_stopped() => {}
            Ok((length, Some(from))) => {
                respond(socket, &buffer[..length], from.into(), port, state);
                (flags, has_paused) = (MsgFlags::MSG_DONTWAIT, false);
            }
            _ if has_paused => flags = MsgFlags::empty(),
            _ => {
                thread::sleep(GATHER);
                has_paused = true;
            }
        }
    }
}

fn respond(socket: &UdpSocket, packet: &[u8], from: SocketAddrV4, port: u16, state: &Arc<State>) {
    let outcome = answer(packet, from, port, state);
    let sender = outcome.mac.map_or(Sender::Address(*from.ip()), Sender::Mac);
    // Told before the reply goes, so that nothing which follows from it is told first.
    for what in outcome.events {
        match (&what, outcome.mac) {
            (What::AskedForAddress { offered, .. }, Some(mac)) => {
                state.set_address(mac, *offered);
            }
            (What::TookAddress { address, .. }, Some(mac)) => {
                state.set_address(mac, Some(*address));
            }
            _ => {}
        }
        state.emit(&sender, what);
    }
    if let Some(reply) = outcome.reply
        && let Err(error) = send(socket, state.config.address, &reply)
    {
        let why = format!("the reply could not be sent to {}: {error}", reply.to.ip());
        state.emit(&sender, What::Unanswered { why });
    }
}

/// Sends from the boot address, which need not be the interface's first. It never waits: replies
/// queued for a relay that is gone must not hold up everyone else's.
fn send(socket: &UdpSocket, from: Ipv4Addr, reply: &Reply) -> io::Result<()> {
    let source = in_pktinfo {
        ipi_ifindex: 0,
        ipi_spec_dst: in_addr { s_addr: u32::from_ne_bytes(from.octets()) },
        ipi_addr: in_addr { s_addr: 0 },
    };
    sendmsg(
        socket.as_raw_fd(),
        &[IoSlice::new(&reply.bytes)],
        &[ControlMessage::Ipv4PacketInfo(&source)],
        MsgFlags::MSG_DONTWAIT,
        Some(&SockaddrIn::from(reply.to)),
    )?;
    Ok(())
}

impl Knowledge for Arc<State> {
    fn config(&self) -> &Config {
        &self.config
    }

    fn mode(&self) -> Mode {
        State::mode(self)
    }

    fn machine(&self, mac: Mac) -> Option<Arc<Machine>> {
        State::machine(self, mac)
    }

    fn admit(&self, mac: Mac, near: Ipv4Addr) -> Result<Arc<Machine>, String> {
        if let Some(owner) = self.owner_of_port(mac) {
            let why = format!("it asked from its port {mac}, and its boot port is {}", owner.mac);
            self.emit(&Sender::Mac(owner.mac), What::Unanswered { why });
            return Err(format!("it is a port of {} other than its boot port", owner.name));
        }
        strangers::admit(self, mac, near).inspect_err(|_| self.note_stranger(mac))?;
        State::machine(self, mac).ok_or_else(|| "it is no longer welcome".into())
    }

    fn intent(&self, machine: &Machine) -> Intent {
        let arming = self.arming_of(machine.mac);
        if self.is_delegated(machine.mac) {
            Intent::Delegated
        } else if let Some(arming) = arming.as_ref().filter(|arming| arming.script().is_some()) {
            Intent::Run(arming.script_path())
        } else if self.files.has_folder() {
            // Under `/files/`, so that the script can name its neighbours by relative URLs.
            let scripts = [format!("{}.ipxe", machine.name), "boot.ipxe".to_owned()];
            match scripts.iter().find(|name| self.files.open(name).is_ok()) {
                Some(name) => Intent::Run(format!("/files/{name}")),
                None if self.files.has_own_loader() => {
                    Intent::Run(format!("/script/{}/disk", machine.mac))
                }
                None => Intent::Disk,
            }
        } else if arming.is_some() {
            Intent::Disk
        } else {
            Intent::None
        }
    }

    fn has_loader(&self, loader: Loader) -> bool {
        self.files.open(loader.file_name()).is_ok()
    }
}
