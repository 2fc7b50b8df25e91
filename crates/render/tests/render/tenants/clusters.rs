//! A `TenantCluster` through its life.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use seedbed_render::argocd::CLUSTER_LABEL;
use seedbed_testkit::{Lack, need};
use serde_json::{Value, json};

use super::compose::Composed;
use crate::support::charts::Charts;
use crate::support::{Rendered, edited, example};

/// The homelab, with `dev` on the Harvester provider.
pub(super) fn both_providers() -> Rendered {
    let edit = ("vip: 10.10.40.11", "vip: 10.10.40.11\n    provider: harvester");
    Rendered::built(&edited("homelab", &[edit]))
}

/// A tenant of the lab file, after its first render.
pub(super) fn tenant(rendered: &Rendered, name: &str) -> Result<Composed, Lack> {
    let file = rendered.documents(&format!("clusters/{name}/cluster.yaml"));
    let mut cluster = Composed::new(rendered, &file[0])?;
    cluster.reconcile().expect("it renders");
    Ok(cluster)
}

/// The least that can be written.
pub(super) fn by_hand(name: &str) -> Value {
    json!({
        "apiVersion": "infrastructure.seedbed.dev/v1alpha1",
        "kind": "TenantCluster",
        "metadata": { "name": name },
        "spec": { "controlPlane": { "count": 1, "cpu": 2, "memory": "4Gi" } },
    })
}

fn kubeconfig(name: &str, certificate: &str) -> Value {
    let config = json!({
        "clusters": [{ "cluster": { "server": "https://10.10.40.11:6443", "certificate-authority-data": "Q0E=" } }],
        "users": [{ "user": { "client-certificate-data": certificate, "client-key-data": "S0VZ" } }],
    });
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "name": format!("{name}-kubeconfig"), "namespace": "tenants" },
        "data": { "value": STANDARD.encode(serde_saphyr::to_string(&config).expect("it is YAML")) },
    })
}

fn ready(rendered: &Rendered) -> Result<Composed, Lack> {
    let mut cluster = tenant(rendered, "dev")?;
    cluster.world.push(kubeconfig("dev", "T0xE"));
    cluster.observe("cluster", true, json!({}));
    cluster.reconcile().expect("it renders");
    Ok(cluster)
}

fn registered(cluster: &Composed, key: &str) -> String {
    let encoded = cluster.children["argocd"]["data"][key].as_str().expect("it is text");
    String::from_utf8(STANDARD.decode(encoded).expect("it is base64")).expect("it is text")
}

#[test]
fn new_half_ready_and_ready_clusters_pass_strict_apply() {
    for rendered in [Rendered::built(&example("homelab")), both_providers()] {
        let mut cluster = need!(tenant(&rendered, "dev"));
        cluster.judge();
        assert_eq!(cluster.the("Cluster")["spec"]["controlPlaneEndpoint"]["host"], "10.10.40.11");
        assert_eq!(cluster.the("MachineDeployment")["spec"]["replicas"], 2);

        cluster.world.push(kubeconfig("dev", "T0xE"));
        cluster.observe("cluster", false, json!({}));
        cluster.reconcile().unwrap();
        cluster.judge();
        assert_eq!((cluster.ready, cluster.children.get("argocd")), (Some(false), None));

        cluster.observe("cluster", true, json!({}));
        cluster.reconcile().unwrap();
        cluster.judge();
        assert_eq!(cluster.ready, None, "readiness is left to the children");
        assert_eq!(cluster.children["argocd"]["metadata"]["labels"][CLUSTER_LABEL], "dev");
        assert_eq!(registered(&cluster, "server"), "https://10.10.40.11:6443");
        assert_eq!(
            serde_json::from_str::<Value>(&registered(&cluster, "config")).unwrap(),
            json!({ "tlsClientConfig": { "caData": "Q0E=", "certData": "T0xE", "keyData": "S0VZ" } })
        );
    }
}

#[test]
fn every_reference_among_the_children_resolves() {
    let rendered = both_providers();
    for name in ["media", "dev"] {
        let cluster = need!(tenant(&rendered, name));
        for (kind, path) in [
            ("Cluster", "/spec/infrastructureRef"),
            ("Cluster", "/spec/controlPlaneRef"),
            ("TalosControlPlane", "/spec/infrastructureTemplate"),
            ("MachineDeployment", "/spec/template/spec/infrastructureRef"),
            ("MachineDeployment", "/spec/template/spec/bootstrap/configRef"),
        ] {
            let to = cluster.the(kind).pointer(path).unwrap();
            let is =
                |made: &Value| made["kind"] == to["kind"] && made["metadata"]["name"] == to["name"];
            assert!(cluster.wrapped().any(is), "{name}: nothing makes {to}");
        }
    }
}

