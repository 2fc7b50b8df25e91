//! A Configuration package: its metadata, and an XRD and a Composition for each of its kinds.

use serde_json::{Value, json};

use super::{AUTO_READY, GO_TEMPLATING, PACKAGES};
use crate::Repository;
use crate::manifest::Manifest;

const VERSION: &str = "v1alpha1";

/// A folder of `packages/`.
pub(crate) struct Package {
    pub name: &'static str,
    pub group: &'static str,
    /// What its resources are written as.
    pub api_version: &'static str,
    description: &'static str,
}

pub(crate) const INFRASTRUCTURE: Package = Package {
    name: "infrastructure",
    group: "infrastructure.seedbed.dev",
    api_version: "infrastructure.seedbed.dev/v1alpha1",
    description: "Tenant clusters, and the machines that Tinkerbell installs.",
};

pub(crate) const PLATFORM: Package = Package {
    name: "platform",
    group: "platform.seedbed.dev",
    api_version: "platform.seedbed.dev/v1alpha1",
    description: "The services of a cluster, its applications and their databases.",
};

/// One kind of composite resource.
pub(crate) struct Composite<'a> {
    pub kind: &'static str,
    pub plural: &'static str,
    /// The resource's `openAPIV3Schema`, as YAML.
    pub schema: &'static str,
    /// Extra columns for `kubectl get`: a heading and a JSON path.
    pub columns: &'static [(&'static str, &'static str)],
    /// Go templates, joined in order. A child that they do not mark as ready or unready is ready
    /// when its `Ready` condition is true.
    pub templates: &'a [&'a str],
}

impl Package {
    /// Adds `packages/<name>/<kind in kebab case>/{definition,composition}.yaml`.
    pub(crate) fn add(&self, composite: &Composite, repository: &mut Repository) {
        let folder = format!("packages/{}/{}", self.name, kebab_case(composite.kind));
        repository.add_yaml(
            format!("{folder}/definition.yaml"),
            "The fields of this kind, and what it refuses.",
            [self.definition(composite)],
        );
        repository.add_yaml(
            format!("{folder}/composition.yaml"),
            "What Crossplane makes for each resource of this kind.",
            [self.composition(composite)],
        );
    }

    pub(super) fn add_metadata(&self, repository: &mut Repository) {
        let dependencies = PACKAGES.map(|package| {
            json!({
                "apiVersion": "pkg.crossplane.io/v1",
                "kind": package.kind,
                "package": package.repository(),
                "version": format!(">={}", package.version),
            })
        });
        let name = format!("seedbed-{}", self.name);
        repository.add_yaml(
            format!("packages/{}/crossplane.yaml", self.name),
            "Lets `crossplane xpkg build` pack this folder. Argo CD syncs the rest of it as it is.",
            [Manifest::new("meta.pkg.crossplane.io/v1", "Configuration", &name)
                .annotation("meta.crossplane.io/description", self.description)
                .spec(
                    json!({ "crossplane": { "version": ">=v2.0.0" }, "dependsOn": dependencies }),
                )],
        );
    }

    fn name_of(&self, composite: &Composite) -> String {
        format!("{}.{}", composite.plural, self.group)
    }

    fn definition(&self, composite: &Composite) -> Manifest {
        let schema: Value =
            serde_saphyr::from_str(composite.schema).expect("a built-in schema is valid YAML");
        let columns = composite.columns.iter();
        let columns: Vec<_> = columns
            .map(|(name, path)| json!({ "name": name, "type": "string", "jsonPath": path }))
            .collect();
        let name = self.name_of(composite);
        Manifest::new("apiextensions.crossplane.io/v2", "CompositeResourceDefinition", &name)
            // Deleting a definition deletes every resource of its kind.
            .protected()
            .spec(json!({
                "group": self.group,
                "names": { "kind": composite.kind, "plural": composite.plural },
                // Each kind acts as an administrator of some cluster, and writes in several namespaces.
                "scope": "Cluster",
                "defaultCompositionRef": { "name": name },
                "versions": [{
                    "name": VERSION,
                    "served": true,
                    "referenceable": true,
                    "additionalPrinterColumns": columns,
                    "schema": { "openAPIV3Schema": schema },
                }],
            }))
    }

    fn composition(&self, composite: &Composite) -> Manifest {
        Manifest::new("apiextensions.crossplane.io/v1", "Composition", &self.name_of(composite))
            .spec(json!({
                "compositeTypeRef": { "apiVersion": self.api_version, "kind": composite.kind },
                "mode": "Pipeline",
                "pipeline": [
                    {
                        "step": "render",
                        "functionRef": { "name": GO_TEMPLATING.name },
                        "input": {
                            "apiVersion": "gotemplating.fn.crossplane.io/v1beta1",
                            "kind": "GoTemplate",
                            "source": "Inline",
                            "inline": { "template": composite.templates.concat() },
                        },
                    },
                    { "step": "ready", "functionRef": { "name": AUTO_READY.name } },
                ],
            }))
    }
}

fn kebab_case(kind: &str) -> String {
    let words = kind.char_indices().flat_map(|(index, letter)| {
        let dash = (index > 0 && letter.is_ascii_uppercase()).then_some('-');
        dash.into_iter().chain([letter.to_ascii_lowercase()])
    });
    words.collect()
}
