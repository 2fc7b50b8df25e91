//! What is wrong with a set of Kubernetes objects, if anything. Steps wait on these, and `status`
//! reports them, so the two cannot disagree.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, condition, name};
use seedbed_engine::{Failure, Progress, Seen};
use seedbed_model::Harvester;
use seedbed_render::harvester::NAMESPACE;
use serde_json::Value;

pub(crate) const NODES: Collection<'_> =
    Collection { api_version: "v1", plural: "nodes", namespace: None };
pub(crate) const IMAGES: Collection<'_> = Collection {
    api_version: "harvesterhci.io/v1beta1",
    plural: "virtualmachineimages",
    namespace: Some(NAMESPACE),
};
pub(crate) const VMS: Collection<'_> = Collection {
    api_version: "kubevirt.io/v1",
    plural: "virtualmachines",
    namespace: Some(NAMESPACE),
};

pub(crate) const PODS: Collection<'_> =
    Collection { api_version: "v1", plural: "pods", namespace: None };
pub(crate) const CLAIMS: Collection<'_> = Collection { plural: "persistentvolumeclaims", ..PODS };
pub(crate) const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// Tries until `attempt` succeeds. Each error is only what was seen instead.
pub(crate) async fn until<T>(
    progress: &Progress<'_>,
    awaits: &str,
    deadline: Duration,
    mut attempt: impl AsyncFnMut() -> anyhow::Result<T>,
) -> Result<T, Failure> {
    progress.poll(awaits, deadline, async || Ok(attempt().await.into())).await
}

/// Watches a collection until `judge` is content. An API server that goes away is ridden out.
pub(crate) async fn watch<T>(
    progress: &Progress<'_>,
    awaits: &str,
    deadline: Duration,
    (cluster, collection): (&Kubernetes, Collection<'_>),
    judge: impl Fn(&[Value]) -> Result<Seen<T>, Failure>,
) -> Result<T, Failure> {
    let watching = async {
        let mut snapshots = pin!(cluster.watch(collection));
        while let Some(snapshot) = snapshots.next().await {
            match snapshot.map(|objects| judge(&objects)) {
                Ok(Ok(Seen::Holds(found))) => return Ok(found),
                Ok(Ok(Seen::NotYet(seen))) => progress.saw(seen),
                Ok(Err(failure)) => return Err(failure),
                Err(error) => progress.saw(format!("{error:#}")),
            }
        }
        Err(anyhow::anyhow!("the watch ended").into())
    };
    progress.wait(awaits, deadline, watching).await
}

pub(crate) fn find<'a>(objects: &'a [Value], wanted: &str) -> Option<&'a Value> {
    objects.iter().find(|object| name(object) == wanted)
}

/// Holds if every name is among `objects` and `fault` finds nothing in it.
pub(crate) fn each<'a>(
    objects: &[Value],
    names: impl IntoIterator<Item = &'a str>,
    fault: impl Fn(&Value) -> Option<String>,
) -> Seen {
    const SHOWN: usize = 3;
    let faults = names.into_iter().filter_map(|name| {
        let fault = find(objects, name).map_or(Some("does not exist".to_owned()), &fault)?;
        Some(format!("{name} {fault}"))
    });
    let faults: Vec<_> = faults.collect();
    match faults.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => {
            Seen::NotYet(format!("{}; and {} more", shown.join("; "), rest.len()))
        }
        _ => Seen::unless((!faults.is_empty()).then(|| faults.join("; "))),
    }
}

pub(crate) fn node(node: &Value) -> Option<String> {
    condition(node, "Ready").is_none().then(|| format!("is not Ready{}", message(node, "Ready")))
}

/// Succeeds if every one of these nodes is Ready and takes pods.
pub(crate) fn in_service(nodes: &[Value]) -> anyhow::Result<()> {
    let cordoned = |it: &Value| (it["spec"]["unschedulable"] == true).then(|| "is cordoned".into());
    let seen = each(nodes, nodes.iter().map(name), |it| node(it).or_else(|| cordoned(it)));
    crate::status::found(seen, String::new()).map(drop)
}

/// A field of a Node's `status.nodeInfo`.
pub(crate) fn node_info<'a>(node: &'a Value, field: &str) -> &'a str {
    node["status"]["nodeInfo"][field].as_str().unwrap_or_default()
}

pub(crate) fn node_address(node: &Value) -> Option<std::net::Ipv4Addr> {
    let mut addresses = items(&node["status"]["addresses"]).filter(|it| it["type"] == "InternalIP");
    addresses.find_map(|it| it["address"].as_str()?.parse().ok())
}

pub(crate) fn is_control_plane(node: &Value) -> bool {
    !node["metadata"]["labels"][CONTROL_PLANE].is_null()
}

pub(crate) fn is_stopped(vm: &Value) -> bool {
    vm["status"]["printableStatus"] == "Stopped"
}

pub(crate) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// The entries of a list that may be absent.
pub(crate) fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// For a DaemonSet, Deployment or StatefulSet.
pub(crate) fn workload(workload: &Value) -> Option<String> {
    let count = |pointer| workload.pointer(pointer).and_then(Value::as_u64);
    let wanted = count("/spec/replicas")
        .or(count("/status/desiredNumberScheduled").map(|nodes| nodes.max(1)));
    let available =
        count("/status/availableReplicas").or(count("/status/numberAvailable")).unwrap_or(0);
    let updated =
        count("/status/updatedReplicas").or(count("/status/updatedNumberScheduled")).unwrap_or(0);
    let wanted = wanted.unwrap_or(1);
    if count("/status/observedGeneration") < count("/metadata/generation") {
        return Some("has not been rolled out".to_owned());
    }
    (available.min(updated) < wanted)
        .then(|| format!("has {} of {wanted} pods available", available.min(updated)))
}

/// A VM is well if it does what its own `runStrategy` asks.
pub(crate) fn vms(harvester: &Harvester, objects: &[Value]) -> Seen {
    each(objects, harvester.vms.iter().map(|vm| vm.name.as_str()), |vm| {
        let state = vm["status"]["printableStatus"].as_str().unwrap_or("not started");
        let well = if vm["spec"]["runStrategy"] == "Halted" {
            state == "Stopped"
        } else {
            condition(vm, "Ready").is_some()
        };
        (!well).then(|| format!("is {state}{}", message(vm, "Ready")))
    })
}

/// `: message` of a condition, whatever its status.
pub(crate) fn message(object: &Value, kind: &str) -> String {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let text = conditions
        .find(|condition| condition["type"] == kind)
        .and_then(|found| found["message"].as_str());
    text.filter(|text| !text.is_empty()).map(|text| format!(": {text}")).unwrap_or_default()
}
