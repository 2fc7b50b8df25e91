//! What an unsealed OpenBao serves: its admin's login, one KV store, and Raft snapshots of that.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::addons::Pod;
use crate::internet::{Member, tar_gz};
use crate::json::Lenient;
use crate::kubernetes::Api;

struct Store {
    api: Api,
    /// On its node's disk, as a local volume is.
    file: PathBuf,
    seal: String,
    token: String,
}

pub(super) fn routes(pod: &Pod, seal: &str) -> Router {
    let (api, file) = (pod.api.clone(), pod.machine.files().join("openbao.json"));
    let store = Store { api, file, seal: seal.to_owned(), token: crate::pki::token() };
    Router::new().fallback(answer).with_state(Arc::new(store))
}

async fn answer(State(store): State<Arc<Store>>, request: Parts, body: Bytes) -> Response {
    let refuse =
        |status, words: &str| (status, json!({"errors": [words]}).to_string()).into_response();
    let answer = match (request.method.as_str(), request.uri.path()) {
        ("POST", "/v1/auth/kubernetes/login") => store.login(&body).await,
        _ if request.headers.get("x-vault-token").is_none_or(|it| *it != store.token) => {
            return refuse(StatusCode::FORBIDDEN, "permission denied");
        }
        ("GET", "/v1/sys/storage/raft/snapshot") => store.snapshot(),
        ("POST", "/v1/sys/storage/raft/snapshot") => store.restore(&body),
        (method, path) => store.secret(method, path, &body),
    };
    answer.map_or_else(
        |cause| refuse(StatusCode::BAD_REQUEST, &format!("{cause:#}")),
        IntoResponse::into_response,
    )
}

impl Store {
    async fn login(&self, body: &[u8]) -> Result<Vec<u8>> {
        let login: Value = serde_json::from_slice(body)?;
        ensure!(login["role"] == "admin", "invalid role name {}", login["role"]);
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": login["jwt"]}});
        let review = self.api.post("/apis/authentication.k8s.io/v1/tokenreviews", &review).await?;
        ensure!(
            review.text("/status/user/username") == "system:serviceaccount:openbao:admin",
            "service account name not authorized"
        );
        Ok(json!({"auth": {"client_token": self.token}}).to_string().into())
    }

    fn data(&self) -> Vec<u8> {
        fs::read(&self.file).unwrap_or_else(|_| b"{}".into())
    }

    fn secret(&self, method: &str, path: &str, body: &[u8]) -> Result<Vec<u8>> {
        let mut secrets: Value = serde_json::from_slice(&self.data())?;
        match (method, path.strip_prefix("/v1/secret/data/")) {
            ("GET", Some(key)) => {
                Ok(json!({"data": secrets.get(key).context("not found")?}).to_string().into())
            }
            ("POST", Some(key)) => {
                secrets[key] = serde_json::from_slice(body)?;
                fs::write(&self.file, secrets.to_string())?;
                Ok(b"{}".into())
            }
            _ => bail!("{path} is not played"),
        }
    }

    fn members(&self, state: Vec<u8>) -> [(String, Vec<u8>); 4] {
        let (meta, hash) = (b"{}".to_vec(), |bytes: &[u8]| hex::encode(Sha256::digest(bytes)));
        let sums = format!("{}  meta.json\n{}  state.bin\n", hash(&meta), hash(&state));
        let sealed = hash(format!("{}{sums}", self.seal).as_bytes());
        [
            ("meta.json", meta),
            ("state.bin", state),
            ("SHA256SUMS", sums.into()),
            ("SHA256SUMS.sealed", sealed.into()),
        ]
        .map(|(name, bytes)| (name.to_owned(), bytes))
    }

    fn snapshot(&self) -> Result<Vec<u8>> {
        Ok(tar_gz(self.members(self.data()).map(|(name, bytes)| (name, Member::File(bytes))))?)
    }

    fn restore(&self, snapshot: &[u8]) -> Result<Vec<u8>> {
        let mut given = BTreeMap::new();
        for member in tar::Archive::new(flate2::read::GzDecoder::new(snapshot)).entries()? {
            let (mut member, mut bytes) = (member?, Vec::new());
            member.read_to_end(&mut bytes)?;
            given.insert(member.path()?.display().to_string(), bytes);
        }
        let state = given.get("state.bin").cloned().unwrap_or_default();
        ensure!(
            given == self.members(state.clone()).into(),
            "could not verify hash file, possibly the snapshot is using a different autoseal key"
        );
        fs::write(&self.file, state)?;
        Ok(Vec::new())
    }
}
