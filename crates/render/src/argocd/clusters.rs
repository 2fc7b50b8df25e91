//! The ApplicationSets that find `clusters/<name>/` and `clusters/<name>/apps/*`.
//!
//! Argo CD does not order the Applications of a set, nor one set after another's Applications. So
//! each cluster has a set of its own for its apps, and that set is the last wave of the cluster's
//! Application: it does not exist until the cluster and its services are ready.

use seedbed_model::Git;
use serde_json::{Value, json};

use super::application::{Application, source};
use super::{CLUSTER_LABEL, PLATFORM, TENANTS, Wave, drift};
use crate::repository::yaml;
use crate::{Repository, harvester};

/// The folder in `argocd/` that holds the set of which each cluster gets a copy.
pub(super) const APPS_BASE: &str = "cluster-apps";
const APPS_WAVE: i8 = 100;
/// A folder's name, reduced to what Kubernetes allows in a name.
const FOLDER_NAME: &str = "{{ .path.basenameNormalized }}";
/// Kinds that a chart or a provider brings may still be on their way.
const LATER_KINDS: &str = "SkipDryRunOnMissingResource=true";

pub(super) fn render(git: &Git, repository: &mut Repository) {
    let folders = json!([{ "path": "clusters/*" }, { "path": harvester::FOLDER, "exclude": true }]);
    repository.add_yaml(
        "argocd/clusters.yaml",
        "Makes an Application for each folder of clusters/. It applies the folder's own files to the\n\
         platform and, once they are ready, a copy of cluster-apps/ for that cluster.",
        [cluster(git).for_each("clusters", &directories(git, &folders)).wave(Wave::Clusters as i8)],
    );

    let registered =
        json!({ "clusters": { "selector": { "matchLabels": { CLUSTER_LABEL: "NAME" } } } });
    let folders = directories(git, &json!([{ "path": "clusters/{{ .name }}/apps/*" }]));
    let generator = json!({ "matrix": { "generators": [registered, folders] } });
    repository.add_yaml(
        format!("argocd/{APPS_BASE}/applicationset.yaml"),
        "Makes an Application on one cluster for each folder of its apps/. It is never applied as it\n\
         is: ../clusters.yaml fills in NAME.",
        [app(git).for_each("apps", &generator).wave(APPS_WAVE)],
    );
    repository.add_yaml(
        format!("argocd/{APPS_BASE}/kustomization.yaml"),
        "Lets ../clusters.yaml patch the set beside this file.",
        [json!({
            "apiVersion": "kustomize.config.k8s.io/v1beta1",
            "kind": "Kustomization",
            "resources": ["applicationset.yaml"],
        })],
    );
}

fn cluster(git: &Git) -> Application {
    let label = format!(
        "/spec/generators/0/matrix/generators/0/clusters/selector/matchLabels/{}",
        CLUSTER_LABEL.replace('/', "~1")
    );
    let patch = yaml([json!([{ "op": "replace", "path": label, "value": FOLDER_NAME }])]);
    let mut apps = source(git, "path", &format!("argocd/{APPS_BASE}"));
    apps["kustomize"] = json!({
        "namePrefix": format!("{FOLDER_NAME}-"),
        "patches": [{ "target": { "kind": "ApplicationSet" }, "patch": patch }],
    });
    let sources = [source(git, "path", "{{ .path.path }}"), apps];
    let application = Application::joining(&format!("cluster-{FOLDER_NAME}"), &sources);
    application.on(PLATFORM, "default").option(LATER_KINDS)
}

fn app(git: &Git) -> Application {
    // With a dash, app `b-c` of cluster `a` would collide with app `c` of cluster `a-b`.
    let name = ["{{ .name }}", FOLDER_NAME].join(".");
    let project = format!(
        r#"{{{{ if eq .name "{PLATFORM}" }}}}{PLATFORM}{{{{ else }}}}{TENANTS}{{{{ end }}}}"#
    );
    Application::folder(git, &name, "{{ .path.path }}", &json!({ "recurse": true }))
        .on("{{ .name }}", r#"{{ .path.basenameNormalized | replace "." "-" }}"#)
        .project(&project)
        .option("CreateNamespace=true")
        .option(LATER_KINDS)
        .ignoring(drift::of_apps())
        .option(drift::KEEP_LIVE_VALUES)
}

fn directories(git: &Git, directories: &Value) -> Value {
    json!({ "git": {
        "repoURL": git.url.as_str(),
        "revision": git.branch.as_str(),
        "directories": directories,
    }})
}
