//! Harvester's uplinks: which NICs they bond, and which networks they carry.

use std::collections::{HashMap, HashSet};

use seedbed_model::{BondMode, Harvester, MANAGEMENT_UPLINK, Name};
use seedbed_source::Severity::{Error, Warning};
use seedbed_source::{Rule, suggest};

use super::{Check, Findings, repeats, with_related};
use crate::survey::Survey;
use crate::words::counted;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[MISSING_UPLINK_NIC, NIC_IN_TWO_UPLINKS], find: nics },
    Check { rules: &[NETWORK_ON_TWO_UPLINKS], find: repeated_networks },
    Check { rules: &[NETWORK_NOT_CARRIED], find: uncarried_networks },
    Check { rules: &[MIXED_MTU], find: mtus },
    Check { rules: &[BOOT_NETWORK_ELSEWHERE, LACP_ON_BOOT_PORT], find: boot_ports },
];

const MISSING_UPLINK_NIC: Rule = Rule {
    name: "missing-uplink-nic",
    severity: Error,
    explanation: "An uplink has no NIC, or names one that a node lacks.

Harvester accepts it, and that node then never joins the uplink's networks.",
    bad: "harvester:
  uplinks:
    data: { nics: [enp2], networks: [guests] }",
    good: "harvester:
  uplinks:
    data: { nics: [eno2], networks: [guests] }",
};

const NIC_IN_TWO_UPLINKS: Rule = Rule {
    name: "nic-in-two-uplinks",
    severity: Error,
    explanation: "One NIC is in two uplinks.

A NIC joins one bond. Harvester accepts the second uplink and then fails on the node. Unless `mgmt` is
spelt out, it has each node's boot NIC. One uplink can carry any number of networks.",
    bad: "harvester:
  uplinks:
    mgmt: { nics: [eno1], networks: [lan] }
    data: { nics: [eno1], networks: [guests] }",
    good: "harvester:
  uplinks:
    mgmt: { nics: [eno1], networks: [lan, guests] }",
};

fn nics(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(harvester) = &lab.harvester else { return };
    missing_nics(harvester, found);
    let spelt_out = harvester.uplinks.named(MANAGEMENT_UPLINK).is_some();
    let mut booting = HashSet::new();
    let boot_nics = harvester.nodes.iter().map(|node| &node.machine.boot_nic.name);
    let boot_nics = boot_nics.filter(|nic| !spelt_out && booting.insert(nic.as_str()));
    let implied = boot_nics.map(|nic| (MANAGEMENT_UPLINK, nic, "`mgmt` takes the boot NIC"));
    let written = harvester.uplinks.iter().flat_map(|uplink| {
        uplink.nics.iter().map(move |nic| (uplink.name.as_str(), nic, "first used here"))
    });
    for ((other, first, label), (uplink, nic, _)) in
        repeats(implied.chain(written), |(_, nic, _)| &***nic)
    {
        let help = if other == uplink {
            "remove one".to_owned()
        } else {
            format!("give `{uplink}` a NIC of its own, or move its networks to `{other}`")
        };
        found.add(
            NIC_IN_TWO_UPLINKS
                .at(nic.span, format!("`{nic}` is already in the uplink `{other}`"))
                .related(first.span, label)
                .note("a NIC joins one bond, so this would fail on every node")
                .help(help),
        );
    }
}

fn missing_nics(harvester: &Harvester, found: &mut Findings) {
    let mut holders = HashMap::<&Name, usize>::new();
    for nic in harvester.nodes.iter().flat_map(|node| &node.machine.nics) {
        *holders.entry(&nic.name).or_default() += 1;
    }
    for uplink in &harvester.uplinks {
        if uplink.nics.is_empty() {
            let message = format!("the uplink `{}` has no NIC", uplink.name);
            let finding =
                MISSING_UPLINK_NIC.at(uplink.name.span, message).note("it would carry nothing");
            found.add(finding.help("add `nics`, naming NICs that every node has"));
        }
        for nic in &uplink.nics {
            let lacking = harvester.nodes.len() - holders.get(&**nic).unwrap_or(&0);
            let mut machines =
                harvester.nodes.iter().map(|node| &node.machine).filter(|_| lacking > 0);
            let Some(machine) = machines.find(|machine| machine.nics.named(nic.as_str()).is_none())
            else {
                continue;
            };
            let help = if lacking == harvester.nodes.len() {
                let names: Vec<_> = machine.nics.iter().map(|nic| nic.name.as_str()).collect();
                suggest(nic.as_str(), &names)
            } else {
                format!("add `{nic}` to the machine's `nics`, or name a NIC that every node has")
            };
            found.add(
                MISSING_UPLINK_NIC
                    .at(nic.span, format!("`{}` has no NIC named `{nic}`", machine.name))
                    .related(machine.name.span, "declared here")
                    .note(format!(
                        "{} would never join the uplink's networks",
                        counted(lacking, "node")
                    ))
                    .help(help),
            );
        }
    }
}

