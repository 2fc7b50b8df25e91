//! Requests and replies as data. An independent codec writes the one and reads the other.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use dhcproto::v4::{DhcpOption, Flags, Message, MessageType, OptionCode, UnknownOption};
use dhcproto::{Decodable, Encodable};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use seedbed_model::Mac;

use super::answer::{Intent, Knowledge, Outcome, answer};
use crate::{Config, Drivers, Event, Loader, Machine, Mode, Subnet, Who};

const SERVER: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 2);
const NEAR: [u8; 6] = [2, 0, 0, 0, 0, 1];
const NEAR_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 11);
const FAR: [u8; 6] = [2, 0, 0, 0, 0, 2];
const FAR_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 1, 12);
const RELAY: Ipv4Addr = Ipv4Addr::new(10, 0, 1, 1);
const NONE: Ipv4Addr = Ipv4Addr::UNSPECIFIED;
const SCRIPT: &str = "http://10.0.0.2:8080/script";

struct World {
    config: Config,
    intent: Intent,
    has_loaders: bool,
}

impl Knowledge for World {
    fn config(&self) -> &Config {
        &self.config
    }
    fn mode(&self) -> Mode {
        self.config.mode
    }
    fn machine(&self, mac: Mac) -> Option<Arc<Machine>> {
        self.config.machines.iter().find(|machine| machine.mac == mac).cloned().map(Arc::new)
    }
    fn admit(&self, _: Mac, _: Ipv4Addr) -> Result<Arc<Machine>, String> {
        Err("it is not a known machine".into())
    }
    fn intent(&self, _: &Machine) -> Intent {
        self.intent.clone()
    }
    fn has_loader(&self, _: Loader) -> bool {
        self.has_loaders
    }
}

fn world(mode: Mode) -> World {
    let subnet = |third| Subnet {
        cidr: format!("10.0.{third}.0/24").parse().unwrap(),
        gateway: Some(Ipv4Addr::new(10, 0, third, 1)),
        dns: vec![Ipv4Addr::new(10, 0, third, 53), Ipv4Addr::new(10, 0, third, 54)],
        ntp: vec![Ipv4Addr::new(10, 0, third, 123)],
        mtu: 1500,
        domain: Some("lab.internal".into()),
    };
    let machine = |name: &str, mac: [u8; 6], address| Machine {
        name: name.into(),
        mac: mac.into(),
        other_ports: Vec::new(),
        addresses: vec![address],
        drivers: Drivers::default(),
    };
    let config = Config {
        address: SERVER,
        http_port: 8080,
        mode,
        subnets: vec![subnet(0), subnet(1)],
        machines: vec![machine("near", NEAR, NEAR_ADDRESS), machine("far", FAR, FAR_ADDRESS)],
        loaders: BTreeMap::new(),
        files: None,
    };
    World { config, intent: Intent::Run("/script".into()), has_loaders: true }
}

impl World {
    fn hear(&self, request: &Message) -> Outcome {
        answer(&request.to_vec().unwrap(), SocketAddrV4::new(NONE, 68), 67, self)
    }

    fn reply(&self, request: &Message) -> Message {
        decode(&self.hear(request))
    }
}

fn decode(outcome: &Outcome) -> Message {
    let reply = outcome.reply.as_ref().unwrap_or_else(|| panic!("{}", told(outcome)));
    Message::from_bytes(&reply.bytes).unwrap()
}

fn told(outcome: &Outcome) -> String {
    let who = Who::Machine("it".into());
    let tell =
        |what| Event { who: who.clone(), what, stage: None, overtaken: Vec::new() }.to_string();
    outcome.events.iter().cloned().map(tell).collect::<Vec<_>>().join("; ")
}

