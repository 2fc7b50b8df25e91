//! The events of one download, the same over TFTP and HTTP.

use std::io;

use crate::What;
use crate::files::{NotServed, loader_named};
use crate::state::{Sender, State};

pub(crate) struct Download {
    sender: Sender,
    name: String,
    kind: Kind,
}

/// Loaders and scripts are small, so only their end is told.
enum Kind {
    Loader,
    Script,
    File,
}

impl Download {
    /// Of a loader, or of a file in the served folder.
    pub(crate) fn public(state: &State, sender: Sender, name: &str) -> Self {
        let kind = match name.rsplit_once('.') {
            Some((_, "ipxe")) => Kind::Script,
            _ if loader_named(name).is_some() => Kind::Loader,
            _ => Kind::File,
        };
        Self { sender, name: state.quote(name.trim_start_matches('/')), kind }
    }

    /// Of a file or a document in an armed machine's payload.
    pub(crate) fn armed(sender: Sender, name: &str) -> Self {
        Self { sender, name: name.to_owned(), kind: Kind::File }
    }

    /// Of the script of a boot order.
    pub(crate) fn script(sender: Sender) -> Self {
        Self { sender, name: "its boot script".into(), kind: Kind::Script }
    }

    pub(crate) fn not_served(self, state: &State, why: &NotServed) {
        // Recent iPXE looks for this at every start, and is content without it.
        if !(self.name == "autoexec.ipxe" && matches!(why, NotServed::Missing)) {
            state.emit(&self.sender, What::Refused { why: format!("{} {why}", self.name) });
        }
    }

    pub(crate) fn started(&self, state: &State, size: u64) {
        if let Kind::File = self.kind {
            state.emit(&self.sender, What::Started { name: self.name.clone(), size });
        }
    }

    pub(crate) fn took_part(self, state: &State, bytes: u64) {
        state.emit(&self.sender, What::TookPart { name: self.name, bytes });
    }

    pub(crate) fn delivered(self, state: &State) {
        let what = match self.kind {
            Kind::Loader => What::TookLoader { name: self.name },
            Kind::Script => What::TookScript,
            Kind::File => What::Delivered { name: self.name },
        };
        state.emit(&self.sender, what);
    }

    pub(crate) fn aborted(self, state: &State, sent: u64, error: &io::Error) {
        use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset};
        use io::ErrorKind::{TimedOut, UnexpectedEof, WouldBlock};
        let why = match error.kind() {
            _ if state.is_stopped() => "the server was stopped".into(),
            BrokenPipe | ConnectionRefused | ConnectionReset => "it hung up".into(),
            TimedOut | WouldBlock => "it fell silent".into(),
            UnexpectedEof => "the file shrank while it was being sent".into(),
            _ => error.to_string(),
        };
        state.emit(&self.sender, What::Aborted { name: self.name, sent, why });
    }
}
