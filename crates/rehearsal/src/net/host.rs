//! A network namespace of its own for each thing that has a network port.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, RawFd};
use std::thread;

use anyhow::{Context, Result, anyhow};
use futures::TryStreamExt;
use ipnet::Ipv4Net;
use nix::sched::{CloneFlags, setns, unshare};
use rtnetlink::packet_route::address::AddressAttribute;
use rtnetlink::{Handle, LinkUnspec, RouteMessageBuilder};
use tokio::net::{TcpListener, UdpSocket};

pub(crate) struct Host {
    namespace: File,
    pub(super) netlink: Handle,
}

/// A network interface of one host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Link(pub u32);

impl Host {
    pub(crate) async fn new() -> Result<Self> {
        let namespace = on_own_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET)?;
            Ok(File::open("/proc/thread-self/ns/net")?)
        });
        Self::open(namespace.context("cannot make a network namespace")?).await
    }

    /// The namespace that this thread is in, and so the programs that it starts.
    pub(crate) async fn current() -> Result<Self> {
        Self::open(File::open("/proc/thread-self/ns/net")?).await
    }

    async fn open(namespace: File) -> Result<Self> {
        let (connection, netlink, _) = on_own_thread(|| {
            setns(&namespace, CloneFlags::CLONE_NEWNET)?;
            Ok(rtnetlink::new_connection()?)
        })?;
        tokio::spawn(connection);
        let host = Self { namespace, netlink };
        // A new namespace inherits these from the real host. Without an address, a DHCP client
        // hears nothing through a reverse-path filter.
        host.set("conf/all/rp_filter", "0")?;
        host.set("conf/default/rp_filter", "0")?;
        host.set("conf/all/arp_ignore", "1")?;
        host.set("conf/all/promote_secondaries", "1")?;
        host.set("ip_forward", "0")?;
        // A closed connection holds its port for a minute, even through a played restart. So none
        // may take a port on which something listens later; Talos's 50000 is the highest.
        host.set("ip_local_port_range", "51000 60999")?;
        host.netlink.link().set(LinkUnspec::new_with_name("lo").up().build()).execute().await?;
        Ok(host)
    }

    /// Moves the calling thread here, with all that it starts from now on.
    pub(crate) fn enter(&self) -> Result<()> {
        Ok(setns(&self.namespace, CloneFlags::CLONE_NEWNET)?)
    }

    /// Runs `work` here. A socket that it opens stays here, whichever thread then uses it.
    pub(crate) fn inside<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_own_thread(|| self.enter().and_then(|()| work()))
    }

    pub(crate) fn tcp(&self, address: Ipv4Addr, port: u16) -> Result<TcpListener> {
        let listener = self.inside(|| Ok(std::net::TcpListener::bind((address, port))?));
        let listener = listener.with_context(|| format!("listen tcp {address}:{port}"))?;
        listener.set_nonblocking(true)?;
        Ok(TcpListener::from_std(listener)?)
    }

    pub(crate) fn udp(&self, address: Ipv4Addr, port: u16) -> Result<UdpSocket> {
        let socket = self.inside(|| Ok(std::net::UdpSocket::bind((address, port))?));
        let socket = socket.with_context(|| format!("listen udp {address}:{port}"))?;
        socket.set_nonblocking(true)?;
        Ok(UdpSocket::from_std(socket)?)
    }

    /// Changes a kernel setting under `net.ipv4`.
    pub(crate) fn set(&self, setting: &str, value: &str) -> Result<()> {
        self.inside(|| Ok(fs::write(format!("/proc/sys/net/ipv4/{setting}"), value)?))
            .with_context(|| format!("cannot set {setting}"))
    }

    pub(crate) async fn link(&self, name: &str) -> Result<Link> {
        let found = self.netlink.link().get().match_name(name).execute().try_next().await?;
        Ok(Link(found.with_context(|| format!("there is no link {name}"))?.header.index))
    }

    pub(crate) async fn add_address(&self, link: Link, address: Ipv4Net) -> Result<()> {
        let request =
            self.netlink.address().add(link.0, address.addr().into(), address.prefix_len());
        request.replace().execute().await.with_context(|| format!("cannot take {address}"))
    }

    /// Gives up every address, loopback aside, for which `unwanted` is true.
    pub(crate) async fn remove_addresses(
        &self,
        unwanted: impl Fn(Link, Ipv4Net) -> bool,
    ) -> Result<()> {
        let held: Vec<_> = self.netlink.address().get().execute().try_collect().await?;
        for message in held {
            let address = message.attributes.iter().find_map(|attribute| match attribute {
                AddressAttribute::Local(std::net::IpAddr::V4(address))
                    if !address.is_loopback() =>
                {
                    Ipv4Net::new(*address, message.header.prefix_len).ok()
                }
                _ => None,
            });
            if address.is_some_and(|address| unwanted(Link(message.header.index), address)) {
                self.netlink.address().del(message).execute().await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn set_gateway(&self, gateway: Option<Ipv4Addr>) -> Result<()> {
        let default = RouteMessageBuilder::<Ipv4Addr>::new();
        let Some(gateway) = gateway else {
            // It fails only if there was none.
            let _ = self.netlink.route().del(default.build()).execute().await;
            return Ok(());
        };
        let request = self.netlink.route().add(default.gateway(gateway).build());
        request.replace().execute().await.with_context(|| format!("cannot route by {gateway}"))
    }

    pub(super) fn descriptor(&self) -> RawFd {
        self.namespace.as_raw_fd()
    }
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let runtime = tokio::runtime::Handle::current();
    let work = || {
        let _entered = runtime.enter();
        work()
    };
    thread::scope(|scope| scope.spawn(work).join()).map_err(|_| anyhow!("a thread panicked"))?
}
