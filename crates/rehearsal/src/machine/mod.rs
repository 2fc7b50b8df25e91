//! A physical machine: its power, its disk, and whatever it was last told to boot.
//!
//! Each machine is a thread in its own network namespace, and each boot is a runtime on that
//! thread. Cutting the power drops the runtime, and with it every socket and program.

pub(crate) mod bmc;
mod command_line;
pub(crate) mod dhcp;
mod firmware;
mod hook;
mod ipxe;
pub(crate) mod nas;
pub(crate) mod pci;
pub(crate) mod person;
mod ports;
mod probe;
mod tftp;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, future, thread};

use anyhow::{Result, bail};
use tokio::runtime::Builder;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::internet::placeholder::Placeholder;
use crate::record::{Console, locked};
use crate::site::Hardware;
use crate::world::World;
use crate::{harvester, talos, vyos};

pub(crate) use command_line::{CommandLine, IpArgument};
pub(crate) use ports::{Addressing, Port, Ports};
pub(crate) use probe::Layout;

/// How long a machine is dark between two boots.
const SELF_TEST: Duration = Duration::from_millis(300);

pub(crate) struct Machine {
    pub hardware: Hardware,
    pub console: Console,
    pub ports: Ports,
    pub world: Arc<World>,
    pub boot_override: Mutex<BootOverride>,
    disk: Mutex<Disk>,
    /// What an attached ISO would start. It comes after the disk and before the network.
    disc: Mutex<Option<ipxe::Linux>>,
    /// The device that an installer partitioned, and how.
    layout: Mutex<Option<(String, Layout)>>,
    /// Every send, even of the same value, ends the running boot.
    power: watch::Sender<bool>,
}

#[derive(Clone)]
pub(crate) enum Disk {
    Blank,
    /// An installer erased it and did not finish.
    Unfinished,
    Talos(Arc<talos::Install>),
    Harvester(Arc<harvester::Install>),
    Vyos(Arc<vyos::Install>),
}

/// A choice that beats the firmware's own order, which is disk, then network.
#[derive(Clone, Copy, Default)]
pub(crate) struct BootOverride {
    pub network: bool,
    pub lasts: Lasts,
    pub legacy: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Lasts {
    #[default]
    Disabled,
    Once,
    Continuous,
}

/// How a system ends by its own choice.
pub(crate) enum Exit {
    Reboot,
    /// Into the installed system, with no firmware in between.
    Kexec,
    PowerOff,
}

impl Machine {
    /// Puts the machine in the rack, switched off and blank.
    pub(crate) async fn start(hardware: Hardware, world: Arc<World>) -> Result<Arc<Self>> {
        let machine = Arc::new(Self {
            console: world.record.console(&hardware.name),
            ports: Ports::new(&hardware, &world).await?,
            hardware,
            world,
            boot_override: Mutex::default(),
            disk: Mutex::new(Disk::Blank),
            disc: Mutex::default(),
            layout: Mutex::default(),
            power: watch::Sender::new(false),
        });
        locked(&machine.world.machines).push(machine.clone());
        let (running, power) = (machine.clone(), machine.power.subscribe());
        thread::Builder::new().spawn(move || {
            if let Err(error) = running.live(power) {
                running.console.halt(&error);
            }
        })?;
        Ok(machine)
    }

    pub(crate) fn is_on(&self) -> bool {
        *self.power.borrow()
    }

    /// Switches on, or restarts.
    pub(crate) fn restart(&self) {
        self.power.send_replace(true);
    }

    pub(crate) fn switch_off(&self) {
        self.power.send_replace(false);
    }

    pub(crate) fn disk(&self) -> Disk {
        locked(&self.disk).clone()
    }

    /// Where the installed system keeps its files.
    pub(crate) fn files(&self) -> PathBuf {
        self.world.scratch.join("disks").join(&self.hardware.name)
    }

    pub(crate) fn erase(&self, leaving: Disk) -> Result<()> {
        *locked(&self.disk) = leaving;
        *locked(&self.layout) = None;
        if self.files().exists() {
            fs::remove_dir_all(self.files())?;
        }
        Ok(fs::create_dir_all(self.files())?)
    }

    pub(crate) fn finish_install(&self, system: Disk) {
        *locked(&self.disk) = system;
        self.world.record.count_install(&self.hardware.name);
    }

    pub(crate) fn count_bootstrap(&self) {
        self.world.record.count_bootstrap(self.hardware.cluster.unwrap_or(&self.hardware.name));
    }

