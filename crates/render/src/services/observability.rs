//! Prometheus, Grafana and Loki, with Alloy to bring Loki the pods' logs.

use seedbed_model::{Chart, Lab};
use serde_json::{Value, json};

use super::{PodSecurity, application};
use crate::{Repository, charts, entrance};

const FOLDER: &str = "clusters/platform/apps/observability";
const LOKI: &str = "http://loki.observability.svc:3100";

pub(super) fn render(lab: &Lab, repository: &mut Repository) {
    let mut add = |name: &str, about, chart, wave, values| {
        // They share a namespace, in which the node exporter reads the host.
        let application = application(lab, chart, PodSecurity::Privileged, wave, values);
        repository.add_yaml(format!("{FOLDER}/{name}.yaml"), about, [application]);
    };
    add(
        "metrics",
        "Prometheus, Alertmanager and Grafana.",
        Chart::KubePrometheusStack,
        0,
        metrics(lab),
    );
    add("loki", "Keeps two weeks of logs on one volume.", Chart::Loki, 0, loki());
    add("alloy", "Sends every pod's logs to Loki.", Chart::Alloy, 1, alloy());
    if entrance::address(lab).is_some() {
        let namespace = charts::pinned(Chart::KubePrometheusStack).namespace;
        let route =
            entrance::route(lab, entrance::GRAFANA, namespace, "kube-prometheus-stack-grafana");
        repository.add_yaml(
            format!("{FOLDER}/route.yaml"),
            "The way in to Grafana.",
            [route.wave(1)],
        );
    }
}

fn metrics(lab: &Lab) -> Value {
    let mut grafana = json!({
        "persistence": { "enabled": true, "type": "sts", "size": "2Gi" },
        "initChownData": { "enabled": false },
        "additionalDataSources": [{ "name": "Loki", "type": "loki", "access": "proxy", "url": LOKI }],
    });
    charts::merge(&mut grafana, entrance::grafana_values(lab));
    let off = json!({ "enabled": false });
    json!({
        // Talos serves these three on loopback or behind its own certificates, and Cilium replaces the last.
        "kubeControllerManager": off, "kubeScheduler": off, "kubeEtcd": off, "kubeProxy": off,
        "prometheus": { "prometheusSpec": {
            "retention": "15d",
            // A local-path volume has no limit of its own, and shares its disk with etcd.
            "retentionSize": "15GB",
            "storageSpec": { "volumeClaimTemplate": { "spec": {
                "accessModes": ["ReadWriteOnce"],
                "resources": { "requests": { "storage": "20Gi" } },
            }}},
            // Otherwise it heeds only those that carry this release's label.
            "serviceMonitorSelectorNilUsesHelmValues": false,
            "podMonitorSelectorNilUsesHelmValues": false,
            "ruleSelectorNilUsesHelmValues": false,
        }},
        "grafana": grafana,
    })
}

fn loki() -> Value {
    let (off, none) = (json!({ "enabled": false }), json!({ "replicas": 0 }));
    json!({
        "deploymentMode": "Monolithic",
        "loki": {
            "auth_enabled": false,
            "commonConfig": { "replication_factor": 1 },
            "storage": { "type": "filesystem" },
            "schemaConfig": { "configs": [{
                "from": "2024-04-01",
                "store": "tsdb",
                "object_store": "filesystem",
                "schema": "v13",
                "index": { "prefix": "index_", "period": "24h" },
            }]},
            "limits_config": { "retention_period": "336h" },
            "compactor": { "retention_enabled": true, "delete_request_store": "filesystem" },
        },
        "singleBinary": { "replicas": 1 },
        "read": none, "write": none, "backend": none,
        // The caches alone would ask for about ten gigabytes of memory.
        "chunksCache": off, "resultsCache": off, "gateway": off, "lokiCanary": off, "test": off,
    })
}

fn alloy() -> Value {
    json!({
        "alloy": {
            "enableReporting": false,
            "configMap": { "content": include_str!("templates/logs.alloy") },
        },
        "controller": { "tolerations": [{ "operator": "Exists" }] },
    })
}
