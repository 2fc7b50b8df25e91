//! Has a person install the router, and takes it over once it answers.

use std::time::Duration;

use async_trait::async_trait;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::{PhysicalNode, Router};
use seedbed_render::router::{IMAGE, IMAGE_RELEASE};

use super::quoted;
use crate::{Site, Standing};

/// Under `.seedbed/`, for as long as somebody needs it.
const CONFIG_FILE: &str = "credentials/router-config.boot";
const DEADLINE: Duration = Duration::from_hours(3);

pub(crate) struct Adopt<'a> {
    pub(crate) site: &'a Site,
    pub(crate) router: &'a Router,
    pub(crate) node: PhysicalNode<'a>,
}

#[async_trait(?Send)]
impl Step for Adopt<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(match self.site.standing(&self.node).await? {
            Standing::Installed => Seen::Holds(self.record()?),
            _ => {
                Seen::NotYet(format!("this lab's router does not answer at {}", self.node.address))
            }
        })
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let site = self.site;
        site.leave_dhcp_to_router();
        let file = site.folder.state().write(CONFIG_FILE, &site.router_config().await?.text)?;
        let instructions = self.instructions(&file.to_string_lossy());
        progress.ask("install-by-hand", self.node.name.as_str(), instructions);
        site.await_router(DEADLINE, progress).await?;
        Ok(self.record()?)
    }

    fn advice(&self) -> String {
        "at the router's console, `show log` says why its config did not load; `up` then goes on"
            .to_owned()
    }
}

impl Adopt<'_> {
    pub(super) fn record(&self) -> anyhow::Result<()> {
        // It holds the router's secrets. Where it cannot be removed, it is still private.
        let _ = std::fs::remove_file(self.site.folder.state().path(CONFIG_FILE));
        self.site.record_install(&self.node, IMAGE_RELEASE)
    }

    /// The secrets travel in a file, so that none is shown or typed.
    fn instructions(&self, file: &str) -> String {
        let PhysicalNode { name, machine, network, address, .. } = self.node;
        format!(
            "Install VyOS on {name} by hand. If it runs VyOS {IMAGE_RELEASE} or later already, begin at 2.\n\
             1. Boot {IMAGE}\n   \
                and log in as vyos, with the password vyos. Answer no to RAID-1, which erases two disks.\n   \
                Choose any password, and the disk that the first line prints. Take the ISO out at the restart:\n     \
                  readlink -f {disk}\n     \
                  install image\n     \
                  reboot\n\
             2. Log in. For PORT, write the name that `ip -brief link` shows for {mac}:\n     \
                  configure\n     \
                  set interfaces ethernet PORT address {address}/{prefix}\n     \
                  set service ssh\n     \
                  commit\n     \
                  exit\n\
             3. On this workstation, with that password, replace the router's whole config:\n     \
                  scp {file} vyos@{address}:/config/config.boot\n\
             4. On the router, without `save`:\n     \
                  reboot\n\
             The console's password is the secret `routerPassword` from then on.",
            disk = quoted(machine.system_disk.path.as_str()),
            mac = self.router.trunk.mac,
            prefix = network.subnet.prefix_len(),
            file = quoted(file),
        )
    }
}
