//! What the three protocols share: the machines, who is armed, and where events go.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use seedbed_model::Mac;
use tokio::sync::broadcast;

use crate::armed::Arming;
use crate::files::Files;
use crate::strangers::Welcome;
use crate::timeline::Course;
use crate::{
    ArmError, Config, Event, Events, Machine, Mode, StartError, Timeline, Token, What, Who,
};

/// How far a reader of [`Events`] may fall behind.
const EVENT_BACKLOG: usize = 8192;
/// The most characters of a client's own text that an event repeats.
const LONGEST_QUOTE: usize = 200;

pub(crate) struct State {
    pub(crate) config: Config,
    pub(crate) files: Files,
    /// Never taken while `live` is held.
    pub(crate) welcome: Mutex<Option<Welcome>>,
    machines: HashMap<Mac, Arc<Machine>>,
    /// The boot port of the machine that has each other port.
    other_ports: HashMap<Mac, Mac>,
    reservations: HashMap<Ipv4Addr, Mac>,
    live: Mutex<Live>,
    events: broadcast::Sender<Event>,
    stopped: AtomicBool,
}

/// What changes while the server runs. No map has more entries than there are machines, known
/// or welcomed.
struct Live {
    mode: Mode,
    delegated: HashSet<Mac>,
    armed: HashMap<Mac, Arc<Arming>>,
    tokens: HashMap<Token, Arc<Arming>>,
    /// Each machine's address, as DHCP last showed it, and the same the other way round.
    addresses: HashMap<Mac, Ipv4Addr>,
    holders: HashMap<Ipv4Addr, Mac>,
    timelines: HashMap<Mac, Timeline>,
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
            welcome: Mutex::default(),
            machines: machines.clone().map(|one| (one.mac, Arc::new(one.clone()))).collect(),
            other_ports: (machines.clone())
                .flat_map(|one| one.other_ports.iter().map(|port| (*port, one.mac)))
                .collect(),
            reservations: machines
                .flat_map(|one| one.addresses.iter().map(|address| (*address, one.mac)))
                .collect(),
            live: Mutex::new(Live {
                mode: config.mode,
                delegated: HashSet::new(),
                armed: HashMap::new(),
                tokens: HashMap::new(),
                addresses: HashMap::new(),
                holders: HashMap::new(),
                timelines: HashMap::new(),
            }),
            events: broadcast::Sender::new(EVENT_BACKLOG),
            stopped: AtomicBool::new(false),
            config,
        })
    }

    /// A stranger that was welcomed is known for as long as it is armed.
    pub(crate) fn machine(&self, mac: Mac) -> Option<Arc<Machine>> {
        self.machines.get(&mac).cloned().or_else(|| Some(self.arming_of(mac)?.machine.clone()))
    }

    pub(crate) fn machine_named(&self, name: &str) -> Option<Arc<Machine>> {
        self.machines.values().find(|machine| machine.name == name).cloned()
    }

    pub(crate) fn owner_of_port(&self, port: Mac) -> Option<Arc<Machine>> {
        self.machine(*self.other_ports.get(&port)?)
    }

    pub(crate) fn is_reserved(&self, address: Ipv4Addr) -> bool {
        self.reservations.contains_key(&address)
    }

    pub(crate) fn mode(&self) -> Mode {
        lock(&self.live).mode
    }

    pub(crate) fn set_mode(&self, mode: Mode) {
        lock(&self.live).mode = mode;
    }

    pub(crate) fn delegate(&self, mac: Mac) {
        lock(&self.live).delegated.insert(mac);
    }

    pub(crate) fn is_delegated(&self, mac: Mac) -> bool {
        lock(&self.live).delegated.contains(&mac)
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
        live.timelines.insert(arming.machine.mac, Timeline::new(Course::Nothing, Instant::now()));
        Ok(())
    }

    pub(crate) fn disarm(&self, arming: &Arming) {
        let mut live = lock(&self.live);
        live.armed.remove(&arming.machine.mac);
        live.tokens.remove(&arming.token);
        live.timelines.remove(&arming.machine.mac);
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
        let mac = match sender {
            Sender::Mac(mac) => Some(*mac),
            Sender::Address(address) => {
                let seen = lock(&self.live).holders.get(address).copied();
                seen.or_else(|| self.reservations.get(address).copied())
            }
            Sender::Armed(arming) => Some(arming.machine.mac),
            Sender::Server => None,
        };
        let machine = mac.and_then(|mac| self.machine(mac));
        let who = match (&machine, sender) {
            (Some(machine), _) => Who::Machine(machine.name.clone()),
            (None, Sender::Armed(arming)) => Who::Machine(arming.machine.name.clone()),
            (None, Sender::Mac(mac)) => Who::Mac(*mac),
            (None, Sender::Address(address)) => Who::Address(*address),
            (None, Sender::Server) => Who::Server,
        };
        // Held to the end, so that stages are told in the order that they were reached.
        let mut live = lock(&self.live);
        let arming = match sender {
            Sender::Armed(arming) => Some(arming.clone()),
            _ => mac.and_then(|mac| live.armed.get(&mac).cloned()),
        };
        // What is left of an earlier arming says nothing of the boot that follows it.
        let mut overtaken = machine
            .filter(|_| !arming.as_ref().is_some_and(|arming| arming.has_ended()))
            .map(|machine| self.timeline_in(&mut live, machine.mac).note(&what, Instant::now()))
            .unwrap_or_default();
        let event = Event { who, what, stage: overtaken.pop(), overtaken };
        if let Some(arming) = arming {
            arming.record(event.clone());
        }
        // It fails only when nobody is listening.
        let _ = self.events.send(event);
    }

    pub(crate) fn timeline(&self, mac: Mac) -> Timeline {
        self.timeline_in(&mut lock(&self.live), mac).clone()
    }

    pub(crate) fn set_course(&self, mac: Mac, course: Course) {
        self.timeline_in(&mut lock(&self.live), mac).set_course(course, Instant::now());
    }

    pub(crate) fn note_stranger(&self, mac: Mac) {
        let Live { armed, timelines, .. } = &mut *lock(&self.live);
        for awaited in armed.keys() {
            timelines.entry(*awaited).and_modify(|timeline| timeline.note_stranger(mac));
        }
    }

    pub(crate) fn tell_new_stalls(&self) {
        let stalls: Vec<_> = (lock(&self.live).timelines.iter_mut())
            .filter_map(|(mac, timeline)| Some((*mac, timeline.new_stall(Instant::now())?)))
            .collect();
        for (mac, stall) in stalls {
            self.emit(&Sender::Mac(mac), What::Stalled(stall));
        }
    }

    fn timeline_in<'a>(&self, live: &'a mut Live, mac: Mac) -> &'a mut Timeline {
        let course = if self.files.has_folder() { Course::Folder } else { Course::Nothing };
        live.timelines.entry(mac).or_insert_with(|| Timeline::new(course, Instant::now()))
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
