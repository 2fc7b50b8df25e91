//! Crossplane itself: its providers and functions, and their access to the platform.

mod package;

pub(crate) use package::{Composite, INFRASTRUCTURE, PLATFORM, Scope};
use seedbed_model::Lab;
use serde_json::json;

use crate::manifest::Manifest;
use crate::{Repository, argocd};

pub(crate) const NAMESPACE: &str = "crossplane-system";
pub(crate) const FOLDER: &str = "infrastructure/crossplane";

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

pub(crate) fn render(_lab: &Lab, repository: &mut Repository) {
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

fn provider(provider: Extension, config_version: &'static str) -> [Manifest; 4] {
    let name = provider.name;
    [
        // Left to itself, Crossplane names the account after the package's revision.
        Manifest::new("pkg.crossplane.io/v1beta1", "DeploymentRuntimeConfig", name)
            .spec(json!({ "serviceAccountTemplate": { "metadata": { "name": name } } })),
        Manifest::new("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", name)
            .field(
                "roleRef",
                json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin" }),
            )
            .field("subjects", json!([{ "kind": "ServiceAccount", "name": name, "namespace": NAMESPACE }])),
        provider.manifest(Some(name)).protected(),
        Manifest::new(config_version, "ClusterProviderConfig", argocd::PLATFORM)
            .wave(2)
            .annotation("argocd.argoproj.io/sync-options", "SkipDryRunOnMissingResource=true")
            .spec(json!({ "credentials": { "source": "InjectedIdentity" } })),
    ]
}
