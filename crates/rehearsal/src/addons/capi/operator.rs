//! The operator, which installs each provider as a Deployment (kubernetes-sigs/cluster-api-operator).

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{condition, create};
use crate::addons::{Pod, placeholder};
use crate::json::Lenient;
use crate::kubernetes::View;
use crate::kubernetes::workloads::DEPLOYMENTS;

const CORE: &str = "/apis/operator.cluster.x-k8s.io/v1alpha2/coreproviders";
const KINDS: [&str; 4] = [
    CORE,
    "/apis/operator.cluster.x-k8s.io/v1alpha2/bootstrapproviders",
    "/apis/operator.cluster.x-k8s.io/v1alpha2/controlplaneproviders",
    "/apis/operator.cluster.x-k8s.io/v1alpha2/infrastructureproviders",
];

pub(crate) async fn run(pod: Pod) -> Result<()> {
    let each = |kind| {
        pod.each(kind, async |view, provider, (): &mut ()| reconcile(&pod, view, provider).await)
    };
    try_join_all(KINDS.map(each)).await.map(drop)
}

async fn reconcile(pod: &Pod, view: &View, provider: &Value) -> Result<()> {
    let kind = provider.text("/kind");
    let collection = CORE.replace("coreprovider", &kind.to_lowercase());
    let refuse = async |cause: &str| {
        let failed = condition(provider, "PreflightCheckPassed", Some(cause.to_owned()));
        pod.set_status(&collection, provider, json!({"conditions": [failed]})).await
    };
    let short = match (kind, provider.name()) {
        ("CoreProvider", "cluster-api") => "capi",
        ("BootstrapProvider", "talos") => "cabpt",
        ("ControlPlaneProvider", "talos") => "cacppt",
        ("InfrastructureProvider", "kubevirt") => "capk",
        ("InfrastructureProvider", "harvester-harvester") => "caphv",
        _ => return refuse("this provider is not played").await,
    };
    if kind != "CoreProvider" && !view.list(CORE).await?.iter().any(|core| core.is("Ready")) {
        return refuse("Waiting for the CoreProvider to be installed.").await;
    }
    let name = format!("{short}-controller-manager");
    let Some(deployment) = view.get(DEPLOYMENTS, provider.namespace(), &name).await? else {
        return create(&pod.api, DEPLOYMENTS, placeholder(provider.namespace(), &name, short))
            .await;
    };
    let unavailable = (deployment.at("/status/availableReplicas").as_u64() < Some(1))
        .then(|| "Deployment does not have minimum availability.".to_owned());
    let conditions =
        [("PreflightCheckPassed", None), ("ProviderInstalled", None), ("Ready", unavailable)];
    let status = json!({
        "conditions": conditions.map(|(kind, fault)| condition(provider, kind, fault)),
        "installedVersion": provider.at("/spec/version"),
        "observedGeneration": provider.at("/metadata/generation"),
    });
    pod.set_status(&collection, provider, status).await
}
