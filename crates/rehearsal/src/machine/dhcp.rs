//! A DHCP client with the habits of UEFI firmware, of iPXE, or of an operating system.
//!
//! The first follows EDK2's `PxeBcDhcp4.c` and the second iPXE's `net/udp/dhcp.c`, with shorter waits.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use dhcproto::v4::{
    Architecture, DhcpOption, Flags, Message, MessageType, Opcode, OptionCode, UnknownOption,
};
use dhcproto::{Decodable, Encodable};
use ipnet::Ipv4Net;
use tokio::net::UdpSocket;
use tokio::time::{Instant, timeout_at};

use super::{Addressing, Machine, Port};
use crate::net::broadcast_socket;
use crate::record::locked;

/// Seconds to wait for an answer to each try.
const WAITS: [u64; 4] = [2, 4, 4, 8];
const SERVER_PORT: u16 = 67;
const PXE_PORT: u16 = 4011;
/// How long firmware goes on listening for a second boot server.
const LAST_CALL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Client {
    Uefi,
    /// With the user class that it was built with.
    Ipxe(&'static str),
    System,
}

pub(crate) struct Lease {
    pub addressing: Addressing,
    /// The next server, and the file to ask it for.
    pub boot: Option<(Ipv4Addr, String)>,
}

/// Takes a lease and, for firmware, puts it on the port and learns what to boot.
pub(crate) async fn lease(machine: &Machine, port: Port, client: Client) -> Result<Lease> {
    let link = machine.ports.link_name(port);
    let mac = machine.hardware.nics[port.nic].mac;
    let socket = broadcast_socket(&link, 68)?;
    let session =
        Session { socket, id: rand::random(), mac, client, boot_servers: Mutex::default() };
    let (offer, proxy) = session.discover().await?;

    let mut request = session.message(MessageType::Request);
    request.opts_mut().insert(DhcpOption::RequestedIpAddress(offer.yiaddr()));
    let server = server_identifier(&offer).context("the DHCP offer names no server")?;
    request.opts_mut().insert(DhcpOption::ServerIdentifier(server));
    let is_lease = |reply: &Message| reply.yiaddr() == offer.yiaddr();
    let to = (Ipv4Addr::BROADCAST, SERVER_PORT);
    let granted = session.request(&session.socket, &request, to, is_lease).await?;
    let addressing = addressing(&granted, port)?;
    if client == Client::System {
        return Ok(Lease { addressing, boot: None });
    }
    machine.ports.connect(&addressing).await?;
    let deadline = Instant::now() + LAST_CALL;
    while session.receive(&session.socket, deadline).await.is_some() {}
    // Real firmware would take either, and so boot something else from one day to the next.
    if let [one, other, ..] = Vec::from_iter(locked(&session.boot_servers).clone())[..] {
        let fault =
            format!("two boot servers answered {}: {one} and {other}", machine.hardware.name);
        machine.world.record.count_fault(&fault);
        bail!(fault);
    }

    let boot = match proxy {
        None => boot_file(&granted),
        Some(proxy) if session.boots_directly(&proxy) => boot_file(&proxy),
        Some(proxy) => {
            let mut request = session.message(MessageType::Request);
            request.set_ciaddr(granted.yiaddr()).set_flags(Flags::default());
            let server = next_server(&proxy).context("the PXE offer names no server")?;
            let own = broadcast_socket(&link, PXE_PORT)?;
            let socket = if client == Client::Uefi { &own } else { &session.socket };
            boot_file(&session.request(socket, &request, (server, PXE_PORT), |_| true).await?)
        }
    };
    Ok(Lease { addressing, boot })
}

struct Session {
    socket: UdpSocket,
    id: u32,
    mac: [u8; 6],
    client: Client,
    /// Each server that has told it what to boot, or offered to.
    boot_servers: Mutex<BTreeSet<Ipv4Addr>>,
}

impl Session {
    /// Returns an offer of an address, and one from a PXE server if there is any. They may be one.
    async fn discover(&self) -> Result<(Message, Option<Message>)> {
        let (mut lease, mut proxy) = (None::<Message>, None);
        let discover = self.message(MessageType::Discover).to_vec()?;
        for wait in WAITS {
            self.socket.send_to(&discover, (Ipv4Addr::BROADCAST, SERVER_PORT)).await?;
            let deadline = Instant::now() + Duration::from_secs(wait);
            while let Some((offer, port)) = self.receive(&self.socket, deadline).await {
                if offer.opts().msg_type() != Some(MessageType::Offer) {
                    continue;
                }
                if is_from_pxe_server(&offer) {
                    proxy = Some(offer.clone());
                }
                if !offer.yiaddr().is_unspecified() && port == SERVER_PORT {
                    lease.get_or_insert(offer);
                }
                let is_enough = |lease: &mut Message| {
                    self.client == Client::System || proxy.is_some() || boot_file(lease).is_some()
                };
                if let Some(lease) = lease.take_if(is_enough) {
                    return Ok((lease, proxy));
                }
            }
        }
        Ok((lease.context("no DHCP server offered an address")?, None))
    }

    /// Whether a PXE server's offer is enough, with no second question to its port 4011.
    fn boots_directly(&self, offer: &Message) -> bool {
        match self.client {
            Client::Ipxe(_) => !offer.siaddr().is_unspecified() && boot_file(offer).is_some(),
            _ => offer.opts().get(OptionCode::VendorExtensions).is_some(),
        }
    }

    async fn request(
        &self,
        socket: &UdpSocket,
        request: &Message,
        to: (Ipv4Addr, u16),
        is_wanted: impl Fn(&Message) -> bool,
    ) -> Result<Message> {
        for wait in WAITS {
            socket.send_to(&request.to_vec()?, to).await?;
            let deadline = Instant::now() + Duration::from_secs(wait);
            while let Some((reply, port)) = self.receive(socket, deadline).await {
                match reply.opts().msg_type() {
                    Some(MessageType::Ack) if port == to.1 && is_wanted(&reply) => {
                        return Ok(reply);
                    }
                    Some(MessageType::Nak) => bail!("the DHCP server refused its own offer"),
                    _ => {}
                }
            }
        }
        bail!("no answer to a DHCP request to {}:{}", to.0, to.1)
    }

    async fn receive(&self, socket: &UdpSocket, deadline: Instant) -> Option<(Message, u16)> {
        let mut packet = [0; 1500];
        loop {
            let (length, peer) =
                timeout_at(deadline, socket.recv_from(&mut packet)).await.ok()?.ok()?;
            if let Ok(reply) = Message::from_bytes(&packet[..length])
                && (reply.opcode(), reply.xid(), reply.hlen()) == (Opcode::BootReply, self.id, 6)
                && reply.chaddr() == self.mac
            {
                if is_from_pxe_server(&reply) || boot_file(&reply).is_some() {
                    locked(&self.boot_servers).extend(server_identifier(&reply));
                }
                return Some((reply, peer.port()));
            }
        }
    }

    fn message(&self, kind: MessageType) -> Message {
        let mut message = Message::default();
        message.set_xid(self.id).set_chaddr(&self.mac).set_flags(Flags::default().set_broadcast());
        let options = message.opts_mut();
        options.insert(DhcpOption::MessageType(kind));
        let asked = [1, 3, 6, 12, 15, 43, 54, 60, 66, 67, 97];
        options.insert(DhcpOption::ParameterRequestList(asked.map(OptionCode::from).into()));
        if self.client != Client::System {
            options.insert(DhcpOption::ClassIdentifier(b"PXEClient:Arch:00007:UNDI:003016".into()));
            options.insert(DhcpOption::ClientSystemArchitecture(Architecture::from(7)));
            options.insert(DhcpOption::ClientNetworkInterface(1, 3, 16));
            options.insert(DhcpOption::ClientMachineIdentifier([&[0; 11][..], &self.mac].concat()));
        }
        if let Client::Ipxe(class) = self.client {
            options.insert(DhcpOption::UserClass(class.into()));
            // HTTP, HTTPS, TFTP, DNS, EFI and menus; then the version.
            let mut features: Vec<u8> = [0x13, 0x14, 0x15, 0x17, 0x24, 0x27]
                .into_iter()
                .flat_map(|code| [code, 1, 1])
                .collect();
            features.extend([0xeb, 3, 2, 0, 0]);
            options.insert(DhcpOption::Unknown(UnknownOption::new(175.into(), features)));
        }
        message
    }
}

fn addressing(lease: &Message, port: Port) -> Result<Addressing> {
    let mut addressing = Addressing::default();
    for (_, option) in lease.opts().iter() {
        match option {
            DhcpOption::SubnetMask(mask) => {
                addressing.addresses.push((port, Ipv4Net::with_netmask(lease.yiaddr(), *mask)?));
            }
            DhcpOption::Router(routers) => addressing.gateway = routers.first().copied(),
            DhcpOption::DomainNameServer(servers) => addressing.dns.clone_from(servers),
            _ => {}
        }
    }
    anyhow::ensure!(!addressing.addresses.is_empty(), "the DHCP lease has no subnet mask");
    Ok(addressing)
}

fn is_from_pxe_server(reply: &Message) -> bool {
    let class = reply.opts().get(OptionCode::ClassIdentifier);
    matches!(class, Some(DhcpOption::ClassIdentifier(class)) if class.starts_with(b"PXEClient"))
}

fn server_identifier(reply: &Message) -> Option<Ipv4Addr> {
    match reply.opts().get(OptionCode::ServerIdentifier)? {
        DhcpOption::ServerIdentifier(server) => Some(*server),
        _ => None,
    }
}

fn next_server(reply: &Message) -> Option<Ipv4Addr> {
    Some(reply.siaddr()).filter(|server| !server.is_unspecified()).or(server_identifier(reply))
}

fn boot_file(reply: &Message) -> Option<(Ipv4Addr, String)> {
    let name = match reply.opts().get(OptionCode::BootfileName) {
        Some(DhcpOption::BootfileName(name)) => name,
        _ => reply.fname()?,
    };
    let name = name.split(|byte| *byte == 0).next().filter(|name| !name.is_empty())?;
    Some((next_server(reply)?, String::from_utf8_lossy(name).into_owned()))
}
