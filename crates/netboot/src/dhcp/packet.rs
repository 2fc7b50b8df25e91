//! The wire format of RFC 2131. Options are read as plain bytes, so that one which firmware gets
//! wrong cannot hide those after it.

use std::net::Ipv4Addr;

use seedbed_model::Mac;

/// Option codes, from RFC 2132, 3004, 3046 and 4578.
pub(super) mod option {
    pub(crate) const PAD: u8 = 0;
    pub(crate) const NETMASK: u8 = 1;
    pub(crate) const ROUTER: u8 = 3;
    pub(crate) const DNS: u8 = 6;
    pub(crate) const HOST_NAME: u8 = 12;
    pub(crate) const DOMAIN: u8 = 15;
    pub(crate) const MTU: u8 = 26;
    pub(crate) const NTP: u8 = 42;
    pub(crate) const VENDOR: u8 = 43;
    pub(crate) const REQUESTED_ADDRESS: u8 = 50;
    pub(crate) const LEASE_TIME: u8 = 51;
    pub(crate) const MESSAGE_TYPE: u8 = 53;
    pub(crate) const SERVER: u8 = 54;
    pub(crate) const CLASS: u8 = 60;
    pub(crate) const CLIENT_ID: u8 = 61;
    pub(crate) const BOOT_FILE: u8 = 67;
    pub(crate) const USER_CLASS: u8 = 77;
    pub(crate) const RELAY: u8 = 82;
    pub(crate) const ARCHITECTURE: u8 = 93;
    pub(crate) const MACHINE_ID: u8 = 97;
    pub(crate) const IPXE: u8 = 175;
    pub(crate) const END: u8 = 255;
}

// Where the fixed fields start.
const FLAGS: usize = 10;
const CIADDR: usize = 12;
const YIADDR: usize = 16;
const SIADDR: usize = 20;
const GIADDR: usize = 24;
const CHADDR: usize = 28;
const SNAME: usize = 44;
const FILE: usize = 108;
const COOKIE: usize = 236;
const OPTIONS: usize = 240;

const MAGIC_COOKIE: [u8; 4] = [99, 130, 83, 99];
/// Relays may drop anything shorter (RFC 1542, 2.1).
const SHORTEST: usize = 300;

/// What a client can send.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asks {
    Discover,
    Request,
    Decline,
    Release,
    Inform,
}

/// What a server can send.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Says {
    Offer = 2,
    Ack = 5,
    Nak = 6,
}

pub(super) struct Request<'a> {
    pub(super) asks: Asks,
    pub(super) mac: Mac,
    header: &'a [u8; OPTIONS],
    options: &'a [u8],
}

impl<'a> Request<'a> {
    pub(super) fn parse(packet: &'a [u8]) -> Result<Self, &'static str> {
        let (header, options) =
            packet.split_first_chunk::<OPTIONS>().ok_or("its packet is too short to be DHCP")?;
        if header[0] != 1 || header[COOKIE..] != MAGIC_COOKIE {
            return Err("its packet is not a DHCP request");
        }
        if header[1..3] != [1, 6] {
            return Err("its DHCP request holds no Ethernet address");
        }
        let asks = match find_option(options, option::MESSAGE_TYPE) {
            Some([1]) => Asks::Discover,
            Some([3]) => Asks::Request,
            Some([4]) => Asks::Decline,
            Some([7]) => Asks::Release,
            Some([8]) => Asks::Inform,
            Some(_) => return Err("its DHCP message is of a type that a server does not answer"),
            None => return Err("its request has no DHCP message type, and BOOTP is not served"),
        };
        let mac = Mac::from(std::array::from_fn::<u8, 6, _>(|index| header[CHADDR + index]));
        Ok(Self { asks, mac, header, options })
    }

    pub(super) fn option(&self, code: u8) -> Option<&'a [u8]> {
        find_option(self.options, code)
    }

    pub(super) fn address_option(&self, code: u8) -> Option<Ipv4Addr> {
        address(self.option(code)?)
    }

