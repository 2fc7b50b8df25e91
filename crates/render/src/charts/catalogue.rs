//! Where every chart comes from, the version that it is pinned to, and the user's say over both.

use seedbed_model::{Chart, ChartOverride, Lab};
use serde::Serialize;
use serde_json::Value;

const ISTIO: &str = "https://istio-release.storage.googleapis.com/charts";
const ISTIO_VERSION: &str = "1.30.3";

/// A chart at one version, and the namespace that it is installed in.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Source {
    /// An `https://` Helm repository, or the `oci://` folder that holds the chart.
    pub(crate) repository: &'static str,
    pub(crate) name: &'static str,
    pub(crate) version: String,
    pub(crate) namespace: &'static str,
}

/// The chart at the user's version, or else at the pinned one.
pub(crate) fn source(lab: &Lab, chart: Chart) -> Source {
    let mut source = pinned(chart);
    if let Some(version) = overridden(lab, chart).and_then(|changes| changes.version) {
        // An OCI tag must match to the letter, and some projects start theirs with `v`.
        let prefix = if source.version.starts_with('v') { "v" } else { "" };
        source.version = format!("{prefix}{version}");
    }
    source
}

/// Our values with the user's merged over them. Do not `tidy` the result: to Helm, a null removes
/// one of the chart's defaults and an empty list replaces one.
pub(crate) fn values(lab: &Lab, chart: Chart, mut ours: Value) -> Value {
    if let Some(theirs) = overridden(lab, chart).and_then(|changes| changes.values.as_ref()) {
        merge(&mut ours, Value::Object(theirs.0.clone()));
    }
    ours
}

pub(crate) fn overridden(lab: &Lab, chart: Chart) -> Option<&ChartOverride> {
    lab.platform.as_ref()?.charts.get(&chart).map(|changes| &changes.value)
}

/// Merges mappings key by key, as Helm does; anything else is replaced.
pub(crate) fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

#[rustfmt::skip]
pub(crate) fn pinned(chart: Chart) -> Source {
    let (name, version, namespace, repository) = match chart {
        Chart::Alloy                => ("alloy",                  "1.11.1",      "observability",          "https://grafana.github.io/helm-charts"),
        Chart::ArgoCd               => ("argo-cd",                "10.1.1",      crate::argocd::NAMESPACE, "https://argoproj.github.io/argo-helm"),
        Chart::CertManager          => ("cert-manager",           "v1.21.1",     "cert-manager",           "oci://quay.io/jetstack/charts"),
        Chart::Cilium               => ("cilium",                 "1.19.6",      "kube-system",            "https://helm.cilium.io"),
        Chart::CloudNativePg        => ("cloudnative-pg",         "0.29.0",      "cnpg-system",            "https://cloudnative-pg.github.io/charts"),
        Chart::ClusterApiOperator   => ("cluster-api-operator",   "0.28.0",      "capi-operator-system",   "https://kubernetes-sigs.github.io/cluster-api-operator"),
        Chart::Crossplane           => ("crossplane",             "2.3.4",       "crossplane-system",      "https://charts.crossplane.io/stable"),
        Chart::ExternalDns          => ("external-dns",           "1.21.1",      "external-dns",           "https://kubernetes-sigs.github.io/external-dns"),
        Chart::IstioBase            => ("base",                   ISTIO_VERSION, "istio-system",           ISTIO),
        Chart::IstioCni             => ("cni",                    ISTIO_VERSION, "istio-system",           ISTIO),
        Chart::Istiod               => ("istiod",                 ISTIO_VERSION, "istio-system",           ISTIO),
        Chart::KubePrometheusStack  => ("kube-prometheus-stack",  "88.5.3",      "observability",          "https://prometheus-community.github.io/helm-charts"),
        Chart::LocalPathProvisioner => ("local-path-provisioner", "0.0.37",      "local-path-storage",     "oci://ghcr.io/rancher/local-path-provisioner/charts"),
        Chart::Loki                 => ("loki",                   "18.11.0",     "observability",          "https://grafana-community.github.io/helm-charts"),
        Chart::OpenBao              => ("openbao",                "0.29.2",      "openbao",                "https://openbao.github.io/openbao-helm"),
        Chart::Tinkerbell           => ("tinkerbell",             "v0.25.0",     "tinkerbell",             "oci://ghcr.io/tinkerbell/charts"),
        Chart::VaultSecretsOperator => ("vault-secrets-operator", "1.4.1",       "vault-secrets-operator", "https://helm.releases.hashicorp.com"),
        Chart::Zitadel              => ("zitadel",                "9.34.0",      "zitadel",                "https://charts.zitadel.com"),
        Chart::Ztunnel              => ("ztunnel",                ISTIO_VERSION, "istio-system",           ISTIO),
    };
    Source { repository, name, version: version.to_owned(), namespace }
}
