//! Runs Harvester's unattended installer on one machine.
//!
//! The installer erases the disk, then downloads its ISO from us, and from then on needs nobody.
//! So a try that was cut off before the ISO is started again, and one cut off after it is awaited.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use secrecy::ExposeSecret;
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::{Harvester, PhysicalNode};
use seedbed_netboot::{Armed, BootOrder, Payload, Token, Urls, What};
use seedbed_render::harvester::{
    InstallSecrets, Webhook, creates_cluster, install_config, release_file,
};

use crate::downloads::{
    HARVESTER_FILES, HARVESTER_INITRD, HARVESTER_ISO, HARVESTER_KERNEL, HARVESTER_ROOTFS,
};
use crate::install::{BOOT_DEADLINE, boot_advice};
use crate::secrets::Secret;
use crate::{Cleared, Gate, Site, Standing, boot};

const CONFIG: &str = "config.yaml";
const STARTED: &str = "STARTED";
pub(crate) const SUCCEEDED: &str = "SUCCEEDED";
pub(crate) const FAILED: &str = "FAILED";
pub(crate) const REPORTS: [&str; 3] = [STARTED, SUCCEEDED, FAILED];

/// The installer checks the hardware at once, and halts without a word to us if it is displeased.
const START_DEADLINE: Duration = Duration::from_mins(5);
const INSTALL_DEADLINE: Duration = Duration::from_mins(90);

pub(crate) struct Install<'a> {
    pub(crate) site: &'a Site,
    pub(crate) harvester: &'a Harvester,
    pub(crate) node: PhysicalNode<'a>,
}

#[async_trait(?Send)]
impl Step for Install<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(match self.site.standing(&self.node).await? {
            Standing::Installed => {
                Seen::Holds(self.site.record_install(&self.node, *self.harvester.version)?)
            }
            Standing::Finishing => Seen::NotYet("its installer was left running".to_owned()),
            Standing::Blank => Seen::NotYet(format!("no node answers at {}", self.node.address)),
        })
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let (site, node) = (self.site, &self.node);
        let replaced = site.replaced.contains(node.machine.name.as_str());
        let left_running = site.attempt(node)?.filter(|attempt| attempt.handed_over && !replaced);
        let armed = match &left_running {
            Some(attempt) => site.boot_server()?.arm(
                node.machine.name.as_str(),
                &Token::new(&attempt.token)?,
                reports(),
            )?,
            None => match site.gate(node.machine, node.system, progress).await? {
                Gate::Cleared(cleared) => self.start(*cleared, progress).await?,
                Gate::Installed => {
                    site.await_found(node, progress).await?;
                    return Ok(site.record_install(node, *self.harvester.version)?);
                }
            },
        };
        // Its report is sent once and may have fallen while we were dead; then the node itself counts.
        let answers = async {
            while !site.runs(node).await {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };
        let finished = async {
            tokio::select! {
                reported = self.follow(&armed, progress, |what| reported(what, SUCCEEDED)) => reported,
                () = answers, if left_running.is_some() => Ok(()),
            }
        };
        progress.wait("the installer to finish", INSTALL_DEADLINE, finished).await.advise(format!(
            "look at the console of {name}; if the installer has stopped, `--reinstall {name}` starts over",
            name = node.machine.name
        ))?;
        Ok(site.record_install(node, *self.harvester.version)?)
    }

    fn advice(&self) -> String {
        boot_advice(&self.node)
    }
}

