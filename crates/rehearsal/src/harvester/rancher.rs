//! The Rancher inside Harvester (rancher/rancher 2.14): its CA, its login, and its proxy to Kubernetes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha512};

use super::IMAGES;
use super::images::{self, Upload};
use crate::json::Lenient;
use crate::kubernetes::{Api, path_in};
use crate::net::http;
use crate::pki::{self, Authority};
use crate::record::locked;
use crate::world::World;

pub(super) const PROXY: &str = "/k8s/clusters/local";
/// An API of its own upstream, which the API server passes calls on to.
const KUBEVIRT: &str = "/apis/subresources.kubevirt.io/v1/namespaces/";
const ADMIN: &str = "admin";

/// What Rancher remembers across a reboot.
pub(super) struct Accounts {
    authority: Authority,
    cluster_token: String,
    password: Mutex<String>,
    tokens: Mutex<BTreeSet<String>>,
}

struct Rancher {
    accounts: Arc<Accounts>,
    api: Api,
    world: Arc<World>,
}

#[derive(Deserialize)]
struct UploadQuery {
    action: String,
    size: u64,
}

pub(super) async fn listen(
    accounts: Arc<Accounts>,
    api: Api,
    world: Arc<World>,
    hosts: &[String],
) -> Result<()> {
    let tls = accounts.authority.issue("dynamic", "dynamic", hosts)?.server(None)?;
    let image = "/v1/harvester/harvesterhci.io.virtualmachineimages/{namespace}/{name}";
    let routes = Router::new().route(image, post(upload)).fallback(handle);
    http::listen(443, tls, routes.with_state(Arc::new(Rancher { accounts, api, world }))).await
}

async fn upload(
    State(rancher): State<Arc<Rancher>>,
    Path((namespace, name)): Path<(String, String)>,
    Query(UploadQuery { action, size }): Query<UploadQuery>,
    request: Parts,
    body: Body,
) -> Response {
    let bearer = header(&request, "Authorization").trim_start_matches("Bearer ");
    if !locked(&rancher.accounts.tokens).contains(bearer) {
        return stranger();
    }
    if action != "upload" {
        return refuse(
            StatusCode::UNPROCESSABLE_ENTITY,
            "InvalidAction",
            "Unsupported POST action",
        );
    }
    let content_type = header(&request, "Content-Type").to_owned();
    let upload = Upload { path: path_in(IMAGES, &namespace, &name), size, content_type, body };
    // A task of its own, so that it can mark the image as failed when the client has gone.
    let uploaded = tokio::spawn(async move {
        let console = rancher.world.record.console("harvester");
        images::upload(&rancher.api, upload, &rancher.world.faults, &console).await
    });
    match uploaded.await.map_err(anyhow::Error::from).flatten() {
        Ok(()) => StatusCode::OK.into_response(),
        Err(error) => {
            refuse(StatusCode::INTERNAL_SERVER_ERROR, "ServerError", &format!("{error:#}"))
        }
    }
}

async fn handle(State(rancher): State<Arc<Rancher>>, request: Parts, body: Bytes) -> Response {
    let accounts = &rancher.accounts;
    let bearer = header(&request, "Authorization").trim_start_matches("Bearer ");
    let mut query = request.uri.query().unwrap_or_default().split('&');
    let action = query.find_map(|pair| pair.strip_prefix("action=")).unwrap_or_default();
    let input = || serde_json::from_slice::<Value>(&body).unwrap_or_default();
    match (request.method.as_str(), request.uri.path(), action) {
        ("GET", "/ping", _) => "pong".into_response(),
        ("GET", "/cacerts", _) => accounts.certificates(bearer, header(&request, "X-Cattle-Nonce")),
        ("GET", "/v3/connect/agent", _) if bearer == accounts.cluster_token => {
            Json(json!({"token": accounts.new_token("agent")})).into_response()
        }
        ("POST", "/v3-public/localProviders/local", "login") => accounts.login(&input()),
        _ if !locked(&accounts.tokens).contains(bearer) => stranger(),
        ("POST", "/v3/users", "changepassword") => accounts.change_password(&input()),
        ("POST", "/v1/management.cattle.io.clusters/local", "generateKubeconfig") => {
            let host =
                request.uri.authority().map_or(header(&request, "Host"), |host| host.as_str());
            Json(json!({"type": "generateKubeconfigOutput", "config": accounts.kubeconfig(host)}))
                .into_response()
        }
        ("PUT", path, _)
            if let Some(rest) =
                path.strip_prefix(PROXY).and_then(|it| it.strip_prefix(KUBEVIRT)) =>
        {
            let [namespace, "virtualmachines", name, order] =
                rest.split('/').collect::<Vec<_>>()[..]
            else {
                return StatusCode::NOT_FOUND.into_response();
            };
            match super::vms::order(&rancher.api, namespace, name, order).await {
                Ok(()) => StatusCode::ACCEPTED.into_response(),
                Err(error) => refuse(StatusCode::CONFLICT, "Conflict", &format!("{error:#}")),
            }
        }
        (_, path, _) if path.starts_with(PROXY) => {
            proxy(&rancher.api, &request, body).await.unwrap_or_else(|error| {
                refuse(StatusCode::BAD_GATEWAY, "ServerError", &format!("{error:#}"))
            })
        }
        (_, path, _) => refuse(
            StatusCode::NOT_FOUND,
            "NotFound",
            &format!("{path} is not there, or not played"),
        ),
    }
}

