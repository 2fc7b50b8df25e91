//! What the environment says about this workstation.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use url::Url;

/// Where this workstation keeps things and where it downloads from.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `SEEDBED_CACHE`: downloads.
    pub cache: PathBuf,
    /// `SEEDBED_PROGRAMS`: the programs that Seedbed fetched.
    pub programs: PathBuf,
    /// `SEEDBED_MIRROR`: `https://host/path` is asked for as `MIRROR/host/path`.
    pub mirror: Option<Url>,
    /// `SEEDBED_OFFLINE`: use what is in the cache and download nothing.
    pub offline: bool,
    /// `SOPS_AGE_KEY_FILE`: by default where sops looks, so that plain `sops` opens the secrets.
    pub age_key: PathBuf,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let cache =
            path_or("SEEDBED_CACHE", || Ok(home("XDG_CACHE_HOME", ".cache")?.join("seedbed")))?;
        let mirror = env::var("SEEDBED_MIRROR").ok().filter(|mirror| !mirror.is_empty());
        Ok(Self {
            programs: path_or("SEEDBED_PROGRAMS", || Ok(cache.join("programs")))?,
            mirror: mirror
                .map(|url| url.parse())
                .transpose()
                .context("SEEDBED_MIRROR is not a URL")?,
            offline: env::var_os("SEEDBED_OFFLINE").is_some_and(|value| !value.is_empty()),
            age_key: path_or("SOPS_AGE_KEY_FILE", || {
                Ok(home("XDG_CONFIG_HOME", ".config")?.join("sops/age/keys.txt"))
            })?,
            cache,
        })
    }

    /// `SEEDBED_BACKUPS`: where backups go, if not into the lab folder.
    pub fn backups(lab: &Path) -> Result<PathBuf> {
        path_or("SEEDBED_BACKUPS", || Ok(lab.join("backups")))
    }
}

/// Absolute, because programs are run in other folders.
fn path_or(variable: &str, default: impl FnOnce() -> Result<PathBuf>) -> Result<PathBuf> {
    match env::var_os(variable).filter(|value| !value.is_empty()) {
        Some(path) => Ok(std::path::absolute(path)?),
        None => default(),
    }
}

fn home(variable: &str, folder: &str) -> Result<PathBuf> {
    path_or(variable, || Ok(env::home_dir().context("HOME is not set")?.join(folder)))
}
