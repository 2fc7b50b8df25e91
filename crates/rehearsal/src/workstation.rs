//! The user's side: a copy of the lab folder, and settings that lead only to the practice lab.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::internet::mirror;
use crate::json::Lenient;
use crate::world::World;

/// Variables that start so could lead a program to something of the user's real lab.
const REMOVED: [&str; 11] = [
    "GIT_",
    "HELM_",
    "INFISICAL_",
    "KUBECONFIG",
    "KUBERNETES_",
    "SOPS_",
    "SSH_",
    "TALOS",
    "XDG_",
    "SEEDBED_BACKUPS",
    "SEEDBED_OFFLINE",
];

pub(crate) struct Workstation {
    pub lab: PathBuf,
    pub age_key: PathBuf,
    seedbed: PathBuf,
    environment: BTreeMap<OsString, OsString>,
}

impl Workstation {
    pub(crate) async fn new(world: &Arc<World>, lab: PathBuf) -> Result<Self> {
        let folder = |name: &str| {
            let path = world.scratch.join(name);
            fs::create_dir_all(&path).map(|()| path)
        };
        let (home, bin, authorities) = (folder("home")?, folder("bin")?, folder("authorities")?);
        let supplies = &world.supplies;
        std::os::unix::fs::symlink(&supplies.seedbed, bin.join("seedbed"))?;
        let mut environment: BTreeMap<_, _> =
            env::vars_os().filter(|(name, _)| is_harmless(name)).collect();
        for (program, path) in &supplies.programs {
            std::os::unix::fs::symlink(path, bin.join(program.name()))?;
            environment.insert(program.setting().into(), path.into());
        }

        let (mirror, authority) = mirror::start(world.clone()).await?;
        let login = world.infisical.iter().flat_map(|infisical| infisical.variables(&mirror));
        environment.extend(login.map(|(name, value)| (name.into(), value.into())));
        fs::write(authorities.join("mirror.pem"), authority)?;
        fs::write(home.join(".gitconfig"), git_config(world))?;
        let search = env::var_os("PATH").unwrap_or_default();
        let age_key = home.join("age.key");
        let settings: [(_, OsString); 14] = [
            ("PATH", env::join_paths([bin].into_iter().chain(env::split_paths(&search)))?),
            ("PWD", lab.clone().into()),
            ("TMPDIR", folder("tmp")?.into()),
            ("SEEDBED_CACHE", folder("cache")?.into()),
            ("SEEDBED_PROGRAMS", supplies.shared.clone().into()),
            ("SEEDBED_MIRROR", mirror.into()),
            ("SSL_CERT_FILE", authorities.join("mirror.pem").into()),
            ("SSL_CERT_DIR", authorities.into()),
            ("SOPS_AGE_KEY_FILE", age_key.clone().into()),
            ("GIT_CONFIG_GLOBAL", home.join(".gitconfig").into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("GIT_ALLOW_PROTOCOL", "file".into()),
            // A kept copy may lie inside a repository of the user's.
            ("GIT_CEILING_DIRECTORIES", lab.parent().unwrap_or(&lab).into()),
            ("HOME", home.into()),
        ];
        environment.extend(settings.map(|(name, value)| (name.into(), value)));
        environment.insert("SEEDBED_FAULTS".into(), world.faults.folder.clone().into());
        Ok(Self { lab, age_key, seedbed: supplies.seedbed.clone(), environment })
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.lab).env_clear().envs(&self.environment);
        command
    }

    pub(crate) fn seedbed(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&self.seedbed);
        command.args(arguments);
        command
    }

    /// Stores each secret that Seedbed says only the user can give.
    pub(crate) async fn store_secrets(&self, known: &BTreeMap<String, String>) -> Result<()> {
        let list = self.quietly(&["secrets", "list", "--format", "json"], "").await?;
        let list: Value =
            serde_json::from_slice(&list).context("cannot read the list of secrets")?;
        for secret in list.items("/secrets").iter().filter(|secret| secret["source"] == "user") {
            let name = secret.text("/name");
            let value = known
                .get(name)
                .with_context(|| format!("a rehearsal has no stand-in for the secret {name}"))?;
            self.quietly(&["secrets", "set", name], value).await?;
        }
        Ok(())
    }

    async fn quietly(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut command = self.seedbed(arguments);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // If it has already failed, its own words are the better error.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        let output = child.wait_with_output().await?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`seedbed {}` failed: {}",
            arguments.join(" "),
            said.trim()
        );
        Ok(output.stdout)
    }
}

fn is_harmless(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy().to_uppercase();
    !name.ends_with("_PROXY") && !REMOVED.iter().any(|start| name.starts_with(start))
}

fn git_config(world: &World) -> String {
    let user = "[user]\nname = Rehearsal\nemail = rehearsal@seedbed.invalid\n";
    // Neither holds a character that git would take for syntax: both are checked or our own.
    let redirect =
        |url: &str, path: &Path| format!("[url \"{}\"]\ninsteadOf = {url}\n", path.display());
    let remote = world.remote.as_ref().map(|remote| redirect(&remote.url, &remote.path));
    format!("{user}{}", remote.unwrap_or_default())
}
