//! Commands that a privileged pod runs on a host. No shell is played: they are known by their words,
//! and a pod that names boots in `BOOTS` is taken to act only in those.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::INSTANCES;
use super::agent::Agent;
use crate::json::Lenient;
use crate::kubernetes::{NODES, candidates};
use crate::machine::Disk;

const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/harvester-system/daemonsets";
/// In place of whatever `systemd-run` is asked for.
const TIMER: Duration = Duration::from_secs(2);

/// Runs for ever.
pub(super) async fn run(agent: &Agent<'_>) {
    let (mut changes, mut started) = (agent.api.changes(&[DAEMON_SETS]), BTreeSet::new());
    loop {
        changes.next().await;
        for set in agent.api.list(DAEMON_SETS).await.unwrap_or_default() {
            let pod = set.at("/spec/template/spec");
            if started.insert(format!("{} {pod}", set.text("/metadata/uid")))
                && let Err(error) = start(agent, pod).await
            {
                agent.machine.console.say(error.context(format!("pod {}", set.name())));
            }
        }
    }
}

async fn start(agent: &Agent<'_>, pod: &Value) -> Result<()> {
    let (machine, container) = (agent.machine, pod.at("/containers/0"));
    let own = agent.api.get(&format!("{NODES}/{}", agent.node)).await?.unwrap_or_default();
    let boots = container.items("/env").iter().find(|it| it["name"] == "BOOTS");
    if candidates(pod, &[own]).is_empty()
        || boots.is_some_and(|it| !it.text("/value").contains(agent.boot))
    {
        return Ok(());
    }
    let Disk::Harvester(install) = machine.disk() else { return Ok(()) };
    let image = format!("rancher/harvester-upgrade:{}", crate::record::locked(&install.version));
    ensure!(container["image"] == image, "only {image} is on this node");
    let is_host = pod.items("/volumes").iter().any(|it| it.text("/hostPath/path") == "/");
    ensure!(
        is_host && *container.at("/securityContext/privileged") == true,
        "chroot: operation not permitted"
    );
    let command = container.texts("/args").collect::<Vec<_>>().join(" ");
    machine.console.say(format_args!("ran `{command}`"));
    if command.starts_with("/opt/rke2/bin/rke2 etcd-snapshot save") {
        return Ok(());
    }
    if !command.starts_with("systemd-run ") || !command.ends_with("systemctl poweroff") {
        bail!("that command is not played");
    }
    let instances = agent.api.list(INSTANCES).await?;
    for instance in instances.iter().filter(|it| it.text("/status/nodeName") == agent.node) {
        machine.world.record.count_fault(&format!(
            "{} was stopped under VM {}",
            agent.node,
            instance.name()
        ));
    }
    tokio::time::sleep(TIMER).await;
    install.has_rke2.store(!command.contains("/opt/rke2/bin/rke2-uninstall.sh"), Ordering::Relaxed);
    machine.switch_off();
    Ok(())
}
