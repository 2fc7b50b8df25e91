//! Follows one tenant from its `TenantCluster` to Ready nodes that Argo CD can reach.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, condition, name, parse};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_plan::Cluster;
use seedbed_render::argocd;
use seedbed_render::tenants::{NAMESPACE, cluster_file};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{TENANT_CLUSTERS, field, secrets};
use crate::services::composed::{Composed, Fault};
use crate::{Site, health};

pub(crate) const CLUSTERS: Collection<'_> = Collection {
    api_version: "cluster.x-k8s.io/v1beta2",
    plural: "clusters",
    namespace: Some(NAMESPACE),
};
/// For each stage. A new release replaces every node, one at a time.
const DEADLINE: Duration = Duration::from_hours(1);
/// Crossplane does not watch the settings that it reads, and tries again after up to 30 s.
const PATIENCE: Duration = Duration::from_secs(45);
const LOOK_EVERY: Duration = Duration::from_secs(5);

pub(crate) struct Await<'a> {
    pub(crate) site: &'a Site,
    pub(crate) name: &'a str,
}

#[async_trait(?Send)]
impl Step for Await<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let platform = self.site.reach(Cluster::Platform).await?;
        // Its kind may not exist yet.
        let live = platform.list(TENANT_CLUSTERS).await.unwrap_or_default();
        Ok(match taken(&live, &self.wanted()?) {
            Seen::Holds(tenant) => check(&platform, &tenant).await.map(drop).into(),
            Seen::NotYet(seen) => Seen::NotYet(seen),
        })
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let platform = self.site.reach(Cluster::Platform).await?;
        crate::argocd::refresh(&platform, &format!("cluster-{}", self.name)).await;
        tokio::select! {
            followed = self.follow(&platform, progress) => followed,
            refusal = self.refusal(&platform, progress) => Err(refusal),
        }
    }

    fn advice(&self) -> String {
        format!(
            "see `kubectl -n {NAMESPACE} describe machines -l cluster.x-k8s.io/cluster-name={}` on the platform, \
             and the consoles of its VMs on Harvester: each needs a DHCP lease, its `ntp` servers and the internet",
            self.name
        )
    }
}

impl Await<'_> {
    async fn follow(&self, platform: &Kubernetes, progress: &Progress<'_>) -> Result<(), Failure> {
        let (name, wanted, tenants) = (self.name, self.wanted()?, (platform, TENANT_CLUSTERS));
        let tenant = health::watch(
            progress,
            "Crossplane to take it up",
            DEADLINE,
            tenants,
            |live| Ok(taken(live, &wanted)),
        )
        .await
        .advise(format!(
            "see `kubectl describe tenantcluster {name}`, and Application cluster-{name} in Argo CD"
        ))?;

        let available = |live: &[Value]| Ok(health::each(live, [name], unavailable));
        health::watch(
            progress,
            "Cluster API to make it",
            DEADLINE,
            (platform, CLUSTERS),
            available,
        )
        .await?;

        let registered = |live: &[Value]| Ok(health::each(live, [name], waiting));
        health::watch(progress, "it to be registered with Argo CD", DEADLINE, tenants, registered)
            .await?;

        let reach = async || Ok(as_argocd(platform, name).await.into());
        let own = progress.poll("its API to answer here", Duration::from_mins(3), reach).await.advise(
            "give this workstation a route to the tenant's network; `seedbed plan` lists the routes",
        )?;
        let ready = |live: &[Value]| Ok(nodes(&tenant, live).map(drop).into());
        health::watch(progress, "its nodes", DEADLINE, (&own, health::NODES), ready).await
    }

    /// Shows what Crossplane cannot apply, and ends once that has proved to be no passing error.
    async fn refusal(&self, platform: &Kubernetes, progress: &Progress<'_>) -> Failure {
        let mut since = None;
        loop {
            sleep(LOOK_EVERY).await;
            let composed = Composed::read(platform).await.ok();
            let fault = composed.and_then(|it| it.failure_of("TenantCluster", self.name));
            let is_lasting = fault.as_ref().is_some_and(|it| it.is_lasting);
            since = is_lasting.then(|| since.unwrap_or_else(Instant::now));
            let Some(Fault { seen, .. }) = fault else { continue };
            if since.is_some_and(|since| since.elapsed() > PATIENCE) {
                let own_words = seen.split_once("error calling fail: ").map(|(_, words)| words);
                let cure = format!("correct tenant `{}` in lab.yaml", self.name);
                return Failure::new(own_words.unwrap_or(&seen), cure);
            }
            progress.saw(seen);
        }
    }

    fn wanted(&self) -> Result<Value> {
        let rendered = self.site.render();
        let file = rendered.files.get(&cluster_file(self.name));
        let file = file.context("lab.lock does not record its Talos image")?;
        parse(&file.text)?.pop().context("its file is empty")
    }
}

