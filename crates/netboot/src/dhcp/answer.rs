//! Packet in, reply or reason out. Nothing here touches a socket, a file or a clock.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use seedbed_model::Mac;

use super::client::{Architecture, Client};
use super::packet::{Asks, Draft, Request, Says, option};
use crate::sockets::{DHCP, PROXY_DHCP};
use crate::urls::NO_LOADER;
use crate::{Config, Loader, Machine, Mode, Subnet, What};

const CLIENT_PORT: u16 = 68;
/// Long enough for an install to outlast a stopped server.
const LEASE_SECONDS: u32 = 12 * 60 * 60;

/// PXE vendor options: fetch the named file, with no menu and no further discovery.
const BOOT_DIRECTLY: &[u8] = b"\x06\x01\x08\xff";
/// PXE vendor options: a menu whose one item is of type 0, "local boot", taken with no wait.
/// A mere lack of a boot file would keep EDK2 asking for a minute (`PxeBcDhcp4.c`, `PxeBcBoot.c`).
const BOOT_LOCALLY: &[u8] = b"\x06\x01\x03\x09\x07\x00\x00\x04Disk\x0a\x05\x00Disk\xff";

/// iPXE's own option: heed no proxy, which also saves the two seconds that it would wait for one.
const NO_PROXY: &[u8] = b"\xb0\x01\x01";

/// What an answer depends on, apart from the packet.
pub(super) trait Knowledge {
    fn config(&self) -> &Config;
    fn mode(&self) -> Mode;
    fn machine(&self, mac: Mac) -> Option<Arc<Machine>>;
    /// Takes on unknown firmware that asks on the subnet of `near`, or says why not.
    fn admit(&self, mac: Mac, near: Ipv4Addr) -> Result<Arc<Machine>, String>;
    fn intent(&self, machine: &Machine) -> Intent;
    fn has_loader(&self, loader: Loader) -> bool;
}

/// What a machine should do when it boots from the network.
#[derive(Clone)]
pub(super) enum Intent {
    /// Run the iPXE script at this HTTP path.
    Run(String),
    Disk,
    /// Go to its disk, unless this is a proxy: then another boot server may have plans for it.
    None,
    /// Whatever another boot server says.
    Delegated,
}

pub(super) struct Outcome {
    pub(super) mac: Option<Mac>,
    pub(super) reply: Option<Reply>,
    /// Never empty without a reply.
    pub(super) events: Vec<What>,
}

pub(super) struct Reply {
    pub(super) to: SocketAddrV4,
    pub(super) bytes: Vec<u8>,
}

/// Decides on one packet that came `from` a client or a relay to `port`.
pub(super) fn answer(
    packet: &[u8],
    from: SocketAddrV4,
    port: u16,
    knowledge: &impl Knowledge,
) -> Outcome {
    let request = Request::parse(packet);
    let mac = request.as_ref().ok().map(|request| request.mac);
    let mut events = Vec::new();
    let decided = request.map_err(str::to_owned).and_then(|request| {
        let (request, config) = (&request, knowledge.config());
        let client = Client::of(request);
        let wants_to_boot = request.asks == Asks::Discover && client != Client::System;
        let machine = &*match knowledge.machine(request.mac) {
            Some(machine) => machine,
            None if wants_to_boot && port == DHCP.number => {
                knowledge.admit(request.mac, request.relay().unwrap_or(config.address))?
            }
            None => return Err("it is not a known machine".into()),
        };
        let mut exchange =
            Exchange { request, machine, client, config, knowledge, events: &mut events };
        if port == PROXY_DHCP.number {
            let draft = exchange.boot_request(*from.ip())?;
            return Ok(Some(Reply { to: from, bytes: draft.finish() }));
        }
        let draft = match knowledge.mode() {
            Mode::Server => Some(exchange.as_server()?),
            Mode::Proxy => exchange.as_proxy()?,
        };
        Ok(draft.map(|draft| Reply { to: destination(request, draft.says), bytes: draft.finish() }))
    });
    let reply = decided.unwrap_or_else(|why| {
        events.push(What::Unanswered { why });
        None
    });
    Outcome { mac, reply, events }
}

/// RFC 2131, 4.1. A client with no address gets a broadcast even if it did not ask for one, since
/// a unicast to it would need the right to write the ARP table.
fn destination(request: &Request<'_>, says: Says) -> SocketAddrV4 {
    match (request.relay(), request.client_address()) {
        (Some(relay), _) => SocketAddrV4::new(relay, DHCP.number),
        (None, Some(client)) if says == Says::Ack => SocketAddrV4::new(client, CLIENT_PORT),
        (None, _) => SocketAddrV4::new(Ipv4Addr::BROADCAST, CLIENT_PORT),
    }
}

