//! Real etcd and kube-apiserver, run inside a machine for as long as it has power.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use seedbed_drivers::Program;
use serde_json::json;
use tokio::process::Command;
use tokio::time::sleep;

use super::Api;
use crate::machine::Machine;
use crate::net::http::{self, Trust};
use crate::pki::Authority;

/// An API server opens a connection for each kind, and their handshakes would cost seconds.
const LOCAL_ETCD: &str = "http://127.0.0.1:2378";

/// The keys and settings of one control-plane node.
pub(crate) struct ControlPlane<'a> {
    pub machine: &'a Machine,
    pub name: &'a str,
    pub address: Ipv4Addr,
    pub etcd: &'a Authority,
    pub kubernetes: &'a Authority,
    /// The key that signs service accounts' tokens, and what checks them, in PEM.
    pub service_accounts: (&'a str, &'a str),
    /// Further names and addresses for the API server's certificate.
    pub hosts: Vec<String>,
    pub service_subnet: &'a str,
    pub secretbox_key: &'a str,
}

/// How an etcd member first starts. Once it has data, etcd ignores this.
#[derive(Clone)]
pub(crate) struct Membership {
    /// `name=peer URL` for each member.
    pub members: Vec<String>,
    pub joins: bool,
}

impl Membership {
    pub(crate) fn founder(name: &str, address: Ipv4Addr) -> Self {
        Self { members: vec![format!("{name}={}", peer_url(address))], joins: false }
    }
}

pub(crate) fn peer_url(address: Ipv4Addr) -> String {
    format!("https://{address}:2380")
}

/// An administrator's client for the API server at `server`.
pub(crate) fn administrator(authority: &Authority, server: &str) -> Result<Api> {
    let identity = authority.issue("played-controller", "system:masters", &[])?;
    let http = http::client(Trust::Only(&authority.certificate), Some(&identity))?;
    Ok(Api { http, server: server.to_owned(), token: None })
}

/// Runs `etcdctl` on a machine, against its own member.
pub(crate) async fn etcdctl(machine: &Machine, arguments: &[String]) -> Result<()> {
    let mut command = Command::new(machine.world.supplies.program(Program::Etcdctl));
    command.arg(format!("--endpoints={LOCAL_ETCD}")).args(arguments).env_clear();
    let ended = command.current_dir(machine.files()).kill_on_drop(true).output().await?;
    let said = String::from_utf8_lossy(&ended.stderr);
    anyhow::ensure!(ended.status.success(), "{}", said.lines().last().unwrap_or_default());
    Ok(())
}

pub(crate) async fn until_ready(api: &Api) {
    while !api.is_ready().await {
        sleep(Duration::from_millis(100)).await;
    }
}