fn request(kind: MessageType, mac: [u8; 6], options: &[(u8, &[u8])]) -> Message {
    let mut message = Message::new_with_id(7, NONE, NONE, NONE, NONE, &mac);
    message.opts_mut().insert(DhcpOption::MessageType(kind));
    for (code, value) in options {
        let option = UnknownOption::new(OptionCode::Unknown(*code), value.to_vec());
        message.opts_mut().insert(DhcpOption::Unknown(option));
    }
    message
}

fn firmware(class: &str, architecture: u8) -> Message {
    request(MessageType::Discover, NEAR, &[(60, class.as_bytes()), (93, &[0, architecture])])
}

fn ipxe(architecture: u8, features: &[u8]) -> Message {
    let options =
        [(60, &b"PXEClient"[..]), (77, b"iPXE"), (93, &[0, architecture]), (175, features)];
    request(MessageType::Discover, NEAR, &options)
}

const FULL_IPXE: &[u8] = &[0x13, 1, 1, 0x18, 1, 1, 0x24, 1, 1];

fn value(reply: &Message, code: u8) -> Option<Vec<u8>> {
    Some(reply.opts().get(code.into())?.to_vec().unwrap()[2..].to_vec())
}

/// The boot file, which the field and the option must agree on, each with a NUL.
fn file(reply: &Message) -> Option<String> {
    assert_eq!(reply.fname().map(<[u8]>::to_vec), value(reply, 67));
    let name = String::from_utf8(value(reply, 67)?).unwrap();
    assert_eq!(reply.siaddr(), SERVER);
    Some(name.strip_suffix('\0').unwrap().to_owned())
}

#[test]
fn a_lease_describes_the_network() {
    let outcome = world(Mode::Server).hear(&request(MessageType::Discover, NEAR, &[(61, b"\0id")]));
    let (offer, reply) = (decode(&outcome), outcome.reply.unwrap());
    assert_eq!(reply.to, "255.255.255.255:68".parse().unwrap());
    assert!(reply.bytes.len() >= 300);
    assert_eq!((offer.xid(), offer.chaddr(), offer.yiaddr()), (7, &NEAR[..], NEAR_ADDRESS));
    let address = |last| Ipv4Addr::new(10, 0, 0, last);
    let options: Vec<_> = offer.opts().iter().map(|(_, option)| option.clone()).collect();
    for expected in [
        DhcpOption::MessageType(MessageType::Offer),
        DhcpOption::ServerIdentifier(SERVER),
        DhcpOption::AddressLeaseTime(43200),
        DhcpOption::SubnetMask(Ipv4Addr::new(255, 255, 255, 0)),
        DhcpOption::Router(vec![address(1)]),
        DhcpOption::DomainNameServer(vec![address(53), address(54)]),
        DhcpOption::NtpServers(vec![address(123)]),
        DhcpOption::InterfaceMtu(1500),
        DhcpOption::Hostname("near".into()),
        DhcpOption::DomainName("lab.internal".into()),
        DhcpOption::ClientIdentifier(b"\0id".to_vec()),
    ] {
        assert!(options.contains(&expected), "{expected:?} in {options:?}");
    }
    assert_eq!(file(&offer), None, "an operating system is given nothing to boot");
}

#[test]
fn each_firmware_gets_its_loader_in_both_the_field_and_the_option() {
    for mode in [Mode::Server, Mode::Proxy] {
        for (class, architecture, expected) in [
            ("PXEClient", 0, "undionly.kpxe"),
            ("PXEClient", 7, "snponly.efi"),
            ("PXEClient", 9, "snponly.efi"),
            ("PXEClient", 11, "snponly-arm64.efi"),
            ("HTTPClient", 16, "http://10.0.0.2:8080/files/snponly.efi"),
            ("HTTPClient", 19, "http://10.0.0.2:8080/files/snponly-arm64.efi"),
        ] {
            let offer = world(mode).reply(&firmware(class, architecture));
            assert_eq!(file(&offer).unwrap(), expected);
            let names_class = mode == Mode::Proxy || class == "HTTPClient";
            assert_eq!(value(&offer, 60), names_class.then(|| class.into()));
            let direct = mode == Mode::Proxy && architecture == 0;
            assert_eq!(value(&offer, 43), direct.then(|| vec![6, 1, 8, 255]));
            assert_eq!(offer.yiaddr(), if mode == Mode::Proxy { NONE } else { NEAR_ADDRESS });
        }
    }
}