impl Install<'_> {
    /// The first node's config creates a cluster, whatever already holds the VIP.
    pub(crate) async fn refuse_second_cluster(&self) -> Result<(), Failure> {
        let Self { site, harvester, node } = self;
        let creates = creates_cluster(&site.lock(), harvester, node.machine);
        if creates && harvester.nodes.len() > 1 && site.rancher(harvester).await.is_ok() {
            return Err(Failure::new(
                format!(
                    "Harvester already runs at {}, and {} would create a second cluster there",
                    harvester.vip, node.machine.name
                ),
                "move it below an installed node in `harvester.nodes`; nothing was written to it",
            ));
        }
        Ok(())
    }

    /// Boots the installer, and returns once it has its ISO.
    async fn start(&self, cleared: Cleared<'_>, progress: &Progress<'_>) -> Result<Armed, Failure> {
        let (site, machine) = (self.site, self.node.machine);
        self.refuse_second_cluster().await?;
        let urls = Urls::new(*site.lab.boot.address, *site.lab.boot.port, cleared.token());
        let armed = cleared.boot(self.payload(&urls).await?, &self.order(&urls), progress).await?;

        let configured = self.follow(&armed, progress, |what| delivered(what, CONFIG));
        progress
            .wait("the installer to fetch its config", BOOT_DEADLINE, configured)
            .await
            .advise(armed.timeline().advice())?;
        let started = self.follow(&armed, progress, |what| reported(what, STARTED));
        progress.wait("the installer to accept the machine", START_DEADLINE, started).await.advise(format!(
            "the console of {} says why: usually its disk's path, or hardware below Harvester's minimums, \
             which `skipHardwareChecks` overrides",
            machine.name
        ))?;
        let fed = self.follow(&armed, progress, |what| delivered(what, HARVESTER_ISO));
        progress.wait("the installer to fetch its ISO", INSTALL_DEADLINE, fed).await?;
        site.hand_over(&self.node)?;
        armed.withdraw();
        Ok(armed)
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
            if reported(&event.what, FAILED) {
                self.site.fail_attempt(&self.node)?;
                let name = &self.node.machine.name;
                return Err(Failure::new(
                    format!("the installer on {name} reported that it failed"),
                    format!(
                        "read /var/log/console.log at the console of {name} and mend the cause; the next run installs it afresh"
                    ),
                ));
            }
            if awaited(&event.what) {
                return Ok(());
            }
        }
    }

    /// The installer's config, with the lab's secrets in it.
    pub(crate) async fn config(&self, iso_url: String, urls: &Urls) -> Result<String> {
        let (site, harvester) = (self.site, self.harvester);
        let token = site.secrets.get(&Secret::HarvesterToken).await?;
        let password = site.secrets.get(&Secret::HarvesterNodePassword).await?;
        let secrets = InstallSecrets {
            token: token.expose_secret(),
            password: password.expose_secret(),
            iso_url,
            webhooks: REPORTS
                .map(|event| Webhook { event, method: "POST", url: urls.report(event) })
                .into(),
        };
        let entry = harvester.nodes.iter().find(|entry| entry.machine.is(self.node.machine));
        let entry = entry.context("the node is not in the lab")?;
        Ok(install_config(&site.lab, &site.lock(), harvester, entry, &secrets))
    }

    async fn payload(&self, urls: &Urls) -> Result<Payload> {
        let (site, harvester) = (self.site, self.harvester);
        let config = self.config(urls.download(HARVESTER_ISO), urls).await?;
        let cached = |file: &str| {
            (file.to_owned(), site.downloads().path(&release_file(*harvester.version, file)))
        };
        Ok(Payload {
            files: HARVESTER_FILES.map(cached).into(),
            documents: [(CONFIG.to_owned(), config.into_bytes())].into(),
            ..reports()
        })
    }

    fn order(&self, urls: &Urls) -> BootOrder {
        let fixed = [
            "ip=dhcp",
            // The first try is often lost while the switch port comes up.
            "rd.net.dhcp.retry=10",
            "net.ifnames=1",
            "rd.cos.disable",
            "rd.noverifyssl",
            "console=tty1",
            "harvester.install.automatic=true",
        ];
        let particular = [
            // Without it, `ip=dhcp` waits on every NIC.
            format!("BOOTIF=01-{}", self.node.machine.boot_nic.mac.to_string().replace(':', "-")),
            format!("root=live:{}", urls.download(HARVESTER_ROOTFS)),
            format!("harvester.install.config_url={}", urls.download(CONFIG)),
        ];
        BootOrder {
            kernel: HARVESTER_KERNEL.to_owned(),
            initrds: vec![HARVESTER_INITRD.to_owned()],
            arguments: fixed.map(str::to_owned).into_iter().chain(particular).collect(),
        }
    }
}

fn reports() -> Payload {
    Payload { reports: REPORTS.map(str::to_owned).into(), ..Payload::default() }
}

fn delivered(what: &What, file: &str) -> bool {
    matches!(what, What::Delivered { name } if name == file)
}

fn reported(what: &What, event: &str) -> bool {
    matches!(what, What::Reported { endpoint } if endpoint == event)
}
