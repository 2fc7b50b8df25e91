//! What the Compositions make, and in what order.

use std::collections::BTreeSet;

use seedbed_testkit::need;
use serde_json::{Value, json};

use super::crossplane::{Children, Crossplane, manifest, values};
use super::definitions::{application, database, resource};
use super::{CORE, EXTERNAL_DNS, PLATFORM, homelab, only, text};
use crate::support::{Rendered, edited};

#[test]
fn each_kind_applies_when_new_half_ready_and_ready_and_never_drops_a_child() {
    let (crossplane, lab) = (need!(Crossplane::new()), homelab());
    for written in [only(&lab, CORE), only(&lab, PLATFORM), application(), database()] {
        let (kind, resource) = (text(&written["kind"]), crossplane.admit(&written));
        let rounds = crossplane.rounds(&written);
        let all: Children = rounds.iter().flatten().map(|(n, c)| (n.clone(), c.clone())).collect();

        let (new, status) = crossplane.run(&resource, &Children::new(), |_| false);
        assert!(new.len() < all.len(), "a new {kind} made everything at once");
        assert_eq!(text(&status["waitingFor"]).split(", ").count(), new.len());
        assert_eq!(crossplane.run(&resource, &new, |_| false).0, new, "{kind} did not wait");

        let ready: Vec<_> = new.keys().step_by(2).map(String::as_str).collect();
        let (half_ready, status) = crossplane.run(&resource, &new, |name| ready.contains(&name));
        assert!(half_ready.len() > new.len() && status["waitingFor"] != "", "{kind}");

        assert_eq!(crossplane.run(&resource, &all, |_| true).1, json!({ "waitingFor": "" }));
        assert_eq!(crossplane.run(&resource, &all, |_| false).0, all, "{kind} dropped a child");
        for children in [&new, &half_ready, &all] {
            crossplane.judge(children);
        }
    }
}

#[test]
fn a_child_waits_for_what_it_needs() {
    let (crossplane, lab) = (need!(Crossplane::new()), homelab());
    let core: &[(&str, &[&str])] = &[
        ("cert-manager", &["self-signer", "authority", "issuer", "gateway-certificate", "gateway"]),
        ("gateway-api", &["istiod", "external-dns", "gateway", "gateway-redirect"]),
        ("istio-base", &["istiod", "istio-cni", "ztunnel", "gateway"]),
    ];
    let platform: &[(&str, &[&str])] = &[
        ("zitadel-database", &["zitadel", "sign-in", "openbao-sign-in"]),
        ("openbao", &["openbao-setup", "vault-secrets-operator", "openbao-snapshot"]),
        ("sign-in-binding-grafana", &["sign-in"]),
    ];
    for (path, needs) in [(CORE, core), (PLATFORM, platform)] {
        let resource = crossplane.admit(&only(&lab, path));
        let all = crossplane.children(&only(&lab, path));
        for (stuck, held) in needs {
            let mut made = all.clone();
            made.retain(|name, _| !held.contains(&name.as_str()));
            assert_eq!(made.len() + held.len(), all.len(), "one of {held:?} is no part");
            let (children, _) = crossplane.run(&resource, &made, |name| name != *stuck);
            assert!(children.keys().eq(made.keys()), "something did not wait for {stuck}");
        }
    }
}

#[test]
fn every_namespace_secret_and_account_is_made_before_it_is_named() {
    let crossplane = need!(Crossplane::new());
    let signed = "  externalDns: { rfc2136: 10.10.20.2, tsigKey: lab }\n";
    let lab = Rendered::built(&edited("homelab", &[(EXTERNAL_DNS, signed)]));
    let provided = seedbed_render::provided::secrets(&lab.lab);
    let provided = provided.iter().map(|one| format!("Secret {}/{}", one.namespace, one.name));
    let mut made: BTreeSet<String> = provided.collect();
    made.insert("Namespace /argocd".into());

    let mut checked = 0;
    for round in [CORE, PLATFORM].iter().flat_map(|path| crossplane.rounds(&only(&lab, path))) {
        for (name, child) in &round {
            for need in needs(child) {
                assert!(made.contains(&need), "{name} needs {need}, which nothing has made");
                checked += 1;
            }
        }
        made.extend(round.iter().flat_map(|(name, child)| makes(name, child)));
    }
    assert!(checked > 50, "only {checked} references were found");
}