async fn proxy(api: &Api, request: &Parts, body: Bytes) -> Result<Response> {
    let target =
        request.uri.path_and_query().map_or("", |target| target.as_str().trim_start_matches(PROXY));
    let mut forward = api.http.request(request.method.clone(), format!("{}{target}", api.server));
    for name in [header::ACCEPT, header::CONTENT_TYPE, header::USER_AGENT] {
        if let Some(value) = request.headers.get(&name) {
            forward = forward.header(name, value);
        }
    }
    let answer = forward.body(body).send().await?;
    let mut response = Response::builder().status(answer.status());
    if let Some(kind) = answer.headers().get(header::CONTENT_TYPE) {
        response = response.header(header::CONTENT_TYPE, kind);
    }
    Ok(response.body(Body::from_stream(answer.bytes_stream()))?)
}

impl Accounts {
    pub(super) fn new(cluster_token: &str) -> Result<Self> {
        Ok(Self {
            authority: Authority::new("dynamiclistener-ca")?,
            cluster_token: cluster_token.to_owned(),
            password: Mutex::new(ADMIN.into()),
            tokens: Mutex::default(),
        })
    }

    /// Anyone gets the certificate. Only a caller who has the token gets the proof.
    fn certificates(&self, bearer: &str, nonce: &str) -> Response {
        let certificate = self.authority.certificate.clone();
        let is_member = !nonce.is_empty() && bearer == hash(&self.cluster_token);
        let proof =
            is_member.then(|| [("X-Cattle-Hash", prove(&self.cluster_token, nonce, &certificate))]);
        (proof, certificate).into_response()
    }

    fn login(&self, input: &Value) -> Response {
        if input["username"] != ADMIN || input["password"] != *locked(&self.password) {
            return refuse(StatusCode::UNAUTHORIZED, "Unauthorized", "authentication failed");
        }
        let token = self.new_token("token");
        if input["responseType"] == "cookie" {
            return [(header::SET_COOKIE, format!("R_SESS={token}; Path=/; HttpOnly; Secure"))]
                .into_response();
        }
        let id = token.split(':').next();
        (
            StatusCode::CREATED,
            Json(json!({"type": "token", "baseType": "token", "id": id, "token": token})),
        )
            .into_response()
    }

    fn change_password(&self, input: &Value) -> Response {
        let (current, new) = (input.text("/currentPassword"), input.text("/newPassword"));
        let mut password = locked(&self.password);
        let fault = if new.chars().count() < 12 {
            "Password must be at least 12 characters"
        } else if new == current {
            "The new password must not be the same as the current password"
        } else if current != *password {
            "invalid current password"
        } else {
            new.clone_into(&mut password);
            return StatusCode::OK.into_response();
        };
        refuse(StatusCode::UNPROCESSABLE_ENTITY, "InvalidBodyContent", fault)
    }

    fn kubeconfig(&self, host: &str) -> String {
        let encoded = BASE64_STANDARD.encode(self.authority.certificate.trim_end());
        // Rancher folds it, and a client has to read that.
        let lines: Vec<_> = encoded.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
        format!(
            "apiVersion: v1\nkind: Config\ncurrent-context: local\n\
             contexts: [{{name: local, context: {{user: local, cluster: local}}}}]\n\
             users: [{{name: local, user: {{token: \"{}\"}}}}]\n\
             clusters:\n- name: local\n  cluster:\n    server: \"https://{host}{PROXY}\"\n    \
             certificate-authority-data: \"{}\"\n",
            self.new_token("kubeconfig-user"),
            lines.join("\\\n      "),
        )
    }

    fn new_token(&self, kind: &str) -> String {
        let token = format!("{kind}-{}:{}", &pki::token()[..5], pki::token());
        locked(&self.tokens).insert(token.clone());
        token
    }
}

/// How a caller names the cluster's token without giving it away.
pub(super) fn hash(token: &str) -> String {
    BASE64_STANDARD.encode(Sha256::digest(token))
}

/// The `X-Cattle-Hash` of a certificate.
pub(super) fn prove(token: &str, nonce: &str, certificate: &str) -> String {
    BASE64_STANDARD
        .encode(hmac_sha512(token.as_bytes(), format!("{nonce}\0{certificate}\0").as_bytes()))
}

/// RFC 2104.
fn hmac_sha512(key: &[u8], message: &[u8]) -> Vec<u8> {
    const BLOCK: usize = 128;
    let mut key = if key.len() > BLOCK { Sha512::digest(key).to_vec() } else { key.to_vec() };
    key.resize(BLOCK, 0);
    let keyed =
        |pad: u8| Sha512::new_with_prefix(key.iter().map(|byte| byte ^ pad).collect::<Vec<_>>());
    keyed(0x5c).chain_update(keyed(0x36).chain_update(message).finalize()).finalize().to_vec()
}

fn header<'a>(request: &'a Parts, name: &str) -> &'a str {
    request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn stranger() -> Response {
    refuse(StatusCode::UNAUTHORIZED, "Unauthorized", "Unauthorized 401: must authenticate")
}

fn refuse(status: StatusCode, code: &str, message: &str) -> Response {
    let error =
        json!({"type": "error", "status": status.as_u16(), "code": code, "message": message});
    (status, Json(error)).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hmac_is_that_of_rfc_4231() {
        let found = hex::encode(hmac_sha512(b"Jefe", b"what do ya want for nothing?"));
        assert_eq!(
            &found[..64],
            "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea250554"
        );
    }
}
