//! The far side as a whole: builds the site, and holds what its stand-ins have in common.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::faults::Faults;
use crate::internet::factory::Factory;
use crate::internet::git::Remote;
use crate::internet::infisical::Infisical;
use crate::machine::{Machine, bmc, person};
use crate::net::sheet::Sheet;
use crate::net::{Host, Switch};
use crate::record::Record;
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
        tokio::spawn(person::attend(lab.join(".seedbed/events.jsonl"), machines, woken));
        Ok(secrets)
    }
}
