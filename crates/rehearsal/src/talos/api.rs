//! Talos's gRPC API, as `internal/app/maintenance` and `v1alpha1_server.go` answer it.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost::Message;
use serde_json::json;
use tonic::Status;

use super::config::{Config, authority};
use super::grpc::{self, ApplyConfiguration, ApplyConfigurationRequest, Mode};
use super::{Ending, Install, Node, network, resources};
use crate::internet::{Member, tar_gz};
use crate::json::Lenient;
use crate::pki::Authority;
use crate::record::locked;

/// One node's message, encoded.
pub(super) type Answer = Result<Vec<u8>, Status>;

pub(super) fn routes(node: Arc<Node>) -> Router {
    Router::new().fallback(call).with_state(node)
}

async fn call(State(node): State<Arc<Node>>, request: Request) -> Response {
    let path = request.uri().path().to_owned();
    let target =
        request.headers().get("nodes").and_then(|target| target.to_str().ok()).map(String::from);
    let answer = match path.strip_prefix("/machine.MachineService/") {
        Some(method) => {
            // What a call has begun goes on if its caller is killed.
            let (own, called, named) = (node.clone(), method.to_owned(), target.clone());
            let answer =
                tokio::spawn(async move { own.answer(&called, named.as_deref(), request).await });
            let answer =
                answer.await.unwrap_or_else(|_| Err(Status::unavailable("it is shutting down")));
            // Only a control-plane node's apid goes through its proxy to reach itself.
            let proxied =
                target.filter(|_| node.install.is_some() && node.config().is_control_plane());
            envelop(method, proxied, answer)
        }
        None => resources::answer(&node, &path, request).await,
    };
    answer.unwrap_or_else(Status::into_http)
}

fn envelop(method: &str, proxied: Option<String>, answer: Answer) -> Result<Response, Status> {
    if ["EtcdSnapshot", "Kubeconfig", "Read"].contains(&method) {
        return Ok(grpc::send(
            answer?.chunks(1 << 20).map(|it| grpc::Data { bytes: it.into() }).collect(),
        ));
    }
    let Some(hostname) = proxied else {
        return Ok(grpc::send(vec![grpc::Messages { messages: vec![answer?] }]));
    };
    let mut metadata = grpc::Metadata { hostname, ..Default::default() };
    let mut message = answer.unwrap_or_else(|status| {
        metadata.error =
            format!("rpc error: code = {:?} desc = {}", status.code(), status.message());
        metadata.status =
            Some(grpc::RpcStatus { code: status.code().into(), message: status.message().into() });
        Vec::new()
    });
    message.extend(grpc::Proxied { metadata: Some(metadata) }.encode_to_vec());
    Ok(grpc::send(vec![grpc::Messages { messages: vec![message] }]))
}

impl Node {
    async fn answer(&self, method: &str, target: Option<&str>, request: Request) -> Answer {
        let is_own = |target: &str| {
            self.machine.ports.addresses().iter().any(|own| own.to_string() == target)
                || self.config().hostname().as_deref() == Some(target)
        };
        match (method, &self.install) {
            ("ApplyConfiguration", None) => {
                self.accept_first_config(grpc::receive(request).await?).await
            }
            ("Version", None) => {
                Err(Status::unimplemented("API is not implemented in maintenance mode"))
            }
            (_, None) => Err(Status::unimplemented(format!("method {method} not implemented"))),
            _ if !target.is_none_or(is_own) => {
                Err(Status::unimplemented("proxying to another node is not played"))
            }
            ("Version", _) => Ok(self.describe()),
            ("ApplyConfiguration", Some(install)) => {
                self.reconfigure(install, grpc::receive(request).await?).await
            }
            ("Bootstrap", Some(install)) => {
                self.bootstrap(install, grpc::receive(request).await?).await
            }
            ("EtcdSnapshot", _) => self.snapshot().await,
            ("EtcdRecover", _) => self.take_snapshot(request).await,
            ("EtcdRemoveMemberByID", _) => self.remove_member(grpc::receive(request).await?).await,
            ("ServiceList", Some(install)) => Ok(self.services(install)),
            ("Upgrade", _) => self.upgrade(grpc::receive(request).await?).await,
            ("Read", _) => match grpc::receive::<grpc::ReadRequest>(request).await?.path.as_str() {
                "/proc/sys/kernel/random/boot_id" => Ok(format!("{}\n", self.boot).into()),
                path => Err(Status::unimplemented(format!("{path} is not played"))),
            },
            ("EtcdMemberList", _) => self.etcd_members().await,
            ("EtcdForfeitLeadership", _) => self.forfeit_leadership().await,
            ("EtcdLeaveCluster", Some(install)) => self.leave_etcd(install).await,
            ("Reset", Some(install)) => self.reset(install, &grpc::receive(request).await?),
            ("Shutdown", _) => {
                self.machine.console.say("shutdown via API received");
                self.begin(Ending::Shutdown);
                Ok(Vec::new())
            }
            ("Kubeconfig", _) => {
                kubeconfig(&*self.control_plane("kubeconfig")?).map_err(|error| unknown(&error))
            }
            _ => Err(Status::unimplemented(format!("{method} is not played"))),
        }
    }

