//! One machine's payload, boot order and events, for as long as it is armed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::discriminant;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use seedbed_model::Mac;
use tokio::sync::Notify;

use crate::files::open_regular;
use crate::state::{State, lock};
use crate::timeline::Course;
use crate::urls::is_plain_name;
use crate::{ArmError, BootOrder, Event, Machine, Timeline, Token, Urls, What, script};

/// With this many events unread, one that repeats an unread one is dropped. A boot makes about 20.
const UNREAD_EVENTS: usize = 4096;

/// What is served to one machine while it is armed.
///
/// A name is up to 100 letters, digits, `.`, `-` and `_`, and starts with a letter or digit.
#[derive(Clone, Default)]
pub struct Payload {
    /// Streamed from disk, at [`Urls::download`].
    pub files: BTreeMap<String, PathBuf>,
    /// Held only in memory, at [`Urls::download`].
    pub documents: BTreeMap<String, Vec<u8>>,
    /// Endpoints that take any method and up to 1 MiB, at [`Urls::report`].
    pub reports: BTreeSet<String>,
}

/// An armed machine. Dropping it withdraws the boot order, ends every URL of the payload and cuts
/// off its downloads.
#[must_use = "dropping it disarms the machine"]
pub struct Armed {
    state: Arc<State>,
    arming: Arc<Arming>,
}

impl Armed {
    pub(crate) fn new(
        state: &Arc<State>,
        machine: Arc<Machine>,
        token: &Token,
        payload: Payload,
    ) -> Result<Self, ArmError> {
        payload.check(token)?;
        let arming = Arc::new(Arming {
            machine,
            token: token.clone(),
            ticket: format!("{:032x}", rand::random::<u128>()),
            payload,
            script: Mutex::default(),
            reports: Mutex::default(),
            unread: Mutex::default(),
            recorded: Notify::new(),
            ended: AtomicBool::new(false),
        });
        state.arm(&arming)?;
        Ok(Self { state: state.clone(), arming })
    }

    /// Makes every network boot of the machine run `order`, until [`withdraw`](Self::withdraw).
    pub fn offer(&self, order: &BootOrder) -> Result<(), ArmError> {
        let Arming { payload, token, .. } = &*self.arming;
        let mut names = [&order.kernel].into_iter().chain(&order.initrds);
        if let Some(name) = names.find(|name| !payload.serves(name)) {
            return Err(ArmError::NotInPayload(token.redact(name)));
        }
        let urls = Urls::new(self.state.config.address, self.state.config.http_port, token);
        let script = script::write(order, &urls, token)?;
        let is_config = |name: &&String| **name != order.kernel && !order.initrds.contains(name);
        let course = Course::Order {
            kernel: order.kernel.clone(),
            last_initrd: order.initrds.last().cloned(),
            configs: payload.documents.keys().filter(is_config).cloned().collect(),
            reports: !payload.reports.is_empty(),
        };
        self.state.set_course(self.mac(), course);
        *lock(&self.arming.script) = Some(script);
        Ok(())
    }

    /// Sends the machine to its disk from now on. The payload stays served.
    pub fn withdraw(&self) {
        *lock(&self.arming.script) = None;
        self.state.set_course(self.mac(), Course::Nothing);
    }

    /// The MAC that it boots from.
    pub fn mac(&self) -> Mac {
        self.arming.machine.mac
    }

    /// How far its boot has come by now.
    pub fn timeline(&self) -> Timeline {
        self.state.timeline(self.mac())
    }

    /// Waits for the machine's next event since it was armed. Cancel safe.
    pub async fn next_event(&self) -> Event {
        loop {
            let recorded = self.arming.recorded.notified();
            match self.try_next_event() {
                Some(event) => return event,
                None => recorded.await,
            }
        }
    }

    /// The machine's next event, if one is waiting.
    pub fn try_next_event(&self) -> Option<Event> {
        lock(&self.arming.unread).pop_front()
    }

    /// The body of the latest call to a report endpoint, if there has been one.
    pub fn report(&self, endpoint: &str) -> Option<Vec<u8>> {
        lock(&self.arming.reports).get(endpoint).cloned()
    }
}

impl Drop for Armed {
    fn drop(&mut self) {
        self.arming.ended.store(true, Ordering::SeqCst);
        self.state.disarm(&self.arming);
    }
}

impl Payload {
    fn check(&self, token: &Token) -> Result<(), ArmError> {
        let mut names = self.files.keys().chain(self.documents.keys()).chain(&self.reports);
        // Names appear in events, where a token must not.
        if let Some(name) =
            names.find(|name| !is_plain_name(name, 100) || token.redact(name) != **name)
        {
            return Err(ArmError::BadName(token.redact(name)));
        }
        for (name, path) in &self.files {
            if self.documents.contains_key(name) {
                return Err(ArmError::NameUsedTwice(name.clone()));
            }
            open_regular(path).map_err(|source| ArmError::Unreadable {
                path: token.redact(&path.to_string_lossy()).into(),
                source,
            })?;
        }
        Ok(())
    }

    fn serves(&self, name: &str) -> bool {
        self.files.contains_key(name) || self.documents.contains_key(name)
    }
}

/// The server's side of an [`Armed`].
pub(crate) struct Arming {
    pub(crate) machine: Arc<Machine>,
    pub(crate) token: Token,
    /// Stands in for the token in DHCP replies, which the whole network hears.
    pub(crate) ticket: String,
    pub(crate) payload: Payload,
    script: Mutex<Option<String>>,
    reports: Mutex<BTreeMap<String, Vec<u8>>>,
    unread: Mutex<VecDeque<Event>>,
    recorded: Notify,
    ended: AtomicBool,
}

impl Arming {
    /// The script of the boot order, while one is offered.
    pub(crate) fn script(&self) -> Option<String> {
        lock(&self.script).clone()
    }

    pub(crate) fn script_path(&self) -> String {
        format!("/script/{}/{}", self.machine.mac, self.ticket)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended.load(Ordering::SeqCst)
    }

    pub(crate) fn keep_report(&self, endpoint: &str, body: Vec<u8>) {
        lock(&self.reports).insert(endpoint.to_owned(), body);
    }

    pub(crate) fn record(&self, event: Event) {
        let mut unread = lock(&self.unread);
        let repeats = |other: &Event| {
            discriminant(&other.what) == discriminant(&event.what)
                && self.payload_name(&other.what) == self.payload_name(&event.what)
        };
        if unread.len() < UNREAD_EVENTS || !unread.iter().any(repeats) {
            unread.push_back(event);
            self.recorded.notify_waiters();
        }
    }

    fn payload_name<'a>(&self, what: &'a What) -> Option<&'a String> {
        match what {
            What::Started { name, .. } | What::Delivered { name } | What::Aborted { name, .. } => {
                Some(name).filter(|name| self.payload.serves(name))
            }
            What::Reported { endpoint } => Some(endpoint),
            _ => None,
        }
    }
}
