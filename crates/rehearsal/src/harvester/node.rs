//! An installed node: it creates the cluster, or joins it as rancherd does.
//!
//! Only the node that created the cluster runs etcd and the API server, and holds the VIP.

use std::future;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rcgen::KeyPair;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::agent::Agent;
use super::config::{Role, Settings};
use super::rancher::{self, Accounts};
use super::{admission, controllers, identity, tokens};
use crate::json::Lenient;
use crate::kubernetes::servers::{ControlPlane, Membership, administrator, until_ready};
use crate::kubernetes::{Api, Cluster, kubelet, workloads};
use crate::machine::dhcp::{self, Client};
use crate::machine::{Addressing, Exit, Machine};
use crate::net::http::{self, Trust};
use crate::pki::{self, Authority};
use crate::record::locked;

/// RKE2 brings its own CNI and kube-proxy.
const RKE2: Cluster =
    Cluster { has_cni: true, has_kube_proxy: true, kube_prism: None, forbids_modules: false };

/// What is on the disk.
pub(crate) struct Install {
    pub(super) version: Mutex<String>,
    /// Until somebody uninstalls it.
    pub(super) has_rke2: AtomicBool,
    settings: Settings,
    etcd: Authority,
    kubernetes: Authority,
    service_accounts: KeyPair,
    accounts: Arc<Accounts>,
}

impl Install {
    pub(super) fn new(version: &str, settings: Settings) -> Result<Self> {
        Ok(Self {
            version: Mutex::new(version.to_owned()),
            has_rke2: AtomicBool::new(true),
            etcd: Authority::new("etcd-server-ca")?,
            kubernetes: Authority::new("rke2-server-ca")?,
            service_accounts: KeyPair::generate()?,
            accounts: Arc::new(Accounts::new(&settings.token)?),
            settings,
        })
    }

    pub(super) fn management_nic(&self) -> usize {
        self.settings.port.nic
    }

    fn node<'a>(&'a self, address: Ipv4Addr, boot: &'a str, labels: Value) -> kubelet::Node<'a> {
        let system = format!("Harvester {}", locked(&self.version));
        kubelet::Node {
            name: &self.settings.hostname,
            address,
            system,
            version: "v1.34.3+rke2r1",
            boot,
            labels,
            annotations: json!({}),
            taints: Value::Null,
        }
    }

    fn agent<'a>(&'a self, api: &'a Api, machine: &'a Machine, boot: &'a str) -> Agent<'a> {
        let Settings { hostname, port, .. } = &self.settings;
        Agent { api, machine, node: hostname, boot, management_nic: port.nic }
    }
}

pub(crate) async fn boot_disk(machine: &Arc<Machine>, install: Arc<Install>) -> Result<Exit> {
    let Settings { hostname, token, port, fixed, dns, role } = &install.settings;
    let addressing = match *fixed {
        Some((own, gateway)) => {
            Addressing { addresses: vec![(*port, own)], gateway: Some(gateway), dns: dns.clone() }
        }
        None => dhcp::lease(machine, *port, Client::System).await?.addressing,
    };
    machine.ports.connect(&addressing).await?;
    let address = *machine.ports.addresses().first().context("the node has no address")?;
    machine.console.say(format_args!(
        "Harvester {} booted from disk as {hostname} at {address}",
        locked(&install.version)
    ));
    ensure!(install.has_rke2.load(Ordering::Relaxed), "RKE2 has been uninstalled");
    match role {
        Role::Create { vip, service_subnet, names, enables_pci } => {
            let servers = ControlPlane {
                machine,
                name: hostname,
                address,
                etcd: &install.etcd,
                kubernetes: &install.kubernetes,
                service_accounts: (
                    &install.service_accounts.serialize_pem(),
                    &install.service_accounts.public_key_pem(),
                ),
                hosts: names.iter().cloned().chain([vip.to_string()]).collect(),
                service_subnet,
                secretbox_key: "",
            };
            if !machine.files().join("etcd").exists() {
                machine.count_bootstrap();
            }
            kubelet::listen(hostname).await?;
            let founder = Membership::founder(hostname, address);
            let api_server = async {
                // It would find etcd by itself, but only after a pause.
                while tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, 2379)).await.is_err() {
                    sleep(Duration::from_millis(50)).await;
                }
                servers.run_api_server().await
            };
            tokio::try_join!(
                servers.run_etcd(&founder),
                api_server,
                lead(&servers, &install, *vip, *enables_pci)
            )?;
        }
        Role::Join { server } => {
            let api = loop {
                match join(server, token).await {
                    Ok(api) => break api,
                    Err(error) => machine.console.say_once(error.context("rancherd")),
                }
                sleep(Duration::from_secs(1)).await;
            };
            kubelet::listen(hostname).await?;
            let boot = pki::token();
            kubelet::register(machine, &api, install.node(address, &boot, json!({}))).await;
            install.agent(&api, machine, &boot).run().await;
        }
    }
    future::pending().await
}

/// Fills the new cluster, opens it on the VIP and runs its controllers.
async fn lead(
    servers: &ControlPlane<'_>,
    install: &Install,
    vip: Ipv4Addr,
    enables_pci: bool,
) -> Result<()> {
    let machine = servers.machine;
    let api = administrator(servers.kubernetes, ControlPlane::LOCAL)?;
    until_ready(&api).await;
    let labels = json!({kubelet::CONTROL_PLANE: "true", "node-role.kubernetes.io/etcd": "true"});
    let (boot, version) = (pki::token(), locked(&install.version).clone());
    kubelet::register(machine, &api, install.node(servers.address, &boot, labels)).await;
    controllers::install(&api, &machine.world.supplies.definitions, &version, enables_pci)
        .await
        .context("cannot install Harvester's objects")?;
    identity::install(&api, vip, &install.settings.token).await?;
    admission::start(&api).await?;

    let hosts = [&servers.hosts[..], &[servers.address.to_string()]].concat();
    rancher::listen(install.accounts.clone(), api.clone(), machine.world.clone(), &hosts).await?;
    machine.ports.hold_vip(install.settings.port, vip).await?;
    machine.console.say(format_args!("Harvester is ready at https://{vip}"));

    let console = machine.world.record.console("harvester");
    let agent = install.agent(&api, machine, &boot);
    tokio::join!(
        agent.run(),
        tokens::run(&api, &servers.kubernetes.certificate, &console),
        workloads::control(&api, || RKE2, &console),
        controllers::run(&api, machine, &console)
    );
    Ok(())
}

/// Believes the server's authority only if the server proves that it has the token too.
async fn join(server: &str, token: &str) -> Result<Api> {
    let nonce = pki::token();
    let request = http::client(Trust::Anyone, None)?.get(format!("{server}/cacerts"));
    let response =
        request.header("X-Cattle-Nonce", &nonce).bearer_auth(rancher::hash(token)).send().await?;
    let proof = response.headers().get("X-Cattle-Hash").cloned();
    let authority = response.error_for_status()?.text().await?;
    ensure!(
        proof.is_some_and(|proof| proof == rancher::prove(token, &nonce, &authority)),
        "response hash does not match: this node's token is not the cluster's"
    );
    let http = http::client(Trust::Only(&authority), None)?;
    let connect = http.get(format!("{server}/v3/connect/agent")).bearer_auth(token).send().await?;
    let connection: Value = connect.error_for_status()?.json().await?;
    Ok(Api {
        http,
        server: format!("{server}{}", rancher::PROXY),
        token: Some(connection.text("/token").into()),
    })
}
