//! What the three protocols share: the machines, who is armed, and where events go.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use seedbed_model::Mac;
use tokio::sync::broadcast;

use crate::armed::Arming;
use crate::files::Files;
use crate::{ArmError, Config, Event, Events, Machine, Mode, StartError, Token, What, Who};

/// How far a reader of [`Events`] may fall behind.
const EVENT_BACKLOG: usize = 8192;
/// The most characters of a client's own text that an event repeats.
const LONGEST_QUOTE: usize = 200;

pub(crate) struct State {
    pub(crate) config: Config,
    pub(crate) files: Files,
    machines: HashMap<Mac, Machine>,
    reservations: HashMap<Ipv4Addr, Mac>,
    live: Mutex<Live>,
    events: broadcast::Sender<Event>,
    stopped: AtomicBool,
}

/// What changes while the server runs. No map has more entries than there are machines.
struct Live {
    mode: Mode,
    armed: HashMap<Mac, Arc<Arming>>,
    tokens: HashMap<Token, Arc<Arming>>,
    /// Each machine's address, as DHCP last showed it, and the same the other way round.
    addresses: HashMap<Mac, Ipv4Addr>,
    holders: HashMap<Ipv4Addr, Mac>,
}

/// What a request tells of its sender.
#[derive(Clone)]
pub(crate) enum Sender {
    Mac(Mac),
    Address(Ipv4Addr),
    /// It showed this machine's token.
    Armed(Arc<Arming>),
    /// Nothing: the trouble is on this side.
    Server,
}

impl State {
    pub(crate) fn new(config: Config) -> Result<Self, StartError> {
        let machines = config.machines.iter();
        Ok(Self {
            files: Files::new(&config)?,
            machines: machines.clone().map(|machine| (machine.mac, machine.clone())).collect(),
            reservations: machines.filter_map(|one| Some((one.address?, one.mac))).collect(),
            live: Mutex::new(Live {
                mode: config.mode,
                armed: HashMap::new(),
                tokens: HashMap::new(),
                addresses: HashMap::new(),
                holders: HashMap::new(),
            }),
            events: broadcast::Sender::new(EVENT_BACKLOG),
            stopped: AtomicBool::new(false),
            config,
        })
    }

    pub(crate) fn machine(&self, mac: Mac) -> Option<&Machine> {
        self.machines.get(&mac)
    }

    pub(crate) fn mode(&self) -> Mode {
        lock(&self.live).mode
    }

    pub(crate) fn set_mode(&self, mode: Mode) {
        lock(&self.live).mode = mode;
    }

    pub(crate) fn stop(&self) {
        self.stopped.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }

    pub(crate) fn arm(&self, arming: &Arc<Arming>) -> Result<(), ArmError> {
        let mut live = lock(&self.live);
        if live.armed.contains_key(&arming.machine.mac) {
            return Err(ArmError::AlreadyArmed(arming.machine.name.clone()));
        }
        if let Some(other) = live.tokens.get(&arming.token) {
            return Err(ArmError::TokenInUse(other.machine.name.clone()));
        }
        live.armed.insert(arming.machine.mac, arming.clone());
        live.tokens.insert(arming.token.clone(), arming.clone());
        Ok(())
    }

    pub(crate) fn disarm(&self, arming: &Arming) {
        let mut live = lock(&self.live);
        live.armed.remove(&arming.machine.mac);
        live.tokens.remove(&arming.token);
    }

    pub(crate) fn arming_of(&self, mac: Mac) -> Option<Arc<Arming>> {
        lock(&self.live).armed.get(&mac).cloned()
    }

    pub(crate) fn arming_with(&self, token: &str) -> Option<Arc<Arming>> {
        let token = Token::new(token).ok()?;
        lock(&self.live).tokens.get(&token).cloned()
    }

    pub(crate) fn address_of(&self, mac: Mac) -> Option<Ipv4Addr> {
        lock(&self.live).addresses.get(&mac).copied()
    }

    /// Records a known machine's address, so that its TFTP and HTTP requests carry its name.
    pub(crate) fn set_address(&self, mac: Mac, address: Option<Ipv4Addr>) {
        let mut live = lock(&self.live);
        if let Some(old) = live.addresses.remove(&mac) {
            live.holders.remove(&old);
        }
        if let Some(address) = address {
            if let Some(former) = live.holders.insert(address, mac) {
                live.addresses.remove(&former);
            }
            live.addresses.insert(mac, address);
        }
    }

    pub(crate) fn events(&self) -> Events {
        Events(self.events.subscribe())
    }

    pub(crate) fn emit(&self, sender: &Sender, what: What) {
        let known = |mac: Mac| match self.machine(mac) {
            Some(machine) => (Who::Machine(machine.name.clone()), self.arming_of(mac)),
            None => (Who::Mac(mac), None),
        };
        let (who, arming) = match sender {
            Sender::Mac(mac) => known(*mac),
            Sender::Server => (Who::Server, None),
            Sender::Address(address) => {
                let seen = lock(&self.live).holders.get(address).copied();
                let mac = seen.or_else(|| self.reservations.get(address).copied());
                mac.map_or((Who::Address(*address), None), known)
            }
            Sender::Armed(arming) => {
                (Who::Machine(arming.machine.name.clone()), Some(arming.clone()))
            }
        };
        let event = Event { who, what };
        if let Some(arming) = arming {
            arming.record(event.clone());
        }
        // It fails only when nobody is listening.
        let _ = self.events.send(event);
    }

    /// Makes a client's own text fit for an event: short, with no token and no control character.
    pub(crate) fn quote(&self, text: &str) -> String {
        // Whatever follows these is a token, if only of a machine that is no longer armed.
        let public = ["/armed/", "/report/", "/script/"]
            .iter()
            .filter_map(|route| Some(text.find(route)? + route.len()))
            .min()
            .map_or_else(|| text.to_owned(), |end| format!("{}...", &text[..end]));
        let public = lock(&self.live).tokens.keys().fold(public, |text, token| token.redact(&text));
        public.escape_debug().take(LONGEST_QUOTE).collect()
    }
}

/// No lock here guards a half-made change, so a panic elsewhere need not spread.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