/// Gives the live `TenantCluster`, once it says what `wanted` does and Crossplane has composed that.
fn taken(live: &[Value], wanted: &Value) -> Seen<Value> {
    let Some(tenant) = health::find(live, name(wanted)) else {
        return Seen::NotYet("Argo CD has not made its TenantCluster".to_owned());
    };
    let spec = &tenant["spec"];
    let mut fields = wanted["spec"].as_object().into_iter().flatten();
    if fields.any(|(key, value)| spec[key] != *value)
        || spec["workers"] != wanted["spec"]["workers"]
    {
        return Seen::NotYet("its TenantCluster differs from the lab file".to_owned());
    }
    let mut conditions = tenant["status"]["conditions"].as_array().into_iter().flatten();
    let synced = conditions.find(|condition| condition["type"] == "Synced");
    let generation = &tenant["metadata"]["generation"];
    let Some(synced) =
        synced.filter(|it| it.get("observedGeneration").is_none_or(|seen| seen == generation))
    else {
        return Seen::NotYet("Crossplane has not looked at it".to_owned());
    };
    if synced["status"] == "True" {
        Seen::Holds(tenant.clone())
    } else {
        Seen::NotYet(synced["message"].as_str().unwrap_or_default().to_owned())
    }
}

fn unavailable(cluster: &Value) -> Option<String> {
    let why = || health::message(cluster, "Available").replace("* ", "").replace('\n', "; ");
    condition(cluster, "Available").is_none().then(|| format!("is not available{}", why()))
}

fn waiting(tenant: &Value) -> Option<String> {
    match tenant["status"]["waitingFor"].as_str() {
        _ if condition(tenant, "Synced").is_none() => {
            Some(format!("is not synced{}", health::message(tenant, "Synced")))
        }
        Some(awaited) if !awaited.is_empty() => Some(format!("waits for {awaited}")),
        _ => condition(tenant, "Ready")
            .is_none()
            .then(|| format!("is not ready{}", health::message(tenant, "Ready"))),
    }
}

/// Gives the count of a tenant's nodes, if all is well with it.
pub(crate) async fn check(platform: &Kubernetes, tenant: &Value) -> Result<usize> {
    if let Some(fault) = waiting(tenant) {
        anyhow::bail!(fault);
    }
    nodes(tenant, &as_argocd(platform, name(tenant)).await?.list(health::NODES).await?)
}

/// Connects with what Argo CD was given, and so proves the registration.
async fn as_argocd(platform: &Kubernetes, tenant: &str) -> Result<Kubernetes> {
    let (live, name) =
        (platform.list(secrets(argocd::NAMESPACE)).await?, format!("cluster-{tenant}"));
    // The parser's error could quote the key.
    let config: Value = serde_json::from_str(&field(&live, &name, "config")?).unwrap_or_default();
    let tls = &config["tlsClientConfig"];
    let cluster = json!({ "server": field(&live, &name, "server")?, "certificate-authority-data": tls["caData"] });
    let user =
        json!({ "client-certificate-data": tls["certData"], "client-key-data": tls["keyData"] });
    let kubeconfig = json!({
        "clusters": [{ "name": tenant, "cluster": cluster }],
        "users": [{ "name": tenant, "user": user }],
        "contexts": [{ "name": tenant, "context": { "cluster": tenant, "user": tenant } }],
        "current-context": tenant,
    });
    Kubernetes::connect(&kubeconfig.to_string().into())
        .await
        .context("cannot be reached with Argo CD's credential")
}