    fn live(self: &Arc<Self>, mut power: watch::Receiver<bool>) -> Result<()> {
        self.ports.host.enter()?;
        let mut last = Exit::PowerOff;
        loop {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            last = runtime.block_on(async {
                self.ports.connect(&Addressing::default()).await?;
                self.ports.host.remove_addresses(|_, _| true).await?;
                power.wait_for(|on| *on).await?;
                tokio::select! {
                    exit = self.boot_or_halt(&last) => anyhow::Ok(exit),
                    _ = power.changed() => Ok(Exit::Reboot),
                }
            })?;
            runtime.shutdown_background();
            if let Exit::PowerOff = last {
                self.switch_off();
            }
        }
    }

    async fn boot_or_halt(self: &Arc<Self>, last: &Exit) -> Exit {
        sleep(SELF_TEST).await;
        self.world.faults.hold(&format!("never-boots.{}", self.hardware.name)).await;
        let booted = match last {
            Exit::Kexec => self.boot_disk().await,
            Exit::Reboot | Exit::PowerOff => self.boot().await,
        };
        match booted {
            Ok(exit) => exit,
            Err(cause) => {
                self.console.halt(&cause);
                future::pending().await
            }
        }
    }

    async fn boot(self: &Arc<Self>) -> Result<Exit> {
        let chosen = {
            let mut stored = locked(&self.boot_override);
            let chosen = *stored;
            if stored.lasts == Lasts::Once {
                stored.lasts = Lasts::Disabled;
            }
            chosen
        };
        let is_blank = matches!(self.disk(), Disk::Blank);
        if chosen.legacy {
            bail!("the BMC was told to boot in legacy BIOS mode, which is not played");
        }
        let disc = locked(&self.disc).clone();
        if let Some(linux) = disc.filter(|_| is_blank) {
            return self.boot_linux(linux).await;
        }
        if is_blank || (chosen.network && chosen.lasts != Lasts::Disabled) {
            self.console.say("Start PXE over IPv4");
            match firmware::network_boot(self).await {
                Ok(ipxe::Outcome::Boot(linux)) => return self.boot_linux(linux).await,
                Ok(ipxe::Outcome::Reset(exit)) => return Ok(exit),
                Ok(ipxe::Outcome::Exit) => self.console.say("iPXE returned to the firmware"),
                // Every VM starts as soon as it is made, whether or not it has anything to boot.
                Err(error)
                    if is_blank && self.hardware.nics.iter().any(|it| it.network.is_some()) =>
                {
                    self.console.say(error.context("waiting in the boot manager"));
                    future::pending::<()>().await;
                }
                Err(error) if is_blank => return Err(error.context("no bootable device")),
                Err(error) => self.console.say(error),
            }
        }
        self.boot_disk().await
    }

    async fn boot_disk(self: &Arc<Self>) -> Result<Exit> {
        self.ports.connect(&Addressing::default()).await?;
        match self.disk() {
            Disk::Blank => bail!("no bootable device"),
            Disk::Unfinished => bail!("the disk holds an unfinished install, which never comes up"),
            Disk::Talos(install) => talos::boot_disk(self, install).await,
            Disk::Vyos(install) => vyos::boot_disk(self, install).await,
            Disk::Harvester(install) => harvester::boot_disk(self, install).await,
        }
    }

    async fn boot_linux(self: &Arc<Self>, linux: ipxe::Linux) -> Result<Exit> {
        use Placeholder::{HarvesterInitrd, HarvesterKernel, TalosInitramfs, TalosKernel};
        self.ports.connect(&Addressing::default()).await?;
        let arguments = CommandLine::new(&linux.arguments);
        match (&linux.kernel, linux.initrds.as_slice()) {
            (TalosKernel(version), [TalosInitramfs(other)]) if version == other => {
                talos::boot_from_network(self, version, &arguments).await
            }
            (HarvesterKernel(version), [HarvesterInitrd(other)]) if version == other => {
                harvester::install(self, version, &arguments).await
            }
            (
                Placeholder::AlpineKernel(version),
                [Placeholder::Overlay(programs), Placeholder::AlpineInitramfs(other)],
            ) if version == other => probe::run(self, version, programs, &arguments).await,
            (Placeholder::VyosKernel(release), [Placeholder::VyosInitrd(other)])
                if release == other =>
            {
                vyos::install(self, release, &linux.arguments).await
            }

            (Placeholder::HookKernel(version), [Placeholder::HookInitramfs(other)])
                if version == other =>
            {
                hook::boot(self, &arguments).await
            }
            (kernel, initrds) => bail!("kernel panic: {kernel:?} cannot start with {initrds:?}"),
        }
    }
}
