//! Runs a command on Harvester's hosts, as its own upgrade does: from a privileged pod.
//!
//! One DaemonSet is one call, so a kill cannot leave the order half given. Its pods come back at
//! every boot, so they act only in the boots that were running when the order was given.

use anyhow::{Context, Result, bail};
use seedbed_drivers::kubernetes::{Collection, Kubernetes, name};
use serde_json::{Value, json};

use super::{SETTINGS, SYSTEM};
use crate::health;

const ORDERS: Collection<'_> =
    Collection { api_version: "apps/v1", plural: "daemonsets", namespace: Some(SYSTEM) };
const SCRIPT: &str = r#"case " $BOOTS " in
*" $(cat /proc/sys/kernel/random/boot_id) "*) chroot /host "$@" || exit ;;
esac
touch /tmp/done && exec sleep infinity"#;

/// Gives an order, and does not wait. One of the same name is replaced.
pub(crate) async fn order(
    cluster: &Kubernetes,
    title: &str,
    nodes: &[Value],
    command: &[&str],
) -> Result<()> {
    let settings = cluster.list(SETTINGS).await?;
    let release = health::find(&settings, "server-version").and_then(|it| it["value"].as_str());
    let boots: Vec<_> = nodes.iter().map(|node| health::node_info(node, "bootID")).collect();
    let names: Vec<_> = nodes.iter().map(name).collect();
    let hosts = json!({ "key": "kubernetes.io/hostname", "operator": "In", "values": names });
    let labels = json!({ "seedbed.dev/order": title });
    let pod = json!({
        "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{ "matchExpressions": [hosts] }],
        }}},
        "tolerations": [{ "operator": "Exists" }],
        "hostPID": true,
        "hostNetwork": true,
        "terminationGracePeriodSeconds": 1,
        "containers": [{
            "name": "order",
            // Every node has it from its ISO.
            "image": format!("rancher/harvester-upgrade:{}", release.context("Harvester names no release")?),
            "command": ["sh", "-c", SCRIPT, "sh"],
            "args": command,
            "env": [{ "name": "BOOTS", "value": boots.join(" ") }],
            "securityContext": { "privileged": true },
            "readinessProbe": { "exec": { "command": ["test", "-e", "/tmp/done"] } },
            "volumeMounts": [{ "name": "host", "mountPath": "/host" }],
        }],
        "volumes": [{ "name": "host", "hostPath": { "path": "/" } }],
    });
    let order = json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": { "name": object_name(title) },
        "spec": {
            "selector": { "matchLabels": labels },
            "updateStrategy": { "rollingUpdate": { "maxUnavailable": "100%" } },
            "template": { "metadata": { "labels": labels }, "spec": pod },
        },
    });
    cluster.apply(&order, SYSTEM).await
}

/// Succeeds once the command has, on every node.
pub(crate) async fn done(cluster: &Kubernetes, title: &str) -> Result<()> {
    let orders = cluster.list(ORDERS).await?;
    let order = health::find(&orders, &object_name(title)).context("its DaemonSet is gone")?;
    health::workload(order).map_or(Ok(()), |fault| bail!("DaemonSet {} {fault}", name(order)))
}

pub(crate) async fn is_ordered(cluster: &Kubernetes, title: &str) -> Result<bool> {
    Ok(health::find(&cluster.list(ORDERS).await?, &object_name(title)).is_some())
}

pub(crate) async fn withdraw(cluster: &Kubernetes, title: &str) -> Result<()> {
    cluster.delete(ORDERS, &object_name(title)).await
}

fn object_name(title: &str) -> String {
    format!("seedbed-{title}")
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::Command;

    use super::SCRIPT;

    #[test]
    fn the_command_runs_only_in_a_boot_that_is_named() {
        let run = |boots: &str| {
            let harmless = r#"chroot() { printf '%s|' "$@"; }; touch() { exit; }"#;
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("{harmless}\n{SCRIPT}"), "sh", "a b", "$c"]);
            String::from_utf8(shell.env("BOOTS", boots).output().unwrap().stdout).unwrap()
        };
        let this = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
        assert_eq!(run(&format!("other {}", this.trim())), "/host|a b|$c|");
        assert_eq!(run("other"), "");
        assert_eq!(run(""), "");
    }
}
