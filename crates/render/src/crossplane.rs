//! Crossplane itself: its providers and functions, and their access to the platform.

mod package;

pub(crate) use package::{Composite, INFRASTRUCTURE, PLATFORM};
use serde_json::{Value, json};

use crate::manifest::Manifest;
use crate::{Repository, argocd};

pub(crate) const NAMESPACE: &str = "crossplane-system";
pub(crate) const FOLDER: &str = "infrastructure/crossplane";
/// The start of a Composition's template: how to wrap, keep and look up things.
pub(crate) const CHILDREN: &str = include_str!("crossplane/children.tmpl");

/// A provider or a function.
#[derive(Clone, Copy)]
struct Extension {
    kind: &'static str,
    name: &'static str,
    version: &'static str,
}

const GO_TEMPLATING: Extension =
    Extension { kind: "Function", name: "function-go-templating", version: "v0.12.2" };
const AUTO_READY: Extension =
    Extension { kind: "Function", name: "function-auto-ready", version: "v0.7.0" };
const HELM: Extension = Extension { kind: "Provider", name: "provider-helm", version: "v1.4.0" };
const KUBERNETES: Extension =
    Extension { kind: "Provider", name: "provider-kubernetes", version: "v1.2.1" };
const PACKAGES: [Extension; 4] = [GO_TEMPLATING, AUTO_READY, HELM, KUBERNETES];

impl Extension {
    fn repository(self) -> String {
        format!("xpkg.crossplane.io/crossplane-contrib/{}", self.name)
    }

    fn manifest(self, runtime_config: Option<&str>) -> Manifest {
        Manifest::new("pkg.crossplane.io/v1", self.kind, self.name).wave(1).spec(json!({
            "package": format!("{}:{}", self.repository(), self.version),
            "runtimeConfigRef": runtime_config.map(|name| json!({ "name": name })),
        }))
    }
}

pub(crate) fn render(repository: &mut Repository) {
    repository.add_yaml(
        format!("{FOLDER}/look-ups.yaml"),
        "Lets Crossplane read the other kinds that the Compositions look up.",
        [look_ups()],
    );
    repository.add_yaml(
        format!("{FOLDER}/functions.yaml"),
        "The functions that the Compositions in packages/ run.",
        [GO_TEMPLATING.manifest(None), AUTO_READY.manifest(None)],
    );
    repository.add_yaml(
        format!("{FOLDER}/provider-helm.yaml"),
        "Installs charts. A chart may hold any kind of object, so it is an administrator.",
        provider(HELM, "helm.m.crossplane.io/v1beta1"),
    );
    repository.add_yaml(
        format!("{FOLDER}/provider-kubernetes.yaml"),
        "Applies objects of any kind for the Compositions, so it is an administrator.",
        provider(KUBERNETES, "kubernetes.m.crossplane.io/v1alpha1"),
    );
    INFRASTRUCTURE.add_metadata(repository);
    PLATFORM.add_metadata(repository);
}

fn look_ups() -> Manifest {
    let read = |group: &str, resources: &[&str]| json!({ "apiGroups": [group], "resources": resources, "verbs": ["get", "list", "watch"] });
    let rules = [
        read("cluster.x-k8s.io", &["clusters", "machines"]),
        read("infrastructure.cluster.x-k8s.io", &["harvestermachines"]),
        read("tinkerbell.org", &["workflows"]),
    ];
    Manifest::new("rbac.authorization.k8s.io/v1", "ClusterRole", "crossplane-look-ups")
        .label("rbac.crossplane.io/aggregate-to-crossplane", "true")
        .field("rules", rules.to_vec())
}

/// By default a ready object is looked at every ten minutes, so bad news would be that late.
/// A release would wait as long after each upgrade to be called ready, and between its retries.
fn polling_each_minute() -> Value {
    let container = json!({ "name": "package-runtime", "args": ["--poll=1m"] });
    json!({ "spec": { "selector": {}, "template": { "spec": { "containers": [container] } } } })
}

fn provider(provider: Extension, config_version: &'static str) -> [Manifest; 4] {
    let name = provider.name;
    [
        // Left to itself, Crossplane names the account after the package's revision.
        Manifest::new("pkg.crossplane.io/v1beta1", "DeploymentRuntimeConfig", name)
            .spec(json!({
                "serviceAccountTemplate": { "metadata": { "name": name } },
                "deploymentTemplate": polling_each_minute(),
            })),
        Manifest::new("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", name)
            .field(
                "roleRef",
                json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin" }),
            )
            .field("subjects", json!([{ "kind": "ServiceAccount", "name": name, "namespace": NAMESPACE }])),
        provider.manifest(Some(name)).protected(),
        Manifest::new(config_version, "ClusterProviderConfig", argocd::PLATFORM)
            .wave(2)
            .of_later_kind()
            .spec(json!({ "credentials": { "source": "InjectedIdentity" } })),
    ]
}