#[test]
fn the_architecture_may_be_in_the_class_alone() {
    let discover = request(MessageType::Discover, NEAR, &[(60, b"PXEClient:Arch:00007:UNDI:0030")]);
    assert_eq!(file(&world(Mode::Server).reply(&discover)).unwrap(), "snponly.efi");
}

#[test]
fn ipxes_own_drivers_are_chosen_for_one_machine() {
    let mut world = world(Mode::Server);
    world.config.machines[0].drivers = Drivers::Ipxe;
    assert_eq!(file(&world.reply(&firmware("PXEClient", 7))).unwrap(), "ipxe.efi");
    assert_eq!(file(&world.reply(&firmware("PXEClient", 11))).unwrap(), "ipxe-arm64.efi");
    let mut other = firmware("PXEClient", 7);
    other.set_chaddr(&FAR).set_giaddr(RELAY);
    assert_eq!(file(&world.reply(&other)).unwrap(), "snponly.efi");
}

#[test]
fn ipxe_gets_the_script_unless_it_could_not_run_it() {
    for mode in [Mode::Server, Mode::Proxy] {
        let next = |request| file(&world(mode).reply(&request)).unwrap();
        assert_eq!(next(ipxe(0, FULL_IPXE)), SCRIPT);
        assert_eq!(next(ipxe(7, FULL_IPXE)), SCRIPT);
        assert_eq!(next(request(MessageType::Discover, NEAR, &[(77, b"iPXE")])), SCRIPT);
        assert_eq!(next(ipxe(0, &[0x18, 1, 1])), "undionly.kpxe");
        assert_eq!(next(ipxe(7, &[0x13, 1, 1])), "snponly.efi");
    }
}

#[test]
fn a_relayed_request_is_answered_at_the_relay_even_with_the_broadcast_flag() {
    for mode in [Mode::Server, Mode::Proxy] {
        let options = [(60, &b"PXEClient"[..]), (82, b"\x01\x04eth3")];
        let mut discover = request(MessageType::Discover, FAR, &options);
        discover.set_giaddr(RELAY).set_flags(Flags::default().set_broadcast());
        let outcome = world(mode).hear(&discover);
        let (offer, reply) = (decode(&outcome), outcome.reply.unwrap());
        assert_eq!(reply.to, SocketAddrV4::new(RELAY, 67));
        assert!(offer.flags().broadcast() && offer.giaddr() == RELAY);
        assert!(reply.bytes.windows(9).any(|bytes| bytes == b"\x52\x06\x01\x04eth3\xff"));
        if mode == Mode::Server {
            assert_eq!((offer.yiaddr(), value(&offer, 3)), (FAR_ADDRESS, Some(vec![10, 0, 1, 1])));
        }
    }
}

#[test]
fn a_relay_is_told_to_broadcast_what_holds_no_address() {
    let mut discover = firmware("PXEClient", 7);
    assert!(world(Mode::Proxy).reply(discover.set_giaddr(RELAY)).flags().broadcast());
}

#[test]
fn a_request_is_granted_only_for_the_reserved_address() {
    let world = world(Mode::Server);
    let ask =
        |address: [u8; 4]| world.reply(&request(MessageType::Request, NEAR, &[(50, &address)]));
    assert_eq!(ask([10, 0, 0, 11]).opts().msg_type(), Some(MessageType::Ack));
    let refusal = ask([10, 0, 0, 99]);
    assert_eq!((refusal.opts().msg_type(), refusal.yiaddr()), (Some(MessageType::Nak), NONE));
}