impl ControlPlane<'_> {
    pub(crate) const LOCAL: &'static str = "https://127.0.0.1:6443";

    /// Returns only if etcd stops.
    pub(crate) async fn run_etcd(&self, membership: &Membership) -> Result<()> {
        let (authority, certificate, key) = self.files("etcd", self.etcd, &[])?;
        let mut flags = vec![
            format!("--name={}", self.name),
            format!("--data-dir={}", self.machine.files().join("etcd").display()),
            format!("--listen-client-urls=https://0.0.0.0:2379,{LOCAL_ETCD}"),
            format!("--advertise-client-urls=https://{}:2379", self.address),
            "--listen-peer-urls=https://0.0.0.0:2380".into(),
            format!("--initial-advertise-peer-urls={}", peer_url(self.address)),
            format!("--initial-cluster={}", membership.members.join(",")),
            format!(
                "--initial-cluster-state={}",
                if membership.joins { "existing" } else { "new" }
            ),
            // Every member shares one busy host, and a late heartbeat must not move the VIP.
            "--election-timeout=3000".into(),
            "--pre-vote".into(),
        ];
        for side in ["", "peer-"] {
            flags.push(format!("--{side}client-cert-auth"));
            flags.push(format!("--{side}trusted-ca-file={authority}"));
            flags.push(format!("--{side}cert-file={certificate}"));
            flags.push(format!("--{side}key-file={key}"));
        }
        self.run(Program::Etcd, &flags).await
    }

    /// Returns only if the API server stops.
    pub(crate) async fn run_api_server(&self) -> Result<()> {
        let (authority, certificate, key) =
            self.files("kube-apiserver", self.kubernetes, &self.hosts)?;
        let (signing, checking) = self.service_accounts;
        let mut flags = vec![
            format!("--advertise-address={}", self.address),
            format!("--etcd-servers={LOCAL_ETCD}"),
            format!("--client-ca-file={authority}"),
            format!("--tls-cert-file={certificate}"),
            format!("--tls-private-key-file={key}"),
            format!("--service-account-signing-key-file={}", self.write("accounts.key", signing)?),
            format!("--service-account-key-file={}", self.write("accounts.pub", checking)?),
            "--service-account-issuer=https://kubernetes.default.svc".into(),
            format!("--service-cluster-ip-range={}", self.service_subnet),
            "--authorization-mode=Node,RBAC".into(),
            "--anonymous-auth=false".into(),
            "--allow-privileged".into(),
            // This etcd is too old to keep a watch cache fresh, and a cache for each kind costs
            // seconds at start.
            "--watch-cache=false".into(),
            // Played controllers share one connection, and past 100 watches all else would queue.
            "--http2-max-streams-per-connection=1000".into(),
            // It has a handful of clients, and queueing them fairly only costs time.
            "--enable-priority-and-fairness=false".into(),
        ];
        if !self.secretbox_key.is_empty() {
            let secretbox =
                json!({"secretbox": {"keys": [{"name": "key2", "secret": self.secretbox_key}]}});
            let encryption = json!({
                "apiVersion": "apiserver.config.k8s.io/v1",
                "kind": "EncryptionConfiguration",
                "resources": [{"resources": ["secrets"], "providers": [secretbox, {"identity": {}}]}],
            });
            let file = self.write("encryption.json", &encryption.to_string())?;
            flags.push(format!("--encryption-provider-config={file}"));
        }
        let restart = format!("api-restarts.{}", self.machine.hardware.name);
        loop {
            tokio::select! {
                stopped = self.run(Program::KubeApiserver, &flags) => return stopped,
                () = self.machine.world.faults.until(&restart) => {}
            }
            // The one that was killed must let go of its port.
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn run(&self, program: Program, flags: &[String]) -> Result<()> {
        let log = self.path(&format!("{}.log", program.name()));
        let mut command = Command::new(self.machine.world.supplies.program(program));
        // With Go's default, collecting garbage takes much of a server's start.
        command.args(flags).env_clear().env("GOGC", "200").current_dir(self.machine.files());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(fs::File::create(&log)?);
        // In a group of its own, so that the terminal's Ctrl-C reaches only the user's command.
        let running = command.process_group(0).kill_on_drop(true).status();
        let status = running.await.with_context(|| format!("cannot start {}", program.name()))?;
        let log = fs::read_to_string(log).unwrap_or_default();
        Err(anyhow!(
            "{} ended with {status}: {}",
            program.name(),
            log.lines().last().unwrap_or_default()
        ))
    }

    /// Issues a certificate. Returns the files of its authority, of itself and of its key.
    fn files(
        &self,
        name: &str,
        authority: &Authority,
        hosts: &[String],
    ) -> Result<(String, String, String)> {
        let own = [self.address.to_string(), "127.0.0.1".into(), "localhost".into()];
        let identity = authority.issue(name, "", &[&own, hosts].concat())?;
        Ok((
            self.write(&format!("{name}-ca.crt"), &authority.certificate)?,
            self.write(&format!("{name}.crt"), &identity.certificate)?,
            self.write(&format!("{name}.key"), &identity.key)?,
        ))
    }

    fn write(&self, name: &str, content: &str) -> Result<String> {
        fs::write(self.path(name), content)?;
        Ok(self.path(name).display().to_string())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.machine.files().join(name)
    }
}
