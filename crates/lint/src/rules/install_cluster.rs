//! The install configs of one cluster, against each other.

use std::net::Ipv4Addr;

use seedbed_source::{Rule, Severity};

use super::install::{CONFIGS, INTERFACE, split_server_url};
use super::install_network::static_address;
use super::{Check, Findings, install_config};
use crate::cluster::Cluster;
use crate::object::{Kind, Object};

pub(super) const CHECKS: &[Check] = &[JOIN_TOKEN_MISMATCH, JOIN_TO_OTHER_ADDRESS, DUPLICATE_NODE];

/// The config that creates this node's cluster: the one with its VIP, or else the only one.
fn founder<'a>(config: &'a Object, cluster: &Cluster<'a>) -> Option<&'a Object> {
    if !config.get("install.mode").is("join") {
        return Some(config).filter(|config| config.get("install.mode").is("create"));
    }
    let (host, _) = split_server_url(config.get("server_url").text().unwrap_or_default());
    let by_address = founders(cluster).find(|founder| founder.get("install.vip").is(host));
    by_address.or_else(|| only_founder(cluster).filter(|founder| !joins_elsewhere(config, founder)))
}

fn founders<'a>(cluster: &Cluster<'a>) -> impl Iterator<Item = &'a Object> {
    let all = cluster.all(Kind::InstallConfig).iter().copied();
    all.filter(|config| config.get("install.mode").is("create"))
}

fn only_founder<'a>(cluster: &Cluster<'a>) -> Option<&'a Object> {
    let mut founders = founders(cluster);
    founders.next().filter(|_| founders.next().is_none())
}

fn joins_elsewhere(config: &Object, founder: &Object) -> bool {
    let (host, _) = split_server_url(config.get("server_url").text().unwrap_or_default());
    let addresses =
        host.parse::<Ipv4Addr>().ok().zip(founder.get("install.vip").parse::<Ipv4Addr>());
    addresses.is_some_and(|(host, vip)| host != vip)
}

const JOIN_TOKEN_MISMATCH: Check = Check {
    rule: Rule {
        name: "join-token-mismatch",
        severity: Severity::Error,
        explanation: "Finds a node that joins with another token than its cluster was created \
            with.\n\n\
            It installs, and then retries for ever with a misleading 502 error.",
        bad: concat!(
            install_config!(""),
            install_config!(join "https://10.0.0.10:443", "another-phrase", "node-2")
        ),
        good: concat!(
            install_config!(""),
            install_config!(join "https://10.0.0.10:443", "a-long-random-phrase", "node-2")
        ),
    },
    kinds: CONFIGS,
    run: join_token_mismatch,
};

fn join_token_mismatch(config: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let Some(founder) = founder(config, cluster) else { return };
    let (ours, theirs) = (config.get("token"), founder.get("token"));
    if ours.text().zip(theirs.text()).is_some_and(|(ours, theirs)| ours != theirs) {
        out.at(ours.span, "this token is not the one that the cluster is created with")
            .related(theirs.span, "the cluster's token")
            .note("the node installs and never joins; its log shows only a 502 error")
            .help("use the same token in every node's config");
    }
}

const JOIN_TO_OTHER_ADDRESS: Check = Check {
    rule: Rule {
        name: "join-to-other-address",
        severity: Severity::Warning,
        explanation: "Finds a node that joins an address other than the VIP of the only cluster \
            that the files create.\n\n\
            Unless it is meant for another cluster, it waits for ever.",
        bad: concat!(
            install_config!(""),
            install_config!(join "https://10.0.0.11:443", "a-long-random-phrase", "node-2")
        ),
        good: concat!(
            install_config!(""),
            install_config!(join "https://10.0.0.10:443", "a-long-random-phrase", "node-2")
        ),
    },
    kinds: CONFIGS,
    run: join_to_other_address,
};

fn join_to_other_address(config: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    if config.get("install.mode").is("join")
        && let Some(founder) = only_founder(cluster).filter(|it| joins_elsewhere(config, it))
    {
        let vip = founder.get("install.vip");
        out.at(config.get("server_url").span, "this is not the cluster's VIP")
            .related(vip.span, "the VIP")
            .note("unless another cluster answers there, the node never joins")
            .help(format!("write `https://{}:443`", vip.text().unwrap_or_default()));
    }
}

const DUPLICATE_NODE: Check = Check {
    rule: Rule {
        name: "duplicate-node",
        severity: Severity::Error,
        explanation: "Finds two nodes of a cluster with one host name or one static address, or \
            a node that has the VIP as its own.\n\n\
            The later node cannot join.",
        bad: concat!(
            install_config!(""),
            install_config!(join "https://10.0.0.10:443", "a-long-random-phrase", "node-1")
        ),
        good: concat!(
            install_config!(""),
            install_config!(join "https://10.0.0.10:443", "a-long-random-phrase", "node-2")
        ),
    },
    kinds: CONFIGS,
    run: duplicate_node,
};

fn duplicate_node(config: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let server = |config: &'_ Object| {
        config.get("server_url").text().map(|url| split_server_url(url).0.to_owned())
    };
    let home = founder(config, cluster);
    let is_peer = |other: &&Object| match (home, founder(other, cluster)) {
        (Some(ours), Some(theirs)) => ours.is_same(theirs),
        _ => server(config).is_some() && server(config) == server(other),
    };
    let (name, ip) = (config.get("os.hostname"), config.get(INTERFACE).key("ip"));
    let namesakes = cluster
        .before(config)
        .filter(|it| name.text().is_some_and(|n| it.get("os.hostname").is(n)));
    if let Some(other) = namesakes.into_iter().find(is_peer) {
        out.at(name.span, format!("two nodes are named {}", name.describe()))
            .related(other.get("os.hostname").span, "the other")
            .note("the cluster refuses the second node")
            .help("give each node its own host name");
    }
    let Some(address) = static_address(config) else { return };
    let twin =
        cluster.before(config).filter(|it| static_address(it) == Some(address)).find(is_peer);
    let twin = twin.map(|other| (other.get(INTERFACE).key("ip"), "another node's address"));
    let vip =
        home.filter(|home| !home.is_same(config)).map(|home| (home.get("install.vip"), "the VIP"));
    if let Some((theirs, what)) = twin.or(vip.filter(|(vip, _)| vip.parse() == Some(address))) {
        out.at(ip.span, format!("{address} is {what}"))
            .related(theirs.span, "given here")
            .note("two owners of one address take each other's traffic")
            .help("give each node its own address");
    }
}
