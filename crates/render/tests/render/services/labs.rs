//! Labs that ask for some of the services and not others.

use std::collections::BTreeSet;

use seedbed_testkit::need;
use serde_json::json;

use super::crossplane::{Crossplane, manifest};
use super::{BACKUP, CORE, EXTERNAL_DNS, LOAD_BALANCER, PLATFORM, SERVICES, homelab, only, text};
use crate::support::{Rendered, edited, example};

#[test]
fn each_feature_renders_alone() {
    let crossplane = need!(Crossplane::new());
    let service = |names: &str| format!("  services: [{names}]\n");
    for (lines, present, absent) in [
        (service("istio"), "ztunnel", "gateway"),
        (service("zitadel"), "zitadel", "sign-in"),
        (service("openbao"), "vault-secrets-operator", "openbao-route"),
        (service("observability"), "local-path-provisioner", "grafana-namespace"),
        (EXTERNAL_DNS.to_owned(), "external-dns", "gateway-api"),
        (LOAD_BALANCER.to_owned(), "argocd-route", "ztunnel"),
        (service("zitadel") + LOAD_BALANCER, "sign-in", "openbao-sign-in"),
        (service("openbao") + LOAD_BALANCER, "openbao-route", "sign-in"),
    ] {
        let edits = [(LOAD_BALANCER, ""), (EXTERNAL_DNS, ""), (BACKUP, ""), (SERVICES, &*lines)];
        let lab = Rendered::built(&edited("homelab", &edits));
        let paths =
            [CORE, PLATFORM].into_iter().filter(|path| lab.repository.files.contains_key(*path));
        let children = paths.flat_map(|path| crossplane.children(&only(&lab, path))).collect();
        crossplane.judge(&children);
        assert!(children.contains_key(present) && !children.contains_key(absent), "{lines}");
        let signs_in = lab.text("infrastructure/charts/argocd.yaml").contains("oidc.config");
        assert_eq!(signs_in, children.contains_key("sign-in"), "{lines}");
    }
}

#[test]
fn the_gateway_has_a_route_and_a_certificate_for_each_name() {
    let (crossplane, lab) = (need!(Crossplane::new()), homelab());
    let children = crossplane.children(&only(&lab, PLATFORM));
    let grafana = only(&lab, "clusters/platform/apps/observability/route.yaml");
    let objects = children.values().filter_map(manifest).chain([&grafana]);
    let routes = objects.filter(|object| object["kind"] == "HTTPRoute");
    let hosts: BTreeSet<_> = routes.map(|route| text(&route["spec"]["hostnames"][0])).collect();

    let core = crossplane.children(&only(&lab, CORE));
    let certificate = manifest(&core["gateway-certificate"]).expect("it is an Object");
    let certified = certificate["spec"]["dnsNames"].as_array().expect("it has names");
    assert_eq!(hosts, certified.iter().skip(1).map(text).collect());
    assert_eq!(hosts.len(), 4);
    // Whatever the API server would add, Argo CD would show as drift.
    assert_eq!(crossplane.admit(&grafana)["spec"], grafana["spec"]);
}

#[test]
fn the_gateway_takes_the_first_address_and_services_the_rest() {
    for (range, rest) in [
        ("10.10.50.8-10.10.50.9", json!([{ "start": "10.10.50.9", "stop": "10.10.50.9" }])),
        ("10.10.50.8-10.10.50.8", json!(null)),
    ] {
        let balancer = format!("asn: 65001, peerAsn: 64512, range: {range}");
        let lab = Rendered::fresh(&edited("homelab", &[("asn: 65001", &balancer)]));
        let spec = &only(&lab, CORE)["spec"];
        assert_eq!(spec["gateway"]["address"], "10.10.50.8");
        assert_eq!(spec["loadBalancer"]["addresses"], rest);
        assert_eq!(spec["loadBalancer"]["peer"], json!({ "address": "10.10.30.1", "asn": 64512 }));
    }
}

#[test]
fn a_tenants_services_are_rendered_together_with_its_cluster() {
    for lab in [Rendered::fresh(&example("homelab")), homelab()] {
        let has = |file| lab.repository.files.contains_key(&format!("clusters/dev/{file}.yaml"));
        assert_eq!(has("core"), has("cluster"));
    }
}

#[test]
fn a_hand_written_file_that_names_no_wave_comes_after_the_generated_ones() {
    let lab = homelab();
    let wave = |path| {
        let annotations = &only(&lab, path)["metadata"]["annotations"];
        text(&annotations["argocd.argoproj.io/sync-wave"]).parse::<i8>().expect("it is a number")
    };
    for paths in [[CORE, PLATFORM], ["clusters/dev/cluster.yaml", "clusters/dev/core.yaml"]] {
        let [first, second] = paths.map(wave);
        assert!(first < second && second < 0, "{paths:?}");
    }
}

#[test]
fn both_providers_look_again_within_a_minute() {
    let lab = homelab();
    for provider in ["helm", "kubernetes"] {
        let config = &lab.documents(&format!("infrastructure/crossplane/provider-{provider}.yaml"));
        let pod = &config[0]["spec"]["deploymentTemplate"]["spec"]["template"]["spec"];
        assert_eq!(pod["containers"][0]["args"], json!(["--poll=1m"]), "{provider}");
    }
}

#[test]
fn the_minimal_lab_has_no_services() {
    let lab = Rendered::built(&example("minimal"));
    assert_eq!(lab.repository.under("packages").count(), 0);
    assert!(!lab.repository.files.contains_key(CORE));
    assert!(seedbed_render::provided::secrets(&lab.lab).is_empty());
}
