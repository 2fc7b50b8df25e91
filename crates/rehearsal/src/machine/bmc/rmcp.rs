//! RMCP+ sessions, from chapter 13 of IPMI 2.0, with cipher suite 17: HMAC-SHA256 and AES-CBC-128.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_lc_rs::cipher::{
    AES_128, DecryptingKey, DecryptionContext, EncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::hmac;
use tokio::net::UdpSocket;

use super::USER;
use super::ipmi::{Chassis, INVALID_COMMAND};

const RMCP: [u8; 4] = [0x06, 0x00, 0xff, 0x07];
const FORMAT_PLUS: u8 = 0x06;
const GUID: [u8; 16] = *b"played BMC guid.";
/// Those for authentication, integrity and confidentiality.
const ALGORITHMS: [u8; 3] = [3, 4, 1];
const MAX_SESSIONS: usize = 32;

// Payload types. The answer to a step of the login has the next number.
const MESSAGE: u8 = 0x00;
const OPEN_SESSION: u8 = 0x10;
const RAKP_1: u8 = 0x12;
const RAKP_3: u8 = 0x14;
const SEALED_MESSAGE: u8 = 0xc0;

struct Bmc {
    chassis: Arc<Chassis>,
    sessions: BTreeMap<u32, Session>,
    opened: u32,
}

#[derive(Default)]
struct Session {
    console_id: Vec<u8>,
    console_random: Vec<u8>,
    own_random: [u8; 16],
    /// The role, the length of the user's name, and the name.
    who: Vec<u8>,
    /// For integrity and for confidentiality, once the console has proved itself.
    keys: Option<[Vec<u8>; 2]>,
    privilege: u8,
    sent: u32,
}

pub(super) async fn serve(socket: UdpSocket, chassis: Arc<Chassis>) {
    let mut bmc = Bmc { chassis, sessions: BTreeMap::new(), opened: 0 };
    let mut packet = [0; 1024];
    while let Ok((length, console)) = socket.recv_from(&mut packet).await {
        if let Some(answer) = packet[..length].strip_prefix(&RMCP).and_then(|it| bmc.answer(it)) {
            let _ = socket.send_to(&[&RMCP, &answer[..]].concat(), console).await;
        }
    }
}

impl Bmc {
    /// What is malformed gets no answer.
    fn answer(&mut self, packet: &[u8]) -> Option<Vec<u8>> {
        if *packet.first()? != FORMAT_PLUS {
            let answer = respond(packet.get(10..)?, outside_session)?;
            return Some([&[0; 9], &[u8::try_from(answer.len()).ok()?][..], &answer].concat());
        }
        let length = u16::from_le_bytes(*packet.get(10..)?.first_chunk()?);
        let payload = packet.get(12..12 + usize::from(length))?;
        let (kind, answer) = match packet[1] {
            SEALED_MESSAGE => return self.in_session(packet, payload),
            MESSAGE => (MESSAGE, respond(payload, outside_session)?),
            OPEN_SESSION => (OPEN_SESSION + 1, self.open(payload)?),
            RAKP_1 => (RAKP_1 + 1, self.prove_self(payload)?),
            RAKP_3 => (RAKP_3 + 1, self.check_console(payload)?),
            _ => return None,
        };
        frame(kind, &[0; 4], 0, &answer)
    }

    fn open(&mut self, request: &[u8]) -> Option<Vec<u8>> {
        const NO_CIPHER_SUITE_MATCH: u8 = 0x11;
        let (console_id, proposal) = (request.get(4..8)?, request.get(8..32)?);
        if [proposal[4], proposal[12], proposal[20]] != ALGORITHMS {
            return Some([&[request[0], NO_CIPHER_SUITE_MATCH, 0, 0], console_id].concat());
        }
        if self.sessions.len() == MAX_SESSIONS {
            self.sessions.pop_first();
        }
        self.opened += 1;
        let session = Session { console_id: console_id.into(), ..Session::default() };
        self.sessions.insert(self.opened, session);
        Some([&[request[0], 0, 4, 0], console_id, &self.opened.to_le_bytes(), proposal].concat())
    }

    fn prove_self(&mut self, request: &[u8]) -> Option<Vec<u8>> {
        const UNAUTHORIZED_NAME: u8 = 0x0d;
        let id = request.get(4..)?.first_chunk()?;
        let session = self.sessions.get_mut(&u32::from_le_bytes(*id))?;
        if request.get(28..)? != USER.as_bytes() {
            return Some(
                [&[request[0], UNAUTHORIZED_NAME, 0, 0], &session.console_id[..]].concat(),
            );
        }
        session.console_random = request[8..24].into();
        session.own_random = rand::random();
        session.who = [&request[24..25], &request[27..]].concat();
        let Session { console_id, console_random, own_random, who, .. } = &*session;
        let password = self.chassis.password.as_bytes();
        let proof = sign(password, &[console_id, id, console_random, own_random, &GUID, who]);
        Some([&[request[0], 0, 0, 0], &console_id[..], own_random, &GUID, &proof].concat())
    }

