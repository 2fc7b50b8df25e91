//! One question to one name server, past this host's own resolver and its cache.

use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::{Result, ensure};
use hickory_proto::op::{Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::{Name, RData, RecordType};

pub async fn resolve(server: Ipv4Addr, name: &str) -> Result<Ipv4Addr> {
    Ok(resolve_all(server, name).await?[0])
}

/// At least one address.
pub async fn resolve_all(server: Ipv4Addr, name: &str) -> Result<Vec<Ipv4Addr>> {
    let id = rand::random();
    let mut query = Message::new(id, MessageType::Query, OpCode::Query);
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(Name::from_ascii(name)?, RecordType::A));
    let query = query.to_vec()?;
    let ours = |reply: &[u8]| Message::from_vec(reply).ok().filter(|reply| reply.metadata.id == id);
    let reply = super::exchange(SocketAddrV4::new(server, 53), || query.clone(), ours).await?;

    let code = reply.metadata.response_code;
    ensure!(code == ResponseCode::NoError, "{server} answers \"{code}\" for {name}");
    let addresses = reply.answers.iter().filter_map(|record| match record.data {
        RData::A(address) => Some(address.0),
        _ => None,
    });
    let addresses: Vec<_> = addresses.collect();
    ensure!(!addresses.is_empty(), "{server} knows no address for {name}");
    Ok(addresses)
}
