//! Real `talosctl`, in place of the library that Talos's providers link.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use seedbed_drivers::Program;
use tokio::process::Command;
use tokio::time::timeout;

use crate::addons::Pod;
use crate::json::Lenient;
use crate::kubernetes::{SECRETS, path_in};

/// Runs it in a folder that holds only `files`, and returns what it printed.
pub(super) async fn run(
    pod: &Pod,
    arguments: &[impl AsRef<str>],
    files: &[(String, String)],
) -> Result<String> {
    let world = &pod.machine.world;
    let folder = tempfile::tempdir_in(&world.scratch)?;
    for (name, text) in files {
        fs::write(folder.path().join(name), text)?;
    }
    let mut command = Command::new(world.supplies.program(Program::Talosctl));
    command.args(arguments.iter().map(AsRef::as_ref)).current_dir(&folder).kill_on_drop(true);
    let running = command.env_clear().env("HOME", folder.path()).output();
    let output =
        timeout(Duration::from_mins(1), running).await.context("talosctl did not end")??;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}

/// A Job's container from talosctl's own image, with the Secrets that it mounts.
pub(crate) async fn job(pod: Pod) -> Result<()> {
    let spec = pod.workload.at("/spec/template/spec");
    let mut arguments: Vec<_> = spec.texts("/containers/0/args").map(String::from).collect();
    let mut files = Vec::new();
    for mount in spec.items("/containers/0/volumeMounts") {
        let volume = spec.items("/volumes").iter().find(|volume| volume["name"] == mount["name"]);
        let Some(name) = volume.and_then(|it| it.at("/secret/secretName").as_str()) else {
            continue;
        };
        let secret = pod.api.get(&path_in(SECRETS, pod.workload.namespace(), name)).await?;
        let secret = secret.with_context(|| format!("secret {name:?} not found"))?;
        for (key, value) in secret["data"].as_object().into_iter().flatten() {
            let path = format!("{}/{key}", mount.text("/mountPath"));
            arguments.iter_mut().filter(|it| **it == path).for_each(|it| it.clone_from(key));
            files.push((key.clone(), value.decoded("")));
        }
    }
    run(&pod, &arguments, &files).await.map(drop)
}
