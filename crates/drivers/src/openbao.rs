//! OpenBao's Raft snapshots, by way of the Kubernetes API server's proxy to a pod.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::kubernetes::Kubernetes;

const SNAPSHOT: &str = "sys/storage/raft/snapshot";

/// A login to one server.
pub struct OpenBao<'a> {
    cluster: &'a Kubernetes,
    base: String,
    token: SecretString,
}

impl<'a> OpenBao<'a> {
    /// Logs in as a service account, in the role of the same name.
    pub async fn login(
        cluster: &'a Kubernetes,
        namespace: &str,
        pod: &str,
        account: &str,
    ) -> Result<Self> {
        let base = format!("/api/v1/namespaces/{namespace}/pods/{pod}:8200/proxy/v1");
        let proof = cluster.account_token(namespace, account).await?;
        let login = json!({ "role": account, "jwt": proof.expose_secret() }).to_string();
        let path = format!("{base}/auth/kubernetes/login");
        let answer = cluster.send(Method::POST, &path, &[], login.into()).await?;
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let token = answer["auth"]["client_token"].as_str().context("the login gave no token")?;
        Ok(Self { cluster, base, token: token.into() })
    }

    pub async fn snapshot(&self) -> Result<Vec<u8>> {
        let snapshot = self.call(Method::GET, Vec::new()).await?;
        verify(&snapshot).context("its snapshot is damaged")?;
        Ok(snapshot)
    }

    /// Replaces all of its data. It refuses a snapshot that its seal cannot open.
    pub async fn restore(&self, snapshot: Vec<u8>) -> Result<()> {
        self.call(Method::POST, snapshot).await.map(drop)
    }

    async fn call(&self, method: Method, body: Vec<u8>) -> Result<Vec<u8>> {
        let headers = [("x-vault-token", self.token.expose_secret())];
        self.cluster.send(method, &format!("{}/{SNAPSHOT}", self.base), &headers, body).await
    }
}

/// A server that fails part way has already said 200, so only the archive shows it.
fn verify(snapshot: &[u8]) -> Result<()> {
    let mut members = BTreeMap::new();
    for member in tar::Archive::new(flate2::read::GzDecoder::new(snapshot)).entries()? {
        let (mut member, mut contents) = (member?, Vec::new());
        member.read_to_end(&mut contents)?;
        members.insert(member.path()?.display().to_string(), contents);
    }
    let member = |name| members.get(name).with_context(|| format!("it has no {name}"));
    // Written last.
    member("SHA256SUMS.sealed")?;
    let sums = String::from_utf8_lossy(member("SHA256SUMS")?);
    for name in ["meta.json", "state.bin"] {
        let line = format!("{}  {name}", hex::encode(Sha256::digest(member(name)?)));
        ensure!(sums.lines().any(|listed| listed == line), "{name} does not match its hash");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(members: &[(&str, &str)]) -> Vec<u8> {
        let zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let mut archive = tar::Builder::new(zipped);
        for (name, text) in members {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            archive.append_data(&mut header, name, text.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn a_snapshot_that_is_cut_short_or_changed_is_refused() {
        let hash = hex::encode(Sha256::digest("a"));
        let sums = format!("{hash}  meta.json\n{hash}  state.bin\n");
        let mut members = [
            ("meta.json", "a"),
            ("state.bin", "a"),
            ("SHA256SUMS", &sums),
            ("SHA256SUMS.sealed", ""),
        ];
        verify(&archive(&members)).unwrap();
        let fault = |members: &[_]| verify(&archive(members)).unwrap_err().to_string();
        assert_eq!(fault(&members[..3]), "it has no SHA256SUMS.sealed");
        members[1].1 = "b";
        assert_eq!(fault(&members), "state.bin does not match its hash");
    }
}