#[test]
fn a_renewal_from_behind_a_router_is_answered_directly() {
    let mut renewal = request(MessageType::Request, FAR, &[]);
    let outcome = world(Mode::Server).hear(renewal.set_ciaddr(FAR_ADDRESS));
    assert_eq!(decode(&outcome).yiaddr(), FAR_ADDRESS);
    assert_eq!(outcome.reply.unwrap().to, SocketAddrV4::new(FAR_ADDRESS, 68));
}

#[test]
fn port_4011_names_the_file_to_whoever_asked() {
    let mut asking = request(MessageType::Request, NEAR, &[(60, b"PXEClient"), (93, &[0, 7])]);
    let from = "10.0.0.150:4011".parse::<SocketAddrV4>().unwrap();
    let packet = asking.set_ciaddr(*from.ip()).to_vec().unwrap();
    let outcome = answer(&packet, from, 4011, &world(Mode::Proxy));
    let ack = decode(&outcome);
    assert_eq!((ack.opts().msg_type(), ack.yiaddr()), (Some(MessageType::Ack), NONE));
    assert_eq!(file(&ack).unwrap(), "snponly.efi");
    assert_eq!(outcome.reply.unwrap().to, from);
}

#[test]
fn with_no_boot_order_firmware_is_told_to_boot_locally_and_ipxe_gets_no_file() {
    for (mode, intent) in [(Mode::Server, Intent::None), (Mode::Proxy, Intent::Disk)] {
        let world = World { intent, ..world(mode) };
        let outcome = world.hear(&firmware("PXEClient", 7));
        let offer = decode(&outcome);
        assert_eq!((file(&offer), value(&offer, 60)), (None, Some(b"PXEClient".into())));
        assert!(value(&offer, 43).unwrap().windows(4).any(|menu| menu == [9, 7, 0, 0]));
        assert!(told(&outcome).ends_with("sent to its disk"));

        let outcome = world.hear(&ipxe(7, FULL_IPXE));
        assert_eq!(outcome.reply.is_some(), mode == Mode::Server);
        if mode == Mode::Server {
            assert_eq!((file(&decode(&outcome)), value(&decode(&outcome), 43)), (None, None));
        }
    }
}

#[test]
fn with_no_boot_order_http_boot_is_given_a_url_that_fails() {
    let outcome =
        World { intent: Intent::None, ..world(Mode::Server) }.hear(&firmware("HTTPClient", 16));
    assert_eq!(file(&decode(&outcome)).unwrap(), "http://10.0.0.2:8080/nothing-to-boot.efi");
    assert!(told(&outcome).ends_with("sent to its disk"));
}

#[test]
fn a_proxy_leaves_an_unarmed_machine_to_other_boot_servers() {
    let world = World { intent: Intent::None, ..world(Mode::Proxy) };
    let outcome = world.hear(&firmware("PXEClient", 7));
    assert!(outcome.reply.is_none() && told(&outcome).ends_with("left to other boot servers"));
}

#[test]
fn a_machine_is_given_its_address_on_the_subnet_where_it_asks() {
    let (mut world, elsewhere) = (world(Mode::Server), Ipv4Addr::new(10, 0, 1, 11));
    world.config.machines[0].addresses.push(elsewhere);
    let mut discover = firmware("PXEClient", 7);
    assert_eq!(world.reply(&discover).yiaddr(), NEAR_ADDRESS);
    assert_eq!(world.reply(discover.set_giaddr(RELAY)).yiaddr(), elsewhere);
}

#[test]
fn a_missing_loader_is_named_and_never_offered() {
    let without = World { has_loaders: false, ..world(Mode::Server) };
    for (world, architecture, why) in
        [(without, 7, "it needs snponly.efi"), (world(Mode::Server), 6, "PXE architecture 6")]
    {
        let outcome = world.hear(&firmware("PXEClient", architecture));
        assert_eq!(file(&decode(&outcome)), None);
        assert!(told(&outcome).contains(why), "{}", told(&outcome));
    }
}

