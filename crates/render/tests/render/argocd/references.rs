//! Every reference resolves: whatever is named has been made by the time that it is needed.

use std::collections::BTreeSet;

use seedbed_model::Lock;
use seedbed_render::harvester::config_secret;
use seedbed_render::provided;
use seedbed_testkit::need;
use serde_json::{Value, json};

use super::compose::compose;
use super::names::{made, named, thing};
use super::rollout::{Argo, Files, Placed, files, items, text};
use crate::support::{EXAMPLES, Rendered, edited, example};

#[test]
fn everything_that_is_named_is_made_earlier() {
    let argo = need!(Argo::new());
    let other_provider =
        edited("homelab", &[("    vip: 10.10.40.11\n", "    provider: harvester\n")]);
    let mut kinds = BTreeSet::new();
    for lab in EXAMPLES.map(example).into_iter().chain([other_provider]) {
        // What is deferred must take along all that names it.
        for rendered in [Rendered::fresh(&lab), Rendered::built(&lab)] {
            let verdict = judge(&argo, &rendered, &files(&rendered));
            assert!(verdict.faults.is_empty(), "{}: {:#?}", rendered.lab.name, verdict.faults);
            kinds.extend(verdict.kinds);
        }
    }
    let wanted = "AppProject ClusterProviderConfig ConfigMap Gateway KeyPair NetworkAttachmentDefinition \
                  PCIDeviceClaim Secret StorageClass VirtualMachineImage";
    for kind in wanted.split_whitespace() {
        assert!(kinds.contains(kind), "nothing was seen to name a {kind}");
    }
}

#[test]
fn a_missing_or_late_thing_is_found() {
    let (argo, rendered) = (need!(Argo::new()), Rendered::built(&example("homelab")));
    let expect = |files: &Files, fault: &str| {
        let faults = judge(&argo, &rendered, files).faults;
        assert!(faults.iter().any(|it| it.contains(fault)), "no `{fault}` in {faults:#?}");
    };
    for (removed, fault) in [
        ("infrastructure/charts/cilium.yaml", "cilium: no values file"),
        ("infrastructure/crossplane/", "providers: no folder"),
        (
            "argocd/projects/harvester.yaml",
            "AppProject argocd/harvester on platform, which nothing",
        ),
        ("argocd/applications/packages.yaml", "definition.yaml is never applied"),
        (
            "clusters/harvester/config/networks/cluster.yaml",
            "NetworkAttachmentDefinition default/cluster",
        ),
        ("clusters/harvester/config/storage/longhorn-single.yaml", "StorageClass longhorn-single"),
        ("clusters/harvester/config/images/ubuntu", "VirtualMachineImage default/ubuntu-22.04"),
        ("clusters/media/cluster.yaml", "ClusterProviderConfig media of helm.m.crossplane.io"),
        ("clusters/platform/platform.yaml", "Secret observability/grafana-oidc"),
    ] {
        let mut files = files(&rendered);
        files.retain(|path, _| !path.starts_with(removed));
        expect(&files, fault);
    }
    for (path, from, to, fault) in [
        (
            "argocd/applications/providers.yaml",
            "\"-2\"",
            "\"5\"",
            "Function function-go-templating on platform, which comes too late",
        ),
        (
            "argocd/cluster-apps/applicationset.yaml",
            "\"100\"",
            "\"-2\"",
            "Gateway gateway/lab on platform, which comes too late",
        ),
        ("argocd/projects/platform.yaml", "helm.cilium.io", "example.com", "does not permit"),
        (
            "clusters/platform/apps/tinkerbell/files.yaml",
            "name: files",
            "name: other",
            "ConfigMap tinkerbell/files",
        ),
    ] {
        let mut files = files(&rendered);
        assert!(rendered.text(path).contains(from), "{path} has no {from}");
        files.insert(path.to_owned(), rendered.text(path).replacen(from, to, 1));
        expect(&files, fault);
    }
}

struct Verdict {
    faults: Vec<String>,
    /// The kinds of the things that were named.
    kinds: BTreeSet<String>,
}

/// An object, wherever it comes from.
struct Part<'a> {
    object: Value,
    cluster: String,
    namespace: String,
    /// What Argo CD applied to bring it about. The order inside a Composition is tested with it.
    origin: &'a Placed,
    /// What else it is known to wait for.
    awaits: Vec<&'a Placed>,
}

