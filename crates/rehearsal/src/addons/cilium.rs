//! Cilium 1.19's load balancer: the operator gives out addresses, and each agent announces them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ipnet::{Ipv4AddrRange, Ipv4Net};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::Pod;
use super::backend::{SERVICES, endpoint};
use crate::json::Lenient;
use crate::kubernetes::{Api, Cache, View};
use crate::machine::Machine;
use crate::net::bgp;

const POOLS: &str = "/apis/cilium.io/v2/ciliumloadbalancerippools";
const CLUSTER_CONFIGS: &str = "/apis/cilium.io/v2/ciliumbgpclusterconfigs";
const PEER_CONFIGS: &str = "/apis/cilium.io/v2/ciliumbgppeerconfigs";
const ADVERTISEMENTS: &str = "/apis/cilium.io/v2/ciliumbgpadvertisements";
const CONFIG: &str =
    "/api/v1/namespaces/kube-system/configmaps?fieldSelector=metadata.name%3Dcilium-config";
const ADDRESS: &str = "/status/loadBalancer/ingress/0/ip";

pub(super) async fn operator(pod: Pod) -> Result<()> {
    pod.control(async |view: &View| {
        let services = balanced(view).await?;
        let mut taken: BTreeSet<Ipv4Addr> =
            services.iter().filter_map(|it| it.text(ADDRESS).parse().ok()).collect();
        let mut outcome = Ok(());
        for service in services.iter().filter(|it| it.text(ADDRESS).is_empty()) {
            match allocate(service, &view.list(POOLS).await?, &taken) {
                Ok(address) => {
                    taken.insert(address);
                    let status = json!({"loadBalancer": {"ingress": [{"ip": address}]}});
                    pod.set_status(SERVICES, service, status).await?;
                }
                Err(cause) => outcome = Err(cause.context(format!("Service {}", service.name()))),
            }
        }
        outcome
    })
    .await
}

/// What one node tells its peer.
#[derive(Clone, PartialEq)]
struct Session {
    instance: Value,
    services: Vec<Arc<Value>>,
}

/// Runs for ever, on each node.
pub(crate) async fn agent(api: &Api, machine: &Machine) {
    let cache = Cache::new(api.clone());
    cache.run_with(&machine.console, session, async |it| announce(&cache, machine, it).await).await;
}

async fn session(view: &View) -> Result<Option<Session>> {
    // Until the cluster is up there is nothing to complain of.
    let config = view.list(CONFIG).await.unwrap_or_default();
    if config.iter().all(|it| it.text("/data/enable-bgp-control-plane") != "true") {
        return Ok(None);
    }
    let Some(cluster) = view.list(CLUSTER_CONFIGS).await?.pop() else { return Ok(None) };
    ensure!(cluster.at("/spec/nodeSelector").is_null(), "a BGP node selector is not played");
    let instance = cluster.at("/spec/bgpInstances/0").clone();
    let peer = view.get(PEER_CONFIGS, "", instance.text("/peers/0/peerConfigRef/name")).await?;
    let peer = peer.unwrap_or_default();
    let mut chosen = view.list(ADVERTISEMENTS).await?;
    chosen.retain(|it| {
        selects(peer.at("/spec/families/0/advertisements"), it.at("/metadata/labels"))
    });
    let is_advertised = |service: &Value| {
        chosen.iter().flat_map(|it| it.items("/spec/advertisements")).any(|it| {
            it.texts("/service/addresses").any(|kind| kind == "LoadBalancerIP")
                && selects(&it["selector"], &labels(service))
        })
    };
    let mut services = balanced(view).await?;
    services.retain(|service| !service.text(ADDRESS).is_empty() && is_advertised(service));
    Ok(Some(Session { instance, services }))
}

async fn announce(cache: &Cache, machine: &Machine, session: Session) -> Result<()> {
    let (host, mut addresses, mut forwarders) = (&machine.ports.host, Vec::new(), JoinSet::new());
    for service in session.services {
        let address: Ipv4Addr = service.text(ADDRESS).parse()?;
        host.add_address(host.link("lo").await?, address.into()).await?;
        addresses.push(address);
        for port in service.items("/spec/ports") {
            let listener = TcpListener::bind(format!("{address}:{}", port["port"])).await?;
            forwarders.spawn(forward(listener, cache.clone(), service.clone()));
        }
    }
    let (instance, peer) = (&session.instance, session.instance.at("/peers/0"));
    let number = |value: &Value| u32::try_from(value.as_u64().unwrap_or_default());
    let (own, theirs) = (number(&instance["localASN"])?, number(&peer["peerASN"])?);
    bgp::peer(host, peer.text("/peerAddress").parse()?, own, theirs, &addresses).await
}