/// Gives their count, if there are as many as asked for, each Ready and at the right release.
fn nodes(tenant: &Value, live: &[Value]) -> Result<usize> {
    let count = |pool: &str| tenant["spec"][pool]["count"].as_u64().unwrap_or(0);
    let wanted = usize::try_from(count("controlPlane") + count("workers"))?;
    anyhow::ensure!(live.len() == wanted, "has {} nodes, not {wanted}", live.len());
    let release = tenant["spec"]["kubernetes"].as_str().or(tenant["status"]["kubernetes"].as_str());
    let release = release.unwrap_or_default().trim_start_matches('v');
    let talos = tenant["spec"]["talos"]
        .as_str()
        .map(|it| format!("Talos (v{})", it.trim_start_matches('v')));
    let fault = |node: &Value| {
        let (kubelet, system) =
            (health::node_info(node, "kubeletVersion"), health::node_info(node, "osImage"));
        let old = (kubelet.trim_start_matches('v') != release).then_some(kubelet);
        let old = old.or(talos.as_ref().is_some_and(|talos| talos != system).then_some(system));
        health::node(node).or(old.map(|old| format!("still runs {old}")))
    };
    match health::each(live, live.iter().map(name), fault) {
        Seen::Holds(()) => Ok(wanted),
        Seen::NotYet(faults) => anyhow::bail!(faults),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_taken_up_once_the_present_spec_is_composed() {
        let wanted = json!({ "metadata": { "name": "dev" }, "spec": { "vip": "10.0.0.1" } });
        let judge = |spec: Value, generation: u8, message: &str| {
            let status = if message.is_empty() { "True" } else { "False" };
            let synced = json!({ "type": "Synced", "status": status, "message": message, "observedGeneration": generation });
            let metadata = json!({ "name": "dev", "generation": 2 });
            let live =
                json!({ "metadata": metadata, "spec": spec, "status": { "conditions": [synced] } });
            matches!(taken(&[live], &wanted), Seen::Holds(_))
        };
        let same = || wanted["spec"].clone();
        assert!(judge(same(), 2, ""));
        assert!(!judge(same(), 1, ""));
        assert!(!judge(same(), 2, "no matches for kind Cluster"));
        assert!(!judge(json!({ "vip": "10.0.0.2" }), 2, ""));
        assert!(!judge(json!({ "vip": "10.0.0.1", "workers": { "count": 1 } }), 2, ""));
    }

    #[test]
    fn nodes_are_judged_by_count_readiness_and_release() {
        let tenant = json!({ "spec": { "controlPlane": { "count": 1 } }, "status": { "kubernetes": "1.34.3" } });
        let node = |ready, release| {
            let status = json!({ "conditions": [{ "type": "Ready", "status": ready }], "nodeInfo": { "kubeletVersion": release } });
            json!({ "metadata": { "name": "a" }, "status": status })
        };
        let fault = |live: &[Value]| nodes(&tenant, live).unwrap_err().to_string();
        assert_eq!(nodes(&tenant, &[node("True", "v1.34.3")]).unwrap(), 1);
        assert_eq!(fault(&[]), "has 0 nodes, not 1");
        assert_eq!(fault(&[node("False", "v1.34.3")]), "a is not Ready");
        assert_eq!(fault(&[node("True", "v1.33.0")]), "a still runs v1.33.0");
    }
}
