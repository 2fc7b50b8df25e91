//! Fields that something in the cluster owns, even if a manifest sets them.
//!
//! Differences are worked out by the API server, so a field that is only added or defaulted needs
//! no rule. A rule also hides a change made in git, so none covers a field that the lab file can
//! usefully change.

use seedbed_model::Chart;
use serde_json::{Value, json};

/// Without this option an ignored field starts no sync, but any sync still overwrites it.
pub(super) const KEEP_LIVE_VALUES: &str = "RespectIgnoreDifferences=true";

/// What Harvester's webhooks work out from its overcommit setting and its defaults.
pub(super) fn of_harvester() -> Vec<Value> {
    let domain = ["resources/requests", "cpu/maxSockets", "firmware/uuid", "firmware/serial"];
    let domain = domain.map(|field| format!("/spec/template/spec/domain/{field}"));
    vec![
        json!({ "group": "kubevirt.io", "kind": "VirtualMachine", "jsonPointers": domain }),
        // A disk keeps the image that it was cloned from. Its claim refuses a newer one for ever.
        json!({
            "kind": "PersistentVolumeClaim",
            "jsonPointers": ["/spec/storageClassName", "/metadata/annotations/harvesterhci.io~1imageId"],
        }),
        json!({
            "group": "harvesterhci.io",
            "kind": "VirtualMachineImage",
            "jsonPointers": ["/spec/storageClassParameters", "/spec/targetStorageClassName"],
        }),
    ]
}

/// Tinkerbell turns network boot off after an install. Turning it back on would erase the machine.
pub(super) fn of_apps() -> Vec<Value> {
    vec![json!({
        "group": "tinkerbell.org",
        "kind": "Hardware",
        "jqPathExpressions": [".spec.interfaces[]?.netboot.allowPXE"],
    })]
}

/// With Hubble turned on, Cilium's chart makes new keys each time that it is rendered.
pub(super) fn of_chart(chart: Chart) -> Vec<Value> {
    let secrets: &[&str] = match chart {
        Chart::Cilium => &["cilium-ca", "hubble-server-certs", "hubble-relay-client-certs"],
        _ => &[],
    };
    let rule = |name| json!({ "kind": "Secret", "name": name, "jsonPointers": ["/data"] });
    secrets.iter().map(rule).collect()
}
