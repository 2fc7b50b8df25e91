//! Smee as a DHCP proxy (`smee/internal/dhcp/handler/proxy`). It has no port 4011.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use dhcproto::v4::{DhcpOption, Message, MessageType, Opcode, OptionCode};
use dhcproto::{Decodable, Encodable};
use seedbed_model::Mac;
use serde_json::Value;
use tokio::net::UdpSocket;

use super::{HARDWARE, HTTP_PORT, TFTP_PORT, interface};
use crate::addons::Pod;
use crate::json::Lenient;

pub(super) async fn serve(socket: &UdpSocket, pod: &Pod, public: Ipv4Addr) -> Result<()> {
    let mut packet = [0; 4096];
    loop {
        // Read before the packet too, so that the first machine does not wait for the cache.
        let _ = pod.cache.view().list(HARDWARE).await;
        let (length, peer) = socket.recv_from(&mut packet).await?;
        let Ok(request) = Message::from_bytes(&packet[..length]) else { continue };
        let hardware = pod.cache.view().list(HARDWARE).await.unwrap_or_default();
        if let Some(reply) = answer(&request, hardware.iter().map(AsRef::as_ref), public) {
            let everyone = SocketAddr::from((Ipv4Addr::BROADCAST, peer.port()));
            let to = if peer.ip().is_unspecified() { everyone } else { peer };
            let _ = socket.send_to(&reply.to_vec()?, to).await;
        }
    }
}

/// Every machine that it knows gets an answer, even one that may not boot.
fn answer<'a>(
    request: &Message,
    hardware: impl IntoIterator<Item = &'a Value>,
    public: Ipv4Addr,
) -> Option<Message> {
    let options = request.opts();
    let kind = match options.msg_type().filter(|_| request.opcode() == Opcode::BootRequest)? {
        MessageType::Discover => MessageType::Offer,
        MessageType::Request => MessageType::Ack,
        _ => return None,
    };
    let DhcpOption::ClassIdentifier(class) = options.get(OptionCode::ClassIdentifier)? else {
        return None;
    };
    options
        .get(OptionCode::ClientSystemArchitecture)
        .filter(|_| class.starts_with(b"PXEClient"))?;
    options.get(OptionCode::ClientNetworkInterface)?;

    let mac = Mac::from(<[u8; 6]>::try_from(request.chaddr()).ok()?).to_string();
    let netboot = &interface(hardware, &mac)?["netboot"];
    let binary = netboot.at("/ipxe/binary").as_str().unwrap_or("ipxe.efi");
    let user_class = match options.get(OptionCode::UserClass) {
        Some(DhcpOption::UserClass(class)) => class.as_slice(),
        _ => &[],
    };
    let file = match user_class {
        _ if netboot["allowPXE"] != true => format!("/{mac}/netboot-not-allowed"),
        b"Tinkerbell" => format!("http://{public}:{HTTP_PORT}/ipxe/script/{mac}/auto.ipxe"),
        b"iPXE" => format!("tftp://{public}:{TFTP_PORT}/{mac}/{binary}"),
        _ => binary.to_owned(),
    };

    let mut reply = Message::default();
    reply.set_opcode(Opcode::BootReply).set_xid(request.xid()).set_flags(request.flags());
    reply.set_chaddr(request.chaddr()).set_siaddr(public).set_fname_str(file);
    for option in [
        DhcpOption::MessageType(kind),
        // Boot the file at once, without asking a boot server.
        DhcpOption::VendorExtensions(vec![6, 1, 8]),
        DhcpOption::ClassIdentifier(b"PXEClient".into()),
        DhcpOption::ServerIdentifier(public),
    ] {
        reply.opts_mut().insert(option);
    }
    Some(reply)
}