    fn check_console(&mut self, request: &[u8]) -> Option<Vec<u8>> {
        const INVALID_INTEGRITY_CHECK: u8 = 0x0f;
        const USER_LEVEL: u8 = 2;
        let id = request.get(4..)?.first_chunk()?;
        let session = self.sessions.get_mut(&u32::from_le_bytes(*id))?;
        let Session { console_id, console_random, own_random, who, .. } = &*session;
        let password = self.chassis.password.as_bytes();
        if request[8..] != sign(password, &[own_random, console_id, who]) {
            self.chassis.machine.console.say_once("IPMI: a login failed");
            return Some([&[request[0], INVALID_INTEGRITY_CHECK, 0, 0], &console_id[..]].concat());
        }
        let key = sign(password, &[console_random, own_random, who]);
        let proof = sign(&key, &[console_random, id, &GUID]);
        let answer = [&[request[0], 0, 0, 0], &console_id[..], &proof[..16]].concat();
        session.keys = Some([1, 2].map(|constant| sign(&key, &[&[constant; 20]])));
        session.privilege = USER_LEVEL;
        Some(answer)
    }

    fn in_session(&mut self, packet: &[u8], payload: &[u8]) -> Option<Vec<u8>> {
        const LEVEL_EXCEEDS_LIMIT: u8 = 0x81;
        let id = u32::from_le_bytes(*packet[2..].first_chunk()?);
        let session = self.sessions.get_mut(&id)?;
        let [integrity, confidentiality] = session.keys.clone()?;
        let (signed, signature) = packet.split_last_chunk::<16>()?;
        if !sign(&integrity, &[signed]).starts_with(signature) {
            return None;
        }
        let role = session.who.first()? & 0x0f;
        let answer = respond(&decrypt(&confidentiality, payload)?, |request| match *request {
            [0x06, 0x3b, level] if level > role => Err(LEVEL_EXCEEDS_LIMIT),
            [0x06, 0x3b, level] => {
                session.privilege = level;
                Ok(vec![level])
            }
            [0x06, 0x3c, ..] => {
                session.keys = None;
                Ok(Vec::new())
            }
            _ => self.chassis.execute(session.privilege, request),
        })?;
        session.sent += 1;
        let sealed = encrypt(&confidentiality, answer)?;
        let mut answer = frame(SEALED_MESSAGE, &session.console_id, session.sent, &sealed)?;
        // Whole blocks after a header of twelve bytes always want two bytes of padding.
        answer.extend([0xff, 0xff, 2, 0x07]);
        answer.extend(&sign(&integrity, &[&answer])[..16]);
        Some(answer)
    }
}

fn outside_session(request: &[u8]) -> Result<Vec<u8>, u8> {
    let [authentication, integrity, confidentiality] = ALGORITHMS;
    match request {
        // Get Channel Authentication Capabilities: IPMI 2.0 alone, and named users.
        [0x06, 0x38, _, _] => Ok(vec![1, 0x80, 0x04, 0x02, 0, 0, 0, 0]),
        // Get Channel Cipher Suites.
        [0x06, 0x54, _, _, _] => {
            Ok(vec![1, 0xc0, 17, authentication, 0x40 | integrity, 0x80 | confidentiality])
        }
        _ => Err(INVALID_COMMAND),
    }
}

/// Takes a request out of its addresses and checksums, and puts the answer in the same.
fn respond(message: &[u8], execute: impl FnOnce(&[u8]) -> Result<Vec<u8>, u8>) -> Option<Vec<u8>> {
    let checksum = |bytes: &[u8]| bytes.iter().fold(0u8, |sum, byte| sum.wrapping_sub(*byte));
    let &[to, function, _, from, sequence, command, ref data @ .., _] = message else {
        return None;
    };
    if checksum(&message[..3]) != 0 || checksum(&message[3..]) != 0 {
        return None;
    }
    let (code, data) = match execute(&[&[function >> 2, command], data].concat()) {
        Ok(data) => (0, data),
        Err(code) => (code, Vec::new()),
    };
    let (head, body) = ([from, function | 4], [&[to, sequence, command, code], &data[..]].concat());
    Some([&head[..], &[checksum(&head)], &body, &[checksum(&body)]].concat())
}

fn frame(kind: u8, session: &[u8], sequence: u32, payload: &[u8]) -> Option<Vec<u8>> {
    let length = u16::try_from(payload.len()).ok()?.to_le_bytes();
    Some([&[FORMAT_PLUS, kind], session, &sequence.to_le_bytes(), &length, payload].concat())
}

fn sign(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), &parts.concat()).as_ref().into()
}

fn encrypt(key: &[u8], mut message: Vec<u8>) -> Option<Vec<u8>> {
    let padding = u8::try_from(15 - message.len() % 16).ok()?;
    message.extend((1..=padding).chain([padding]));
    let key = EncryptingKey::cbc(UnboundCipherKey::new(&AES_128, &key[..16]).ok()?).ok()?;
    let context = key.encrypt(&mut message).ok()?;
    Some([<&[u8]>::try_from(&context).ok()?, &message].concat())
}

fn decrypt(key: &[u8], payload: &[u8]) -> Option<Vec<u8>> {
    let (vector, blocks) = payload.split_first_chunk::<16>()?;
    let key = DecryptingKey::cbc(UnboundCipherKey::new(&AES_128, &key[..16]).ok()?).ok()?;
    let mut message = blocks.to_vec();
    key.decrypt(&mut message, DecryptionContext::Iv128(vector.into())).ok()?;
    let padding = usize::from(message.pop()?);
    message.truncate(message.len().checked_sub(padding)?);
    Some(message)
}