#[test]
fn a_reissued_certificate_reaches_argo_cd() {
    let mut cluster = need!(ready(&Rendered::built(&example("homelab"))));
    *cluster.world.last_mut().unwrap() = kubeconfig("dev", "TkVX");
    cluster.reconcile().unwrap();
    assert!(registered(&cluster, "config").contains("TkVX"));
}

#[test]
fn no_child_is_dropped_or_changed_when_something_else_goes_missing() {
    let mut cluster = need!(ready(&Rendered::built(&example("homelab"))));
    cluster.observe("cluster", false, json!({}));
    let substance = |cluster: &Composed| -> Vec<Value> {
        let external = "/metadata/annotations/crossplane.io~1external-name";
        let paths = ["/metadata/name", "/metadata/labels", external, "/spec", "/data"];
        let children = cluster.children.values();
        children.map(|child| json!(paths.map(|path| child.pointer(path)))).collect()
    };
    let before = substance(&cluster);
    for gone in ["nothing", "Secret", "EnvironmentConfig"] {
        cluster.world.retain(|object| object["kind"] != gone);
        cluster.reconcile().unwrap();
        assert_eq!(substance(&cluster), before, "without {gone}");
    }
    cluster.judge();
    assert_eq!(cluster.ready, Some(false));
    assert_eq!(cluster.composite["status"]["vip"], "10.10.40.11");
}

#[test]
fn only_an_explicit_policy_lets_a_cluster_be_deleted() {
    let rendered = Rendered::built(&example("homelab"));
    let mut cluster = need!(ready(&rendered));
    let deletable = |cluster: &Composed| -> Vec<String> {
        let managed = |name: &String| cluster.children[name]["spec"]["forProvider"].is_object();
        cluster
            .names()
            .into_iter()
            .filter(|name| managed(name) && cluster.may(name, "Delete"))
            .collect()
    };
    assert_eq!(deletable(&cluster), [""; 0]);
    cluster.composite["spec"]["deletionPolicy"] = "Delete".into();
    cluster.reconcile().unwrap();
    assert_eq!(deletable(&cluster), ["cluster"]);

    let holding = ["clusters/dev", "clusters/platform/apps/capi"];
    for (path, object) in rendered.manifests() {
        if holding.iter().any(|folder| path.starts_with(folder)) {
            let options = &object["metadata"]["annotations"]["argocd.argoproj.io/sync-options"];
            assert!(options.as_str().unwrap().contains("Prune=false,Delete=false"), "{path}");
        }
    }
}

#[test]
fn a_change_of_size_or_release_names_new_templates_and_edits_none() {
    let older = (
        "  dev:\n",
        "  old:\n    network: cluster\n    talos: 1.12.5\n    controlPlane: { count: 1, cpu: 2, memory: 4Gi, disk: 40Gi }\n  dev:\n",
    );
    let rendered = Rendered::built(&edited("homelab", &[older]));
    for (path, value, renamed) in [
        ("/spec/workers/memory", json!("6Gi"), 1),
        ("/spec/controlPlane/disk", json!("50Gi"), 1),
        ("/spec/talos", json!("v1.12.5"), 3),
        ("/spec/workers/count", json!(5), 0),
        // Cluster API rolls nodes for the version on the control plane and the deployment.
        ("/spec/kubernetes", json!("1.35.2"), 0),
    ] {
        let mut cluster = need!(tenant(&rendered, "dev"));
        let templates = |cluster: &Composed| -> Vec<Value> {
            let is_template = |made: &&Value| made["kind"].as_str().unwrap().ends_with("Template");
            cluster.wrapped().filter(is_template).cloned().collect()
        };
        let users = |cluster: &Composed| {
            json!([cluster.the("TalosControlPlane"), cluster.the("MachineDeployment")])
        };
        let (before, used_before) = (templates(&cluster), users(&cluster));
        *cluster.composite.pointer_mut(path).unwrap() = value;
        cluster.reconcile().unwrap();
        let new: Vec<_> =
            templates(&cluster).into_iter().filter(|made| !before.contains(made)).collect();
        assert_eq!(new.len(), renamed, "{path}");
        for made in new {
            assert!(
                before.iter().all(|old| old["metadata"] != made["metadata"]),
                "{path} edits {made}"
            );
        }
        assert_ne!(users(&cluster), used_before, "{path} changed nothing");
    }
}

