//! The services of the platform and of its tenants, as resources of `packages/platform/`.

mod observability;
mod package;

use seedbed_model::{AddressRange, Chart, Lab, LoadBalancer, Lock, Platform, Service};
use serde_json::{Map, Value, json};

use crate::argocd::PLATFORM;
use crate::manifest::Manifest;
use crate::provided::Secret;
use crate::talos::Image;
use crate::{Repository, charts, crossplane, entrance};

/// The order of a cluster's own files. All come before wave 0, or a hand-written Database that
/// names no wave would wait for ever for the operator that it holds up.
#[derive(Clone, Copy)]
pub(crate) enum Wave {
    Cluster = -3,
    Core,
    Platform,
}

pub(crate) fn render(lab: &Lab, lock: &Lock, platform: &Platform, repository: &mut Repository) {
    package::render(repository);
    repository.add_yaml(
        "clusters/platform/core.yaml",
        "What the platform's other services stand on: storage, certificates, databases and the network.",
        [platform_core(lab, platform)],
    );
    if let Some(services) = platform_services(lab, platform) {
        repository.add_yaml(
            "clusters/platform/platform.yaml",
            "Identity, secrets, routes and backups.",
            [services],
        );
    }
    if platform.runs(Service::Observability) {
        observability::render(lab, repository);
    }
    for tenant in &lab.tenants {
        let (name, mesh) = (tenant.name.as_str(), *tenant.mesh);
        let path = format!("clusters/{name}/core.yaml");
        // It waits with its cluster, or Argo CD would wait on it in a commit that makes no cluster.
        if let Err(awaits) = Image::tenant(platform, tenant).class(lock) {
            repository.defer(path, awaits);
            continue;
        }
        let spec = json!({ "cluster": name, "mesh": mesh.then_some(true) });
        let core = resource("CoreServices", name, Wave::Core as i8, spec);
        repository.add_yaml(
            path,
            "What this cluster's apps stand on: storage, cert-manager and CloudNativePG.",
            [with_overrides(lab, &core, &package::CORE_CHARTS)],
        );
    }
}

/// A cluster could make the first two, but its snapshots are of no use if they are lost with it.
pub(crate) fn provided(lab: &Lab) -> Vec<Secret> {
    let Some(platform) = &lab.platform else { return Vec::new() };
    let signs_updates = platform.external_dns.as_ref().is_some_and(|dns| dns.tsig_key.is_some());
    let secrets = [
        platform.runs(Service::Zitadel).then(|| Secret {
            namespace: "zitadel",
            name: "zitadel-keys",
            keys: vec![
                ("masterkey", "exactly 32 random letters and digits, which can never be changed"),
                (
                    "admin-password",
                    "the admin's first password: 8 to 70 characters, with both cases, a digit and a symbol",
                ),
            ],
        }),
        platform.runs(Service::OpenBao).then(|| Secret {
            namespace: "openbao",
            name: "openbao-unseal",
            keys: vec![("key", "64 random hexadecimal digits, without which no snapshot can be read")],
        }),
        signs_updates.then(|| Secret {
            namespace: "external-dns",
            name: "tsig",
            keys: vec![("secret", "the DNS server's TSIG key, in base64")],
        }),
    ];
    secrets.into_iter().flatten().collect()
}

/// How much the pods of a namespace may do.
#[derive(Clone, Copy)]
pub(crate) enum PodSecurity {
    Baseline,
    Privileged,
}

/// An `Application` that installs a chart on the platform, with the user's values over `ours`.
pub(crate) fn application(
    lab: &Lab,
    chart: Chart,
    security: PodSecurity,
    wave: i8,
    ours: Value,
) -> Value {
    let source = charts::source(lab, chart);
    let spec = json!({
        "cluster": PLATFORM,
        "namespace": source.namespace,
        "podSecurity": match security {
            PodSecurity::Baseline => "baseline",
            PodSecurity::Privileged => "privileged",
        },
        "chart": { "repository": source.repository, "name": source.name, "version": source.version },
    });
    let mut application = json!(resource("Application", &chart.to_string(), wave, spec));
    application["spec"]["values"] = charts::values(lab, chart, ours);
    application
}

