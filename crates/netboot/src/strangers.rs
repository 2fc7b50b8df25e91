//! Boots machines that the server does not know, for as long as somebody asks it to.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use seedbed_model::Mac;
use tokio::sync::mpsc;

use crate::state::{State, lock};
use crate::{ArmError, Armed, BootOrder, Drivers, Machine, Mode, Payload, Token, Urls};

/// Each holds a payload in memory, and anybody can make up MACs.
const MOST: usize = 256;

type Prepare = Box<dyn Fn(&Urls) -> (Payload, BootOrder) + Send>;

/// The unknown machines that ask to boot. Dropping it makes the server ignore new ones again.
#[must_use = "dropping it ends the welcome"]
pub struct Strangers {
    state: Arc<State>,
    arrivals: mpsc::UnboundedReceiver<Result<Armed, ArmError>>,
}

/// The server's side of [`Strangers`].
pub(crate) struct Welcome {
    addresses: Vec<Ipv4Addr>,
    prepare: Prepare,
    met: HashSet<Mac>,
    arrivals: mpsc::UnboundedSender<Result<Armed, ArmError>>,
}

impl Strangers {
    pub(crate) fn new(state: &Arc<State>, mut addresses: Vec<Ipv4Addr>, prepare: Prepare) -> Self {
        addresses.retain(|&address| address != state.config.address && !state.is_reserved(address));
        let (sender, arrivals) = mpsc::unbounded_channel();
        let welcome = Welcome { addresses, prepare, met: HashSet::new(), arrivals: sender };
        *lock(&state.welcome) = Some(welcome);
        Self { state: state.clone(), arrivals }
    }

    /// Waits for the next one, which is armed and has its boot order. Cancel safe.
    pub async fn next(&mut self) -> Result<Armed, ArmError> {
        match self.arrivals.recv().await {
            Some(arrival) => arrival,
            // A later welcome has replaced this one.
            None => std::future::pending().await,
        }
    }
}

impl Drop for Strangers {
    fn drop(&mut self) {
        self.arrivals.close();
        lock(&self.state.welcome).take_if(|welcome| welcome.arrivals.is_closed());
    }
}

/// Arms unknown firmware that asks on the subnet of `near`, or says why not.
pub(crate) fn admit(state: &Arc<State>, mac: Mac, near: Ipv4Addr) -> Result<(), String> {
    let mut welcome = lock(&state.welcome);
    let welcome = welcome.as_mut().ok_or("it is not a known machine")?;
    if welcome.met.contains(&mac) {
        return Err("it is not a known machine, and has had its turn".into());
    }
    if welcome.met.len() >= MOST {
        return Err(format!("{MOST} unknown machines have been booted already"));
    }
    let subnet = state.config.subnet_of(near).ok_or("it asked from no known subnet")?.cidr;
    let address = match state.mode() {
        Mode::Proxy => None,
        Mode::Server => {
            let free = welcome.addresses.iter().position(|address| subnet.contains(address));
            let free = free.ok_or_else(|| format!("no address on {subnet} is left to lend it"))?;
            Some(welcome.addresses.remove(free))
        }
    };
    welcome.met.insert(mac);
    let machine = Machine {
        name: mac.to_string().replace(':', "-"),
        mac,
        other_ports: Vec::new(),
        addresses: address.into_iter().collect(),
        drivers: Drivers::default(),
    };
    let token = Token::random();
    let urls = Urls::new(state.config.address, state.config.http_port, &token);
    let (payload, order) = (welcome.prepare)(&urls);
    let armed = Armed::new(state, Arc::new(machine), &token, payload)
        .and_then(|armed| armed.offer(&order).map(|()| armed));
    let admitted = armed.as_ref().map(drop).map_err(ToString::to_string);
    // It fails only as the welcome ends, which disarms the machine.
    let _ = welcome.arrivals.send(armed);
    admitted
}