/// What a reply says about booting.
enum Boot {
    File(String),
    Locally,
    Nothing,
}

/// One request from a known machine. An `Err` is the reason for giving no answer.
struct Exchange<'a, 'events, K> {
    request: &'a Request<'a>,
    machine: &'a Machine,
    client: Client,
    config: &'a Config,
    knowledge: &'a K,
    events: &'events mut Vec<What>,
}

impl<'a, K: Knowledge> Exchange<'a, '_, K> {
    fn as_server(&mut self) -> Result<Draft<'a>, String> {
        let subnet = self.subnet()?;
        let (reserved, cidr) = (&self.machine.addresses, subnet.cidr);
        let first = reserved.first().ok_or("it has no reserved address")?;
        let elsewhere = || format!("it asked on {cidr}, but its address {first} is not there");
        let address = *reserved.iter().find(|&one| cidr.contains(one)).ok_or_else(elsewhere)?;
        let says = match self.request.asks {
            Asks::Discover => {
                self.asked(Some(address));
                Says::Offer
            }
            Asks::Request => {
                if let Some(other) = self.chosen_server().filter(|&one| one != self.config.address)
                {
                    return Err(format!("it took the offer of another DHCP server, {other}"));
                }
                let wanted = self.wanted_address()?;
                if wanted != address {
                    let why = format!("it wanted {wanted}, but its address is {address}");
                    self.events.push(What::Refused { why });
                    return Ok(self.draft(Says::Nak));
                }
                self.took(address);
                Says::Ack
            }
            Asks::Inform => {
                let mut draft = self.draft(Says::Ack);
                self.describe_network(&mut draft, subnet);
                return Ok(draft);
            }
            Asks::Decline => return Err(format!("it found another host using {address}")),
            Asks::Release => return Err(format!("it gave back {address}, which stays reserved")),
        };
        let mut draft = self.draft(says);
        draft.your_address(address);
        draft.option(option::LEASE_TIME, &LEASE_SECONDS.to_be_bytes());
        self.describe_network(&mut draft, subnet);
        match self.boot() {
            // Calling itself a `PXEClient` server would send UEFI on to port 4011 for nothing.
            Boot::File(name) if !matches!(self.client, Client::HttpBoot(_)) => {
                draft.boot_file(self.config.address, &name);
                if self.client == Client::Ipxe {
                    draft.option(option::IPXE, NO_PROXY);
                }
            }
            boot => self.describe_boot(&mut draft, &boot),
        }
        Ok(draft)
    }

    fn as_proxy(&mut self) -> Result<Option<Draft<'a>>, String> {
        if self.request.relay().is_some() {
            self.subnet()?;
        }
        match self.request.asks {
            Asks::Discover => {
                self.asked(None);
                match self.boot() {
                    Boot::Nothing => Ok(None),
                    boot => {
                        let mut draft = self.draft(Says::Offer);
                        self.describe_boot(&mut draft, &boot);
                        Ok(Some(draft))
                    }
                }
            }
            // It is meant for the other server, and shows which address the machine will use.
            Asks::Request => {
                self.took(self.wanted_address()?);
                Ok(None)
            }
            _ => Err("in proxy mode, leases are left to the other DHCP server".into()),
        }
    }

    /// Port 4011, where UEFI follows up a proxy's offer once it has an address.
    fn boot_request(&mut self, from: Ipv4Addr) -> Result<Draft<'a>, String> {
        let is_request = matches!(self.request.asks, Asks::Request | Asks::Inform);
        if !is_request || self.client == Client::System {
            return Err("port 4011 answers only firmware that requests a boot file".into());
        }
        if self.config.subnet_of(from).is_none() {
            return Err(format!("it asked from {from}, which is on no known subnet"));
        }
        let boot = self.boot();
        if let Boot::Nothing = boot {
            return Err("it has nothing to boot".into());
        }
        self.took(from);
        let mut draft = self.draft(Says::Ack);
        self.describe_boot(&mut draft, &boot);
        Ok(draft)
    }

    fn boot(&mut self) -> Boot {
        if self.client == Client::System {
            return Boot::Nothing;
        }
        let what = match self.knowledge.intent(self.machine) {
            Intent::Run(script) => match self.next_file(&script) {
                Ok(name) => return Boot::File(name),
                Err(why) => What::CannotBoot { why },
            },
            Intent::None if self.knowledge.mode() == Mode::Proxy => {
                return self.leave("it has nothing to boot, so it is left to other boot servers");
            }
            Intent::Delegated => return self.leave("another boot server tells it what to boot"),
            Intent::Disk | Intent::None => What::SentToDisk,
        };
        if self.request.asks == Asks::Discover {
            self.events.push(what);
        }
        match self.client {
            Client::Pxe(_) => Boot::Locally,
            // It has no such menu, and without a file it keeps asking for minutes.
            Client::HttpBoot(_) => Boot::File(self.config.url(NO_LOADER)),
            // iPXE gives up at once without a file. Given the menu it would report success, after
            // which UEFI tries no other device.
            _ => Boot::Nothing,
        }
    }

    fn leave(&mut self, why: &str) -> Boot {
        if self.request.asks == Asks::Discover && self.knowledge.mode() == Mode::Proxy {
            self.events.push(What::Unanswered { why: why.into() });
        }
        Boot::Nothing
    }

    /// The script for iPXE, and iPXE for everything else.
    fn next_file(&self, script: &str) -> Result<String, String> {
        match self.client {
            Client::Pxe(architecture) | Client::LesserIpxe(architecture) => {
                Ok(self.loader(architecture)?.to_owned())
            }
            Client::HttpBoot(architecture) => {
                Ok(self.config.url(&format!("/files/{}", self.loader(architecture)?)))
            }
            Client::Ipxe | Client::System => Ok(self.config.url(script)),
        }
    }

    fn loader(&self, architecture: Architecture) -> Result<&'static str, String> {
        let loader = architecture.loader(self.machine.drivers)?;
        if !self.knowledge.has_loader(loader) {
            return Err(format!("it needs {}, which this server lacks", loader.file_name()));
        }
        Ok(loader.file_name())
    }

    fn describe_boot(&self, draft: &mut Draft<'_>, boot: &Boot) {
        let class: &[u8] =
            if let Client::HttpBoot(_) = self.client { b"HTTPClient" } else { b"PXEClient" };
        match boot {
            Boot::File(name) => {
                draft.option(option::CLASS, class);
                draft.boot_file(self.config.address, name);
                // Some UEFI ignores an offer that says this. Without it, all of them ask port 4011.
                if self.client == Client::Pxe(Architecture::Bios) {
                    draft.option(option::VENDOR, BOOT_DIRECTLY);
                }
            }
            Boot::Locally => {
                draft.option(option::CLASS, class);
                draft.option(option::VENDOR, BOOT_LOCALLY);
            }
            Boot::Nothing => {}
        }
    }

    fn describe_network(&self, draft: &mut Draft<'_>, subnet: &Subnet) {
        draft.addresses(option::NETMASK, &[subnet.cidr.netmask()]);
        draft.addresses(option::ROUTER, subnet.gateway.as_slice());
        draft.addresses(option::DNS, &subnet.dns);
        draft.addresses(option::NTP, &subnet.ntp);
        draft.option(option::MTU, &subnet.mtu.to_be_bytes());
        draft.option(option::HOST_NAME, self.machine.name.as_bytes());
        draft.option(option::DOMAIN, subnet.domain.as_deref().unwrap_or_default().as_bytes());
    }

    /// The relay's subnet, or that of a client which renews from afar, or else this host's.
    fn subnet(&self) -> Result<&'a Subnet, String> {
        let config = self.config;
        if let Some(relay) = self.request.relay() {
            let unknown = || format!("its relay {relay} is on no known subnet");
            return config.subnet_of(relay).ok_or_else(unknown);
        }
        let held = self.request.client_address().filter(|_| self.request.asks != Asks::Discover);
        held.and_then(|held| config.subnet_of(held))
            .or_else(|| config.subnet_of(config.address))
            .ok_or_else(|| format!("this host's address {} is on no known subnet", config.address))
    }

    fn chosen_server(&self) -> Option<Ipv4Addr> {
        self.request.address_option(option::SERVER)
    }

    fn wanted_address(&self) -> Result<Ipv4Addr, &'static str> {
        let requested = self.request.address_option(option::REQUESTED_ADDRESS);
        requested.or(self.request.client_address()).ok_or("its request names no address")
    }

    fn asked(&mut self, offered: Option<Ipv4Addr>) {
        self.events.push(What::AskedForAddress { client: self.client, offered });
    }

    fn took(&mut self, address: Ipv4Addr) {
        self.events.push(What::TookAddress { client: self.client, address });
    }

    fn draft(&self, says: Says) -> Draft<'a> {
        Draft::new(self.request, says, self.config.address)
    }
}
