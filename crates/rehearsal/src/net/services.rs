//! Just enough DNS and NTP, both ends, that a machine with a wrong setting finds out.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::net::UdpSocket;
use tokio::time::timeout;

/// Where every name that resolves leads: an address for documentation (RFC 5737).
pub(crate) const INTERNET: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 1);

pub(crate) const DNS: u16 = 53;
pub(crate) const NTP: u16 = 123;

const DNS_HEADER: usize = 12;
const NTP_PACKET: usize = 48;

/// Endings that public DNS never resolves (RFC 6761, RFC 6762, RFC 8375).
const PRIVATE: [&str; 6] = [".invalid", ".test", ".local", ".internal", ".home.arpa", ".lan"];

/// A DNS query (RFC 1035), up to the end of its first question.
pub(crate) struct Question<'a> {
    pub name: String,
    query: &'a [u8],
}

impl<'a> Question<'a> {
    pub(crate) fn read(query: &'a [u8]) -> Option<Self> {
        let (mut labels, mut rest) = (Vec::new(), query.get(DNS_HEADER..)?);
        while let (&length @ 1.., tail) = rest.split_first()? {
            let (label, tail) = tail.split_at_checked(length.into())?;
            labels.push(String::from_utf8_lossy(label));
            rest = tail;
        }
        Some(Self { name: labels.join("."), query: query.get(..query.len() - rest.len() + 5)? })
    }

    /// The reply that gives this address, or says that there is no such name.
    pub(crate) fn answer(&self, address: Option<Ipv4Addr>) -> Vec<u8> {
        let mut reply = self.query.to_vec();
        if let Some(address) = address.filter(|_| self.query.ends_with(&[0, 1, 0, 1])) {
            reply[2..DNS_HEADER].copy_from_slice(&[0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0]);
            reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4]);
            reply.extend(address.octets());
        } else {
            reply[2..DNS_HEADER].copy_from_slice(&[0x81, 0x83, 0, 1, 0, 0, 0, 0, 0, 0]);
        }
        reply
    }
}

/// Answers for a public name, or one of the site's `own`.
pub(crate) fn answer_dns(query: &[u8], own: &[String]) -> Option<Vec<u8>> {
    let question = Question::read(query)?;
    let name = &question.name;
    let is_public = name.contains('.') && !PRIVATE.iter().any(|ending| name.ends_with(ending));
    Some(question.answer((is_public || own.contains(name)).then_some(INTERNET)))
}

/// A UDP socket on one address of the calling thread's host.
pub(crate) fn bind(address: Ipv4Addr, port: u16) -> Result<UdpSocket> {
    let socket = std::net::UdpSocket::bind((address, port))?;
    socket.set_nonblocking(true)?;
    Ok(UdpSocket::from_std(socket)?)
}

/// Answers an SNTP client (RFC 4330) with this host's time.
pub(crate) fn answer_ntp(request: &[u8]) -> Option<Vec<u8>> {
    const SECONDS_FROM_1900_TO_1970: i64 = 2_208_988_800;
    let seconds = jiff::Timestamp::now().as_second() + SECONDS_FROM_1900_TO_1970;
    let now = (seconds << 32).to_be_bytes();
    let sent = request.get(40..NTP_PACKET)?;
    Some([&[0x24, 2, 0, 0][..], &[0; 12], &now, sent, &now, &now].concat())
}

pub(crate) async fn resolve(name: &str, servers: &[Ipv4Addr]) -> Result<Ipv4Addr> {
    if let Ok(address) = name.parse() {
        return Ok(address);
    }
    let mut query = vec![0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    for label in name.trim_end_matches('.').split('.') {
        query.push(u8::try_from(label.len())?);
        query.extend(label.bytes());
    }
    query.extend([0, 0, 1, 0, 1]);
    for &server in servers {
        if let Ok(reply) = exchange(server, DNS, &query).await {
            ensure!(reply.len() > query.len(), "lookup {name} on {server}:53: no such host");
            return Ok((*reply.last_chunk::<4>().context("a short DNS reply")?).into());
        }
    }
    bail!("lookup {name}: no answer from the name servers {servers:?}")
}

/// Asks a time server, by name or address, for the time.
pub(crate) async fn ask_time(server: &str, dns: &[Ipv4Addr]) -> Result<()> {
    let mut request = [0; NTP_PACKET];
    request[0] = 0x23;
    exchange(resolve(server, dns).await?, NTP, &request).await.map(drop)
}

/// Shows that this host could download from `host`: the name resolves and a packet comes back.
pub(crate) async fn reach(host: &str, dns: &[Ipv4Addr]) -> Result<()> {
    resolve(host, dns).await?;
    ask_time(&INTERNET.to_string(), dns).await.with_context(|| format!("no route to {host}"))
}

pub(crate) async fn exchange(server: Ipv4Addr, port: u16, request: &[u8]) -> Result<Vec<u8>> {
    let exchange = async {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
        socket.connect((server, port)).await?;
        socket.send(request).await?;
        let mut reply = Vec::with_capacity(512);
        timeout(Duration::from_secs(4), socket.recv_buf(&mut reply)).await??;
        anyhow::Ok(reply)
    };
    exchange.await.with_context(|| format!("no answer from {server}:{port}"))
}
