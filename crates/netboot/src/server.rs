//! The running server.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::sockets::{self, Interface};
use crate::state::State;
use crate::workers::Workers;
use crate::{ArmError, Armed, BootOrder, Config, Events, Mode, Payload, StartError, Strangers};
use crate::{Timeline, Token, Urls, dhcp, http, tftp};

const STALL_CHECKS_EVERY: Duration = Duration::from_secs(1);

/// A running boot server, on threads of its own. Dropping it stops it and frees its ports.
pub struct Server {
    state: Arc<State>,
    listeners: Arc<Workers>,
    tftp_transfers: Arc<Workers>,
    http_connections: Arc<Workers>,
    /// Dropping it ends the thread that looks for stalls.
    _watching: mpsc::Sender<()>,
}

impl Server {
    /// Binds every port and starts to answer. It does not block, and needs no async runtime.
    pub fn start(config: Config) -> Result<Self, StartError> {
        config.check().map_err(StartError::Config)?;
        let interface = Interface::holding(config.address)?;
        let http_port = sockets::Port::tcp("HTTP", config.http_port);
        let state = Arc::new(State::new(config)?);

        // Every port is bound before any is read, so a start that fails has answered nobody.
        let dhcp_socket = interface.udp(Ipv4Addr::UNSPECIFIED, sockets::DHCP)?;
        let proxy_socket = interface.udp(interface.address, sockets::PROXY_DHCP)?;
        let tftp_socket = interface.udp(interface.address, sockets::TFTP)?;
        let http_listener = interface.tcp(http_port)?;

        let server = Self {
            _watching: watch_for_stalls(state.clone())?,
            state,
            listeners: Workers::new(),
            tftp_transfers: Workers::new(),
            http_connections: Workers::new(),
        };
        let (listeners, own) = (&server.listeners, interface.address);
        for (socket, port) in [(dhcp_socket, sockets::DHCP), (proxy_socket, sockets::PROXY_DHCP)] {
            let state = server.state.clone();
            listeners
                .spawn(own, socket, move |socket| dhcp::listen(socket, port.number, &state))
                .map_err(|error| port.error(error))?;
        }
        let (state, transfers) = (server.state.clone(), server.tftp_transfers.clone());
        listeners
            .spawn(own, tftp_socket, move |socket| {
                tftp::listen(socket, &interface, &state, &transfers);
            })
            .map_err(|error| sockets::TFTP.error(error))?;
        let (state, connections) = (server.state.clone(), server.http_connections.clone());
        listeners
            .spawn(own, http_listener, move |listener| http::listen(listener, &state, &connections))
            .map_err(|error| http_port.error(error))?;
        Ok(server)
    }

    /// Serves `payload` under `token` until the result is dropped. No boot order is offered yet.
    pub fn arm(&self, machine: &str, token: &Token, payload: Payload) -> Result<Armed, ArmError> {
        let unknown = || ArmError::UnknownMachine(token.redact(machine));
        let machine = self.state.machine_named(machine).ok_or_else(unknown)?;
        Armed::new(&self.state, machine, token, payload)
    }

    /// Until the result is dropped, arms each unknown machine whose firmware asks to boot, once, with
    /// what `prepare` makes. In [`Mode::Server`] each is lent one of `addresses`.
    pub fn welcome(
        &self,
        addresses: Vec<Ipv4Addr>,
        prepare: impl Fn(&Urls) -> (Payload, BootOrder) + Send + 'static,
    ) -> Strangers {
        Strangers::new(&self.state, addresses, Box::new(prepare))
    }

    /// How far a known machine's boot has come by now.
    pub fn timeline(&self, machine: &str) -> Option<Timeline> {
        Some(self.state.timeline(self.state.machine_named(machine)?.mac))
    }

    /// Changes who hands out addresses, as when a router takes over. Armed machines stay armed.
    pub fn set_mode(&self, mode: Mode) {
        self.state.set_mode(mode);
    }

    /// Leaves it to another boot server to tell a known machine what to boot, armed or not.
    pub fn delegate(&self, machine: &str) {
        if let Some(machine) = self.state.machine_named(machine) {
            self.state.delegate(machine.mac);
        }
    }

    /// Every event from now on.
    pub fn events(&self) -> Events {
        self.state.events()
    }

    /// Cuts off every transfer, and returns once every port is free.
    pub fn stop(&self) {
        self.state.stop();
        // Listeners go first, since they start the others.
        for workers in [&self.listeners, &self.tftp_transfers, &self.http_connections] {
            workers.stop();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn watch_for_stalls(state: Arc<State>) -> Result<mpsc::Sender<()>, StartError> {
    let (watching, ended) = mpsc::channel();
    let watch = move || {
        while ended.recv_timeout(STALL_CHECKS_EVERY) == Err(RecvTimeoutError::Timeout) {
            state.tell_new_stalls();
        }
    };
    thread::Builder::new().name("netboot".into()).spawn(watch).map_err(StartError::Thread)?;
    Ok(watching)
}
