//! The way in: the Gateway's address, and the names that lead to it.

use std::net::Ipv4Addr;

use seedbed_model::{Lab, Service};

/// The first address of the load balancer's range.
pub(crate) fn address(lab: &Lab) -> Option<Ipv4Addr> {
    Some(lab.platform.as_ref()?.load_balancer.as_ref()?.addresses()?.first())
}

/// The first label of each name that the Gateway serves.
pub(crate) fn names(lab: &Lab) -> Vec<&'static str> {
    let services = lab.platform.iter().flat_map(|platform| &platform.services);
    let names = services.filter_map(|service| match **service {
        Service::Zitadel => Some("auth"),
        Service::OpenBao => Some("vault"),
        Service::Observability => Some("grafana"),
        Service::Tinkerbell | Service::Istio => None,
    });
    ["argocd"].into_iter().chain(names).collect()
}
