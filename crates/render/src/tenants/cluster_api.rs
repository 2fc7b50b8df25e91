//! Cluster API, its providers, and what they must know of this lab.

use std::collections::BTreeMap;

use seedbed_model::{Chart, Lab, Lock, Platform, Provider, Vlan};
use serde_json::{Value, json};

use super::NAMESPACE;
use super::addresses::{self, TenantNetwork};
use crate::manifest::{Manifest, tidy};
use crate::services::{self, PodSecurity};
use crate::talos::Image;
use crate::{Repository, charts, harvester};

const FOLDER: &str = "clusters/platform/apps/capi";

pub(super) fn render(lab: &Lab, lock: &Lock, platform: &Platform, repository: &mut Repository) {
    let networks = addresses::networks(lab, lock);
    let on_harvester = lab.tenants.iter().any(|tenant| *tenant.provider == Provider::Harvester);
    repository.add_yaml(
        format!("{FOLDER}/operator.yaml"),
        "The operator that installs and upgrades Cluster API's providers.",
        [services::application(
            lab,
            Chart::ClusterApiOperator,
            PodSecurity::Baseline,
            0,
            json!({}),
        )],
    );
    repository.add_yaml(
        format!("{FOLDER}/providers.yaml"),
        "Cluster API, and its providers for Talos and for VMs.",
        providers(on_harvester),
    );
    repository.add_yaml(
        format!("{FOLDER}/namespace.yaml"),
        "Holds every tenant's Cluster API objects and keys. Deleting it deletes the clusters.",
        [Manifest::new("v1", "Namespace", NAMESPACE).protected()],
    );
    repository.add_yaml(
        format!("{}/config/cluster-api.yaml", harvester::FOLDER),
        "The account that Cluster API makes tenants' VMs as. To revoke its token, delete the Secret;\n\
         `seedbed up` hands over the next one.",
        super::account::manifests(on_harvester),
    );
    let path = format!("{FOLDER}/settings.yaml");
    match settings(lab, lock, platform, &networks) {
        Ok(settings) => repository.add_yaml(
            path,
            "What a TenantCluster can choose from, and what it gets for the fields that it leaves out.",
            [settings],
        ),
        Err(awaits) => repository.defer(path, awaits),
    }
    if on_harvester {
        let path = format!("{}/config/tenants.yaml", harvester::FOLDER);
        match &lock.ssh_key {
            Some(key) => repository.add_yaml(
                path,
                "What Cluster API's Harvester provider needs: a key pair, and addresses for nodes.",
                networks.iter().filter_map(ip_pool).chain([key_pair(key)]),
            ),
            None => repository.defer(path, "the lab's SSH key".to_owned()),
        }
    }
}

#[rustfmt::skip]
fn providers(on_harvester: bool) -> impl Iterator<Item = Manifest> {
    let always = [
        ("CoreProvider",           "cluster-api",         "v1.12.11", "capi-system"),
        ("BootstrapProvider",      "talos",               "v0.6.12",  "cabpt-system"),
        ("ControlPlaneProvider",   "talos",               "v0.5.12",  "cacppt-system"),
        ("InfrastructureProvider", "kubevirt",            "v0.11.2",  "capk-system"),
    ];
    let harvester =
        ("InfrastructureProvider", "harvester-harvester", "v0.10.1",  "caphv-system");
    always.into_iter().chain(on_harvester.then_some(harvester)).flat_map(provider)
}

fn provider((kind, name, version, namespace): (&'static str, &str, &str, &str)) -> [Manifest; 2] {
    let provider = Manifest::new("operator.cluster.x-k8s.io/v1alpha2", kind, name);
    [
        Manifest::new("v1", "Namespace", namespace).protected(),
        provider
            .namespace(namespace)
            .wave(1)
            .protected()
            .of_later_kind()
            .spec(json!({ "version": version })),
    ]
}

fn settings(
    lab: &Lab,
    lock: &Lock,
    platform: &Platform,
    networks: &[TenantNetwork<'_>],
) -> Result<Value, String> {
    // Oldest first, since a cluster that names no release takes the last that suits it.
    let used: BTreeMap<_, _> =
        lab.tenants.iter().map(|tenant| (Image::tenant(platform, tenant), tenant)).collect();
    let images = used.iter().map(|(image, tenant)| {
        Ok(json!({
            "name": image.name(),
            "provider": tenant.provider.to_string(),
            "talos": tenant.talos.unwrap_or(platform.talos).to_string(),
            "storageClass": image.class(lock)?,
            "installer": image.installer(),
        }))
    });
    let kubevirt = lab.tenants.iter().any(|tenant| *tenant.provider == Provider::KubeVirt);
    let cilium = charts::source(lab, Chart::Cilium);
    let config =
        Manifest::new("apiextensions.crossplane.io/v1beta1", "EnvironmentConfig", NAMESPACE);
    let mut settings = json!(config.protected());
    settings["data"] = json!({
        "provider": if kubevirt { Provider::KubeVirt } else { Provider::Harvester }.to_string(),
        "kubernetes": platform.kubernetes.to_string(),
        "domain": lab.domain.to_string(),
        "namespace": harvester::NAMESPACE,
        "images": images.collect::<Result<Vec<_>, String>>()?,
        "networks": networks.iter().map(network).collect::<Vec<_>>(),
        "cilium": {
            "chart": { "repository": cilium.repository, "name": cilium.name, "version": cilium.version },
            "values": charts::values(lab, Chart::Cilium, cilium_values()),
        },
    });
    Ok(settings)
}

fn network(tenants: &TenantNetwork<'_>) -> Value {
    let network = tenants.network;
    tidy(json!({
        "name": network.name.as_str(),
        "vlan": network.vlan.map(|vlan| Vlan::id(*vlan)),
        "subnet": *network.subnet,
        "netmask": network.subnet.netmask(),
        "gateway": *network.gateway,
        "dns": network.dns.iter().map(|server| **server).collect::<Vec<_>>(),
        "ntp": network.ntp.iter().map(|server| server.as_str()).collect::<Vec<_>>(),
        "mtu": *network.mtu,
        "dhcp": network.dhcp.map(|pool| json!({ "first": pool.first(), "last": pool.last() })),
        "ipPool": tenants.pool(),
        "vips": tenants.vips,
    }))
}

/// It leaves room for Istio, which a tenant may add at any time.
fn cilium_values() -> Value {
    let mut values = charts::cilium_values();
    values["cni"]["exclusive"] = false.into();
    values["socketLB"]["hostNamespaceOnly"] = true.into();
    values
}

fn ip_pool(tenants: &TenantNetwork<'_>) -> Option<Manifest> {
    let network = tenants.network;
    let ranges = tenants.runs().into_iter().map(|(first, last)| {
        json!({ "subnet": *network.subnet, "gateway": *network.gateway, "rangeStart": first, "rangeEnd": last })
    });
    let pool = Manifest::new("loadbalancer.harvesterhci.io/v1beta1", "IPPool", &tenants.pool()?);
    Some(pool.wave(harvester::Wave::Foundation as i8).protected().spec(json!({
        "ranges": ranges.collect::<Vec<_>>(),
        "selector": { "network": format!("{}/{}", harvester::NAMESPACE, network.name) },
    })))
}

fn key_pair(key: &str) -> Manifest {
    Manifest::new("harvesterhci.io/v1beta1", "KeyPair", NAMESPACE)
        .namespace(harvester::NAMESPACE)
        .wave(harvester::Wave::Foundation as i8)
        .spec(json!({ "publicKey": key }))
}
