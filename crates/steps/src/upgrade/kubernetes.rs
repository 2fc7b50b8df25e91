//! Upgrades the platform's Kubernetes by the route that Talos documents for doing it by hand:
//! each control plane, then Talos's own manifests, then each kubelet.
//!
//! `talosctl upgrade-k8s` does the same, but refuses nodes newer than itself, and edits the config
//! behind the repository's back.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use secrecy::SecretString;
use seedbed_drivers::kubernetes::{Collection, condition};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::{Item, Platform, PlatformNode, Version};
use seedbed_plan::{Cluster, Product};
use serde_json::{Value, json};

use super::{NODE_DEADLINE, gate, in_turn, paths, release_of};
use crate::apply::apply_all;
use crate::health::{self, until};
use crate::{Site, talos};

const STATIC_PODS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const SYSTEM: &str = "kube-system";

pub(super) struct Upgrade<'a> {
    pub(super) site: &'a Site,
    pub(super) platform: &'a Platform,
}

impl Upgrade<'_> {
    async fn with_old_kubelet(
        &self,
        node: &Item<PlatformNode>,
        old: Version,
    ) -> Result<SecretString> {
        let patch = tempfile::NamedTempFile::new()?;
        let image = format!("ghcr.io/siderolabs/kubelet:v{old}");
        std::fs::write(
            &patch,
            json!({ "machine": { "kubelet": { "image": image } } }).to_string(),
        )?;
        talos::config_from(self.site, node, self.site.folder.root(), Some(patch.path().into()))
            .await
    }

    async fn pods(&self) -> Result<Vec<Value>> {
        let pods = Collection { namespace: Some(SYSTEM), ..health::PODS };
        self.site.connect_platform().await?.list(pods).await
    }

    /// The kubelets are last to change, so they do not show how far an abandoned upgrade came.
    async fn refuse_step_back(&self) -> Result<(), Failure> {
        let (pods, wanted) = (self.pods().await?, *self.platform.kubernetes);
        let fault = self.platform.control_plane().find_map(|node| {
            let server = health::find(&pods, &format!("kube-apiserver-{}", node.name))?;
            paths::fault(Product::Kubernetes, release_of_pod(server)?, wanted, None)
        });
        fault.map_or(Ok(()), |(what, way)| Err(Failure::new(what, way)))
    }

    async fn runs_control_plane(&self, node: &str) -> Result<()> {
        let pods = self.pods().await?;
        for name in STATIC_PODS.map(|program| format!("{program}-{node}")) {
            let pod =
                health::find(&pods, &name).with_context(|| format!("there is no pod {name}"))?;
            ensure!(
                release_of_pod(pod) == Some(*self.platform.kubernetes),
                "{name} is of another release"
            );
            ensure!(condition(pod, "Ready").is_some(), "{name} is not ready");
        }
        Ok(())
    }
}

fn release_of_pod(pod: &Value) -> Option<Version> {
    let image = pod["spec"]["containers"][0]["image"].as_str()?;
    image.split('@').next()?.rsplit(':').next()?.parse().ok()
}

#[async_trait(?Send)]
impl Step for Upgrade<'_> {
    /// Only asked while the lock has another release.
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::NotYet("lab.lock records another Kubernetes".to_owned()))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        super::begin(self.site, Product::Kubernetes)?;
        let (site, wanted) = (self.site, *self.platform.kubernetes);
        let nodes = gate(site, progress).await?;
        self.refuse_step_back().await?;
        let kubelet = |node: &Item<PlatformNode>| {
            release_of(health::find(&nodes, node.name.as_str())?, Product::Kubernetes)
        };
        for (node, old) in self.platform.control_plane().filter_map(|it| Some((it, kubelet(it)?))) {
            talos::reconfigure(site, node, &self.with_old_kubelet(node, old).await?, progress)
                .await?;
            let runs = async || self.runs_control_plane(node.name.as_str()).await;
            until(progress, &format!("the control plane of {}", node.name), NODE_DEADLINE, runs)
                .await?;
            gate(site, progress).await?;
        }

        let manifests = site.any_control_plane(async |node| node.manifests().await).await?;
        apply_all(&site.reach(Cluster::Platform).await?, &manifests, SYSTEM, progress).await?;

        for node in
            in_turn(self.platform).filter(|node| kubelet(node).is_some_and(|it| it != wanted))
        {
            talos::reconfigure(site, node, &talos::machine_config(site, node).await?, progress)
                .await?;
            let runs = async || {
                let nodes = talos::whole(site).await?;
                let runs = health::find(&nodes, node.name.as_str())
                    .and_then(|it| release_of(it, Product::Kubernetes));
                ensure!(runs == Some(wanted), "its old kubelet");
                Ok(())
            };
            until(progress, &format!("the kubelet of {}", node.name), NODE_DEADLINE, runs).await?;
        }
        Ok(site.record_releases(Cluster::Platform, &["kubernetes"])?)
    }

    fn advice(&self) -> String {
        "see `kubectl -n kube-system get pods`; no later node was touched, and `up` goes on once this one is well".to_owned()
    }
}
