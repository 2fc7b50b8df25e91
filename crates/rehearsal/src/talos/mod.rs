//! A Talos node: maintenance mode, the install, and the installed system (siderolabs/talos 1.12).

mod api;
pub(crate) mod cloud;
mod config;
mod control_plane;
mod discovery;
mod etcd;
mod grpc;
mod kubelet;
mod lifecycle;
mod membership;
mod network;
mod recovery;
mod resources;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::internet::release;
use crate::json::Lenient;
use crate::kubernetes::servers::{Membership, administrator};
use crate::machine::{Addressing, CommandLine, Disk, Exit, Machine};
use crate::net::{http, services};
use crate::pki::Identity;
use crate::record::locked;
pub(crate) use api::admin_kubeconfig;
use config::Config;
pub(crate) use discovery::Discovery;
use kubelet::Kubelet;

const API_PORT: u16 = 50000;
const INSTALL_TIME: Duration = Duration::from_secs(1);
/// Long enough for the answer to the call that caused a reboot to leave.
const SHUTDOWN_TIME: Duration = Duration::from_millis(300);
/// Longer than `talosctl` takes to start, as any real reset is: a call never meets the next boot.
const RESET_TIME: Duration = Duration::from_secs(3);
/// Left among the machine's files by a reset, for the next boot to find.
const WAS_RESET: &str = "was-reset";

/// What is on the disk.
pub(crate) struct Install {
    release: Mutex<Release>,
    /// Empty on a clone of an image, until its first boot.
    config: Mutex<Arc<Config>>,
    /// What a clone finds on its cloud-init drive.
    user_data: Option<String>,
    /// The fixed address on that drive, which lies beneath the config's own.
    given: Addressing,
    /// Set once etcd has data, by a bootstrap or a join.
    membership: Mutex<Option<Membership>>,
}

/// What an image installs.
#[derive(Clone)]
struct Release {
    version: String,
    /// `None` unless it is from the Image Factory.
    schematic: Option<String>,
}

/// One boot of Talos.
struct Node {
    machine: Arc<Machine>,
    version: String,
    /// `None` in maintenance mode.
    install: Option<Arc<Install>>,
    /// The config in force, once there is one.
    config: watch::Sender<Option<Arc<Config>>>,
    has_time: watch::Sender<bool>,
    standing: watch::Sender<Standing>,
    boot: String,
    /// The one sequence that may run, once it has been asked for.
    ending: watch::Sender<Option<Ending>>,
}

/// How a boot ends.
#[derive(Clone)]
enum Ending {
    Reboot,
    Shutdown,
    /// A reboot, with the EPHEMERAL partition wiped on the way.
    Empty,
    Upgrade(Release),
}

/// Where a control-plane node stands with etcd during one boot. At the next, it joins again.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Staying,
    Leaving,
    Gone,
}

pub(crate) async fn boot_from_network(
    machine: &Arc<Machine>,
    version: &str,
    arguments: &CommandLine,
) -> Result<Exit> {
    match arguments.get("talos.platform") {
        Some("metal") => {}
        Some(other) => bail!("the Talos platform {other:?} is not played"),
        None => bail!("failed to determine platform: no talos.platform argument"),
    }
    for (key, value) in [("slab_nomerge", ""), ("pti", "on")] {
        ensure!(arguments.get(key) == Some(value), "KSPP kernel parameter {key} is required");
    }
    ensure!(arguments.get("talos.config").is_none(), "talos.config is not played");
    let installed = match machine.disk() {
        Disk::Talos(install) => Some(install),
        _ => None,
    };
    if arguments.get("talos.experimental.wipe") == Some("system") {
        // Only a disk with Talos on it is a system disk.
        if installed.is_some() {
            machine.erase(Disk::Blank)?;
        }
        machine.console.say("finished resetting system disks; rebooting");
        return Ok(Exit::Reboot);
    }
    if let Some(install) = installed {
        ensure!(
            !matches!(arguments.get("talos.halt_if_installed"), Some("1" | "t" | "true")),
            "Talos is already installed to disk but booted from another media and \
             talos.halt_if_installed kernel parameter is set. Please reboot from the disk."
        );
        return boot_disk(machine, install).await;
    }

    network::from_arguments(machine, arguments).await?;
    let config = maintain(machine, version).await?;
    install(machine, config).await.context("the install failed")
}

/// Stays in maintenance mode until somebody sends a config.
async fn maintain(machine: &Arc<Machine>, version: &str) -> Result<Arc<Config>> {
    let node = Node::new(machine, version, None);
    let identity = Identity::self_signed("maintenance-service.talos.dev")?;
    http::listen(API_PORT, identity.server(None)?, api::routes(node.clone())).await?;
    machine.console.say(format_args!(
        "Talos {version} is in maintenance mode at {:?}",
        machine.ports.addresses()
    ));
    let config =
        node.config.subscribe().wait_for(Option::is_some).await?.clone().context("no config")?;
    sleep(SHUTDOWN_TIME).await;
    Ok(config)
}

