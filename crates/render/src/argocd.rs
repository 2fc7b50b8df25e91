//! What Argo CD is told to do. The root Application syncs this whole folder, itself included.

use seedbed_model::{Git, Lab};
use serde_json::{Value, json};

use crate::Repository;
use crate::manifest::Manifest;

pub const NAMESPACE: &str = "argocd";
/// The name under which the platform is registered, and of its project.
pub const PLATFORM: &str = "platform";
/// The name under which Harvester is registered, and of its project and its Application.
pub const HARVESTER: &str = "harvester";
/// The label that names the cluster in each cluster Secret.
pub const CLUSTER_LABEL: &str = "seedbed.dev/cluster";
/// The name of the root Application.
pub const ROOT: &str = "root";
/// The files that are applied by hand, in order, to set the rest going.
pub const FIRST_FILES: [&str; 2] = ["argocd/projects/platform.yaml", "argocd/root.yaml"];

const API_VERSION: &str = "argoproj.io/v1alpha1";

pub(crate) fn render(lab: &Lab, repository: &mut Repository) {
    let Some(git) = &lab.git else { return };
    let [platform_project, root] = FIRST_FILES;
    repository.add_yaml(
        platform_project,
        "What may be deployed to the platform.",
        [project(git, PLATFORM)],
    );
    repository.add_yaml(
        root,
        "Syncs this folder, so every Application here is managed from git.",
        [application(git, ROOT, PLATFORM, "argocd", NAMESPACE)],
    );
    if lab.harvester.is_some() {
        repository.add_yaml(
            "argocd/projects/harvester.yaml",
            "What may be deployed to Harvester.",
            [project(git, HARVESTER)],
        );
        repository.add_yaml(
            "argocd/applications/harvester.yaml",
            "Syncs Harvester's networks, storage, images and VMs.",
            [application(
                git,
                HARVESTER,
                HARVESTER,
                crate::harvester::FOLDER,
                crate::harvester::NAMESPACE,
            )],
        );
    }
}

fn project(git: &Git, cluster: &str) -> Manifest {
    Manifest::new(API_VERSION, "AppProject", cluster).namespace(NAMESPACE).wave(-1).spec(json!({
        "sourceRepos": [git.url.as_str()],
        "destinations": [{ "name": cluster, "namespace": "*" }],
        "clusterResourceWhitelist": [{ "group": "*", "kind": "*" }],
    }))
}

/// It has no finalizer, so deleting it deletes nothing that it made.
fn application(git: &Git, name: &str, cluster: &str, path: &str, namespace: &str) -> Manifest {
    Manifest::new(API_VERSION, "Application", name).namespace(NAMESPACE).spec(json!({
        "project": cluster,
        "source": {
            "repoURL": git.url.as_str(),
            "targetRevision": git.branch.as_str(),
            "path": path,
            "directory": { "recurse": true },
        },
        "destination": { "name": cluster, "namespace": namespace },
        "syncPolicy": sync_policy(),
    }))
}

fn sync_policy() -> Value {
    json!({
        // No pruning: removing a file from git must never delete a VM or a volume.
        "automated": { "selfHeal": true },
        "syncOptions": ["ServerSideApply=true"],
        // By default it gives up on a commit after five tries.
        "retry": {
            "limit": -1,
            "refresh": true,
            "backoff": { "duration": "5s", "factor": 2, "maxDuration": "3m" },
        },
    })
}
