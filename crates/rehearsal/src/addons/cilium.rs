//! Cilium 1.19's load balancer: the operator gives out addresses, and each agent announces them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ipnet::{Ipv4AddrRange, Ipv4Net};
use serde_json::{Value, json};

use super::Pod;
use super::backend::SERVICES;
use crate::json::Lenient;
use crate::kubernetes::View;

const POOLS: &str = "/apis/cilium.io/v2/ciliumloadbalancerippools";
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
