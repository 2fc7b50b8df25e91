//! Credentials for the clusters. They are kept under `.seedbed/`, and can always be made again.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use secrecy::{ExposeSecret, SecretString};
use seedbed_drivers::Program;
use seedbed_drivers::kubernetes::Kubernetes;
use seedbed_drivers::rancher::{Rancher, Session};
use seedbed_drivers::talos::{Blueprint, Node};
use seedbed_model::{Harvester, Platform};
use seedbed_plan::Cluster;
use tokio::time::{Instant, sleep};

use crate::Site;
use crate::secrets::Secret;

impl Site {
    /// Succeeds, without a packet sent to the lab, if this folder holds a built lab that we can open.
    pub async fn is_built(&self) -> Result<()> {
        ensure!(!self.lock().installs.is_empty(), "lab.lock records no installed machine");
        self.secrets.get(&Secret::SshKey).await.map(drop)
    }

    /// A cluster's admin kubeconfig: the one kept here, or else a new one from the cluster.
    pub async fn kubeconfig(&self, cluster: Cluster) -> Result<SecretString> {
        // Checks run at once, and each kubeconfig from Harvester is a token that stays there.
        let _turn = self.issuing[cluster as usize].lock().await;
        if let Some(kept) = self.kept_kubeconfig(cluster)? {
            return Ok(kept);
        }
        self.is_built().await.context("the lab is not built yet; run `seedbed up`")?;
        let issued = self.issue_kubeconfig(cluster).await?;
        self.keep_kubeconfig(cluster, &issued)?;
        Ok(issued)
    }

    pub(crate) async fn connect(&self, cluster: Cluster) -> Result<Kubernetes> {
        let connected = Kubernetes::connect(&self.kubeconfig(cluster).await?).await;
        connected.with_context(|| format!("cannot use the Kubernetes API of {cluster}"))
    }

    /// The platform's API through any node that serves it, for work that takes nodes away.
    pub(crate) async fn connect_platform(&self) -> Result<Kubernetes> {
        let kubeconfig = self.kubeconfig(Cluster::Platform).await?;
        let platform = self.platform()?;
        // A VIP moves by itself.
        let usual = self.connect(Cluster::Platform).await;
        if usual.is_ok() || platform.vip.is_some() {
            return usual;
        }
        for node in platform.control_plane() {
            if let Ok(cluster) = Kubernetes::connect_at(&kubeconfig, *node.address).await {
                return Ok(cluster);
            }
        }
        usual
    }

    /// Connects, riding out the short outages of a cluster that is still starting.
    pub(crate) async fn reach(&self, cluster: Cluster) -> Result<Kubernetes> {
        let give_up = Instant::now() + Duration::from_mins(3);
        loop {
            match self.connect(cluster).await {
                Err(_) if Instant::now() < give_up => sleep(Duration::from_secs(1)).await,
                result => return result,
            }
        }
    }

    /// Succeeds if the kubeconfig that is kept here works.
    pub(crate) async fn has_access(&self, cluster: Cluster) -> Result<()> {
        let kept =
            self.kept_kubeconfig(cluster)?.context("this workstation has no kubeconfig for it")?;
        Kubernetes::connect(&kept).await.map(drop)
    }

    pub(crate) async fn issue_kubeconfig(&self, cluster: Cluster) -> Result<SecretString> {
        match cluster {
            Cluster::Platform => self.any_control_plane(async |node| node.kubeconfig().await).await,
            Cluster::Harvester => {
                let harvester =
                    self.lab.harvester.as_deref().context("the lab has no `harvester`")?;
                self.harvester_session(&self.rancher(harvester).await?).await?.kubeconfig().await
            }
        }
    }

    pub(crate) fn keep_kubeconfig(
        &self,
        cluster: Cluster,
        kubeconfig: &SecretString,
    ) -> Result<()> {
        self.folder.state().write(&kubeconfig_file(cluster), kubeconfig.expose_secret()).map(drop)
    }

    pub(crate) async fn rancher(&self, harvester: &Harvester) -> Result<Rancher> {
        Rancher::connect(*harvester.vip, &self.secrets.get(&Secret::HarvesterToken).await?).await
    }

    /// Logs in as the admin, with the password from before a rotation if that is still in force.
    pub(crate) async fn harvester_session<'a>(&self, rancher: &'a Rancher) -> Result<Session<'a>> {
        let secret = Secret::HarvesterAdminPassword;
        let (password, former) =
            (self.secrets.get(&secret).await?, self.secrets.former(&secret).await?);
        for password in std::iter::once(password).chain(former) {
            if let Some(session) = rancher.login(password.expose_secret()).await? {
                return Ok(session);
            }
        }
        anyhow::bail!("Harvester refuses `harvesterAdminPassword`")
    }

    pub(crate) async fn talos_blueprint(&self) -> Result<Blueprint> {
        let platform = self.platform()?;
        Ok(Blueprint {
            program: self.program(Program::Talosctl).await?,
            name: self.lab.name.to_string(),
            endpoint: platform
                .endpoint()
                .context("the platform has no physical control-plane node")?,
            talos: platform.talos.to_string(),
            kubernetes: platform.kubernetes.to_string(),
            secrets: self.secrets.get(&Secret::Talos).await?,
        })
    }

    /// Each run issues its own admin certificate from the CA, so none is ever near its expiry.
    pub(crate) async fn talos_node(&self, address: Ipv4Addr) -> Result<Node> {
        let issue = async || {
            let endpoints: Vec<_> =
                self.platform()?.control_plane().map(|node| *node.address).collect();
            let config = self.talos_blueprint().await?.client_config(&endpoints).await?;
            self.folder.state().write("credentials/talosconfig", config.expose_secret())
        };
        let talosconfig = self.talosconfig.get_or_try_init(issue).await?.clone();
        Ok(Node { program: self.program(Program::Talosctl).await?, talosconfig, address })
    }

    /// Asks every control-plane node at once, and takes the first answer.
    pub(crate) async fn any_control_plane<T>(
        &self,
        ask: impl AsyncFn(Node) -> Result<T>,
    ) -> Result<T> {
        let nodes = self.platform()?.control_plane().map(|node| *node.address).chain(self.seed());
        let ask_at = async |address| ask(self.talos_node(address).await?).await;
        let asks: Vec<_> = nodes.map(|address| Box::pin(ask_at(address))).collect();
        ensure!(!asks.is_empty(), "the platform has no control-plane node");
        Ok(futures::future::select_ok(asks).await?.0)
    }

    pub(crate) fn platform(&self) -> Result<&Platform> {
        self.lab.platform.as_deref().context("the lab has no `platform`")
    }

    fn kept_kubeconfig(&self, cluster: Cluster) -> Result<Option<SecretString>> {
        let kept = self.folder.state().read(&kubeconfig_file(cluster))?.map(SecretString::from);
        Ok(kept.filter(|kept| !crate::services::expiry::is_wearing_out(kept)))
    }
}

fn kubeconfig_file(cluster: Cluster) -> String {
    format!("credentials/{cluster}.kubeconfig")
}