async fn install(machine: &Machine, config: Arc<Config>) -> Result<Exit> {
    network::from_config(machine, &config).await?;
    let image = config.machine.text("/install/image");
    let release = pull_installer(machine, image)
        .await
        .with_context(|| format!("failed to pull {image:?}"))?;
    let disk = config.machine.text("/install/disk");
    ensure!(
        config.machine.at("/install/diskSelector").is_null(),
        "install.diskSelector is not played"
    );
    machine.hardware.drive(disk)?;
    machine.console.say(format_args!("installing Talos {} on {disk}", release.version));
    machine.erase(Disk::Blank)?;
    machine.partition(disk, crate::machine::Layout::Talos)?;
    sleep(INSTALL_TIME).await;
    let install = Install {
        release: Mutex::new(release),
        config: Mutex::new(config),
        user_data: None,
        given: Addressing::default(),
        membership: Mutex::default(),
    };
    machine.finish_install(Disk::Talos(Arc::new(install)));
    Ok(Exit::Kexec)
}

/// Returns the release that the image installs.
async fn pull_installer(machine: &Machine, image: &str) -> Result<Release> {
    let (name, tag) =
        image.rsplit_once(':').filter(|(_, tag)| release(tag).is_some()).context("not found")?;
    let parts: Vec<_> = name.split('/').collect();
    services::reach(parts[0], &machine.ports.dns()).await?;
    let schematic = match parts[..] {
        ["factory.talos.dev", "metal-installer" | "nocloud-installer" | "installer", id]
            if machine.world.factory.knows(id) =>
        {
            Some(id.to_owned())
        }
        ["ghcr.io", "siderolabs", "installer"] => None,
        _ => bail!("not found"),
    };
    Ok(Release { version: tag.to_owned(), schematic })
}

pub(crate) async fn boot_disk(machine: &Arc<Machine>, install: Arc<Install>) -> Result<Exit> {
    if std::fs::remove_file(machine.files().join(WAS_RESET)).is_ok() {
        sleep(RESET_TIME).await;
    }
    if !install.has_config()
        && let Some(exit) = cloud::first_boot(machine, &install).await?
    {
        return Ok(exit);
    }
    let config = locked(&install.config).clone();
    let release = locked(&install.release).clone();
    let node = Node::new(machine, &release.version, Some(install.clone()));
    node.config.send_replace(Some(config.clone()));
    network::from_config(machine, &config).await?;
    let address =
        *machine.ports.addresses().first().context("the config gives the node no address")?;
    let name = config.node_name(address);
    machine
        .console
        .say(format_args!("Talos {} booted from disk as {name} at {address}", release.version));

    let trust = machine.world.discovery.enrol(machine, &config, address).await?;
    let mut hosts: Vec<_> = machine.ports.addresses().iter().map(ToString::to_string).collect();
    hosts.extend(config.machine.texts("/certSANs").chain([name.as_str()]).map(String::from));
    let tls = trust.talos.issue(&name, "", &hosts)?.server(Some(&trust.talos.certificate))?;
    http::listen(API_PORT, tls, api::routes(node.clone())).await?;

    let endpoint = administrator(&trust.kubernetes, config.endpoint())?;
    let kubelet = Kubelet { node: &node, api: &endpoint, name: &name, address, release: &release };
    let services = async {
        node.keep_time().await;
        tokio::select! {
            stopped = Box::pin(control_plane::run(&node, &install, &name, address)), if config.is_control_plane() => stopped,
            stopped = Box::pin(kubelet.run()) => stopped,
        }
    };
    let asked = async {
        let ending = node.ending.subscribe().wait_for(Option::is_some).await?.clone();
        if let Some(Ending::Upgrade(_)) = ending {
            kubelet.cordon().await?;
        }
        anyhow::Ok(ending)
    };
    let ending = tokio::select! {
        stopped = services => stopped.map(|()| None)?,
        ending = asked => ending?,
    };
    sleep(SHUTDOWN_TIME).await;
    node.end(&install, ending.unwrap_or(Ending::Reboot))
}

impl Install {
    pub(crate) fn has_config(&self) -> bool {
        !locked(&self.config).machine.is_null()
    }
}

impl Node {
    fn new(machine: &Arc<Machine>, version: &str, install: Option<Arc<Install>>) -> Arc<Self> {
        Arc::new(Self {
            machine: machine.clone(),
            version: version.to_owned(),
            install,
            config: watch::Sender::new(None),
            has_time: watch::Sender::new(false),
            standing: watch::Sender::new(Standing::Staying),
            boot: crate::pki::token(),
            ending: watch::Sender::new(None),
        })
    }

    fn config(&self) -> Arc<Config> {
        self.config.borrow().clone().unwrap_or_default()
    }

    /// Returns once a time server has answered. Neither etcd nor the kubelet starts before.
    async fn keep_time(&self) {
        'waiting: while let Some(servers) = self.config().time_servers() {
            for server in servers {
                match services::ask_time(&server, &self.machine.ports.dns()).await {
                    Ok(()) => break 'waiting,
                    Err(error) => self.machine.console.say_once(error.context("time query error")),
                }
            }
            sleep(Duration::from_secs(1)).await;
        }
        self.has_time.send_replace(true);
    }
}
