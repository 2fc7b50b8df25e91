//! Read-only TFTP (RFC 1350) with block size, file size and window options (RFC 2347-2349, 7440).

mod blocks;
mod packet;
mod transfer;

use std::net::{SocketAddr, SocketAddrV4, UdpSocket};
use std::sync::Arc;

use nix::libc::MSG_DONTWAIT;
use socket2::SockRef;

use self::packet::{ErrorCode, ReadRequest, Rejection};
use crate::What;
use crate::download::Download;
use crate::files::NotServed;
use crate::sockets::Interface;
use crate::state::{Sender, State};
use crate::workers::Workers;

/// Starts a transfer for each request on `socket`, until the server stops.
pub(crate) fn listen(
    socket: &UdpSocket,
    interface: &Interface,
    state: &Arc<State>,
    transfers: &Arc<Workers>,
) {
    let mut buffer = [0; 1500];
    while !state.is_stopped() {
        let Ok((length, SocketAddr::V4(peer))) = socket.recv_from(&mut buffer) else { continue };
        let sender = Sender::Address(*peer.ip());
        match ReadRequest::parse(&buffer[..length]) {
            Ok(request) => {
                let shared = state.clone();
                let started = interface.connected_to(peer).and_then(|own| {
                    transfers.spawn(*peer.ip(), own, move |own| serve(own, peer, &request, &shared))
                });
                // Silence makes a client ask again, where an error would end its boot.
                if let Err(error) = started {
                    let why = format!("no TFTP transfer could start: {error}");
                    state.emit(&sender, What::Unanswered { why });
                }
            }
            Err(Rejection::Ignore(why)) => {
                state.emit(&sender, What::Unanswered { why: why.into() });
            }
            Err(Rejection::Refuse(code, why)) => {
                state.emit(&sender, What::Refused { why: why.into() });
                let error = packet::error(code, why);
                // Nobody acknowledges an error, so there is no more to do if it is lost.
                let _ =
                    SockRef::from(socket).send_to_with_flags(&error, &peer.into(), MSG_DONTWAIT);
            }
        }
    }
}

fn serve(socket: &UdpSocket, peer: SocketAddrV4, request: &ReadRequest, state: &State) {
    let download = Download::public(state, Sender::Address(*peer.ip()), &request.name);
    match state.files.open(&request.name) {
        Ok(opened) => {
            let mtu = state.config.subnet_of(*peer.ip()).map(|subnet| subnet.mtu);
            let terms = request.negotiate(opened.size, mtu);
            transfer::run(socket, opened, &terms, download, state);
        }
        Err(why) => {
            download.not_served(state, &why);
            let _ = socket.send(&match why {
                NotServed::Missing => packet::error(ErrorCode::NotFound, "file not found"),
                _ => packet::error(ErrorCode::Forbidden, "access violation"),
            });
        }
    }
}
