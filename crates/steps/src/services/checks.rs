//! Whether Crossplane and the services work. Each check says what it found, or what is wrong.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::{join_all, try_join_all};
use seedbed_drivers::kubernetes::{Collection, condition, describe, name};
use seedbed_drivers::web;
use seedbed_plan::Cluster;
use seedbed_render::entrance;
use serde_json::Value;

use super::composed::{Composed, XRDS};
use crate::{Site, chart, health};

pub(super) async fn crossplane(site: &Site) -> Result<String> {
    let platform = site.connect(Cluster::Platform).await?;
    let packages = |plural| {
        platform.list(Collection { api_version: "pkg.crossplane.io/v1", plural, namespace: None })
    };
    let (providers, functions, kinds) =
        tokio::try_join!(packages("providers"), packages("functions"), platform.list(XRDS))
            .context("it is not installed")?;
    let installed: &[_] = &["Installed", "Healthy"];
    let mut found = Vec::new();
    for (objects, noun, wanted) in [
        (providers, "providers", installed),
        (functions, "functions", installed),
        (kinds, "kinds", &["Established"]),
    ] {
        ensure!(!objects.is_empty(), "it has no {noun}");
        for object in &objects {
            if let Some(lacking) = wanted.iter().find(|kind| condition(object, kind).is_none()) {
                bail!("{} is not {lacking}{}", describe(object), health::message(object, lacking));
            }
        }
        found.push(format!("{} {noun}", objects.len()));
    }
    Ok(found.join(", "))
}

/// A Release stays ready whatever becomes of its pods, so those are looked at too.
pub(super) async fn services(site: &Site) -> Result<String> {
    let platform = site.connect(Cluster::Platform).await?;
    let workloads = chart::WORKLOADS.map(|(_, plural)| {
        platform.list(Collection { api_version: "apps/v1", plural, namespace: None })
    });
    let (composed, workloads) =
        tokio::try_join!(Composed::read(&platform), try_join_all(workloads))?;
    let is_services = |it: &&Value| {
        it["apiVersion"].as_str().is_some_and(|it| it.starts_with("platform.seedbed.dev/"))
    };
    let composites: Vec<_> = composed.0.iter().filter(is_services).collect();
    ensure!(composites.iter().any(|it| it["kind"] == "CoreServices"), "there is no CoreServices");
    let mut faults: Vec<_> =
        composites.iter().filter_map(|it| Some(composed.fault(it)?.seen)).collect();

    let is_here = |it: &&Value| {
        it["kind"] == "Release" && it["spec"]["providerConfigRef"]["name"] == "platform"
    };
    let releases: Vec<_> = composed.0.iter().filter(is_here).collect();
    let homes = releases.iter().filter_map(|it| it["spec"]["forProvider"]["namespace"].as_str());
    let homes: Vec<_> = homes.chain(["crossplane-system", "gateway"]).collect();
    let mut count = 0;
    for workload in workloads.iter().flatten() {
        let Some(namespace) =
            workload["metadata"]["namespace"].as_str().filter(|it| homes.contains(it))
        else {
            continue;
        };
        faults.extend(
            health::workload(workload)
                .map(|fault| format!("{namespace}/{} {fault}", name(workload))),
        );
        count += 1;
    }
    faults.dedup();
    ensure!(faults.is_empty(), "{}", faults.join("; "));
    Ok(format!("{} releases, {count} workloads available", releases.len()))
}

/// Asks each server through the API server's proxy, which works without a load balancer.
pub(super) async fn openbao(site: &Site) -> Result<String> {
    // Otherwise the state is also the status, and the proxy's caller sees only an error.
    const HEALTH: &str = "v1/sys/health?standbycode=200&sealedcode=200&uninitcode=200";
    let platform = site.connect(Cluster::Platform).await?;
    let pods = platform
        .list(Collection { api_version: "v1", plural: "pods", namespace: Some("openbao") })
        .await?;
    let is_server =
        |pod: &&str| pod.strip_prefix("openbao-").is_some_and(|it| it.parse::<u8>().is_ok());
    let servers: Vec<_> = pods.iter().map(name).filter(is_server).collect();
    ensure!(!servers.is_empty(), "it has no pod");
    for server in &servers {
        let answer = platform.ask_pod("openbao", server, 8200, HEALTH).await;
        let state = answer.with_context(|| format!("{server} does not answer"))?;
        ensure!(state["initialized"] == true, "{server} is not initialised");
        ensure!(state["sealed"] == false, "{server} is sealed");
    }
    Ok(format!("{} initialised and unsealed", servers.join(", ")))
}

/// Calls each service as a browser would: by the router, the load balancer and the Gateway.
pub(super) async fn gateway(site: &Site) -> Result<String> {
    let address = entrance::address(&site.lab).context("the lab has no `loadBalancer`")?;
    let secrets = Collection { api_version: "v1", plural: "secrets", namespace: Some("gateway") };
    let secrets = site.connect(Cluster::Platform).await?.list(secrets).await?;
    let authority = health::find(&secrets, "lab-tls").and_then(|it| it["data"]["ca.crt"].as_str());
    let authority = BASE64_STANDARD.decode(authority.context("the Gateway has no certificate")?)?;
    let names = entrance::names(&site.lab);
    let calls = names.iter().map(async |name| {
        let (host, path) = (entrance::host(&site.lab, name), entrance::health_path(name));
        let status = web::status(address, &host, path, &authority).await;
        let status = status.with_context(|| format!("{host} does not answer at {address}"))?;
        ensure!(status == 200, "https://{host}{path} answers {status}");
        Ok(())
    });
    join_all(calls).await.into_iter().collect::<Result<()>>()?;
    Ok(format!("{} at {address}", names.join(", ")))
}
