//! TFTP's packets, and the terms of a transfer. Nothing here does I/O.

const READ: u8 = 1;
const WRITE: u8 = 2;
pub(super) const DATA: u8 = 3;
const ACK: u8 = 4;
const ERROR: u8 = 5;
const OPTION_ACK: u8 = 6;

const DEFAULT_BLOCK: u16 = 512;
/// The IP, UDP and TFTP headers. Firmware may not put fragments together, so a block fits a frame.
const OVERHEAD: u16 = 32;
const ETHERNET_MTU: u16 = 1500;
/// A larger burst overflows a Linux client's default socket buffer.
const LARGEST_WINDOW: u16 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ErrorCode {
    Other = 0,
    NotFound = 1,
    Forbidden = 2,
    Illegal = 4,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Rejection {
    Ignore(&'static str),
    Refuse(ErrorCode, &'static str),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct ReadRequest {
    pub(super) name: String,
    block: Option<u64>,
    window: Option<u64>,
    wants_size: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Terms {
    pub(super) block: u16,
    pub(super) window: u16,
    /// The packet that states them, if the client asked for any that we know.
    pub(super) acknowledgement: Option<Vec<u8>>,
}

impl ReadRequest {
    pub(super) fn parse(packet: &[u8]) -> Result<Self, Rejection> {
        let fields = match packet {
            [0, READ, fields @ ..] => fields,
            [0, WRITE, ..] => {
                return Err(Rejection::Refuse(ErrorCode::Forbidden, "TFTP here is read-only"));
            }
            _ => return Err(Rejection::Ignore("its packet is not a TFTP request")),
        };
        let mut fields = fields.split(|&byte| byte == 0);
        let (Some(name), Some(mode)) = (fields.next(), fields.next()) else {
            return Err(Rejection::Ignore("its TFTP request is cut short"));
        };
        if !mode.eq_ignore_ascii_case(b"octet") {
            let why = "TFTP here is in binary (octet) mode only";
            return Err(Rejection::Refuse(ErrorCode::Illegal, why));
        }
        // Some firmware reads on past the boot file's name, into the byte that ends DHCP options.
        let name = name.strip_suffix(&[0xff]).unwrap_or(name);
        let name = String::from_utf8_lossy(name).replace('\\', "/");
        let mut request = Self { name, ..Self::default() };
        while let (Some(option), Some(value)) = (fields.next(), fields.next()) {
            let number = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
            match option.to_ascii_lowercase().as_slice() {
                b"blksize" => request.block = number.filter(|&bytes| bytes >= 8),
                b"windowsize" => request.window = number.filter(|&blocks| blocks >= 1),
                b"tsize" => request.wants_size = true,
                _ => {}
            }
        }
        Ok(request)
    }

    /// EDK2 rejects an option that it did not ask for, or a larger value (`Mtftp4Rrq.c`).
    pub(super) fn negotiate(&self, size: u64, mtu: Option<u16>) -> Terms {
        let at_most = |asked: u64, most: u16| u16::try_from(asked).unwrap_or(most).min(most);
        let mtu = mtu.unwrap_or(ETHERNET_MTU).clamp(DEFAULT_BLOCK + OVERHEAD, ETHERNET_MTU);
        let block = self.block.map(|asked| at_most(asked, mtu - OVERHEAD));
        let window = self.window.map(|asked| at_most(asked, LARGEST_WINDOW));
        // curl takes a size of 0 for an error.
        let size = (self.wants_size && size > 0).then_some(size);
        let granted = [
            ("blksize", block.map(u64::from)),
            ("tsize", size),
            ("windowsize", window.map(u64::from)),
        ];
        let options: Vec<u8> = granted
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name}\0{}\0", value?)))
            .flat_map(String::into_bytes)
            .collect();
        Terms {
            block: block.unwrap_or(DEFAULT_BLOCK),
            window: window.unwrap_or(1),
            acknowledgement: (!options.is_empty()).then(|| [&[0, OPTION_ACK], &*options].concat()),
        }
    }
}

/// What a client sends during a transfer.
pub(super) enum Response {
    Ack(u16),
    Error(u16),
}

impl Response {
    pub(super) fn parse(packet: &[u8]) -> Option<Self> {
        match *packet {
            [0, ACK, high, low, ..] => Some(Self::Ack(u16::from_be_bytes([high, low]))),
            [0, ERROR, high, low, ..] => Some(Self::Error(u16::from_be_bytes([high, low]))),
            _ => None,
        }
    }
}

pub(super) fn error(code: ErrorCode, message: &str) -> Vec<u8> {
    [&[0, ERROR, 0, code as u8], message.as_bytes(), &[0]].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn granted(options: &str, mtu: Option<u16>) -> Option<String> {
        let packet = format!("\0\x01a\0OCTET\0{}", options.replace(' ', "\0"));
        let terms = ReadRequest::parse(packet.as_bytes()).unwrap().negotiate(1000, mtu);
        Some(String::from_utf8_lossy(&terms.acknowledgement?[2..]).replace('\0', " "))
    }

    #[test]
    fn only_what_was_asked_for_is_granted_and_never_more() {
        for (asked, expected) in [
            ("", None),
            ("timeout 3 multicast  ", None),
            ("blksize 7 windowsize 0 ", None),
            ("blksize many ", None),
            ("tsize 0 ", Some("tsize 1000 ")),
            ("BlkSize 1432 ", Some("blksize 1432 ")),
            ("blksize 65464 windowsize 99999 ", Some("blksize 1468 windowsize 64 ")),
            ("windowsize 4 tsize 0 \0\0\0", Some("tsize 1000 windowsize 4 ")),
        ] {
            assert_eq!(granted(asked, None).as_deref(), expected, "{asked}");
        }
    }

    #[test]
    fn a_block_fits_one_frame() {
        assert_eq!(granted("blksize 1468 ", Some(1400)).unwrap(), "blksize 1368 ");
        assert_eq!(granted("blksize 8000 ", Some(9000)).unwrap(), "blksize 1468 ");
    }

    proptest! {
        #![proptest_config(Config {
            cases: 2000,
            rng_seed: RngSeed::Fixed(69),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn any_request_gives_bounded_terms_or_a_reason(
            opcode in 0..3u8,
            fields in "[a-z./]{0,9}\0(octet|octet|x)(\0(blksize|windowsize|tsize|x|)\0-?[0-9]{0,21}){0,5}",
            tail: Vec<u8>,
            mtu: Option<u16>,
        ) {
            let packet = [&[0, opcode], fields.as_bytes(), &[0], &tail].concat();
            if let Ok(request) = ReadRequest::parse(&packet) {
                let terms = request.negotiate(1, mtu);
                prop_assert_eq!(opcode, READ);
                prop_assert!((8..=1468).contains(&terms.block) && (1..=64).contains(&terms.window));
                prop_assert!(u64::from(terms.block) <= request.block.unwrap_or(512));
            }
        }
    }
}
