//! Hook, and the agent in it that runs a Workflow's actions.
//!
//! No container runs. An action is known by its image, and a shell script by what it calls.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::dhcp::{self, Client};
use super::ipxe::Linux;
use super::{CommandLine, Disk, Exit, Layout, Machine, Port};
use crate::internet::placeholder::Placeholder;
use crate::json::Lenient;
use crate::net::http::{self, Trust};
use crate::net::services;
use crate::{internet, talos};

const POLL: Duration = Duration::from_millis(500);
/// In place of the seconds that `waitdaemon` is told to wait.
const LAST_WAIT: Duration = Duration::from_secs(1);

struct Agent<'a> {
    machine: &'a Machine,
    server: &'a str,
    /// The kernel that `kexec --load` was given.
    loaded: Option<Linux>,
}

/// What a daemon does once the Workflow has ended.
enum Departure {
    Reboot,
    Kexec,
}

pub(super) async fn boot(machine: &Arc<Machine>, arguments: &CommandLine) -> Result<Exit> {
    let argument = |key| arguments.get(key).with_context(|| format!("HookOS has no {key}"));
    let nic = machine.hardware.nic_with_mac(argument("hw_addr")?).context("no such hw_addr")?;
    let lease = dhcp::lease(machine, Port::untagged(nic), Client::System).await?;
    machine.ports.connect(&lease.addressing).await?;
    services::reach("ghcr.io", &machine.ports.dns()).await.context("cannot pull the agent")?;
    machine.console.say("HookOS is running");

    let mut agent = Agent { machine, server: argument("grpc_authority")?, loaded: None };
    let departure = agent.work(argument("worker_id")?).await;
    sleep(LAST_WAIT).await;
    match departure {
        Departure::Reboot => Ok(Exit::Reboot),
        Departure::Kexec => {
            let linux = agent.loaded.context("kexec: Nothing has been loaded!")?;
            Box::pin(machine.boot_linux(linux)).await
        }
    }
}

impl Agent<'_> {
    /// After a failure it goes on asking for work, as the real one does.
    async fn work(&mut self, id: &str) -> Departure {
        loop {
            let task = self.call("GetAction", &json!({"agent": id})).await;
            self.report(&task, "RUNNING", "running action").await;
            self.machine.console.say(format_args!("action: {}", task.text("/action/name")));
            match self.run(&task["action"]).await {
                Ok(departure) => {
                    self.report(&task, "SUCCESS", "action completed").await;
                    if let Some(departure) = departure {
                        return departure;
                    }
                }
                Err(error) => {
                    // What a container printed reaches the machine's log, and not the Workflow.
                    self.machine.console.say(error);
                    self.report(&task, "FAILED", "action completed").await;
                }
            }
        }
    }

    async fn report(&self, task: &Value, state: &str, message: &str) {
        let (workflow, action) = (&task["workflow"], task.at("/action/id"));
        let report =
            json!({"workflow": workflow, "action": action, "state": state, "message": message});
        self.call("ReportActionStatus", &report).await;
    }

    /// Tries until the server agrees.
    async fn call(&self, method: &str, request: &Value) -> Value {
        let once = async || -> Result<Value> {
            let client = http::client(Trust::Only(""), None)?;
            let request = client.post(format!("http://{}/{method}", self.server)).json(request);
            let response = request.timeout(Duration::from_secs(10)).send().await?;
            ensure!(response.status().is_success(), "{}", response.text().await?);
            Ok(response.json().await?)
        };
        loop {
            match once().await {
                Ok(answer) => return answer,
                Err(error) => self.machine.console.say_once(error.context(method.to_owned())),
            }
            sleep(POLL).await;
        }
    }

    async fn run(&mut self, action: &Value) -> Result<Option<Departure>> {
        let image = action.text("/image").split(':').next().unwrap_or_default();
        let command = action.texts("/command").collect::<Vec<_>>().join(" ");
        let environment = &action["environment"];
        let mounts = |path| action.texts("/volumes").any(|it| it.split(':').next() == Some(path));
        match image {
            "docker.io/library/alpine" if command.contains("kexec --load") => {
                self.load(environment).await?;
            }
            "docker.io/library/alpine" if command.contains("blkid") && mounts("/dev") => {
                self.guard(environment)?;
            }
            "quay.io/tinkerbell/actions/image2disk" if mounts("/dev") => {
                self.write_image(environment).await?;
            }
            "ghcr.io/jacobweinstock/waitdaemon" if mounts("/var/run/docker.sock") => {
                ensure!(
                    action["pid"] == "host",
                    "outside the host's PID namespace it ends only itself"
                );
                return match command.as_str() {
                    "reboot" => Ok(Some(Departure::Reboot)),
                    _ if command.ends_with("kexec --exec") => Ok(Some(Departure::Kexec)),
                    _ => bail!("`{command}` is not played"),
                };
            }
            _ => bail!("this use of {image} is not played"),
        }
        Ok(None)
    }

    fn guard(&self, environment: &Value) -> Result<()> {
        ensure!(matches!(self.machine.disk(), Disk::Blank), "a system is installed");
        let (path, bytes) = (environment.text("/DISK"), environment.text("/BYTES").parse::<u64>()?);
        let size = self.machine.hardware.drive(path)?.size;
        ensure!(size.abs_diff(bytes) <= bytes / 10, "{path} has {size} bytes, not {bytes}");
        Ok(())
    }

    async fn load(&mut self, environment: &Value) -> Result<()> {
        let file = async |variable| {
            let url = environment.text(variable);
            let content = internet::fetch(self.machine, url).await?;
            Placeholder::read(&content).with_context(|| format!("kexec cannot load {url}"))
        };
        self.loaded = Some(Linux {
            kernel: file("/KERNEL").await?,
            initrds: vec![file("/INITRD").await?],
            arguments: environment.text("/ARGUMENTS").split_whitespace().map(Into::into).collect(),
        });
        Ok(())
    }

    async fn write_image(&self, environment: &Value) -> Result<()> {
        let (url, disk) = (environment.text("/IMG_URL"), environment.text("/DEST_DISK"));
        self.machine.hardware.drive(disk)?;
        let image = Placeholder::read(&internet::fetch(self.machine, url).await?);
        self.machine.erase(Disk::Unfinished)?;
        // Anything else is written just the same, and does not boot.
        if let (Some(Placeholder::TalosMetalXz(version)), "true") =
            (image, environment.text("/COMPRESSED"))
        {
            self.machine.partition(disk, Layout::Talos)?;
            self.machine.finish_install(Disk::Talos(Arc::new(talos::Install::metal(version))));
        }
        Ok(())
    }
}
