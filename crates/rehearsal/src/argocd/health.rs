//! The health of one object: by a script in `argocd-cm`, or else by Argo CD's built-in check.

use anyhow::Result;
use serde_json::{Value, json};

use crate::json::Lenient;

/// From best to worst.
const ORDER: [&str; 6] = ["Healthy", "Suspended", "Progressing", "Missing", "Degraded", "Unknown"];

/// `None` for a kind without a check. `settings` is `argocd-cm`.
pub(super) fn of(live: &Value, settings: &Value) -> Result<Option<Value>> {
    if !live.at("/metadata/deletionTimestamp").is_null() {
        return Ok(Some(json!({"status": "Progressing", "message": "Pending deletion"})));
    }
    Ok(super::lua::health(live, settings)?.or_else(|| built_in(live)))
}

/// Whether a workload has been rolled out.
pub(crate) fn is_healthy(workload: &Value) -> bool {
    built_in(workload).is_some_and(|health| health["status"] == "Healthy")
}

fn built_in(live: &Value) -> Option<Value> {
    let group = super::compare::group(live);
    let count = |pointer| live.at(pointer).as_u64().unwrap_or(0);
    let rollout = |available, wanted| {
        if count("/status/observedGeneration") >= count("/metadata/generation")
            && count(available) >= count(wanted)
        {
            ("Healthy", "")
        } else {
            ("Progressing", "Waiting for rollout to finish")
        }
    };
    let (status, message) = match (group, live.text("/kind")) {
        ("apps", "Deployment" | "StatefulSet") => {
            rollout("/status/availableReplicas", "/spec/replicas")
        }
        ("apps", "DaemonSet") => {
            rollout("/status/numberAvailable", "/status/desiredNumberScheduled")
        }
        ("batch", "Job") => (if live.is("Complete") { "Healthy" } else { "Progressing" }, ""),
        ("", "Service")
            if live.text("/spec/type") == "LoadBalancer"
                && live.items("/status/loadBalancer/ingress").is_empty() =>
        {
            ("Progressing", "")
        }
        ("", "Service") => ("Healthy", ""),
        ("", "PersistentVolumeClaim") => match live.text("/status/phase") {
            "Bound" => ("Healthy", ""),
            "Pending" => ("Progressing", ""),
            "Lost" => ("Degraded", ""),
            _ => ("Unknown", ""),
        },
        ("kubevirt.io", "VirtualMachine") => (vm(live), live.text("/status/printableStatus")),
        ("argoproj.io", "ApplicationSet") if live.is("ErrorOccurred") => ("Degraded", ""),
        ("argoproj.io", "ApplicationSet") => {
            (if live.is("ResourcesUpToDate") { "Healthy" } else { "Progressing" }, "")
        }
        _ => return None,
    };
    Some(if message.is_empty() {
        json!({"status": status})
    } else {
        json!({"status": status, "message": message})
    })
}

fn vm(live: &Value) -> &'static str {
    let has_verdict =
        live.items("/status/conditions").iter().any(|condition| condition["type"] == "Ready");
    if live.is("Ready") && !live.is("Paused") {
        "Healthy"
    } else if live.is("Paused") || (has_verdict && *live.at("/status/created") != true) {
        "Suspended"
    } else {
        "Progressing"
    }
}

pub(super) fn worst<'a>(statuses: impl Iterator<Item = &'a str>) -> &'static str {
    ORDER
        [statuses.filter_map(|status| ORDER.iter().position(|it| *it == status)).max().unwrap_or(0)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_halted_vm_is_suspended_and_a_starting_one_is_not() {
        let health = |status: Value| {
            let vm =
                json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine", "status": status});
            built_in(&vm).unwrap()["status"].clone()
        };
        let ready = |status| json!([{"type": "Ready", "status": status}]);
        assert_eq!(health(json!({})), "Progressing");
        assert_eq!(health(json!({"conditions": ready("False")})), "Suspended");
        assert_eq!(health(json!({"conditions": ready("False"), "created": true})), "Progressing");
        assert_eq!(health(json!({"conditions": ready("True"), "created": true})), "Healthy");
    }
}
