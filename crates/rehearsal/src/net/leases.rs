//! A router's DHCP server (RFC 2131), which knows nothing of network boot.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use dhcproto::v4::{DhcpOption, Message, MessageType, Opcode, OptionCode};
use dhcproto::{Decodable, Encodable};
use ipnet::Ipv4Net;
use seedbed_model::Mac;
use tokio::net::UdpSocket;

pub(crate) const PORT: u16 = 67;

/// What is handed out on one link.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub server: Ipv4Net,
    pub gateway: Option<Ipv4Addr>,
    pub dns: Vec<Ipv4Addr>,
    pub ntp: Vec<Ipv4Addr>,
    pub pool: Vec<Ipv4Addr>,
    /// By MAC, in lower case with colons.
    pub reserved: BTreeMap<String, Ipv4Addr>,
}

/// Answers from whatever `scope` gives at the time.
pub(crate) async fn serve(socket: UdpSocket, scope: impl Fn() -> Option<Scope>) {
    let (mut leased, mut packet) = (BTreeMap::new(), [0; 1500]);
    while let Ok(length) = socket.recv(&mut packet).await {
        let request = Message::from_bytes(&packet[..length]).ok().filter(|it| it.hlen() == 6);
        let reply = request.and_then(|request| scope()?.answer(&request, &mut leased));
        if let Some(reply) = reply {
            let _ = socket.send_to(&reply, (Ipv4Addr::BROADCAST, 68)).await;
        }
    }
}

impl Scope {
    fn answer(
        &self,
        request: &Message,
        leased: &mut BTreeMap<String, Ipv4Addr>,
    ) -> Option<Vec<u8>> {
        let us = DhcpOption::ServerIdentifier(self.server.addr());
        let kind = match request.opts().msg_type()? {
            MessageType::Discover => MessageType::Offer,
            MessageType::Request
                if request.opts().get(OptionCode::ServerIdentifier) == Some(&us) =>
            {
                MessageType::Ack
            }
            _ => return None,
        };
        let mac = Mac::from(*request.chaddr().first_chunk::<6>()?).to_string();
        let is_free = |address: &&Ipv4Addr| {
            !leased.values().chain(self.reserved.values()).any(|it| it == *address)
        };
        let kept = || leased.get(&mac).filter(|address| self.pool.contains(address));
        let address =
            *self.reserved.get(&mac).or_else(kept).or_else(|| self.pool.iter().find(is_free))?;
        leased.insert(mac, address);

        let mut reply = Message::default();
        reply.set_opcode(Opcode::BootReply).set_xid(request.xid()).set_flags(request.flags());
        reply.set_chaddr(request.chaddr()).set_yiaddr(address);
        let listed = |servers: &Vec<Ipv4Addr>| Some(servers.clone()).filter(|all| !all.is_empty());
        let options = [
            Some(DhcpOption::MessageType(kind)),
            Some(us),
            Some(DhcpOption::AddressLeaseTime(86_400)),
            Some(DhcpOption::SubnetMask(self.server.netmask())),
            self.gateway.map(|gateway| DhcpOption::Router(vec![gateway])),
            listed(&self.dns).map(DhcpOption::DomainNameServer),
            listed(&self.ntp).map(DhcpOption::NtpServers),
        ];
        for option in options.into_iter().flatten() {
            reply.opts_mut().insert(option);
        }
        reply.to_vec().ok()
    }
}
