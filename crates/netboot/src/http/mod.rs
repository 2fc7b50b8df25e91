//! HTTP/1.1 for firmware, iPXE and installers.
//!
//! It is written on bare sockets because a framework can neither use `sendfile` nor say how much
//! of a file went out.

mod request;
mod response;
mod routes;

use std::io::{self, BufReader, Read};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use self::request::Request;
use self::response::Refusal;
use crate::What;
use crate::state::{Sender, State};
use crate::workers::Workers;

/// How long a client may take over sending one request.
const REQUEST_WITHIN: Duration = Duration::from_mins(1);
/// How long a client may leave a download unread.
const LONGEST_STALL: Duration = Duration::from_mins(2);

/// Serves each connection on a thread of its own, until the server stops.
pub(crate) fn listen(listener: &TcpListener, state: &Arc<State>, connections: &Arc<Workers>) {
    loop {
        let accepted = listener.accept();
        if state.is_stopped() {
            return;
        }
        let (sender, error) = match accepted {
            Ok((stream, SocketAddr::V4(peer))) => {
                let (peer, shared) = (*peer.ip(), state.clone());
                // A connection that breaks has nobody left to tell.
                let work = move |stream: &TcpStream| drop(converse(stream, peer, &shared));
                let Err(error) = connections.spawn(peer, stream, work) else { continue };
                (Sender::Address(peer), error)
            }
            Ok(_) => continue,
            // Most likely no file descriptor is free. The connection waits in the queue for one.
            Err(error) => {
                thread::sleep(Duration::from_millis(200));
                (Sender::Server, error)
            }
        };
        let why = format!("an HTTP connection could not be taken: {error}");
        state.emit(&sender, What::Unanswered { why });
    }
}

fn converse(stream: &TcpStream, peer: Ipv4Addr, state: &State) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(LONGEST_STALL))?;
    let mut reader = BufReader::new(Until { stream, deadline: Instant::now() });
    loop {
        reader.get_mut().deadline = Instant::now() + REQUEST_WITHIN;
        match Request::read(&mut reader) {
            Ok(None) => return Ok(()),
            Ok(Some(request)) => {
                routes::respond(&request, &mut reader, stream, peer, state)?;
                if !request.keep_alive {
                    break;
                }
            }
            Err(Refusal { status, why }) => {
                state.emit(&Sender::Address(peer), What::Refused { why });
                response::send_status(stream, None, status)?;
                break;
            }
        }
    }
    // Closing with input unread would reset the connection, and could cost the client our reply.
    stream.shutdown(Shutdown::Write)?;
    reader.get_mut().deadline = Instant::now() + Duration::from_secs(2);
    io::copy(&mut reader, &mut io::sink()).map(drop)
}

/// Reads against a deadline, so that a client cannot hold a thread by sending a byte at a time.
struct Until<'a> {
    stream: &'a TcpStream,
    deadline: Instant,
}

impl Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.checked_duration_since(Instant::now());
        self.stream.set_read_timeout(Some(left.ok_or(io::ErrorKind::TimedOut)?))?;
        self.stream.read(buffer)
    }
}