#[test]
fn boards_that_share_a_uuid_are_told_apart_by_mac() {
    let uuid = [0; 17];
    for (mac, relay, address) in [(NEAR, NONE, NEAR_ADDRESS), (FAR, RELAY, FAR_ADDRESS)] {
        let mut discover = request(MessageType::Discover, mac, &[(61, &uuid), (97, &uuid)]);
        let offer = world(Mode::Server).reply(discover.set_giaddr(relay));
        assert_eq!((offer.yiaddr(), value(&offer, 97)), (address, Some(uuid.into())));
    }
}

#[test]
fn silence_has_a_reason() {
    use MessageType::{Decline, Discover, Offer, Request};
    let mut strangely_relayed = request(Discover, FAR, &[]);
    strangely_relayed.set_giaddr(Ipv4Addr::new(10, 9, 9, 1));
    for (request, why) in [
        (request(Discover, [2, 9, 9, 9, 9, 9], &[]), "it is not a known machine"),
        (request(Discover, FAR, &[]), "it asked on 10.0.0.0/24, but its address 10.0.1.12"),
        (strangely_relayed, "its relay 10.9.9.1 is on no known subnet"),
        (request(Request, NEAR, &[(54, &[10, 0, 0, 1])]), "another DHCP server, 10.0.0.1"),
        (request(Request, NEAR, &[]), "names no address"),
        (request(Decline, NEAR, &[]), "another host using 10.0.0.11"),
        (request(Offer, NEAR, &[]), "of a type that a server does not answer"),
    ] {
        let outcome = world(Mode::Server).hear(&request);
        assert!(outcome.reply.is_none() && told(&outcome).contains(why), "{}", told(&outcome));
    }
}

/// A good request with some bytes changed, some added, and perhaps its end cut off.
fn damaged_request() -> impl Strategy<Value = Vec<u8>> {
    let good = [
        firmware("PXEClient", 0),
        firmware("HTTPClient", 16),
        ipxe(7, FULL_IPXE),
        request(MessageType::Request, NEAR, &[(50, &[10, 0, 0, 11]), (60, b"PXEClient")]),
    ];
    let good = prop::sample::select(good.map(|message| message.to_vec().unwrap()).to_vec());
    let place = prop_oneof![0..44usize, 236..300usize];
    let changes = prop::collection::vec((place, any::<u8>()), 0..4);
    (good, changes, any::<Vec<u8>>(), 0..1200usize).prop_map(
        |(mut bytes, changes, tail, length)| {
            bytes.pop();
            bytes.extend(tail);
            for (place, byte) in changes {
                let place = place % bytes.len();
                bytes[place] = byte;
            }
            bytes.truncate(length);
            bytes
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: RngSeed::Fixed(67),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_request_gets_a_sound_reply_or_a_reason(
        packet in damaged_request(),
        mode in prop::sample::select(&[Mode::Server, Mode::Proxy][..]),
        port in prop::sample::select(&[67u16, 4011][..]),
    ) {
        let outcome = answer(&packet, SocketAddrV4::new(NEAR_ADDRESS, 68), port, &world(mode));
        if let Some(reply) = outcome.reply {
            prop_assert!(packet[28..34] == NEAR || packet[28..34] == FAR, "a stranger was answered");
            prop_assert_eq!((reply.bytes[0], &reply.bytes[4..8]), (2, &packet[4..8]));
            prop_assert!((300..=1472).contains(&reply.bytes.len()));
            let offered = Ipv4Addr::from(<[u8; 4]>::try_from(&reply.bytes[16..20]).unwrap());
            prop_assert!(offered == NONE || mode == Mode::Server, "a proxy gave an address");
            prop_assert!([NONE, NEAR_ADDRESS, FAR_ADDRESS].contains(&offered));
        } else {
            prop_assert!(!outcome.events.is_empty());
        }
    }
}