fn judge(argo: &Argo, rendered: &Rendered, files: &Files) -> Verdict {
    let tenants = rendered.lab.tenants.iter().map(|tenant| tenant.name.as_str());
    let clusters: Vec<_> = ["platform", "harvester"].into_iter().chain(tenants).collect();
    let rollout = argo.roll_out(files, &clusters);
    let (world, mut faults) = (&rollout.objects, rollout.faults.clone());
    for path in
        files.keys().filter(|path| path.starts_with("clusters/") || path.starts_with("packages/"))
    {
        if !path.ends_with("/crossplane.yaml") && !world.iter().any(|placed| placed.file == *path) {
            faults.push(format!("{path} is never applied"));
        }
    }
    faults.extend(rollout.applications().filter_map(|application| forbidden(application, world)));

    let parts = parts(argo, world, &rendered.lock);
    let makers = parts.iter().flat_map(|part| {
        let things = made(&part.object, &part.cluster, &part.namespace, &rendered.lock);
        things.into_iter().map(|thing| (thing, part.origin))
    });
    let (makers, given): (Vec<_>, _) = (makers.collect(), given(rendered, &clusters));
    let mut kinds = BTreeSet::new();
    for part in &parts {
        for thing in named(&part.object, &part.cluster, &part.namespace) {
            kinds.extend(thing.split(' ').next().map(str::to_owned));
            let mut makers = makers.iter().filter(|(made, _)| *made == thing).peekable();
            let why = if makers.peek().is_some() { "comes too late" } else { "nothing makes" };
            let in_time = |maker: &Placed| {
                part.awaits.iter().chain([&part.origin]).any(|it| maker.precedes(it))
            };
            if !given.contains(&thing) && !makers.any(|(_, maker)| in_time(maker)) {
                faults.push(format!(
                    "{}: {} names {thing}, which {why}",
                    part.origin.file,
                    text(&part.object["kind"])
                ));
            }
        }
    }
    Verdict { faults, kinds }
}

/// Unfolds composite resources, and the manifests and charts inside their children.
fn parts<'a>(argo: &Argo, world: &'a [Placed], lock: &Lock) -> Vec<Part<'a>> {
    let part =
        |object: &Value, cluster: &str, namespace: &str, origin, mut awaits: Vec<&'a Placed>| {
            // A file with an image's class in it was rendered only after that image was imported.
            let learned = lock
                .harvester
                .images
                .iter()
                .filter(|(_, facts)| object.to_string().contains(&facts.storage_class));
            awaits.extend(learned.filter_map(|(name, _)| {
                world.iter().find(|it| it.is("VirtualMachineImage", name))
            }));
            let namespace =
                object["metadata"]["namespace"].as_str().unwrap_or(namespace).to_owned();
            Part { object: object.clone(), cluster: cluster.to_owned(), namespace, origin, awaits }
        };
    let alone = |placed: &'a Placed| {
        part(&placed.object, &placed.cluster, &placed.namespace, placed, Vec::new())
    };
    let (mut pending, mut parts): (Vec<_>, _) = (world.iter().map(alone).collect(), Vec::new());
    while let Some(parent) = pending.pop() {
        let (spec, mut awaits) = (&parent.object["spec"], parent.awaits.clone());
        let (inner, mut cluster) = (&spec["forProvider"], text(&spec["providerConfigRef"]["name"]));
        let children = if inner["manifest"].is_object() {
            vec![inner["manifest"].clone()]
        } else if inner["chart"].is_object() {
            let metadata =
                json!({ "name": inner["chart"]["name"], "namespace": inner["namespace"] });
            vec![json!({ "kind": "Chart", "metadata": metadata, "values": inner["values"] })]
        } else {
            let (children, looked_up) = compose(argo, &parent.object, world).unwrap_or_default();
            awaits
                .extend(looked_up.into_iter().flat_map(|it| [vec![it], alone(it).awaits].concat()));
            cluster = &parent.cluster;
            children
        };
        pending.extend(
            children.iter().map(|it| part(it, cluster, "default", parent.origin, awaits.clone())),
        );
        parts.push(parent);
    }
    parts
}

/// What the installers make, and what comes from the workstation.
fn given(rendered: &Rendered, clusters: &[&str]) -> Vec<String> {
    let mut things = vec![
        thing("platform", "Namespace", "", "argocd"),
        thing("harvester", "Namespace", "", "harvester-system"),
        thing("harvester", "Namespace", "", "longhorn-system"),
        thing("harvester", "StorageClass", "", "harvester-longhorn"),
    ];
    for cluster in clusters {
        things.extend(["default", "kube-system"].map(|name| thing(cluster, "Namespace", "", name)));
    }
    let secrets = provided::secrets(&rendered.lab).into_iter();
    things.extend(secrets.map(|secret| thing("platform", "Secret", secret.namespace, secret.name)));
    let nodes = rendered.lab.platform.iter().flat_map(|platform| platform.nodes.iter());
    things.extend(nodes.map(|node| thing("harvester", "Secret", "default", &config_secret(node))));
    things
}

fn forbidden(application: &Value, world: &[Placed]) -> Option<String> {
    let spec = &application["spec"];
    let project = world.iter().find(|it| it.is("AppProject", text(&spec["project"])))?;
    let rules = &project.object["spec"];
    let mut sources = items(&spec["sources"]).iter().chain(spec.get("source"));
    let cluster = text(&spec["destination"]["name"]);
    let admits = |entry: &Value| {
        let name = text(&entry["name"]);
        name.strip_prefix('!').map_or(name == cluster, |denied| denied != cluster)
    };
    let permitted = sources.all(|source| items(&rules["sourceRepos"]).contains(&source["repoURL"]))
        && items(&rules["destinations"]).iter().all(admits);
    (!permitted)
        .then(|| format!("{} does not permit {}", project.file, application["metadata"]["name"]))
}
