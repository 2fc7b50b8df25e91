//! The controller of Workflows (`tink/controller/internal/workflow`), without BMCs or deadlines.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{HARDWARE, TEMPLATES, WORKFLOWS};
use crate::addons::Pod;
use crate::json::Lenient;
use crate::kubernetes::{View, path_in};

pub(super) async fn control(pod: &Pod) -> Result<()> {
    pod.each(WORKFLOWS, async |view, workflow, (): &mut ()| reconcile(pod, view, workflow).await)
        .await
}

/// The states that are missing here are the agent's to leave, or final.
async fn reconcile(pod: &Pod, view: &View, workflow: &Value) -> Result<()> {
    let mut status = match workflow.text("/status/state") {
        "" => render(view, workflow).await?,
        "PREPARING" => toggle(pod, workflow, true, "PENDING").await?,
        "POST" => toggle(pod, workflow, false, "SUCCESS").await?,
        _ => return Ok(()),
    };
    if status["state"] == "PREPARING" && !toggles(workflow) {
        status["state"] = "PENDING".into();
    }
    pod.console.say(format_args!("workflow {} is {}", workflow.name(), status.text("/state")));
    pod.set_status(WORKFLOWS, workflow, status).await
}

fn toggles(workflow: &Value) -> bool {
    *workflow.at("/spec/bootOptions/toggleAllowNetboot") == true
}

/// Copies the Template's tasks into the status, which is all that an agent is ever served from.
async fn render(view: &View, workflow: &Value) -> Result<Value> {
    ensure!(workflow.text("/spec/bootOptions/bootMode").is_empty(), "bootMode is not played");
    let referred = async |collection, field| {
        view.get(collection, workflow.namespace(), workflow.text(field)).await
    };
    let template = referred(TEMPLATES, "/spec/templateRef").await?.context("no template found")?;
    referred(HARDWARE, "/spec/hardwareRef").await?.context("hardware not found")?;
    let text = template.text("/spec/data");
    ensure!(!text.contains("{{"), "a Template with Go's actions in it is not played");
    let template: Value = serde_saphyr::from_str(text).context("error rendering template")?;
    let [task] = template.items("/tasks") else {
        anyhow::bail!("only a template with one task is played");
    };
    let (mut names, mut actions) = (BTreeSet::new(), task.items("/actions").to_vec());
    for (number, action) in actions.iter_mut().enumerate() {
        let name = action.text("/name").to_owned();
        ensure!(!name.is_empty() && !action.text("/image").is_empty(), "invalid action {name:?}");
        ensure!(names.insert(name), "two actions in a task cannot have same name");
        (action["id"], action["state"]) = (number.to_string().into(), "PENDING".into());
    }
    Ok(json!({
        "state": "PREPARING",
        "agentID": task["worker"],
        "globalTimeout": template["global_timeout"],
        "tasks": [{
            "id": "0", "name": task["name"], "agentID": task["worker"],
            "volumes": task.items("/volumes"), "actions": actions,
        }],
    }))
}

async fn toggle(pod: &Pod, workflow: &Value, allowed: bool, next: &str) -> Result<Value> {
    if toggles(workflow) {
        let path = path_in(HARDWARE, workflow.namespace(), workflow.text("/spec/hardwareRef"));
        let Some(mut hardware) = pod.api.get(&path).await? else {
            return Ok(json!({"state": "FAILED"}));
        };
        for interface in hardware["spec"]["interfaces"].as_array_mut().into_iter().flatten() {
            interface["netboot"]["allowPXE"] = allowed.into();
        }
        pod.api.replace(&path, &hardware).await?;
    }
    Ok(json!({"state": next}))
}
