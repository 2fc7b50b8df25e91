//! The git host: a bare repository, and the one credential that may read it.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};
use tokio::process::Command;

use crate::pki;
use crate::site::GitHost;

pub(crate) struct Remote {
    pub url: String,
    pub is_ssh: bool,
    pub is_public: bool,
    pub path: PathBuf,
    /// `user:token`, or an OpenSSH private key.
    pub credential: String,
}

impl Remote {
    pub(crate) fn new(host: &GitHost, scratch: &Path) -> Result<Self> {
        let credential = if host.is_ssh {
            let key = PrivateKey::from(Ed25519Keypair::from_seed(&rand::random()));
            key.to_openssh(LineEnding::LF).map_err(anyhow::Error::msg)?.to_string()
        } else {
            format!("reader:{}", pki::token())
        };
        let path = scratch.join("remote.git");
        let made =
            git(&path).args(["init", "--bare", "--initial-branch=main"]).as_std_mut().output()?;
        ensure!(made.status.success(), "git init: {}", String::from_utf8_lossy(&made.stderr));
        Ok(Self {
            url: host.url.clone(),
            is_ssh: host.is_ssh,
            is_public: host.is_public,
            path,
            credential,
        })
    }

    /// Whether nothing has been pushed.
    pub(crate) async fn is_empty(&self) -> Result<bool> {
        Ok(git(&self.path).arg("for-each-ref").output().await?.stdout.is_empty())
    }

    /// The commit that a branch, tag or hash names.
    pub(crate) async fn resolve(&self, revision: &str) -> Result<Option<String>> {
        let mut command = git(&self.path);
        command.args([
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ]);
        let output = command.output().await?;
        Ok(output
            .status
            .success()
            .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned()))
    }

    /// Each file under a folder of a commit, by its path in that folder. `None` without the folder.
    pub(crate) async fn files(
        &self,
        commit: &str,
        folder: &str,
    ) -> Result<Option<Vec<(String, Vec<u8>)>>> {
        let output =
            git(&self.path).args(["archive", &format!("{commit}:{folder}")]).output().await?;
        if !output.status.success() {
            return Ok(None);
        }
        let mut files = Vec::new();
        for entry in tar::Archive::new(output.stdout.as_slice()).entries()? {
            let (mut entry, mut content) =
                (entry.context("cannot read git's archive")?, Vec::new());
            if entry.header().entry_type().is_file() {
                entry.read_to_end(&mut content)?;
                files.push((entry.path()?.to_string_lossy().into_owned(), content));
            }
        }
        Ok(Some(files))
    }
}

fn git(repository: &Path) -> Command {
    let mut command = Command::new("git");
    command.env_clear().envs(std::env::var_os("PATH").map(|search| ("PATH", search)));
    command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_DIR", repository).current_dir("/");
    command
}
