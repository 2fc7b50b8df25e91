//! What agents ask for their next action (`tink/server/internal/grpc`). Both ends are played, so
//! the two calls travel as JSON in place of gRPC.

use anyhow::{Context, Result, ensure};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::WORKFLOWS;
use crate::json::Lenient;
use crate::kubernetes::{Api, path_of};

pub(super) fn routes(api: Api) -> Router {
    let reply = |answer: Result<Value>| {
        answer.map(Json).map_err(|error| (StatusCode::CONFLICT, format!("{error:#}")))
    };
    let get = async move |State(api), Json(asked)| reply(next_action(&api, &asked).await);
    let report = async move |State(api), Json(told)| reply(record(&api, &told).await);
    Router::new()
        .route("/GetAction", post(get))
        .route("/ReportActionStatus", post(report))
        .with_state(api)
}

/// Only the agent's first Workflow is looked at, so a finished one hides all after it.
async fn next_action(api: &Api, request: &Value) -> Result<Value> {
    let workflows = api.list(WORKFLOWS).await?;
    let workflow = workflows.iter().find(|it| *it.at("/status/agentID") == request["agent"]);
    let workflow = workflow.context("no Workflows found")?;
    ensure!(
        ["PENDING", "RUNNING"].contains(&workflow.text("/status/state")),
        "Workflow not in pending or running state"
    );
    let task = workflow.at("/status/tasks/0");
    // One that is running is served again, to an agent that has restarted.
    let action = task.items("/actions").iter().find(|it| it["state"] != "SUCCESS");
    let mut action = action.context("last Action in task")?.clone();
    action["volumes"] = [task.items("/volumes"), action.items("/volumes")].concat().into();
    Ok(json!({"workflow": path_of(WORKFLOWS, workflow), "action": action}))
}

async fn record(api: &Api, report: &Value) -> Result<Value> {
    let path = report.text("/workflow");
    let mut workflow = api.get(path).await?.context("error getting workflow")?;
    let actions = workflow.pointer_mut("/status/tasks/0/actions").and_then(Value::as_array_mut);
    let actions = actions.context("action not found")?;
    let is_last = actions.last().is_some_and(|last| last["id"] == report["action"]);
    let action = actions.iter_mut().find(|it| it["id"] == report["action"]);
    let action = action.context("action not found")?;
    (action["state"], action["message"]) = (report["state"].clone(), report["message"].clone());
    let current =
        json!({"actionID": action["id"], "actionName": action["name"], "state": action["state"]});
    workflow["status"]["currentState"] = current;
    match report.text("/state") {
        "SUCCESS" if is_last => workflow["status"]["state"] = "POST".into(),
        "SUCCESS" => {}
        other => workflow["status"]["state"] = other.into(),
    }
    api.replace(&format!("{path}/status"), &workflow).await.map(|()| Value::Null)
}
