//! What an AppProject permits.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::destination::Destination;
use super::{glob, source};
use crate::json::Lenient;

/// The project that Argo CD makes when it starts.
pub(super) fn default() -> Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "AppProject",
        "metadata": {"name": "default"},
        "spec": {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        },
    })
}

pub(super) fn permits_source(project: &Value, repository: &str) -> Result<()> {
    let matches = |pattern: &str| glob(&source::normalize(pattern), &source::normalize(repository));
    let patterns = || project.texts("/spec/sourceRepos");
    let is_denied = patterns().filter_map(|pattern| pattern.strip_prefix('!')).any(matches);
    ensure!(
        patterns().any(matches) && !is_denied,
        "application repo {repository} is not permitted in project '{}'",
        project.name()
    );
    Ok(())
}

pub(super) fn permits_destination(project: &Value, cluster: &Destination, namespace: &str) -> bool {
    let matches = |pattern: &str, text| match pattern.strip_prefix('!') {
        Some(denied) => !glob(denied, text),
        None => glob(pattern, text),
    };
    let mut is_permitted = false;
    for entry in project.items("/spec/destinations") {
        let [name, server, space] = ["/name", "/server", "/namespace"].map(|it| entry.text(it));
        let by_name = !cluster.name.is_empty() && matches(name, &cluster.name);
        let (by_server, by_space) = (matches(server, &cluster.server), matches(space, namespace));
        if (by_name || by_server) && by_space {
            is_permitted = true;
        } else if (!by_name && name.starts_with('!'))
            || (!by_server && server.starts_with('!') && by_space)
            || (!by_space && space.starts_with('!') && by_server)
        {
            return false;
        }
    }
    is_permitted
}

/// Namespaced kinds are allowed unless there is a list; others only if they are on theirs.
pub(super) fn permits_resource(
    project: &Value,
    cluster: &Destination,
    group: &str,
    kind: &str,
    namespace: &str,
) -> Result<()> {
    let scope = if namespace.is_empty() { "cluster" } else { "namespace" };
    let list = |colour| &project["spec"][format!("{scope}Resource{colour}list")];
    let is_on = |list: &Value| {
        list.items("")
            .iter()
            .any(|it| glob(it.text("/group"), group) && glob(it.text("/kind"), kind))
    };
    let is_allowed = is_on(list("White")) || (!namespace.is_empty() && list("White").is_null());
    let name = project.name();
    ensure!(
        is_allowed && !is_on(list("Black")),
        "resource {group}:{kind} is not permitted in project {name}"
    );
    ensure!(
        namespace.is_empty() || permits_destination(project, cluster, namespace),
        "namespace {namespace} is not permitted in project '{name}'"
    );
    Ok(())
}
