//! Asks for offers as PXE firmware does, and takes none of them, so no lease is made.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use anyhow::Result;
use dhcproto::v4::{Architecture, DhcpOption, Flags, Message, MessageType, Opcode, OptionCode};
use dhcproto::{Decodable, Encodable};
use socket2::{Domain, Socket, Type};
use tokio::net::UdpSocket;
use tokio::time::{Instant, interval, sleep_until};

/// dnsmasq pings an address for 3 s before it offers it.
const PATIENCE: Duration = Duration::from_secs(4);
/// How long to go on listening for rivals once the expected offers are in.
const AFTERWARDS: Duration = Duration::from_millis(500);
const REPEAT: Duration = Duration::from_millis(1500);
const MOST_OFFERS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    pub server: Ipv4Addr,
    pub mac: [u8; 6],
    /// Nothing from a proxy.
    pub address: Option<Ipv4Addr>,
    /// Whether firmware would try to boot from this server.
    pub boots: bool,
}

/// What is offered to these MACs on one link. It ends early once `is_expected` holds.
pub async fn offers(
    interface: &str,
    macs: &[[u8; 6]],
    is_expected: impl Fn(&[Offer]) -> bool,
) -> Result<Vec<Offer>> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    // This host's own DHCP client may hold the port. Broadcasts reach both of us.
    socket.set_reuse_address(true)?;
    socket.set_broadcast(true)?;
    #[cfg(target_os = "linux")]
    socket.bind_device(Some(interface.as_bytes()))?;
    #[cfg(not(target_os = "linux"))]
    socket.bind_device_by_index_v4(nix::net::if_::if_nametoindex(interface)?.try_into().ok())?;
    socket.bind(&SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 68).into())?;
    let socket = UdpSocket::from_std(socket.into())?;

    let (transaction, mut end) = (rand::random(), Instant::now() + PATIENCE);
    let (mut repeat, mut packet, mut offers) = (interval(REPEAT), [0; 1500], Vec::new());
    while offers.len() < MOST_OFFERS {
        tokio::select! {
            _ = repeat.tick() => for mac in macs {
                socket.send_to(&discover(transaction, *mac)?, (Ipv4Addr::BROADCAST, 67)).await?;
            },
            length = socket.recv(&mut packet) => {
                let heard = offer(&packet[..length?], transaction);
                offers.extend(heard.filter(|heard| !offers.contains(heard)));
                if is_expected(&offers) {
                    end = end.min(Instant::now() + AFTERWARDS);
                }
            }
            () = sleep_until(end) => break,
        }
    }
    Ok(offers)
}

fn discover(transaction: u32, mac: [u8; 6]) -> Result<Vec<u8>> {
    let mut message = Message::default();
    message.set_xid(transaction).set_flags(Flags::default().set_broadcast()).set_chaddr(&mac);
    for option in [
        DhcpOption::MessageType(MessageType::Discover),
        DhcpOption::ParameterRequestList(vec![
            OptionCode::SubnetMask,
            OptionCode::Router,
            OptionCode::ClassIdentifier,
            OptionCode::BootfileName,
        ]),
        DhcpOption::ClassIdentifier(b"PXEClient:Arch:00007:UNDI:003016".into()),
        DhcpOption::ClientSystemArchitecture(Architecture::from(7)),
        DhcpOption::ClientNetworkInterface(1, 3, 16),
    ] {
        message.opts_mut().insert(option);
    }
    let mut packet = message.to_vec()?;
    // Relays may drop anything shorter (RFC 1542, 2.1).
    packet.resize(packet.len().max(300), 0);
    Ok(packet)
}

fn offer(packet: &[u8], transaction: u32) -> Option<Offer> {
    let message = Message::from_bytes(packet).ok()?;
    let options = message.opts();
    let is_offer =
        message.opcode() == Opcode::BootReply && options.has_msg_type(MessageType::Offer);
    if !is_offer || message.xid() != transaction || message.hlen() != 6 {
        return None;
    }
    let DhcpOption::ServerIdentifier(server) = options.get(OptionCode::ServerIdentifier)? else {
        return None;
    };
    let speaks_pxe = matches!(
        options.get(OptionCode::ClassIdentifier),
        Some(DhcpOption::ClassIdentifier(class)) if class.starts_with(b"PXEClient")
    );
    let names_a_file =
        message.fname().is_some_and(|name| name.first().is_some_and(|byte| *byte != 0))
            || options.get(OptionCode::BootfileName).is_some();
    Some(Offer {
        server: *server,
        mac: message.chaddr().try_into().ok()?,
        address: Some(message.yiaddr()).filter(|address| !address.is_unspecified()),
        boots: speaks_pxe || names_a_file,
    })
}