    fn describe(&self) -> Vec<u8> {
        let version = grpc::VersionInfo {
            tag: self.version.clone(),
            os: "linux".into(),
            arch: "amd64".into(),
        };
        let platform = grpc::PlatformInfo { name: "metal".into(), mode: "metal".into() };
        grpc::Version { version: Some(version), platform: Some(platform) }.encode_to_vec()
    }

    async fn load(&self, text: &[u8]) -> Result<Arc<Config>, Status> {
        Config::load(&self.machine.world, &self.version, text).await.map(Arc::new).map_err(
            |error| {
                let cause = error.context("configuration validation failed");
                self.machine.console.say_once(&cause);
                Status::invalid_argument(format!("{cause:#}"))
            },
        )
    }

    async fn accept_first_config(&self, request: ApplyConfigurationRequest) -> Answer {
        if self.config.borrow().is_some() {
            return Err(Status::unavailable("the maintenance service has stopped"));
        }
        if let Mode::NoReboot | Mode::Staged = request.mode() {
            return Err(Status::unimplemented(
                "this apply configuration --mode is not supported in maintenance mode",
            ));
        }
        let config = self.load(&request.data).await?;
        let mut reply = ApplyConfiguration::default();
        if request.dry_run {
            reply.mode_details = "Dry run summary:\nNode is running in maintenance mode and does not have a config yet.".into();
        } else {
            self.config.send_replace(Some(config));
        }
        Ok(reply.encode_to_vec())
    }

    async fn reconfigure(&self, install: &Install, request: ApplyConfigurationRequest) -> Answer {
        let (old, new) = (self.config(), self.load(&request.data).await?);
        let (mode, details) = match (request.mode(), old.needs_reboot_for(&new)) {
            (Mode::Try, _) => return Err(Status::unimplemented("--mode=try is not played")),
            (Mode::NoReboot, true) => {
                return Err(Status::invalid_argument(
                    "this config change can't be applied in immediate mode",
                ));
            }
            (Mode::Staged, _) => {
                (Mode::Staged, "Staged configuration to be applied after the next reboot")
            }
            (Mode::Auto | Mode::NoReboot, false) => {
                (Mode::NoReboot, "Applied configuration without a reboot")
            }
            (Mode::Auto | Mode::Reboot, _) => (Mode::Reboot, "Applied configuration with a reboot"),
        };
        let mut reply = ApplyConfiguration { mode: mode.into(), mode_details: details.into() };
        if request.dry_run {
            let difference = old.difference(&new).map_err(|error| unknown(&error))?;
            let difference = if difference.is_empty() { "No changes." } else { &difference };
            reply.mode_details = format!(
                "Dry run summary:\n{details} (skipped in dry-run).\nConfig diff:\n\n{difference}"
            );
            return Ok(reply.encode_to_vec());
        }
        self.machine.console.say(details);
        *locked(&install.config) = new.clone();
        match mode {
            Mode::Reboot => self.begin(Ending::Reboot),
            Mode::NoReboot => {
                self.config.send_replace(Some(new.clone()));
                if let Err(error) = network::from_config(&self.machine, &new).await {
                    self.machine.console.say(error);
                }
            }
            _ => {}
        }
        Ok(reply.encode_to_vec())
    }

    pub(super) fn control_plane(&self, call: &str) -> Result<Arc<Config>, Status> {
        let refusal =
            || Status::unimplemented(format!("{call} is only available on control plane nodes"));
        Some(self.config()).filter(|config| config.is_control_plane()).ok_or_else(refusal)
    }
}

fn kubeconfig(config: &Config) -> anyhow::Result<Vec<u8>> {
    let cluster = config.cluster.text("/clusterName");
    let text = admin_kubeconfig(&authority(&config.cluster["ca"])?, cluster, config.endpoint())?;
    Ok(tar_gz([("kubeconfig".into(), Member::File(text.into()))])?)
}

pub(crate) fn admin_kubeconfig(
    authority: &Authority,
    cluster: &str,
    server: &str,
) -> anyhow::Result<String> {
    let admin = authority.issue("admin", "system:masters", &[])?;
    let name = format!("admin@{cluster}");
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster, "cluster": {
            "server": server,
            "certificate-authority-data": BASE64_STANDARD.encode(&authority.certificate),
        }}],
        "users": [{"name": name, "user": {
            "client-certificate-data": BASE64_STANDARD.encode(admin.certificate),
            "client-key-data": BASE64_STANDARD.encode(admin.key),
        }}],
        "contexts": [{"name": name, "context": {"cluster": cluster, "namespace": "default", "user": name}}],
        "current-context": name,
    });
    Ok(serde_saphyr::to_string(&kubeconfig)?)
}

pub(super) fn unknown(error: &anyhow::Error) -> Status {
    Status::unknown(format!("{error:#}"))
}
