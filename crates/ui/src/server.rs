//! The socket, and the thread that answers on it.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::sync::watch;

use crate::{Workbench, routes};

/// A fixed port lets an open page find the next command by itself.
const USUAL_PORT: u16 = 7333;
/// How long a browser has to take the last events.
const FAREWELL: Duration = Duration::from_secs(2);

/// A port on loopback. It starts no thread until it serves.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

/// A page that is being served. Dropping it sends open pages the last events, and stops.
pub struct Page {
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Listener {
    /// Without a port it takes the usual one, or any if that is taken.
    pub fn bind(port: Option<u16>) -> Result<Self> {
        let bind = |port| {
            TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                .with_context(|| format!("cannot serve the page on 127.0.0.1:{port}"))
        };
        let socket = port.map_or_else(|| bind(USUAL_PORT).or_else(|_| bind(0)), bind)?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    /// It has a thread of its own, so that no browser can hold up a step.
    pub fn serve(self, workbench: Workbench) -> Result<Page> {
        let (stop, stopping) = watch::channel(false);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let serve = move || runtime.block_on(answer(self.socket, workbench, stopping));
        // Checking a lab needs what the main thread has.
        let thread = std::thread::Builder::new().name("page".to_owned()).stack_size(8 << 20);
        Ok(Page { stop, thread: Some(thread.spawn(serve).context("cannot serve the page")?) })
    }
}

async fn answer(
    socket: TcpListener,
    workbench: Workbench,
    stopping: watch::Receiver<bool>,
) -> Result<()> {
    let stopped = |mut stopping: watch::Receiver<bool>| async move {
        let _ = stopping.changed().await;
    };
    let routes = routes::routes(workbench, stopping.clone());
    let server = axum::serve(tokio::net::TcpListener::from_std(socket)?, routes)
        .with_graceful_shutdown(stopped(stopping.clone()));
    let overdue = async {
        stopped(stopping).await;
        tokio::time::sleep(FAREWELL).await;
    };
    tokio::select! {
        ended = server => ended.context("cannot serve the page"),
        () = overdue => Ok(()),
    }
}

impl Page {
    /// Serves until the process ends.
    pub fn wait(mut self) -> Result<()> {
        self.join()
    }

    fn join(&mut self) -> Result<()> {
        let ended = self.thread.take().map_or(Ok(Ok(())), JoinHandle::join);
        ended.map_err(|_| anyhow!("the page's server stopped"))?
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        let _ = self.join();
    }
}
