//! Talos's bootstrap provider, which makes a cluster's keys and each Machine's config
//! (siderolabs/cluster-api-bootstrap-provider-talos).

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    CLUSTERS, MACHINES, condition, create, follow, has_infrastructure, is_deleted, members, report,
    secret, talosctl,
};
use crate::addons::Pod;
use crate::json::{Lenient, documents};
use crate::kubernetes::{SECRETS, path_in};

pub(crate) async fn run(pod: Pod) -> Result<()> {
    pod.each(CLUSTERS, async |view, cluster, done: &mut BTreeSet<String>| {
        if !has_infrastructure(cluster) || is_deleted(cluster) {
            return Ok(());
        }
        for machine in members(view, MACHINES, cluster).await? {
            let config = follow(view, &machine, "/spec/bootstrap/configRef").await?;
            let Some(config) = config.filter(|it| *it.at("/status/ready") != true) else {
                continue;
            };
            let uid = config.text("/metadata/uid");
            if done.contains(uid) {
                continue;
            }
            let made = write_data(&pod, cluster, &machine, &config["spec"]).await;
            let fault = made.as_ref().err().map(|error| format!("{error:#}"));
            let status = json!({
                "ready": made.is_ok(),
                "dataSecretName": made.as_ref().ok(),
                "conditions": [condition(&config, "DataSecretAvailable", fault)],
            });
            report(&pod, &config, status).await?;
            made?;
            done.insert(uid.to_owned());
        }
        Ok(())
    })
    .await
}

/// Returns the name of the Secret that holds the Machine's config.
async fn write_data(pod: &Pod, cluster: &Value, machine: &Value, spec: &Value) -> Result<String> {
    let network = cluster.at("/spec/clusterNetwork");
    let subnets = json!({"cluster": {"network": {
        "podSubnets": network.at("/pods/cidrBlocks"),
        "serviceSubnets": network.at("/services/cidrBlocks"),
    }}});
    let hostname = match spec.text("/hostname/source") {
        "MachineName" => Some(machine.name()),
        "InfrastructureName" => Some(machine.text("/spec/infrastructureRef/name")),
        _ => None,
    };
    let hostname = hostname.map(|name| json!({"apiVersion": "v1alpha1", "kind": "HostnameConfig", "auto": "off", "hostname": name}));
    let patches =
        [subnets.to_string()].into_iter().chain(spec.texts("/strategicPatches").map(String::from));
    let patches = patches.chain(hostname.map(|patch| patch.to_string()));

    let mut files = vec![("secrets".to_owned(), keys(pod, cluster).await?)];
    let mut arguments = generate(cluster, spec.text("/generateType"));
    arguments.push(format!("--talos-version={}", spec.text("/talosVersion")));
    arguments.push(format!(
        "--kubernetes-version={}",
        machine.text("/spec/version").trim_start_matches('v')
    ));
    for (number, patch) in patches.enumerate() {
        arguments.push(format!("--config-patch=@patch{number}"));
        files.push((format!("patch{number}"), patch));
    }
    let config = talosctl::run(pod, &arguments, &files)
        .await
        .context("failure applying StrategicPatches")?;
    let name = format!("{}-bootstrap-data", machine.name());
    create(&pod.api, SECRETS, secret(cluster, cluster.namespace(), &name, &[("value", &config)]))
        .await?;
    Ok(name)
}

/// The cluster's secrets bundle. Making it also gives the other controllers their credentials.
async fn keys(pod: &Pod, cluster: &Value) -> Result<String> {
    let name = |suffix| format!("{}-{suffix}", cluster.name());
    let keep = async |suffix, fields: &[(&str, &str)]| {
        create(&pod.api, SECRETS, secret(cluster, cluster.namespace(), &name(suffix), fields)).await
    };
    let read =
        async |suffix| pod.api.get(&path_in(SECRETS, cluster.namespace(), &name(suffix))).await;
    let bundle = if let Some(kept) = read("talos").await? {
        kept.decoded("/data/bundle")
    } else {
        let bundle = talosctl::run(pod, &["gen", "secrets", "--output-file=-"], &[]).await?;
        keep("talos", &[("bundle", &bundle)]).await?;
        bundle
    };
    if read("talosconfig").await?.is_none() {
        let parsed = documents(bundle.as_bytes())?.pop().unwrap_or_default();
        let [certificate, key] = ["/certs/k8s/crt", "/certs/k8s/key"].map(|at| parsed.decoded(at));
        keep("ca", &[("tls.crt", &certificate), ("tls.key", &key)]).await?;
        let files = [("secrets".to_owned(), bundle.clone())];
        let client = talosctl::run(pod, &generate(cluster, "talosconfig"), &files).await?;
        keep("talosconfig", &[("talosconfig", &client)]).await?;
    }
    Ok(bundle)
}

fn generate(cluster: &Value, output: &str) -> Vec<String> {
    let endpoint = cluster.at("/spec/controlPlaneEndpoint");
    let fixed = [
        "gen",
        "config",
        "--output=-",
        "--with-docs=false",
        "--with-examples=false",
        "--with-secrets=secrets",
    ];
    let own = [
        cluster.name().to_owned(),
        format!("https://{}:{}", endpoint.text("/host"), endpoint["port"]),
        format!("--output-types={output}"),
    ];
    fixed.map(String::from).into_iter().chain(own).collect()
}
