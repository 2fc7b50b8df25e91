//! The package manager: a Deployment for each provider and function.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::addons::{Pod, condition, placeholder};
use crate::json::Lenient;
use crate::kubernetes::View;
use crate::kubernetes::workloads::DEPLOYMENTS;
use crate::net::services;

const PROVIDERS: &str = "/apis/pkg.crossplane.io/v1/providers";
pub(super) const FUNCTIONS: &str = "/apis/pkg.crossplane.io/v1/functions";
const RUNTIME_CONFIGS: &str = "/apis/pkg.crossplane.io/v1beta1/deploymentruntimeconfigs";

pub(super) async fn run(pod: &Pod) -> Result<()> {
    let manage = async |collection| {
        let pass = async |view: &View, package: &Value, (): &mut ()| {
            let outcome = install(pod, view, package).await;
            let cause = outcome.as_ref().err().map(|it| format!("{it:#}")).unwrap_or_default();
            let installed =
                if outcome.is_ok() { "ActivePackageRevision" } else { "UnpackingPackage" };
            let runs = matches!(outcome, Ok(true));
            let health = if runs { "HealthyPackageRevision" } else { "UnhealthyPackageRevision" };
            let conditions = [
                condition(package, "Installed", outcome.is_ok(), installed, &cause),
                condition(package, "Healthy", runs, health, ""),
            ];
            pod.set_status(collection, package, json!({"conditions": conditions})).await?;
            outcome.map(drop)
        };
        pod.each(collection, pass).await
    };
    tokio::try_join!(manage(PROVIDERS), manage(FUNCTIONS)).map(drop)
}

/// The last part of a package's repository, which says what it is.
pub(super) fn program(package: &Value) -> &str {
    let image = package.text("/spec/package").rsplit('/').next().unwrap_or_default();
    image.split([':', '@']).next().unwrap_or_default()
}

/// Returns whether it runs.
async fn install(pod: &Pod, view: &View, package: &Value) -> Result<bool> {
    let (image, namespace) = (package.text("/spec/package"), pod.workload.namespace());
    let registry = image.split_once('/').map_or("", |(registry, _)| registry);
    ensure!(registry.contains('.'), "{image:?} must be a fully qualified image name");
    let config = match package.text("/spec/runtimeConfigRef/name") {
        "" | "default" => None,
        name => Some(view.get(RUNTIME_CONFIGS, "", name).await?.with_context(|| {
            format!("cannot get referenced deployment runtime config {name:?}")
        })?),
    };
    // Upstream names both after the package's revision.
    let revision = format!("{}-revision", package.name());
    let account = config.as_ref().map(|it| it.text("/spec/serviceAccountTemplate/metadata/name"));
    let account = account.filter(|name| !name.is_empty()).unwrap_or(&revision);

    let mut deployment = placeholder(namespace, &revision, program(package));
    let spec = &mut deployment["spec"]["template"]["spec"];
    spec["containers"][0]["image"] = image.into();
    spec["serviceAccountName"] = account.into();
    let live = view.get(DEPLOYMENTS, namespace, &revision).await?.unwrap_or_default();
    if live.is_null() {
        services::reach(registry, &pod.machine.ports.dns())
            .await
            .context("cannot unpack package")?;
    }
    let metadata = json!({"name": account, "namespace": namespace});
    pod.ensure(view, &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
        .await?;
    pod.ensure(view, &deployment).await?;
    Ok(live.at("/status/readyReplicas").as_u64() > Some(0))
}
