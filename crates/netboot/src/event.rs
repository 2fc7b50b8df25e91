//! What the server saw and did, each with a sentence for people. No event holds a token.

use std::fmt;
use std::net::Ipv4Addr;

use seedbed_model::Mac;
use tokio::sync::broadcast::{self, error::RecvError, error::TryRecvError};

use crate::{Client, Stage, Stall};

/// One thing that happened. It displays as a sentence without a full stop, such as
/// "node-1 took iPXE (snponly.efi)".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub who: Who,
    pub what: What,
    /// The stage of its boot that the machine reached by this, if a new one.
    pub stage: Option<Stage>,
    /// The stages before that one whose own events are late, and will show none.
    pub overtaken: Vec<Stage>,
}

/// The subject of an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Who {
    /// A known machine, by name.
    Machine(String),
    /// A stranger's DHCP client.
    Mac(Mac),
    /// A sender known only by its address.
    Address(Ipv4Addr),
    /// The boot server itself.
    Server,
}

/// The rest of an event's sentence, in about the order of a boot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum What {
    /// A DHCP discovery. In proxy mode no address is `offered`.
    AskedForAddress { client: Client, offered: Option<Ipv4Addr> },
    /// It accepted its lease: ours, or in proxy mode the other server's.
    TookAddress { client: Client, address: Ipv4Addr },
    /// It tried to boot from the network, and has nothing to boot.
    SentToDisk,
    /// It has something to boot, but no loader suits its firmware. Waiting will not help.
    CannotBoot { why: String },
    /// It has the whole of iPXE.
    TookLoader { name: String },
    /// It has the script of its boot order, or the one from the served folder.
    TookScript,
    /// A download of a file or a document began. `size` is that of the whole.
    Started { name: String, size: u64 },
    /// A download of a range that stops short of the last byte ended well.
    TookPart { name: String, bytes: u64 },
    /// A download was sent to its last byte.
    Delivered { name: String },
    /// A download ended early, after `sent` bytes.
    Aborted { name: String, sent: u64, why: String },
    /// It called a report endpoint. [`Armed::report`](crate::Armed::report) has the body.
    Reported { endpoint: String },
    /// A request was answered with an error.
    Refused { why: String },
    /// A packet got no answer, and why.
    Unanswered { why: String },
    /// Its boot has stopped short. It is told once for each stage.
    Stalled(Stall),
    /// The reader of [`Events`] fell behind by this many.
    Missed { events: u64 },
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.who, self.what)
    }
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine(name) => name.fmt(f),
            Self::Mac(mac) => mac.fmt(f),
            Self::Address(address) => address.fmt(f),
            Self::Server => f.write_str("the boot server"),
        }
    }
}

impl fmt::Display for What {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AskedForAddress { client, offered: None } => {
                write!(f, "asked for an address ({client}), which is left to the other DHCP server")
            }
            Self::AskedForAddress { client, offered: Some(address) } => {
                write!(f, "asked for an address ({client}) and was offered {address}")
            }
            Self::TookAddress { address, .. } => write!(f, "took the address {address}"),
            Self::SentToDisk => f.write_str("has nothing to boot and was sent to its disk"),
            Self::CannotBoot { why } => write!(f, "cannot boot from the network: {why}"),
            Self::TookLoader { name } => write!(f, "took iPXE ({name})"),
            Self::TookScript => f.write_str("took its boot script"),
            Self::Started { name, size } => write!(f, "is fetching {name} ({size} bytes)"),
            Self::TookPart { name, bytes } => write!(f, "took {bytes} bytes of {name}"),
            Self::Delivered { name } => write!(f, "took {name}"),
            Self::Aborted { name, sent, why } => {
                write!(f, "stopped fetching {name} after {sent} bytes: {why}")
            }
            Self::Reported { endpoint } => write!(f, "reported in: {endpoint}"),
            Self::Refused { why } => write!(f, "was refused: {why}"),
            Self::Unanswered { why } => write!(f, "got no answer: {why}"),
            Self::Stalled(stall) => stall.fmt(f),
            Self::Missed { events } => write!(f, "left out {events} events that came too fast"),
        }
    }
}

/// Every event of a server. A slow reader never slows the server; it is told what it missed.
#[derive(Debug)]
pub struct Events(pub(crate) broadcast::Receiver<Event>);

impl Events {
    /// Waits for the next event, or `None` once the server is gone. Cancel safe.
    pub async fn next(&mut self) -> Option<Event> {
        match self.0.recv().await {
            Ok(event) => Some(event),
            Err(RecvError::Lagged(events)) => Some(missed(events)),
            Err(RecvError::Closed) => None,
        }
    }

    /// The next event, if one is waiting.
    pub fn try_next(&mut self) -> Option<Event> {
        match self.0.try_recv() {
            Ok(event) => Some(event),
            Err(TryRecvError::Lagged(events)) => Some(missed(events)),
            Err(TryRecvError::Empty | TryRecvError::Closed) => None,
        }
    }
}

fn missed(events: u64) -> Event {
    Event { who: Who::Server, what: What::Missed { events }, stage: None, overtaken: Vec::new() }
}