#[test]
fn a_hand_written_cluster_gets_a_free_address_and_keeps_what_was_settled() {
    let rendered = Rendered::built(&example("homelab"));
    let mut cluster = need!(Composed::new(&rendered, &by_hand("toy")));
    cluster.reconcile().unwrap();
    assert_eq!(cluster.names(), [""; 0], "an address is published before it is used");

    // Another cluster picked the same one meanwhile.
    let mut rival = by_hand("rival");
    rival["status"] = cluster.composite["status"].clone();
    cluster.world.push(rival.clone());
    cluster.reconcile().unwrap();
    cluster.reconcile().unwrap();
    cluster.judge();
    let made = cluster.the("Cluster").clone();
    let vip = made["spec"]["controlPlaneEndpoint"]["host"].as_str().unwrap();
    assert_ne!(rival["status"]["vip"], vip);
    assert!(
        vip.starts_with("10.10.40.")
            && rendered.lock.unclaimed(&rendered.lab)(vip.parse().unwrap())
    );
    assert_eq!(cluster.the("MachineDeployment")["spec"]["replicas"], 0);

    // The platform is upgraded, and the TenantCluster is deleted and written again.
    let upgrade =
        [("talos: 1.12.6", "talos: 1.13.9"), ("kubernetes: 1.34.3", "kubernetes: 1.35.2")];
    let mut again =
        need!(Composed::new(&Rendered::built(&edited("homelab", &upgrade)), &by_hand("toy")));
    again.world.push(made);
    again.reconcile().unwrap();
    assert_eq!(again.wrapped().collect::<Vec<_>>(), cluster.wrapped().collect::<Vec<_>>());
}

#[test]
fn what_the_lab_cannot_give_is_an_error_that_names_it() {
    let rendered = Rendered::built(&example("homelab"));
    for (field, value, complaint) in [
        ("network", json!({ "vlan": 41 }), "no tenant network"),
        ("network", json!({ "vlan": 40, "subnet": "10.10.41.0/24" }), "no tenant network"),
        ("talos", json!("1.13.0"), "no image of Talos 1.13.0"),
        ("provider", json!("harvester"), "no address pool"),
        ("vip", json!("10.10.40.11"), "already the address of cluster dev"),
        ("vip", json!("10.10.41.9"), "not on network cluster"),
        ("vip", json!("10.10.40.1"), "is the gateway"),
        ("vip", json!("10.10.40.100"), "in the DHCP pool"),
        ("vip", json!("10.10.40.250"), "in the DHCP pool"),
    ] {
        let mut written = by_hand("toy");
        written["spec"][field] = value;
        let error = need!(Composed::new(&rendered, &written)).reconcile().unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
    let mut cluster = need!(tenant(&rendered, "dev"));
    cluster.composite["spec"]["vip"] = "10.10.40.12".into();
    assert!(cluster.reconcile().unwrap_err().contains("made with vip 10.10.40.11"));
}

#[test]
fn kubernetes_moves_one_minor_release_at_a_time() {
    let mut cluster = need!(tenant(&Rendered::built(&example("homelab")), "dev"));
    for (release, taken) in
        [("1.36.0", false), ("1.32.9", false), ("v1.35.2", true), ("1.34.3", true)]
    {
        cluster.composite["spec"]["kubernetes"] = release.into();
        match cluster.reconcile() {
            Ok(()) => assert!(taken, "{release}"),
            Err(error) => assert!(!taken && error.contains("one minor release"), "{error}"),
        }
    }
}

#[test]
fn names_that_look_like_other_things_stay_text() {
    let edits = [
        ("  cluster:  {", "  \"010\":  {"),
        ("[cluster, storage]", "[\"010\", storage]"),
        ("network: cluster", "network: \"010\""),
        ("network: cluster", "network: \"010\""),
        ("  dev:", "  \"no\":"),
    ];
    let cluster = need!(tenant(&Rendered::built(&edited("homelab", &edits)), "no"));
    cluster.judge();
    assert_eq!(cluster.composite["status"]["network"], "010");
}

#[test]
fn every_value_of_a_tenants_cilium_exists_upstream() {
    let (charts, rendered) = (need!(Charts::new()), Rendered::built(&example("homelab")));
    let cluster = need!(tenant(&rendered, "dev"));
    let cilium = &cluster.children["cilium"]["spec"]["forProvider"]["values"];
    assert_eq!(cilium["kubeProxyReplacement"], true);
    // The chart has this one only as a comment among its values.
    assert_eq!(charts.faults("cilium", cilium, &["socketLB.hostNamespaceOnly"]), [""; 0]);
}
