//! Maintenance mode, after `nodedrain_controller.go`. A refusal shows only in the log.

use anyhow::Result;
use serde_json::{Value, json};

use super::{INSTANCES, vms};
use crate::json::Lenient;
use crate::kubernetes::kubelet::CONTROL_PLANE;
use crate::kubernetes::{Api, NODES, path_of};
use crate::record::Console;

const REQUESTED: &str = "harvesterhci.io/drain-requested";

pub(super) async fn drain(api: &Api, nodes: &[Value], console: &Console) -> Result<()> {
    for node in nodes.iter().filter(|node| !node.annotation(REQUESTED).is_empty()) {
        let others: Vec<_> = nodes.iter().filter(|it| it.name() != node.name()).cloned().collect();
        let mut instances = api.list(INSTANCES).await?;
        instances.retain(|instance| instance.text("/status/nodeName") == node.name());
        let targets: Option<Vec<_>> =
            instances.iter().map(|it| vms::place(&it["spec"], &others)).collect();
        let mut change = json!({"metadata": {"annotations": {REQUESTED: null}}});
        if let Some(targets) = targets.filter(|_| node.label(CONTROL_PLANE).is_empty()) {
            for (instance, target) in instances.iter().zip(targets) {
                console.say(format_args!("VM {} migrated to {target}", instance.name()));
                api.update(
                    &path_of(INSTANCES, instance),
                    instance,
                    &json!({"status": {"nodeName": target}}),
                )
                .await?;
            }
            change["metadata"]["annotations"]["harvesterhci.io/maintain-status"] =
                "completed".into();
            change["spec"] = json!({"unschedulable": true});
        } else {
            console.say_once(format_args!(
                "enabling maintenance mode is impossible on {}",
                node.name()
            ));
        }
        api.update(&path_of(NODES, node), node, &change).await?;
    }
    Ok(())
}