fn needs(child: &Value) -> Vec<String> {
    let (namespace, body) = match manifest(child) {
        Some(object) => (&object["metadata"]["namespace"], object),
        None => (&child["spec"]["forProvider"]["namespace"], values(child)),
    };
    let Some(namespace) = namespace.as_str() else { return Vec::new() };
    let mut found = vec![format!("Namespace /{namespace}")];
    let mut pending = vec![body];
    while let Some(value) = pending.pop() {
        pending.extend(value.as_array().into_iter().flatten());
        for (key, inner) in value.as_object().into_iter().flatten() {
            pending.push(inner);
            let (kind, name) = match key.as_str() {
                "secretName" if body["kind"] == "Certificate" => continue,
                "secretName" | "masterkeySecretName" => ("Secret", inner),
                "secretKeyRef" => ("Secret", &inner["name"]),
                "certificateRefs" => ("Secret", &inner[0]["name"]),
                "configMap" => ("ConfigMap", &inner["name"]),
                "serviceAccountName" => ("ServiceAccount", inner),
                "roleRef" => ("Role", &inner["name"]),
                "issuerRef" if inner["kind"] == "Issuer" => ("Issuer", &inner["name"]),
                "issuerRef" => {
                    found.push(format!("ClusterIssuer /{}", text(&inner["name"])));
                    continue;
                }
                _ => continue,
            };
            found.push(format!("{kind} {namespace}/{}", text(name)));
        }
    }
    found
}

fn makes(name: &str, child: &Value) -> Vec<String> {
    let secret = |namespace: &Value, name: &str| format!("Secret {}/{name}", text(namespace));
    match (name, manifest(child)) {
        // What the chart's setup Job writes, and what ours does.
        ("zitadel", _) => vec!["Secret zitadel/iam-admin-pat".into()],
        ("sign-in", _) => vec!["Secret openbao/openbao-oidc".into()],
        (_, None) if child["kind"] == "Database" => {
            let spec = &child["spec"];
            vec![secret(&spec["namespace"], &format!("{}-app", text(&spec["name"])))]
        }
        (_, None) => Vec::new(),
        (_, Some(object)) => {
            let (namespace, name) =
                (&object["metadata"]["namespace"], text(&object["metadata"]["name"]));
            vec![match text(&object["kind"]) {
                "Certificate" => secret(namespace, text(&object["spec"]["secretName"])),
                _ if object["apiVersion"] == "talos.dev/v1alpha1" => secret(namespace, name),
                kind => format!("{kind} {}/{name}", namespace.as_str().unwrap_or_default()),
            }]
        }
    }
}

#[test]
fn nothing_that_holds_data_is_deleted_with_its_resource() {
    let (crossplane, lab) = (need!(Crossplane::new()), homelab());
    let resources = [only(&lab, CORE), only(&lab, PLATFORM), application(), database()];
    for (name, child) in resources.iter().flat_map(|resource| crossplane.children(resource)) {
        let kind = text(&manifest(&child).unwrap_or(&child)["kind"]);
        if ["Namespace", "Release", "Cluster", "Certificate"].contains(&kind) {
            let policies = &child["spec"]["managementPolicies"];
            assert_eq!(
                *policies,
                json!(["Observe", "Create", "Update", "LateInitialize"]),
                "{name}"
            );
        }
    }
}