async fn forward(listener: TcpListener, cache: Cache, service: Arc<Value>) {
    while let Ok((mut caller, _)) = listener.accept().await {
        let Ok(backend) = endpoint(&cache.view(), service.namespace(), service.name()).await else {
            continue;
        };
        tokio::spawn(async move {
            tokio::io::copy_bidirectional(&mut caller, &mut TcpStream::connect(backend).await?)
                .await
        });
    }
}

async fn balanced(view: &View) -> Result<Vec<Arc<Value>>> {
    let mut services = view.list(SERVICES).await?;
    services.retain(|service| service.text("/spec/type") == "LoadBalancer");
    Ok(services)
}

fn allocate(service: &Value, pools: &[Arc<Value>], taken: &BTreeSet<Ipv4Addr>) -> Result<Ipv4Addr> {
    let is_for_it = |pool: &&Arc<Value>| {
        pool.pointer("/spec/serviceSelector")
            .is_none_or(|selector| selects(selector, &labels(service)))
    };
    let blocks = pools.iter().filter(is_for_it).flat_map(|pool| pool.items("/spec/blocks"));
    let ranges = blocks.filter_map(|block| match block.text("/cidr").parse::<Ipv4Net>() {
        Ok(subnet) => Some(Ipv4AddrRange::new(subnet.network(), subnet.broadcast())),
        Err(_) => Some(Ipv4AddrRange::new(
            block.text("/start").parse().ok()?,
            block.text("/stop").parse().ok()?,
        )),
    });
    let mut addresses = ranges.flatten();
    match service.annotation("lbipam.cilium.io/ips") {
        "" => addresses
            .find(|it| !taken.contains(it))
            .context("no enabled pool that matches has a free address"),
        wanted => {
            let wanted = wanted.parse()?;
            ensure!(addresses.any(|it| it == wanted), "no pool that matches contains {wanted}");
            ensure!(!taken.contains(&wanted), "{wanted} is already allocated to another service");
            Ok(wanted)
        }
    }
}

/// With the two that Cilium adds.
fn labels(service: &Value) -> Value {
    let mut labels = service.at("/metadata/labels").clone();
    labels["io.kubernetes.service.namespace"] = service.namespace().into();
    labels["io.kubernetes.service.name"] = service.name().into();
    labels
}

/// A selector that is absent selects nothing.
fn selects(selector: &Value, labels: &Value) -> bool {
    let meets = |rule: &Value| {
        let value = &labels[rule.text("/key")];
        match rule.text("/operator") {
            "In" => rule.items("/values").contains(value),
            "NotIn" => !rule.items("/values").contains(value),
            "Exists" => !value.is_null(),
            _ => value.is_null(),
        }
    };
    selector.is_object()
        && selector["matchLabels"]
            .as_object()
            .into_iter()
            .flatten()
            .all(|(key, value)| labels[key] == *value)
        && selector.items("/matchExpressions").iter().all(meets)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_comes_only_from_a_pool_that_selects_the_service() {
        let pool = |address, selector: Option<Value>| {
            let mut pool = json!({"spec": {"blocks": [{"start": address, "stop": address}]}});
            if let Some(selector) = selector {
                pool["spec"]["serviceSelector"] = selector;
            }
            Arc::new(pool)
        };
        let own = json!({"matchLabels": {"io.kubernetes.service.namespace": "a"}});
        let pools = [pool("10.0.0.1", Some(own)), pool("10.0.0.2", None)];
        let given = |namespace, wanted, taken: &[Ipv4Addr]| {
            let service = json!({"metadata": {"namespace": namespace, "annotations": {"lbipam.cilium.io/ips": wanted}}});
            allocate(&service, &pools, &taken.iter().copied().collect())
                .ok()
                .map(|it| it.octets()[3])
        };
        assert_eq!(given("a", "10.0.0.1", &[]), Some(1));
        assert_eq!(given("b", "10.0.0.1", &[]), None);
        assert_eq!(given("b", "", &[]), Some(2));
        assert_eq!(given("b", "", &[Ipv4Addr::new(10, 0, 0, 2)]), None);
    }
}
