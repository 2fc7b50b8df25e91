//! Sends one file, a window of blocks at a time.

use std::io::{self, ErrorKind};
use std::net::UdpSocket;
use std::time::{Duration, Instant};

use nix::libc::EMSGSIZE;

use super::blocks::{Blocks, on_the_wire};
use super::packet::{self, ErrorCode, Response, Terms};
use crate::download::Download;
use crate::files::Opened;
use crate::state::State;

/// How long each try waits for an acknowledgement, in milliseconds: about 20 seconds in all.
const WAITS: [u64; 8] = [300, 700, 1000, 2000, 4000, 4000, 4000, 4000];

pub(super) fn run(
    socket: &UdpSocket,
    opened: Opened,
    terms: &Terms,
    download: Download,
    state: &State,
) {
    let mut link = Link { socket, wait: Duration::ZERO };
    if let Some(options) = &terms.acknowledgement {
        match link.exchange(0, 0, || socket.send(options).map(drop)) {
            Ok(_) => {}
            // UEFI asks for the size alone, ends the transfer here, and then asks again.
            Err(Stop::Declined(_)) => return,
            Err(Stop::Failed(error)) => return download.aborted(state, 0, &error),
        }
    }
    let size = opened.size;
    download.started(state, size);
    let mut blocks = Blocks::new(opened, terms.block, socket);
    // A file that ends on a block's edge is followed by an empty block.
    let count = size / u64::from(terms.block) + 1;
    let mut acknowledged = 0;
    while acknowledged < count {
        let (first, last) = (acknowledged + 1, count.min(acknowledged + u64::from(terms.window)));
        let error = match link.exchange(first, last, || blocks.send(socket, first, last)) {
            Ok(number) => {
                acknowledged = number;
                continue;
            }
            Err(Stop::Declined(code)) => io::Error::other(format!("it sent TFTP error {code}")),
            Err(Stop::Failed(error)) => {
                let _ = socket.send(&packet::error(ErrorCode::Other, "transfer abandoned"));
                error
            }
        };
        return download.aborted(state, acknowledged * u64::from(terms.block), &error);
    }
    download.delivered(state);
}

enum Stop {
    /// The client sent this error code.
    Declined(u16),
    Failed(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

struct Link<'a> {
    socket: &'a UdpSocket,
    /// The socket's read timeout, kept here to save a system call on every block.
    wait: Duration,
}

impl Link<'_> {
    /// Sends, again and again, until a block from `first` to `last` is acknowledged.
    ///
    /// Only silence causes a resend. Were a repeated acknowledgement to cause one, a single late
    /// packet would double all that follow (RFC 1123, 4.2.3.1).
    fn exchange(
        &mut self,
        first: u64,
        last: u64,
        mut send: impl FnMut() -> io::Result<()>,
    ) -> Result<u64, Stop> {
        let mut buffer = [0; 4];
        for wait in WAITS.map(Duration::from_millis) {
            if self.wait != wait {
                self.socket.set_read_timeout(Some(wait))?;
                self.wait = wait;
            }
            send().or_else(|error| if is_too_big(&error) { Ok(()) } else { Err(error) })?;
            let sent_at = Instant::now();
            while sent_at.elapsed() < wait {
                let length = match self.socket.recv(&mut buffer) {
                    // The socket was shut down, as it is when the server stops.
                    Ok(0) => return Err(io::Error::from(ErrorKind::BrokenPipe).into()),
                    Ok(length) => length,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Err(error) if is_too_big(&error) => continue,
                    Err(error) => return Err(error.into()),
                };
                match Response::parse(&buffer[..length]) {
                    Some(Response::Ack(wire)) => {
                        let ahead = wire.wrapping_sub(on_the_wire(first));
                        let number = first + u64::from(ahead);
                        if number <= last {
                            return Ok(number);
                        }
                    }
                    Some(Response::Error(code)) => return Err(Stop::Declined(code)),
                    None => {}
                }
            }
        }
        Err(io::Error::from(ErrorKind::TimedOut).into())
    }
}

/// A router dropped a packet as too big for its next link. That is a loss like any other, since
/// Linux now knows the path's MTU and will send the next try in fragments.
fn is_too_big(error: &io::Error) -> bool {
    error.raw_os_error() == Some(EMSGSIZE)
}
