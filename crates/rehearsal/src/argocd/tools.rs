//! The real helm and kustomize, run as the repo server runs them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use seedbed_drivers::Program;
use seedbed_drivers::kubernetes::parse;
use serde_json::{Value, json};
use tokio::process::Command;

use super::only;
use crate::json::{Lenient, documents};
use crate::record::locked;
use crate::world::World;

pub(super) type Files = Vec<(String, Vec<u8>)>;

/// What a chart is told about the Application and its cluster.
#[derive(Clone, PartialEq)]
pub(crate) struct Release {
    pub name: String,
    pub namespace: String,
    pub kubernetes: String,
}

pub(crate) async fn helm(
    world: &World,
    chart: Vec<u8>,
    release: &Release,
    values: &[Vec<u8>],
) -> Result<Vec<Value>> {
    let Release { name, namespace, kubernetes } = release;
    let mut files = vec![("chart.tgz".to_owned(), chart)];
    let mut arguments = vec![
        "template".to_owned(),
        "chart.tgz".to_owned(),
        "--include-crds".to_owned(),
        format!("--name-template={name}"),
        format!("--namespace={namespace}"),
        format!("--kube-version={kubernetes}"),
    ];
    for (number, content) in values.iter().enumerate() {
        files.push((format!("{number}.yaml"), content.clone()));
        arguments.push(format!("--values={number}.yaml"));
    }
    run(world, Program::Helm, &arguments, &files).await
}

/// Argo CD writes the source's options into the kustomization before it builds.
pub(super) async fn kustomize(
    world: &World,
    mut files: Files,
    options: &Value,
) -> Result<Vec<Value>> {
    only(options, &["namePrefix", "patches"])?;
    let file = files.iter_mut().find(|(name, _)| name == "kustomization.yaml");
    let (_, content) = file.context("unable to find one of 'kustomization.yaml'")?;
    let mut kustomization = documents(content)?
        .pop()
        .filter(Value::is_object)
        .context("kustomization.yaml is empty")?;
    if options["namePrefix"].is_string() {
        kustomization["namePrefix"] = options["namePrefix"].clone();
    }
    kustomization["patches"] =
        [kustomization.items("/patches"), options.items("/patches")].concat().into();
    *content = kustomization.to_string().into();
    remembered(world, Program::Kubectl, &["kustomize".to_owned()], &files).await
}

/// Runs each string in `template` as a Go template with sprig, by way of helm.
pub(super) async fn fill(world: &World, template: &Value, parameters: &Value) -> Result<Value> {
    let mut filled = template.clone();
    let texts = templates_in(&mut filled);
    let mut files: Files = vec![
        ("Chart.yaml".into(), "{apiVersion: v2, name: set, version: 1.0.0}".into()),
        ("values.yaml".into(), parameters.to_string().into()),
    ];
    let mut calls = Vec::new();
    for (number, text) in texts.iter().enumerate() {
        files.push((format!("templates/_{number}"), text.text("").into()));
        calls.push(format!(r#"{{{{ include "set/templates/_{number}" .Values | toJson }}}}"#));
    }
    files.push(("templates/out.yaml".into(), format!("out: [{}]", calls.join(",")).into()));
    let output =
        json!(remembered(world, Program::Helm, &["template".into(), ".".into()], &files).await?);
    for (text, result) in texts.into_iter().zip(output.items("/0/out")) {
        ensure!(
            !result.text("").contains("<no value>"),
            "failed to execute go template {text}: map has no entry for key"
        );
        *text = result.clone();
    }
    Ok(filled)
}

/// Runs one Go template on `data`, whose numbers it sees as floats.
pub(crate) async fn template(world: &World, template: &str, data: &Value) -> Result<String> {
    let call =
        r#"out: {{ tpl (.Files.Get "template") (.Files.Get "data" | fromJson) | b64enc | quote }}"#;
    let files: Files = vec![
        ("Chart.yaml".into(), "{apiVersion: v2, name: function, version: 1.0.0}".into()),
        ("template".into(), template.into()),
        ("data".into(), data.to_string().into()),
        ("templates/out.yaml".into(), call.into()),
    ];
    let output = run(world, Program::Helm, &["template".into(), ".".into()], &files).await;
    // Helm quotes the whole template before it comes to the cause.
    let cause = |error: anyhow::Error| {
        let text = error.to_string();
        anyhow::anyhow!("{}", text.rsplit_once("\": template: ").map_or(&*text, |(_, cause)| cause))
    };
    Ok(json!(output.map_err(cause)?).decoded("/0/out"))
}

fn templates_in(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Object(fields) => fields.values_mut().flat_map(templates_in).collect(),
        Value::Array(items) => items.iter_mut().flat_map(templates_in).collect(),
        _ if value.text("").contains("{{") => vec![value],
        _ => Vec::new(),
    }
}

/// For what is asked again at every look at git, mostly with the same files.
async fn remembered(
    world: &World,
    program: Program,
    arguments: &[String],
    files: &Files,
) -> Result<Vec<Value>> {
    static KNOWN: Mutex<BTreeMap<Files, Vec<Value>>> = Mutex::new(BTreeMap::new());
    if let Some(objects) = locked(&KNOWN).get(files) {
        return Ok(objects.clone());
    }
    let objects = run(world, program, arguments, files).await?;
    locked(&KNOWN).insert(files.clone(), objects.clone());
    Ok(objects)
}

async fn run(
    world: &World,
    program: Program,
    arguments: &[String],
    files: &Files,
) -> Result<Vec<Value>> {
    let folder = tempfile::tempdir_in(&world.scratch)?;
    for (name, content) in files {
        fs::create_dir_all(folder.path().join(Path::new(name).with_file_name("")))?;
        fs::write(folder.path().join(name), content)?;
    }
    let mut command = Command::new(world.supplies.program(program));
    command.args(arguments).current_dir(&folder).env_clear().env("HOME", &world.scratch);
    let output = command.kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    let text = String::from_utf8(output.stdout)?;
    // A chart's CRDs take long enough to read that every other stand-in would stall.
    tokio::task::spawn_blocking(move || parse(&text)).await?
}
