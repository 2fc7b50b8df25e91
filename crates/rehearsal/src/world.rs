//! The far side as a whole: builds the site, and holds what its stand-ins have in common.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use tokio::net::TcpListener;
use url::Url;

use crate::internet::factory::Factory;
use crate::internet::git::Remote;
use crate::machine::{Machine, bmc, person};
use crate::net::{Host, Switch, http};
use crate::pki::{self, Identity};
use crate::record::Record;
use crate::router::Router;
use crate::site::Site;
use crate::supplies::Supplies;
use crate::talos;

/// Addresses for BMCs that the lab file knows by name: a range for benchmarks (RFC 2544).
const NAMED_BMCS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

pub(crate) struct World {
    pub site: Site,
    pub supplies: Supplies,
    /// The private folder in memory.
    pub scratch: PathBuf,
    pub record: Arc<Record>,
    pub switch: Switch,
    pub router: Router,
    pub factory: Factory,
    pub remote: Option<Remote>,
    pub discovery: talos::Discovery,
}

impl World {
    /// Cables the site, with this process as its workstation.
    pub(crate) async fn build(site: Site, supplies: Supplies, scratch: &Path) -> Result<Arc<Self>> {
        let switch = Switch::new(site.networks.iter().map(|it| it.name.clone()).collect()).await?;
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
            discovery: talos::Discovery::default(),
            scratch: scratch.to_owned(),
            site,
            supplies,
            switch,
        }))
    }

    /// Racks the machines, and returns the secrets that their owner would know.
    pub(crate) async fn rack(self: &Arc<Self>, lab: &Path) -> Result<BTreeMap<String, String>> {
        let (mut machines, mut secrets, mut hosts) = (Vec::new(), BTreeMap::new(), String::new());
        for (hardware, spare) in self.site.machines.iter().zip(NAMED_BMCS.to_bits()..) {
            let machine = Machine::start(hardware.clone(), self.clone()).await?;
            let login = format!("admin:{}", pki::token());
            if let Some(url) = &hardware.redfish {
                let host = url.host_str().unwrap_or_default();
                let address = host.parse().unwrap_or_else(|_| {
                    let _ = writeln!(hosts, "{} {host}", Ipv4Addr::from_bits(spare));
                    Ipv4Addr::from_bits(spare)
                });
                let routes = bmc::routes(machine.clone(), url.path(), &login);
                let started = self.start_bmc(url, address, routes).await;
                started.with_context(|| {
                    format!("cannot play the BMC of {} at {url}", hardware.name)
                })?;
            }
            secrets.insert(format!("bmcLogin.{}", hardware.name), login);
            machines.push(machine);
        }
        if !hosts.is_empty() {
            let (file, none) = (self.scratch.join("hosts"), None::<&str>);
            std::fs::write(&file, format!("127.0.0.1 localhost\n{hosts}"))?;
            mount(Some(&file), "/etc/hosts", none, MsFlags::MS_BIND, none)
                .context("cannot mount a private /etc/hosts")?;
        }
        secrets
            .extend(self.remote.as_ref().map(|it| ("gitCredential".into(), it.credential.clone())));
        tokio::spawn(person::attend(lab.join(".seedbed/events.jsonl"), machines));
        Ok(secrets)
    }

    async fn start_bmc(&self, url: &Url, address: Ipv4Addr, routes: axum::Router) -> Result<()> {
        self.router.hold(address).await?;
        let port = url.port_or_known_default().unwrap_or(443);
        let listener =
            self.router.host.inside(|| Ok(std::net::TcpListener::bind((address, port))?))?;
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        if url.scheme() == "http" {
            tokio::spawn(axum::serve(listener, routes).into_future());
        } else {
            http::serve(listener, Identity::self_signed("bmc")?.server(None)?, routes);
        }
        Ok(())
    }
}