const NETWORK_ON_TWO_UPLINKS: Rule = Rule {
    name: "network-on-two-uplinks",
    severity: Error,
    explanation: "One network is on two uplinks.

A VM's network names one bridge. The management network is always on `mgmt`, which the installer makes.",
    bad: "harvester:
  network: lan
  uplinks:
    data: { nics: [eno2], networks: [lan, guests] }",
    good: "harvester:
  network: lan
  uplinks:
    data: { nics: [eno2], networks: [guests] }",
};

fn repeated_networks(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(harvester) = &lab.harvester else { return };
    let written = harvester.uplinks.iter().flat_map(|uplink| {
        uplink.networks.iter().map(move |network| (uplink.name.as_str(), network))
    });
    let all = std::iter::once((MANAGEMENT_UPLINK, &harvester.network)).chain(written);
    for ((other, first), (uplink, network)) in repeats(all, |(_, network)| &*network.name) {
        let is_management = first.span == harvester.network.span;
        if is_management && uplink == MANAGEMENT_UPLINK {
            continue;
        }
        let (label, help) = if is_management {
            ("the management network", "remove it here, or rename this uplink `mgmt`")
        } else {
            ("first listed here", "remove one")
        };
        found.add(
            NETWORK_ON_TWO_UPLINKS
                .at(network.span, format!("`{}` is already on the uplink `{other}`", network.name))
                .related(first.span, label)
                .note("Harvester attaches a network to one bridge")
                .help(help),
        );
    }
}

const NETWORK_NOT_CARRIED: Rule = Rule {
    name: "network-not-carried",
    severity: Error,
    explanation: "A VM, a tenant or Longhorn uses a network that no uplink carries.

Once `mgmt` is spelt out, Harvester has only the networks that its uplinks list, with the boot network
on the boot NICs' uplink, and it refuses a VM on any other.",
    bad: "harvester:
  uplinks:
    mgmt: { nics: [eno1], networks: [lan] }
tenants:
  dev: { network: guests }",
    good: "harvester:
  uplinks:
    mgmt: { nics: [eno1], networks: [lan, guests] }
tenants:
  dev: { network: guests }",
};

fn uncarried_networks(survey: &Survey, found: &mut Findings) {
    let mut by_mtu = HashMap::new();
    for link in &survey.links.all {
        if let Some(first) = link.networks.first() {
            by_mtu.entry(*first.mtu).or_insert(link.name);
        }
    }
    let management = survey.lab.harvester.as_ref().and_then(|h| h.uplinks.named(MANAGEMENT_UPLINK));
    for (network, user) in &survey.links.uncarried {
        let name = &network.name;
        let help = match by_mtu.get(&*network.mtu) {
            Some(uplink) => format!("add `{name}` to the `networks` of the uplink `{uplink}`"),
            None => format!("give `{name}` an uplink of its own; no other has its MTU"),
        };
        let finding = NETWORK_NOT_CARRIED.at(network.span, format!("no uplink carries `{name}`"));
        let listed = management.map(|uplink| (uplink.name.span, "this carries only what it lists"));
        let finding = with_related(finding, listed);
        found.add(finding.note(format!("{user} could not be attached to it")).help(help));
    }
}

