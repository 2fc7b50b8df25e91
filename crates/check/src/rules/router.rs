//! The router's two ports, and its place on the home network.

use seedbed_model::{DhcpMode, UplinkAddress};
use seedbed_source::Rule;
use seedbed_source::Severity::{Error, Warning};

use super::networks::move_help;
use super::{Check, Findings, with_related};
use crate::survey::{Survey, span_of, special_use};

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[WRONG_ROUTER_PORT], find: ports },
    Check { rules: &[INVALID_HOME_ADDRESS, IGNORED_GATEWAY], find: home_address },
    Check { rules: &[RIVAL_DHCP], find: rival_dhcp },
];

const WRONG_ROUTER_PORT: Rule = Rule {
    name: "wrong-router-port",
    severity: Error,
    explanation: "The router's uplink is also its trunk, or is the NIC that it boots from.

The uplink is on the home network, where the boot server is not. As a trunk it would put the lab's
DHCP on the home network.",
    bad: "router: { machine: gateway, uplink: { nic: eth1 }, trunk: eth1 }",
    good: "router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1 }",
};

fn ports(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(router) = &lab.router else { return };
    let (uplink, trunk, boot_nic) = (&router.uplink, &router.trunk, &router.machine.boot_nic);
    if uplink.is(trunk) {
        let (wrong, right) = if uplink.is(boot_nic) { (uplink, trunk) } else { (trunk, uplink) };
        let others = router.machine.nics.iter().filter(|nic| !uplink.is(nic));
        let help = match others.max_by_key(|nic| *nic.boot) {
            Some(nic) => format!("use `{}`", nic.name),
            None => format!("add a second NIC to `{}`", router.machine.name),
        };
        found.add(
            WRONG_ROUTER_PORT
                .at(wrong.span, format!("`{}` is both the uplink and the trunk", uplink.name))
                .related(right.span, "also used here")
                .note("the lab's DHCP would answer on the home network")
                .help(help),
        );
    } else if uplink.is(boot_nic) {
        found.add(
            WRONG_ROUTER_PORT
                .at(uplink.span, format!("the router boots from its uplink, `{}`", uplink.name))
                .related(boot_nic.boot.span, "marked to boot from")
                .note("it would ask the home network, and the boot server would never hear it")
                .help(format!(
                    "move `boot: true` to `{}`, or swap the uplink and the trunk",
                    trunk.name
                )),
        );
    }
}

const INVALID_HOME_ADDRESS: Rule = Rule {
    name: "invalid-home-address",
    severity: Error,
    explanation: "The router's fixed address on the home network leads nowhere.

It must be a host's address, with a `gateway` on the same subnet, and that subnet must be none of the
lab's. Otherwise nothing in the lab can download anything.",
    bad: "router:
  machine: gateway
  uplink: { nic: eth0, address: 192.168.1.2/24, gateway: 192.168.0.1 }
  trunk: eth1",
    good: "router:
  machine: gateway
  uplink: { nic: eth0, address: 192.168.1.2/24, gateway: 192.168.1.1 }
  trunk: eth1",
};

const IGNORED_GATEWAY: Rule = Rule {
    name: "ignored-gateway",
    severity: Warning,
    explanation: "The router's uplink has a `gateway`, and takes its address from DHCP.

DHCP gives the gateway too. A fixed `address` was probably meant.",
    bad: "router:
  machine: gateway
  uplink: { nic: eth0, gateway: 192.168.1.1 }
  trunk: eth1",
    good: "router:
  machine: gateway
  uplink: { nic: eth0, gateway: 192.168.1.1, address: 192.168.1.2/24 }
  trunk: eth1",
};

fn home_address(survey: &Survey, found: &mut Findings) {
    let Some(router) = &survey.lab.router else { return };
    let span = router.uplink_address.span;
    let UplinkAddress::Static(home) = *router.uplink_address else {
        if let Some(gateway) = router.uplink_gateway {
            let finding = IGNORED_GATEWAY.at(gateway.span, "the uplink gets its gateway from DHCP");
            let finding = finding.note("this one has no effect");
            found.add(finding.help("remove it, or give the uplink a fixed `address`"));
        }
        return;
    };
    let is_host = |address| {
        let ends = [home.network(), home.broadcast()];
        home.contains(&address) && (home.prefix_len() == 31 || !ends.contains(&address))
    };
    let usual = home.hosts().find(|address| *address != home.addr()).unwrap_or(home.addr());
    let if_so = "if that is the home network's router";
    let finding = if !is_host(home.addr()) || special_use(home).is_some() {
        INVALID_HOME_ADDRESS
            .at(span, format!("{home} is not a host's address on a network"))
            .help("write the router's own address with its prefix length, as in 192.168.1.2/24")
    } else if let [network, ..] = survey.subnets.overlapping(span_of(home)) {
        INVALID_HOME_ADDRESS
            .at(span, format!("the home network shares addresses with `{}`", network.name))
            .related(network.subnet.span, format!("the subnet of `{}`", network.name))
            .help(format!("correct this address, or {}", move_help(survey)))
    } else {
        match router.uplink_gateway {
            None => INVALID_HOME_ADDRESS
                .at(span, "the uplink has a fixed address and no gateway")
                .help(format!("set `gateway: {usual}`, {if_so}")),
            Some(gateway) if !is_host(*gateway) || *gateway == home.addr() => INVALID_HOME_ADDRESS
                .at(gateway.span, format!("{gateway} is not another host of {}", home.trunc()))
                .related(span, "the router's own address")
                .help(format!("use `{usual}`, {if_so}")),
            Some(_) => return,
        }
    };
    found.add(finding.note("the lab would have no way to the internet"));
}

const RIVAL_DHCP: Rule = Rule {
    name: "rival-dhcp",
    severity: Warning,
    explanation: "`boot.dhcp` is `proxy` in a lab with a router of its own.

A proxy needs another DHCP server. If there is none, the router never boots. If there is one, it has a
rival once the router is up. It is right only when the router is already running.",
    bad: "boot: { dhcp: proxy }
router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1 }",
    good: "boot: { dhcp: server }
router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1 }",
};

fn rival_dhcp(Survey { lab, .. }: &Survey, found: &mut Findings) {
    if lab.router.is_some() && *lab.boot.dhcp == DhcpMode::Proxy {
        let finding =
            RIVAL_DHCP.at(lab.boot.dhcp.span, "the boot network has two DHCP servers, or none");
        found.add(
            with_related(
                finding,
                lab.router.iter().map(|router| (router.span, "this serves DHCP")),
            )
            .note("the router needs another server to boot, and then competes with it")
            .help("use `server`; it becomes a proxy by itself once the router is up"),
        );
    }
}
