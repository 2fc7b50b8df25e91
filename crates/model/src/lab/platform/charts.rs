//! The Helm charts that a lab installs, and the user's changes to them.

use std::collections::BTreeMap;

use seedbed_source::{Kind, Node, Span};
use serde_json::{Value, json};

use crate::read::{Read, Reader, choice, section};
use crate::{At, Free, Version};

choice! {
    /// A Helm chart that Seedbed knows.
    pub enum Chart {
        Alloy = "alloy",
        ArgoCd = "argo-cd",
        CertManager = "cert-manager",
        Cilium = "cilium",
        CloudNativePg = "cloudnative-pg",
        ClusterApiOperator = "cluster-api-operator",
        Crossplane = "crossplane",
        ExternalDns = "external-dns",
        IstioBase = "istio-base",
        IstioCni = "istio-cni",
        Istiod = "istiod",
        KubePrometheusStack = "kube-prometheus-stack",
        LocalPathProvisioner = "local-path-provisioner",
        Loki = "loki",
        OpenBao = "openbao",
        Tinkerbell = "tinkerbell",
        VaultSecretsOperator = "vault-secrets-operator",
        Zitadel = "zitadel",
        Ztunnel = "ztunnel",
    }
}

section! {
    /// What to change about one chart.
    pub struct ChartOverride {
        /// The chart's version, in place of the pinned one.
        version as "version": Option<At<Version>>,
        /// Values to merge over Seedbed's. A list replaces a list.
        values as "values": Option<At<Free>>,
    }
}

impl Read for BTreeMap<Chart, At<ChartOverride>> {
    fn read(node: &Node, _: Span, reader: &mut Reader) -> Option<Self> {
        let Kind::Mapping(entries) = &node.kind else {
            let help = "write each entry as `name: { version: ..., values: ... }`";
            return reader.unexpected(node, "a mapping of charts", help);
        };
        let read = entries.iter().map(|entry| {
            let (span, text) = (entry.key.span, entry.key.value.clone());
            let key = Node { span, kind: Kind::Scalar { text, quoted: true } };
            let chart = Chart::read(&key, span, reader)?;
            // Otherwise `Loki` and `loki` would be two keys for one chart.
            if chart.to_string() != *entry.key.value {
                return reader.unexpected(&key, "a chart's name", &format!("write `{chart}`"));
            }
            Some((chart, At::read(&entry.value, span, reader)?))
        });
        read.collect::<Vec<_>>().into_iter().collect()
    }

    fn absent() -> Option<Self> {
        Some(Self::new())
    }

    fn schema() -> Value {
        json!({
            "type": "object",
            "propertyNames": Chart::schema(),
            "additionalProperties": ChartOverride::schema(),
        })
    }
}
