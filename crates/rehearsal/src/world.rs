//! The far side as a whole: builds the site, and holds what its stand-ins have in common.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::faults::Faults;
use crate::internet::factory::Factory;
use crate::internet::git::Remote;
use crate::internet::infisical::Infisical;
use crate::machine::{Disk, Machine, bmc, person};
use crate::net::sheet::Sheet;
use crate::net::{Host, Switch};
use crate::record::{Record, locked};
use crate::router::{Home, Router};
use crate::site::Site;
use crate::supplies::Supplies;
use crate::talos;

pub(crate) struct World {
    pub site: Site,
    pub supplies: Supplies,
    /// The private folder in memory.
    pub scratch: PathBuf,
    pub record: Arc<Record>,
    pub faults: Faults,
    pub infisical: Option<Infisical>,
    pub switch: Switch,
    pub sheet: Sheet,
    pub router: Router,
    pub factory: Factory,
    /// Every machine and VM that has been made.
    pub machines: std::sync::Mutex<Vec<Arc<Machine>>>,
    pub remote: Option<Remote>,
    pub discovery: talos::Discovery,
    pub guests: crate::harvester::Guests,
}

impl World {
    /// Cables the site, with this process as its workstation.
    pub(crate) async fn build(site: Site, supplies: Supplies, scratch: &Path) -> Result<Arc<Self>> {
        let networks = site.networks.iter().chain(site.home.iter().flat_map(Home::networks));
        let switch = Switch::new(networks.map(|it| it.name.clone()).collect()).await?;
        let workstation = Host::current().await?;
        let link = switch.plug(&workstation, "eth0", None, Some(&site.boot.name)).await?;
        workstation.add_address(link, site.boot.with_prefix(site.workstation)).await?;
        workstation.set_gateway(Some(site.boot.gateway)).await?;
        Ok(Arc::new(Self {
            record: Record::new(
                site.machines.iter().map(|machine| machine.name.as_str()),
                site.machines.iter().filter_map(|machine| machine.cluster),
            ),
            router: Router::start(&site, &switch, &workstation).await?,
            remote: site.git.as_ref().map(|host| Remote::new(host, scratch)).transpose()?,
            factory: Factory::default(),
            machines: std::sync::Mutex::default(),
            discovery: talos::Discovery::default(),
            guests: crate::harvester::Guests::new(),
            scratch: scratch.to_owned(),
            faults: Faults::new(scratch)?,
            infisical: site.infisical.as_ref().map(Infisical::new),
            site,
            supplies,
            switch,
            sheet: Sheet::default(),
        }))
    }

    /// Racks the machines, and returns the secrets that their owner would know.
    pub(crate) async fn rack(self: &Arc<Self>, lab: &Path) -> Result<BTreeMap<String, String>> {
        self.sheet.is_in(lab);
        let (mut machines, woken) = (Vec::new(), bmc::Woken::default());
        for hardware in &self.site.machines {
            machines.push(Machine::start(hardware.clone(), self.clone()).await?);
        }
        let mut secrets = bmc::start(self, &machines, &woken).await?;
        secrets
            .extend(self.remote.as_ref().map(|it| ("gitCredential".into(), it.credential.clone())));
        secrets.insert("externalDnsTsigKey".into(), crate::pki::token());
        tokio::spawn(self.clone().break_machines());
        tokio::spawn(person::attend(lab.join(".seedbed/events.jsonl"), machines, woken));
        Ok(secrets)
    }

    /// Cuts a machine's power on request, with or without the loss of its disk. Never returns.
    async fn break_machines(self: Arc<Self>) -> Result<()> {
        loop {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let machines = locked(&self.machines).clone();
            for machine in machines {
                let [cut, dies] =
                    ["power-cut", "dies"].map(|it| format!("{it}.{}", machine.hardware.name));
                if self.faults.has(&cut) || self.faults.has(&dies) {
                    machine.console.say("the power went");
                    machine.switch_off();
                    // Its programs must be gone before their files are.
                    tokio::time::sleep(Duration::from_millis(300)).await;
                    if !self.faults.once(&cut) {
                        machine.erase(Disk::Blank)?;
                        self.faults.once(&dies);
                    }
                }
            }
        }
    }
}