fn platform_core(lab: &Lab, platform: &Platform) -> Value {
    // X.509 allows a common name 64 characters.
    let common_name = format!("{:.56} root CA", lab.name.as_str());
    let spec = json!({
        "cluster": PLATFORM,
        "domain": lab.domain.as_str(),
        "authority": { "commonName": common_name },
        "loadBalancer": platform.load_balancer.as_ref().map(|balancer| bgp(lab, platform, balancer)),
        "gateway": entrance::address(lab)
            .map(|address| json!({ "address": address, "names": entrance::names(lab) })),
        "mesh": platform.runs(Service::Istio).then_some(true),
        "externalDns": platform.external_dns.as_ref().map(|dns| json!({
            "host": dns.rfc2136.host.as_str(),
            "port": dns.rfc2136.port,
            "tsigKey": dns.tsig_key.as_ref().map(|key| key.as_str()),
        })),
    });
    with_overrides(
        lab,
        &resource("CoreServices", PLATFORM, Wave::Core as i8, spec),
        &package::CORE_CHARTS,
    )
}

fn bgp(lab: &Lab, platform: &Platform, balancer: &LoadBalancer) -> Value {
    let routers = lab.router.as_ref().and_then(|router| router.asn);
    let peer_asn = balancer.peer_asn.or(routers).unwrap_or(balancer.asn);
    let gateway = entrance::address(lab).and_then(|address| AddressRange::new(address, address));
    let rest =
        balancer.addresses().zip(gateway).into_iter().flat_map(|(all, one)| all.without(one));
    let rest: Vec<_> =
        rest.map(|range| json!({ "start": range.first(), "stop": range.last() })).collect();
    json!({
        "asn": *balancer.asn,
        "peer": { "address": *platform.network.gateway, "asn": *peer_asn },
        "addresses": rest,
    })
}

fn platform_services(lab: &Lab, platform: &Platform) -> Option<Value> {
    let runs = |service| platform.runs(service).then_some(true);
    let (gateway, zitadel, openbao) =
        (entrance::address(lab), runs(Service::Zitadel), runs(Service::OpenBao));
    if gateway.is_none() && zitadel.is_none() && openbao.is_none() && lab.backup.is_none() {
        return None;
    }
    let spec = json!({
        "domain": lab.domain.as_str(),
        "gatewayAddress": gateway,
        "zitadel": zitadel,
        "openbao": openbao,
        "grafana": runs(Service::Observability),
        "backup": lab.backup.as_ref().map(|backup| json!({
            "server": backup.nfs.server.as_str(),
            "path": backup.nfs.path,
            "hour": *backup.hour,
            "retain": *backup.retain,
            "talosVersion": format!("v{}", platform.talos),
        })),
    });
    let services = resource("PlatformServices", PLATFORM, Wave::Platform as i8, spec);
    Some(with_overrides(lab, &services, &package::PLATFORM_CHARTS))
}

fn resource(kind: &'static str, name: &str, wave: i8, spec: Value) -> Manifest {
    Manifest::new(crossplane::PLATFORM.api_version, kind, name).wave(wave).protected().spec(spec)
}

/// Adds the user's changes to some charts. They go in last, to keep their nulls and empty lists.
fn with_overrides(lab: &Lab, resource: &Manifest, installed: &[Chart]) -> Value {
    let mut resource = json!(resource);
    for &chart in installed {
        let Some(changes) = charts::overridden(lab, chart) else { continue };
        let version =
            changes.version.map(|_| ("version", json!(charts::source(lab, chart).version)));
        let values = changes.values.as_ref().map(|values| ("values", json!(values.0)));
        let fields = version.into_iter().chain(values).map(|(key, value)| (key.to_owned(), value));
        resource["spec"]["charts"][chart.to_string()] = fields.collect::<Map<_, _>>().into();
    }
    resource
}
