//! The running server.

use crate::{ArmError, Armed, Config, Events, Mode, Payload, StartError, Token};

/// A running boot server, on threads of its own. Dropping it stops it and frees its ports.
pub struct Server {}

impl Server {
    /// Binds every port and starts to answer. It does not block, and needs no async runtime.
    pub fn start(_config: Config) -> Result<Self, StartError> {
        todo!()
    }

    /// Serves `payload` under `token` until the result is dropped. No boot order is offered yet.
    pub fn arm(
        &self,
        _machine: &str,
        _token: &Token,
        _payload: Payload,
    ) -> Result<Armed, ArmError> {
        todo!()
    }

    /// Changes who hands out addresses, as when a router takes over. Armed machines stay armed.
    pub fn set_mode(&self, _mode: Mode) {
        todo!()
    }

    /// Every event from now on.
    pub fn events(&self) -> Events {
        todo!()
    }
}
