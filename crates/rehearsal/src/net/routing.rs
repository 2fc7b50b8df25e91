//! A host's routes, and a firewall made of routing rules, which need no kernel module.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use ipnet::Ipv4Net;
use rtnetlink::packet_route::route::RouteScope;
use rtnetlink::packet_route::rule::{RuleAction, RuleAttribute, RulePortRange};
use rtnetlink::{IpVersion, RouteMessageBuilder};

use super::{Host, Link};

const MAIN_TABLE: u32 = 254;
/// Two ranges of priorities, taken in turn, so that no packet meets a half-made firewall.
const BANKS: [u32; 2] = [1, 16_001];
const BANK_SIZE: u32 = 16_000;

/// What happens to packets that arrive on a link for some other host.
pub(crate) struct Passage {
    pub link: String,
    pub to: Ipv4Net,
    pub service: Option<Service>,
    pub is_open: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Service {
    Tcp(u16),
    Udp(u16),
}

impl Host {
    /// Routes a subnet by a gateway, or no longer.
    pub(crate) async fn route_by(&self, subnet: Ipv4Net, gateway: Option<Ipv4Addr>) -> Result<()> {
        let Some(gateway) = gateway else {
            // It fails only if there was none.
            let _ = self.netlink.route().del(route(subnet).build()).execute().await;
            return Ok(());
        };
        let request = self.netlink.route().add(route(subnet).gateway(gateway).build());
        request.replace().execute().await.with_context(|| format!("cannot route by {gateway}"))
    }

    /// Reaches a subnet directly, without an address in it.
    pub(crate) async fn route_on(&self, subnet: Ipv4Net, link: Link) -> Result<()> {
        let route = route(subnet).output_interface(link.0).scope(RouteScope::Link);
        Ok(self.netlink.route().add(route.build()).replace().execute().await?)
    }

    /// Replaces the rules for forwarding. The first that fits a packet decides.
    pub(crate) async fn filter(&self, passages: &[Passage]) -> Result<()> {
        let rules: Vec<_> = self.netlink.rule().get(IpVersion::V4).execute().try_collect().await?;
        let old = rules.into_iter().filter_map(|rule| {
            let priority = rule.attributes.iter().find_map(|attribute| match attribute {
                RuleAttribute::Priority(priority) => Some(*priority),
                _ => None,
            })?;
            (BANKS[0]..BANKS[1] + BANK_SIZE).contains(&priority).then_some((priority, rule))
        });
        let old: Vec<_> = old.collect();
        let bank = BANKS[usize::from(old.iter().any(|(priority, _)| *priority < BANKS[1]))];
        for (passage, priority) in passages.iter().zip(bank..bank + BANK_SIZE) {
            let rule = self.netlink.rule().add().v4().priority(priority);
            let mut rule = rule.input_interface(&passage.link);
            if passage.to.prefix_len() > 0 {
                rule = rule.destination_prefix(passage.to.network(), passage.to.prefix_len());
            }
            rule = if passage.is_open {
                rule.action(RuleAction::ToTable).table_id(MAIN_TABLE)
            } else {
                rule.action(RuleAction::Prohibit)
            };
            if let Some(service) = passage.service {
                let (protocol, port) = match service {
                    Service::Tcp(port) => (6, port),
                    Service::Udp(port) => (17, port),
                };
                rule.message_mut().attributes.extend([
                    RuleAttribute::IpProtocol(protocol.into()),
                    RuleAttribute::DestinationPortRange(RulePortRange { start: port, end: port }),
                ]);
            }
            rule.execute().await.context("cannot add a routing rule")?;
        }
        for (_, rule) in old {
            self.netlink.rule().del(rule).execute().await.context("cannot drop a routing rule")?;
        }
        Ok(())
    }
}

fn route(subnet: Ipv4Net) -> RouteMessageBuilder<Ipv4Addr> {
    RouteMessageBuilder::<Ipv4Addr>::new().destination_prefix(subnet.network(), subnet.prefix_len())
}
