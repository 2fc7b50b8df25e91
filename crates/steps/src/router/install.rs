//! Installs VyOS from its stock ISO, over the network.
//!
//! The live system takes its ISO and then one script from us, and from then on needs nobody. So a
//! try that was cut off before the script is started again, and one cut off after it is awaited.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use secrecy::ExposeSecret;
use seedbed_drivers::iso;
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::{PhysicalNode, Router, System};
use seedbed_netboot::{Armed, Payload, Token, Urls, What};
use seedbed_render::router::{IMAGE, IMAGE_RELEASE};

use super::Adopt;
use super::script::{self, FAILED, INITRD, ISO, KERNEL, SCRIPT, STARTED, SUCCEEDED};
use crate::install::{BOOT_DEADLINE, boot_advice};
use crate::secrets::Secret;
use crate::{Gate, Site, Standing, boot};

/// It copies half a gigabyte, restarts, and loads its config.
const INSTALL_DEADLINE: Duration = Duration::from_mins(20);

pub(crate) struct Install<'a> {
    pub(crate) site: &'a Site,
    pub(crate) router: &'a Router,
    pub(crate) node: PhysicalNode<'a>,
}

#[async_trait(?Send)]
impl Step for Install<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let Self { site, router, node } = *self;
        Ok(match site.standing(&node).await? {
            // An earlier run may have found VyOS on the disk, and have been stopped while it waited.
            Standing::Installed => Seen::Holds(Adopt { site, router, node }.record()?),
            Standing::Finishing => Seen::NotYet("its installer was left running".to_owned()),
            Standing::Blank => Seen::NotYet(format!("no router answers at {}", self.node.address)),
        })
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let Self { site, router, node } = *self;
        let name = node.machine.name.as_str();
        let is_replaced = site.replaced.contains(name);
        let left_running = site.attempt(&node)?.filter(|it| it.handed_over && !is_replaced);
        let armed = if let Some(attempt) = left_running {
            site.leave_dhcp_to_router();
            site.boot_server()?.arm(name, &Token::new(&attempt.token)?, reports())?
        } else if let Some(armed) = self.start(progress).await? {
            armed
        } else {
            return Adopt { site, router, node }.act(progress).await;
        };
        // Only the router's own answer counts. A report may have fallen while we were dead.
        let finished = tokio::select! {
            failed = self.follow(&armed, progress, |_| false) => failed,
            answered = site.await_router(INSTALL_DEADLINE, progress) => answered,
        };
        finished.advise(format!(
            "look at the console of {name}; `--reinstall {name}` starts over, and \
             `router.install: manual` has you install it by hand"
        ))?;
        Ok(site.record_install(&node, IMAGE_RELEASE)?)
    }

    fn advice(&self) -> String {
        boot_advice(&self.node)
    }
}

impl Install<'_> {
    /// Boots the live system, and returns once it has its script. Nothing if VyOS is there already.
    async fn start(&self, progress: &Progress<'_>) -> Result<Option<Armed>, Failure> {
        let (site, node) = (self.site, &self.node);
        let Gate::Cleared(cleared) = site.gate(node.machine, System::Vyos, progress).await? else {
            return Ok(None);
        };
        let urls = Urls::new(*site.lab.boot.address, *site.lab.boot.port, cleared.token());
        let probed = cleared.report.disk(&node.machine.system_disk.path).map(|disk| disk.bytes);
        let payload = self.payload(&urls, probed.unwrap_or_default()).await?;
        let armed = cleared.boot(payload, &script::order(node, &urls), progress).await?;

        let has_script = |what: &What| matches!(what, What::Delivered { name } if name == SCRIPT);
        let fed = self.follow(&armed, progress, has_script);
        let fed = progress.wait("VyOS to fetch its install script", BOOT_DEADLINE, fed).await;
        fed.advise(armed.timeline().advice())?;
        // The live system keeps its address, and the next DHCP server to start is the router's.
        site.leave_dhcp_to_router();
        site.hand_over(node)?;
        armed.withdraw();
        Ok(Some(armed))
    }

    /// Shows the machine's boot events until the one that is awaited.
    async fn follow(
        &self,
        armed: &Armed,
        progress: &Progress<'_>,
        awaited: impl Fn(&What) -> bool,
    ) -> Result<(), Failure> {
        loop {
            let event = armed.next_event().await;
            boot::tell(&event, progress)?;
            if event.what == What::TookScript {
                self.site.forget_install(&self.node)?;
            }
            if let Some(words) = armed.report(FAILED) {
                self.site.fail_attempt(&self.node)?;
                let words =
                    self.site.without_router_secrets(&String::from_utf8_lossy(&words)).await?;
                let words = words.trim().replace(char::is_control, " ");
                let words: String = words.chars().take(600).collect();
                return Err(Failure::new(
                    format!("VyOS's installer failed on {}: {words}", self.node.name),
                    "mend that and run `up` again, or set `router.install: manual` to install it by hand",
                ));
            }
            if awaited(&event.what) {
                return Ok(());
            }
        }
    }

    async fn payload(&self, urls: &Urls, disk_bytes: u64) -> Result<Payload> {
        let site = self.site;
        let image = site.downloads().path(IMAGE);
        let password = site.secrets.get(&Secret::RouterPassword).await?;
        let config = site.router_config().await?.text;
        let script =
            script::script(&self.node, disk_bytes, urls, password.expose_secret(), &config);
        let documents = [
            (KERNEL, iso::read_largest(&image, "live", "vmlinuz")?),
            (INITRD, iso::read_largest(&image, "live", "initrd")?),
            (SCRIPT, script.into_bytes()),
        ];
        Ok(Payload {
            files: [(ISO.to_owned(), image)].into(),
            documents: documents.map(|(name, bytes)| (name.to_owned(), bytes)).into(),
            ..reports()
        })
    }
}

fn reports() -> Payload {
    Payload {
        reports: [STARTED, SUCCEEDED, FAILED].map(str::to_owned).into(),
        ..Payload::default()
    }
}
