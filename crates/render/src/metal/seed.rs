//! What runs on the seed: plain manifests, since it has no Crossplane.
//!
//! The seed boots the first node and no other, and only into Talos's maintenance mode. That writes
//! nothing to a disk until a config is pushed, so it needs no workflow and serves no secret.

use seedbed_model::{Chart, Git, Lab, Loader, Lock, PhysicalNode, Platform};
use serde_json::{Value, json};

use super::NAMESPACE;
use super::server::{Download, Server};
use crate::manifest::Manifest;
use crate::talos::{Maintenance, Schematic};
use crate::{Repository, argocd, charts};

const FOLDER: &str = "bootstrap/seed";
/// The name of its node, its project and its Application.
pub const SEED: &str = "seed";
/// The file that sets the rest going.
pub const SEED_APPLICATION: &str = "bootstrap/application.yaml";
const ARGO: &str = "argoproj.io/v1alpha1";

pub(super) fn render(lab: &Lab, lock: &Lock, platform: &Platform, repository: &mut Repository) {
    let (Some(seed), Some(git), Some(first)) = (&lab.boot.seed, &lab.git, lab.first_node()) else {
        return;
    };
    let server = Server { node: SEED, address: *seed.address };
    let chart = charts::source(lab, Chart::Tinkerbell);
    // Argo CD takes an address with no scheme for a registry of charts.
    let registry = chart.repository.trim_start_matches("oci://");
    let folder = json!({
        "repoURL": git.url.as_str(),
        "targetRevision": git.branch.as_str(),
        "path": FOLDER,
    });
    repository.add_yaml(
        SEED_APPLICATION,
        "Applied to the seed directly. Deleting this Application removes what it made there,\n\
         which must happen before the platform's own Tinkerbell can start.",
        [json!(project(git, registry)), application(SEED, &folder)],
    );
    repository.add_yaml(
        format!("{FOLDER}/namespace.yaml"),
        "Privileged, because Tinkerbell and NGINX use the node's own network.",
        [Manifest::new("v1", "Namespace", NAMESPACE)
            .label("pod-security.kubernetes.io/enforce", "privileged")
            // The platform's own Tinkerbell could not start in one that is still being deleted.
            .sync_option("Delete=false")
            .wave(-1)],
    );
    let source = json!({
        "repoURL": registry,
        "chart": chart.name,
        "targetRevision": chart.version,
        "helm": {
            "releaseName": chart.name,
            "valuesObject": charts::values(lab, Chart::Tinkerbell, server.values(platform)),
        },
    });
    repository.add_yaml(
        format!("{FOLDER}/tinkerbell.yaml"),
        "Tinkerbell, as a DHCP proxy on the seed's untagged link. It hands out no addresses.",
        [application("seed-tinkerbell", &source)],
    );
    let schematic = Schematic::metal(platform);
    let files = ["kernel-amd64", "initramfs-amd64.xz"]
        .map(|file| Download::talos(&schematic, *platform.talos, file));
    if !lock.holds(first.machine) {
        repository.add_yaml(
            format!("{FOLDER}/hardware.yaml"),
            "Boots the first node into Talos's maintenance mode, until lab.lock records its install.",
            [hardware(lab, lock, &first, &server, &files)],
        );
    }
    repository.add_yaml(
        format!("{FOLDER}/files.yaml"),
        "Serves Talos's kernel and initramfs.",
        server.nginx(lock, files.into()),
    );
}

fn project(git: &Git, registry: &str) -> Manifest {
    let destination = |namespace| json!({ "name": argocd::PLATFORM, "namespace": namespace });
    Manifest::new(ARGO, "AppProject", SEED).namespace(argocd::NAMESPACE).spec(json!({
        "sourceRepos": [git.url.as_str(), registry],
        "destinations": [destination(NAMESPACE), destination(argocd::NAMESPACE)],
        "clusterResourceWhitelist": [{ "group": "*", "kind": "*" }],
    }))
}

fn application(name: &str, source: &Value) -> Value {
    let mut application =
        json!(Manifest::new(ARGO, "Application", name).namespace(argocd::NAMESPACE));
    application["metadata"]["finalizers"] = json!(["resources-finalizer.argocd.argoproj.io"]);
    application["spec"] = json!({
        "project": SEED,
        "source": source,
        "destination": { "name": argocd::PLATFORM, "namespace": NAMESPACE },
        "syncPolicy": {
            // Pruning is how Tinkerbell forgets a machine that a workstation takes back.
            "automated": { "selfHeal": true, "prune": true },
            "syncOptions": ["ServerSideApply=true"],
            // Tinkerbell installs its own kinds when it starts.
            "retry": { "limit": -1, "refresh": true, "backoff": { "duration": "5s", "factor": 2, "maxDuration": "1m" } },
        },
    });
    application
}

fn hardware(
    lab: &Lab,
    lock: &Lock,
    node: &PhysicalNode<'_>,
    server: &Server<'_>,
    [kernel, initramfs]: &[Download; 2],
) -> Manifest {
    let machine = node.machine;
    // A machine that is switched off looks blank. If it is not, Talos stops there.
    let script = format!(
        "kernel {} initrd=initramfs-amd64.xz talos.platform=metal slab_nomerge pti=on console=tty0 \
         talos.halt_if_installed=1 {}\ninitrd {}\nboot\n",
        server.url(&kernel.path),
        Maintenance::of(lab, lock, node).arguments.join(" "),
        server.url(&initramfs.path),
    );
    let binary = match *machine.loader {
        Loader::Snponly => "snp-x86_64.efi",
        Loader::Ipxe => "ipxe.efi",
    };
    let name = machine.name.as_str();
    let manifest = Manifest::new("tinkerbell.org/v1alpha1", "Hardware", name);
    manifest.namespace(NAMESPACE).wave(1).of_later_kind().spec(json!({
        "interfaces": [{
            "dhcp": { "mac": *machine.boot_nic.mac, "hostname": name, "arch": "x86_64", "uefi": true },
            "netboot": {
                "allowPXE": lock.install_on(machine).is_none(),
                "ipxe": { "binary": binary, "contents": script },
            },
        }],
    }))
}
