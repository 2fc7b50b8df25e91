//! A bounded set of threads, each blocked on one socket, that can be stopped at once.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Shutdown};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;
use std::{io, thread};

use socket2::SockRef;

use crate::state::lock;

/// Each worker holds a thread, a socket and a file.
const MOST: usize = 512;
/// So that one confused client leaves room for the rest.
const MOST_FOR_ONE_PEER: usize = 128;
/// Only a worker stuck on a dead disk takes this long to stop, and it holds no listening port.
const STOP_WITHIN: Duration = Duration::from_secs(5);

type SharedSocket = Arc<dyn AsFd + Send + Sync>;

#[derive(Default)]
pub(crate) struct Workers {
    running: Mutex<HashMap<RawFd, (Ipv4Addr, SharedSocket)>>,
    one_ended: Condvar,
}

impl Workers {
    pub(crate) fn new() -> Arc<Self> {
        Arc::default()
    }

    /// Runs `work` for `peer` on a new thread, and then closes `socket`.
    pub(crate) fn spawn<S: AsFd + Send + Sync + 'static>(
        self: &Arc<Self>,
        peer: Ipv4Addr,
        socket: S,
        work: impl FnOnce(&S) + Send + 'static,
    ) -> io::Result<()> {
        let (key, socket) = (socket.as_fd().as_raw_fd(), Arc::new(socket));
        {
            let mut running = lock(&self.running);
            if running.len() >= MOST {
                return Err(io::Error::other(format!("{MOST} transfers are running already")));
            }
            if running.values().filter(|(other, _)| *other == peer).count() >= MOST_FOR_ONE_PEER {
                let why = format!("it has {MOST_FOR_ONE_PEER} transfers running already");
                return Err(io::Error::other(why));
            }
            running.insert(key, (peer, socket.clone()));
        }
        let worker = Worker { socket, _place: Place { workers: self.clone(), key } };
        thread::Builder::new().name("netboot".into()).spawn(move || worker.run(work)).map(drop)
    }

    /// Wakes every worker by shutting its socket down, and waits for the sockets to close.
    pub(crate) fn stop(&self) {
        let running = lock(&self.running);
        for (_, socket) in running.values() {
            // Linux reports ENOTCONN for an unconnected socket, but wakes its reader all the same.
            let _ = SockRef::from(&socket.as_fd()).shutdown(Shutdown::Both);
        }
        drop(self.one_ended.wait_timeout_while(running, STOP_WITHIN, |left| !left.is_empty()));
    }
}

/// Fields drop in order, so the socket is closed by the time that its place is free.
struct Worker<S> {
    socket: Arc<S>,
    _place: Place,
}

impl<S> Worker<S> {
    fn run(self, work: impl FnOnce(&S)) {
        work(&self.socket);
    }
}

struct Place {
    workers: Arc<Workers>,
    key: RawFd,
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.workers.running).remove(&self.key);
        self.workers.one_ended.notify_all();
    }
}
