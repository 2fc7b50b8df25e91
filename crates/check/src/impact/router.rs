//! The loss of the router.

use seedbed_model::{Lab, Network};

use super::Impact;
use super::Outcome::{MayStop, Stops, Survives};
use crate::words::listed;

pub(super) fn lose(lab: &Lab, impact: &mut Impact) {
    impact.roles.push("the router".to_owned());
    let networks = |relies: fn(&Network) -> bool| -> Vec<_> {
        lab.networks.iter().filter(|network| relies(network)).map(|n| &n.name).collect()
    };
    impact.add(Stops, "routing", "nothing passes between the lab's networks, or in or out");
    let names = networks(|network| network.dns.iter().all(|dns| **dns == *network.gateway));
    if !names.is_empty() {
        impact.add(Stops, format!("DNS on {}", listed(&names)), "the router is the only server");
    }
    let time = networks(|n| n.ntp.iter().all(|ntp| ntp.address() == Some(*n.gateway)));
    if !time.is_empty() {
        impact.add(Stops, format!("NTP on {}", listed(&time)), "the router is the only server");
    }
    impact.add(Stops, "DHCP", "no machine boots from the network, and no lease is renewed");
    if !lab.tenants.is_empty() {
        let tenants: Vec<_> = lab.tenants.iter().map(|tenant| &tenant.name).collect();
        let subject = format!("the nodes of {}", listed(&tenants));
        impact.add(MayStop, subject, "they lose their addresses when their leases run out");
    }
    if let Some(platform) = &lab.platform {
        if platform.load_balancer.is_some() {
            impact.add(Stops, "the load balancer's addresses", "they are announced to the router");
        }
        impact.add(Stops, "Argo CD's syncing", "it reaches git through the router");
        let reason = format!("its nodes reach each other on `{}`", platform.network.name);
        impact.add(Survives, "the platform cluster", reason);
    }
    if let Some(harvester) = &lab.harvester {
        let reason = format!("its nodes reach each other on `{}`", harvester.network.name);
        impact.add(Survives, "Harvester and its VMs", reason);
    }
}
