//! The switch sheet: the ports as a page to configure a switch from.

use seedbed_model::{BondMode, Lab, Power};
use serde::Serialize;

use super::{DEFAULT_MTU, Device, Port, Routing, Segment, ports, routed};
use crate::markdown::{Table, list};

/// The cables, and what else whoever sets up the switch must know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Sheet {
    pub ports: Vec<Port>,
    /// Sentences, with names between backticks.
    pub notes: Vec<String>,
}

impl Sheet {
    pub fn of(lab: &Lab) -> Self {
        let ports = ports(lab);
        Self { notes: notes(lab, &ports), ports }
    }

    pub fn table(&self) -> Table<5> {
        let rows = self.ports.iter().map(|port| {
            let (device, nic) = match &port.device {
                Device::Machine { machine, nic, mac } => {
                    let bond = port.bond.iter().map(|bond| format!(", {} bond", bond.mode));
                    (format!("`{machine}`"), format!("`{nic}` {mac}{}", bond.collect::<String>()))
                }
                Device::Bmc { machine } => (format!("`{machine}`"), "BMC".to_owned()),
                Device::Workstation => ("workstation".to_owned(), String::new()),
                Device::Nas => ("NAS".to_owned(), String::new()),
                Device::DnsServer => ("DNS server".to_owned(), String::new()),
            };
            [device, nic, segments(&port.native), segments(&port.tagged), port.mtu.to_string()]
        });
        Table {
            head: ["Device", "Port", "Native VLAN", "Tagged VLANs", "MTU"],
            rows: rows.collect(),
        }
    }
}

pub(super) fn text(lab: &Lab) -> String {
    let sheet = Sheet::of(lab);
    format!(
        "# Switch ports\n\nSet these up before `seedbed up`. Each row is one cable.\n\n{}\n{}",
        sheet.table().markdown(),
        list(&sheet.notes),
    )
}

fn segments<'a>(segments: impl IntoIterator<Item = &'a Segment>) -> String {
    let each = segments.into_iter().map(|Segment { vlan, network }| match vlan {
        Some(vlan) => format!("{vlan} `{network}`"),
        None => format!("default `{network}`"),
    });
    each.collect::<Vec<_>>().join(", ")
}

fn notes(lab: &Lab, ports: &[Port]) -> Vec<String> {
    let mut notes = vec![about_router(lab)];
    let mut note = |holds: bool, text: &str| notes.extend(holds.then(|| text.to_owned()));
    note(true, "Make each machine's port an edge port, or spanning tree outlasts network boot.");
    note(
        ports.iter().any(|port| port.mtu > DEFAULT_MTU),
        "MTU is the size of a packet. A switch that counts whole frames needs 22 bytes more.",
    );
    let bonded = |modes: &[BondMode]| {
        let mut bonds = ports.iter().filter_map(|port| port.bond.as_ref());
        bonds.any(|bond| modes.iter().any(|mode| mode.to_string() == bond.mode))
    };
    note(
        bonded(&[BondMode::Lacp]),
        "An 802.3ad bond is one LACP group for each machine. Let its ports forward alone while \
         LACP is silent, because firmware does not speak it.",
    );
    note(
        bonded(&[BondMode::BalanceRoundRobin, BondMode::BalanceXor, BondMode::Broadcast]),
        "A balance-rr, balance-xor or broadcast bond is one static group for each machine.",
    );
    note(
        lab.machines.iter().any(|machine| matches!(*machine.power, Power::Amt(_))),
        "Intel AMT shares one of the machine's own ports and sends no tag. That port needs the \
         native VLAN of the BMC's row.",
    );
    let has_row = |device: &Device| ports.iter().any(|port| port.device == *device);
    let bmc_rows = ports.iter().filter(|port| matches!(port.device, Device::Bmc { .. })).count();
    note(
        (lab.backup.is_some() && !has_row(&Device::Nas))
            || bmc_rows < lab.machines.iter().filter(|machine| machine.power.has_login()).count(),
        "A NAS or BMC that `lab.yaml` gives by name, or by an address outside the lab, has no row.",
    );
    let announced =
        lab.networks.iter().filter(|network| Routing::of(lab, network) == Routing::Announced);
    notes.extend(announced.map(|network| {
        format!("`{}` needs no VLAN: its addresses are announced by BGP.", network.name)
    }));
    notes
}

fn about_router(lab: &Lab) -> String {
    let Some(router) = &lab.router else {
        let networks: Vec<_> = routed(lab).map(|network| format!("`{}`", network.name)).collect();
        return format!("Your own router must be on {}.", networks.join(", "));
    };
    let (nic, machine) = (&router.uplink.name, &router.machine.name);
    format!("`{nic}` of `{machine}` goes to the home network, not to this switch.")
}