    /// The address that the client already holds (`ciaddr`).
    pub(super) fn client_address(&self) -> Option<Ipv4Addr> {
        address(&self.header[CIADDR..YIADDR])
    }

    /// The relay's address on the client's network (`giaddr`).
    pub(super) fn relay(&self) -> Option<Ipv4Addr> {
        address(&self.header[GIADDR..CHADDR])
    }
}

/// Looks through code, length and value triples, which also nest inside some options.
pub(super) fn find_option(mut options: &[u8], wanted: u8) -> Option<&[u8]> {
    loop {
        options = match options {
            [option::PAD, rest @ ..] => rest,
            [] | [_] | [option::END, ..] => return None,
            [code, length, rest @ ..] => {
                let (value, rest) = rest.split_at_checked(usize::from(*length))?;
                if *code == wanted {
                    return Some(value);
                }
                rest
            }
        };
    }
}

fn address(bytes: &[u8]) -> Option<Ipv4Addr> {
    let address = Ipv4Addr::from(<[u8; 4]>::try_from(bytes).ok()?);
    (!address.is_unspecified()).then_some(address)
}

/// A reply as it is being written.
pub(super) struct Draft<'a> {
    request: &'a Request<'a>,
    pub(super) says: Says,
    bytes: Vec<u8>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(request: &'a Request<'a>, says: Says, server: Ipv4Addr) -> Self {
        let mut bytes = Vec::with_capacity(576);
        bytes.resize(OPTIONS, 0);
        bytes[..3].copy_from_slice(&[2, 1, 6]);
        // The transaction id, the flags, and `giaddr` with `chaddr`, are the client's.
        for field in [4..8, FLAGS..CIADDR, GIADDR..SNAME, COOKIE..OPTIONS] {
            bytes[field.clone()].copy_from_slice(&request.header[field]);
        }
        if says == Says::Ack {
            bytes[CIADDR..YIADDR].copy_from_slice(&request.header[CIADDR..YIADDR]);
        }
        let mut draft = Self { request, says, bytes };
        draft.option(option::MESSAGE_TYPE, &[says as u8]);
        draft.option(option::SERVER, &server.octets());
        draft
    }

    pub(super) fn your_address(&mut self, address: Ipv4Addr) {
        self.bytes[YIADDR..SIADDR].copy_from_slice(&address.octets());
    }

    /// Fills both the field and the option, since some firmware reads only one of them.
    pub(super) fn boot_file(&mut self, server: Ipv4Addr, name: &str) {
        self.bytes[SIADDR..GIADDR].copy_from_slice(&server.octets());
        for (place, byte) in self.bytes[FILE..COOKIE - 1].iter_mut().zip(name.bytes()) {
            *place = byte;
        }
        // Without a NUL of ours, EDK2 writes one over the next option (`PxeBcDhcp4.c`).
        self.option(option::BOOT_FILE, &[name.as_bytes(), &[0]].concat());
    }

    /// An empty value is left out, and a long one is split as RFC 3396 says.
    pub(super) fn option(&mut self, code: u8, value: &[u8]) {
        for part in value.chunks(255) {
            self.bytes.extend([code, u8::try_from(part.len()).unwrap_or(u8::MAX)]);
            self.bytes.extend(part);
        }
    }

    pub(super) fn addresses(&mut self, code: u8, addresses: &[Ipv4Addr]) {
        self.option(code, &addresses.iter().flat_map(Ipv4Addr::octets).collect::<Vec<_>>());
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        // A reply that holds no address for the client can leave a relay only as a broadcast.
        if self.bytes[CIADDR..SIADDR] == [0; 8] {
            self.bytes[FLAGS] |= 0x80;
        }
        // The relay's own option goes last (RFC 3046, 2.2).
        for code in [option::CLIENT_ID, option::MACHINE_ID, option::RELAY] {
            self.option(code, self.request.option(code).unwrap_or_default());
        }
        self.bytes.push(option::END);
        self.bytes.resize(self.bytes.len().max(SHORTEST), option::PAD);
        self.bytes
    }
}