#[test]
fn a_tenant_gets_its_services_through_its_own_provider_config() {
    let (crossplane, lab) = (need!(Crossplane::new()), homelab());
    let media = crossplane.children(&only(&lab, "clusters/media/core.yaml"));
    let releases = media.iter().filter(|(_, child)| child["kind"] == "Release");
    let releases: Vec<_> = releases.map(|(name, _)| name).collect();
    assert_eq!(releases, ["cert-manager", "cloudnative-pg", "local-path-provisioner"]);
    let platform = crossplane.children(&only(&lab, CORE));
    for (name, child) in &media {
        assert_eq!(child["spec"]["providerConfigRef"]["name"], "media");
        assert_ne!(child["metadata"]["name"], platform[name]["metadata"]["name"]);
    }
}

#[test]
fn a_version_is_spelled_as_the_installed_chart_spells_it() {
    let crossplane = need!(Crossplane::new());
    let mut chart = application();
    let mut made = crossplane.children(&chart);
    for (asked, installed, written) in
        [("1.2.3", "v1.2.3", "v1.2.3"), ("v1.2.3", "1.2.3", "1.2.3"), ("1.2.4", "v1.2.3", "1.2.4")]
    {
        chart["spec"]["chart"]["version"] = asked.into();
        let release = made.get_mut("release").expect("it is made");
        release["status"]["atProvider"]["version"] = installed.into();
        let (children, _) = crossplane.run(&chart, &made, |_| true);
        assert_eq!(children["release"]["spec"]["forProvider"]["chart"]["version"], written);
    }
}

#[test]
fn a_database_never_asks_a_local_volume_to_grow() {
    let crossplane = need!(Crossplane::new());
    let mut named = database();
    named["spec"]["storageClass"] = "longhorn".into();
    for (resource, grows) in [(database(), false), (named, true)] {
        let children = crossplane.children(&resource);
        let server = manifest(&children["postgres"]).expect("it is an Object");
        assert_eq!(server["spec"]["storage"]["resizeInUseVolumes"], grows);
        crossplane.judge(&children);
    }
}

#[test]
fn awkward_text_and_large_numbers_come_through_unchanged() {
    const AWKWARD: &str = "a: \"b\" #c {{ fail \"x\" }} $(d) <é> 'e'";
    let crossplane = need!(Crossplane::new());
    let ours = json!({ AWKWARD: [AWKWARD, "no", "1.10", "x\n---\ny"], "big": 4_200_000_000_u32, "gone": null });
    let mut chart = application();
    chart["spec"]["values"] = ours.clone();
    chart["spec"]["namespace"] = "123".into();
    chart["metadata"]["name"] = "no".into();
    let children = crossplane.children(&chart);
    assert_eq!(*values(&children["release"]), ours);
    assert_eq!(children["release"]["metadata"]["annotations"]["crossplane.io/external-name"], "no");
    crossplane.judge(&children);

    let peer = json!({ "address": "10.0.0.1", "asn": 4_294_967_294_u32 });
    let children = crossplane.children(&resource(
        "CoreServices",
        &json!({
            "cluster": "on",
            "authority": { "commonName": AWKWARD },
            "loadBalancer": { "asn": 4_200_000_000_u32, "peer": peer },
        }),
    ));
    let spec = |name: &str| &manifest(&children[name]).expect("it is an Object")["spec"];
    assert_eq!(spec("authority")["commonName"], AWKWARD);
    assert_eq!(spec("bgp")["bgpInstances"][0]["localASN"], 4_200_000_000_u32);
    crossplane.judge(&children);

    let path = format!("/{AWKWARD}");
    let backup = json!({ "server": "nas", "path": path, "hour": 0, "talosVersion": "v1.12.6" });
    let spec = json!({ "domain": "no", "backup": backup });
    let children = crossplane.children(&resource("PlatformServices", &spec));
    let job = &manifest(&children["etcd-snapshot"]).expect("it is an Object")["spec"];
    assert_eq!(job["schedule"], "0 0 * * *");
    assert_eq!(job["jobTemplate"]["spec"]["template"]["spec"]["volumes"][1]["nfs"]["path"], path);
    crossplane.judge(&children);
}