const MIXED_MTU: Rule = Rule {
    name: "mixed-mtu",
    severity: Error,
    explanation: "Networks on one uplink have different MTUs.

Harvester gives every network of an uplink the uplink's MTU. Small packets would pass and large ones
vanish. Without `uplinks`, all of Harvester's networks are on one.",
    bad: "networks:
  guests: { mtu: 9000 }",
    good: "networks:
  guests: { mtu: 9000 }
harvester:
  uplinks:
    data: { nics: [eno2], networks: [guests] }",
};

fn mtus(survey: &Survey, found: &mut Findings) {
    for link in &survey.links.all {
        if link.networks.iter().any(|network| found.has_error_at(network.mtu.span)) {
            continue;
        }
        // The MTU that most of them have is taken to be the one meant.
        let mut votes = HashMap::<u16, usize>::new();
        for network in &link.networks {
            *votes.entry(*network.mtu).or_default() += 1;
        }
        let Some(usual) = link.networks.iter().rev().max_by_key(|network| votes[&*network.mtu])
        else {
            continue;
        };
        for network in link.networks.iter().filter(|network| *network.mtu != *usual.mtu) {
            let (name, mtu) = (&network.name, network.mtu);
            let finding = MIXED_MTU
                .at(mtu.span, format!("`{name}` has MTU {mtu} on an uplink of MTU {}", usual.mtu))
                .related(usual.mtu.span, format!("`{}` has {}", usual.name, usual.mtu))
                .related(network.span, format!("both are on `{}`", link.name))
                .note("Harvester gives them one MTU, so large packets would vanish");
            let help = format!("set `mtu: {}`, or give `{name}` an uplink of its own", usual.mtu);
            found.add(finding.help(help));
        }
    }
}

const BOOT_NETWORK_ELSEWHERE: Rule = Rule {
    name: "boot-network-elsewhere",
    severity: Warning,
    explanation: "The boot network is on an uplink that has no boot NIC.

Hosts and VMs use the boot network without a tag, and it is untagged only on boot ports unless you
set the switch otherwise.",
    bad: "harvester:
  uplinks:
    mgmt: { nics: [eno2], networks: [lan, guests] } # the nodes boot from eno1",
    good: "harvester:
  uplinks:
    mgmt: { nics: [eno1], networks: [lan, guests] }",
};

const LACP_ON_BOOT_PORT: Rule = Rule {
    name: "lacp-on-boot-port",
    severity: Warning,
    explanation: "An 802.3ad bond includes a NIC that a node boots from.

Firmware does not speak LACP, and most switches keep the ports of such a bond shut until they hear
it. The node then never gets an answer when it boots from the network.",
    bad: "harvester:
  uplinks:
    mgmt: { nics: [eno1, eno2], networks: [lan, guests], bond: 802.3ad }",
    good: "harvester:
  uplinks:
    mgmt: { nics: [eno1, eno2], networks: [lan, guests], bond: active-backup }",
};

fn boot_ports(survey: &Survey, found: &mut Findings) {
    let Some(harvester) = &survey.lab.harvester else { return };
    if found.has(&MISSING_UPLINK_NIC) {
        return;
    }
    let uplinks: HashMap<_, _> =
        harvester.uplinks.iter().map(|it| (it.name.as_str(), it)).collect();
    let boot = &survey.lab.boot.network;
    for link in &survey.links.all {
        let Some(uplink) = uplinks.get(link.name) else { continue };
        if !link.has_boot_port && link.networks.iter().any(|network| boot.is(network)) {
            let message = format!("`{}` carries the boot network, and has no boot NIC", link.name);
            found.add(
                BOOT_NETWORK_ELSEWHERE
                    .at(uplink.name.span, message)
                    .related(boot.span, "this is untagged on boot ports")
                    .note("the nodes would send untagged frames on ports that may not expect them")
                    .help("make that network the native VLAN of these ports too, or boot from one"),
            );
        }
        if link.has_boot_port && *uplink.bond == BondMode::Lacp {
            found.add(
                LACP_ON_BOOT_PORT
                    .at(
                        uplink.bond.span,
                        format!("nodes boot from a NIC of the LACP bond `{}`", link.name),
                    )
                    .note("firmware does not speak LACP, so the switch may keep the port shut")
                    .help("use `active-backup`, or turn on LACP fallback on the switch"),
            );
        }
    }
}
