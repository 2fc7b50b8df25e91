//! What each path serves, and to whom.

use std::io::{self, BufRead, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;

use super::request::Request;
use super::response::{Content, Refusal, Status, send_content, send_status};
use crate::armed::Arming;
use crate::download::Download;
use crate::files::{NotServed, open_regular};
use crate::state::{Sender, State};
use crate::urls::NO_LOADER;
use crate::{What, script};

/// Answers one request. After an error the connection must be closed.
pub(super) fn respond(
    request: &Request,
    body: &mut impl BufRead,
    stream: &TcpStream,
    peer: Ipv4Addr,
    state: &State,
) -> io::Result<()> {
    let call = Call { request, stream, peer, state };
    let is_read = matches!(request.method.as_str(), "GET" | "HEAD");
    let path = request.path.strip_prefix('/').unwrap_or_default();
    let (route, rest) = path.split_once('/').unwrap_or_default();
    match (route, rest.split_once('/')) {
        ("report", Some((token, endpoint))) => match state.arming_with(token) {
            Some(arming) => call.report(&arming, endpoint, body),
            None => call.not_armed(),
        },
        ("armed" | "script" | "files", _) if !is_read => {
            call.refuse(Status::WrongMethod, "files can only be read, with GET or HEAD".into())
        }
        ("armed", Some((token, name))) => match state.arming_with(token) {
            Some(arming) => call.payload(&arming, name),
            None => call.not_armed(),
        },
        ("script", Some((mac, ticket))) => call.script(mac, ticket),
        ("files", _) => call.public_file(rest),
        _ if request.path == NO_LOADER => call.status(Status::NotFound),
        _ => call.refuse(Status::NotFound, format!("nothing is at {}", state.quote(&request.path))),
    }
}

struct Call<'a> {
    request: &'a Request,
    stream: &'a TcpStream,
    peer: Ipv4Addr,
    state: &'a State,
}

impl Call<'_> {
    fn public_file(&self, name: &str) -> io::Result<()> {
        let download = Download::public(self.state, Sender::Address(self.peer), name);
        match self.state.files.open(name) {
            Ok(opened) => self.send(&Content::File(opened), Some(download), None),
            Err(why) => {
                download.not_served(self.state, &why);
                self.status(Status::NotFound)
            }
        }
    }

    /// The script holds the token, so it takes both the ticket from DHCP and the machine's address.
    fn script(&self, mac: &str, ticket: &str) -> io::Result<()> {
        let Some(machine) = mac.parse().ok().and_then(|mac| self.state.machine(mac)) else {
            return self.refuse(Status::NotFound, "it asked for a stranger's boot script".into());
        };
        let arming = self.state.arming_of(machine.mac).filter(|arming| arming.ticket == ticket);
        let Some((script, arming)) = arming.and_then(|arming| Some((arming.script()?, arming)))
        else {
            self.state.emit(&Sender::Address(self.peer), What::SentToDisk);
            return self.send(&Content::Memory(script::TO_DISK.as_bytes()), None, None);
        };
        // A proxy that missed the request for a lease does not know the address.
        if let Some(address) = self.state.address_of(machine.mac).filter(|&one| one != self.peer) {
            let why = format!(
                "the boot script of {} goes only to its address {address}, not to {}",
                machine.name, self.peer
            );
            return self.refuse(Status::Forbidden, why);
        }
        let download = Download::script(Sender::Armed(arming));
        self.send(&Content::Memory(script.as_bytes()), Some(download), None)
    }

    fn payload(&self, arming: &Arc<Arming>, name: &str) -> io::Result<()> {
        let sender = Sender::Armed(arming.clone());
        let download = Download::armed(sender, &self.state.quote(name));
        let content = match (arming.payload.documents.get(name), arming.payload.files.get(name)) {
            (Some(document), _) => Ok(Content::Memory(document)),
            (_, Some(path)) => open_regular(path).map(Content::File).map_err(NotServed::Unreadable),
            (None, None) => Err(NotServed::Missing),
        };
        match content {
            Ok(content) => self.send(&content, Some(download), Some(arming)),
            Err(why) => {
                download.not_served(self.state, &why);
                let missing = matches!(why, NotServed::Missing);
                self.status(if missing { Status::NotFound } else { Status::ServerError })
            }
        }
    }

    fn report(
        &self,
        arming: &Arc<Arming>,
        endpoint: &str,
        body: &mut impl BufRead,
    ) -> io::Result<()> {
        let sender = Sender::Armed(arming.clone());
        let body = if arming.payload.reports.contains(endpoint) {
            if self.request.expects_continue {
                { self.stream }.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
            }
            self.request.read_body(body)
        } else {
            let why = format!("it has no report endpoint named {}", self.state.quote(endpoint));
            Err(Refusal::new(Status::NotFound, why))
        };
        match body {
            Ok(body) => {
                arming.keep_report(endpoint, body);
                // The answer goes first: on this event the caller may well stop the server.
                let answered = self.status(Status::Ok);
                self.state.emit(&sender, What::Reported { endpoint: endpoint.to_owned() });
                answered
            }
            Err(Refusal { status, why }) => {
                self.state.emit(&sender, What::Refused { why });
                self.status(status)
            }
        }
    }

    fn not_armed(&self) -> io::Result<()> {
        self.refuse(
            Status::NotFound,
            "the token in its URL is that of no armed machine, as is usual when its probe ends"
                .into(),
        )
    }

    fn refuse(&self, status: Status, why: String) -> io::Result<()> {
        self.state.emit(&Sender::Address(self.peer), What::Refused { why });
        self.status(status)
    }

    fn status(&self, status: Status) -> io::Result<()> {
        send_status(self.stream, Some(self.request), status)
    }

    fn send(
        &self,
        content: &Content<'_>,
        download: Option<Download>,
        arming: Option<&Arming>,
    ) -> io::Result<()> {
        send_content(self.stream, self.request, content, download, arming, self.state)
    }
}
