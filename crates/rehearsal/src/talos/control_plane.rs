//! A control-plane node: founds or joins etcd, runs the API server and, as leader, the rest.

use std::future;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::time::sleep;
use url::Url;

use super::config::authority;
use super::etcd::Etcd;
use super::{Install, Node, Standing, network};
use crate::json::Lenient;
use crate::kubernetes::servers::{ControlPlane, Membership, administrator, until_ready};
use crate::kubernetes::{Api, workloads};
use crate::record::locked;
use crate::{addons, argocd};

const RETRY: Duration = Duration::from_millis(200);

/// Returns only if a server stops.
pub(super) async fn run(
    node: &Node,
    install: &Install,
    name: &str,
    address: Ipv4Addr,
) -> Result<()> {
    let (machine, config) = (&node.machine, node.config());
    let etcd = Etcd::new(&config).context("cluster.etcd.ca")?;
    let peers = || machine.world.discovery.peers(&config, address);
    let membership = join(&etcd, install, name, address, peers).await;

    let mut hosts: Vec<_> = config.cluster.texts("/apiServer/certSANs").map(String::from).collect();
    hosts.extend(Url::parse(config.endpoint())?.host_str().map(String::from));
    hosts.extend(network::vips(&machine.hardware, &config)?.iter().map(|(_, vip)| vip.to_string()));
    let accounts = config.cluster.decoded("/serviceAccount/key");
    let servers = ControlPlane {
        machine,
        name,
        address,
        etcd: &authority(config.cluster.at("/etcd/ca"))?,
        kubernetes: &authority(&config.cluster["ca"])?,
        service_accounts: (&accounts, &accounts),
        hosts,
        service_subnet: config
            .cluster
            .texts("/network/serviceSubnets")
            .next()
            .unwrap_or("10.96.0.0/12"),
        secretbox_key: config.cluster.text("/secretboxEncryptionSecret"),
    };
    let api = administrator(servers.kubernetes, ControlPlane::LOCAL)?;
    let kubernetes = async {
        // A learner serves nothing.
        let mut votes = !membership.joins;
        while !votes {
            sleep(RETRY).await;
            for peer in peers() {
                votes = votes || etcd.promote(peer, address).await.is_ok();
            }
        }
        while etcd.members(Ipv4Addr::LOCALHOST).await.is_err() {
            sleep(RETRY).await;
        }
        machine.console.say("etcd is running");
        until_needed(&etcd).await?;
        tokio::try_join!(servers.run_api_server(), lead(node, &etcd, &api)).map(drop)
    };
    let mut standing = node.standing.subscribe();
    let serving = async { tokio::try_join!(servers.run_etcd(&membership), kubernetes).map(drop) };
    let stopped = tokio::select! {
        stopped = serving => stopped,
        _ = standing.wait_for(|now| *now == Standing::Gone) => Ok(()),
    };
    if *standing.borrow() == Standing::Staying {
        return stopped;
    }
    for (_, vip) in network::vips(&machine.hardware, &node.config())? {
        machine.ports.release_vip(vip).await?;
    }
    future::pending().await
}

/// An API server takes hundreds of megabytes, so a node runs none until it leads or is called.
async fn until_needed(etcd: &Etcd) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, 6443)).await?;
    tokio::select! {
        () = until_leader_is(etcd, true) => {}
        _ = listener.accept() => {}
    }
    Ok(())
}

async fn until_leader_is(etcd: &Etcd, wanted: bool) {
    while etcd.is_leader().await.ok() != Some(wanted) {
        sleep(Duration::from_millis(500)).await;
    }
}

/// Waits for a bootstrap on this node, or for a peer that takes it in.
async fn join(
    etcd: &Etcd,
    install: &Install,
    name: &str,
    address: Ipv4Addr,
    peers: impl Fn() -> Vec<Ipv4Addr>,
) -> Membership {
    loop {
        if let Some(membership) = locked(&install.membership).clone() {
            return membership;
        }
        for peer in peers() {
            if let Ok(joined) = etcd.join(peer, name, address).await {
                return locked(&install.membership).get_or_insert(joined).clone();
            }
        }
        sleep(RETRY).await;
    }
}

/// Holds the VIPs and runs the cluster's controllers whenever this node leads etcd.
async fn lead(node: &Node, etcd: &Etcd, api: &Api) -> Result<()> {
    let machine = &node.machine;
    until_ready(api).await;
    machine.console.say("kube-apiserver is running");
    loop {
        until_leader_is(etcd, true).await;
        let vips = network::vips(&machine.hardware, &node.config())?;
        for &(port, vip) in &vips {
            machine.ports.hold_vip(port, vip).await?;
        }
        let console =
            machine.world.record.console(&machine.world.discovery.cluster(&node.config()));
        tokio::select! {
            () = until_leader_is(etcd, false) => {}
            () = workloads::control(api, || node.config().provides(), &console) => {}
            () = define_accounts(node, api) => {}
            () = addons::run(api, machine, &console) => {}
            () = argocd::run(api, machine) => {}
        }
        for (_, vip) in vips {
            machine.ports.release_vip(vip).await?;
        }
    }
}

/// Installs Talos's own kind of `ServiceAccount` once the config turns it on. Never returns.
async fn define_accounts(node: &Node, api: &Api) {
    while *node.config().machine.at("/features/kubernetesTalosAPIAccess/enabled") != true
        || addons::install_definitions(api, &node.machine, "talos").await.is_err()
    {
        sleep(Duration::from_secs(1)).await;
    }
    std::future::pending::<()>().await;
}
