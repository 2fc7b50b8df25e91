//! A cache of downloads that are checked against their hashes whenever they are used.

mod partial;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Method, RequestBuilder, header};
use sha2::{Digest, Sha256, Sha512};
use tokio::task::spawn_blocking;
use url::Url;

use self::partial::Partial;
use crate::Settings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The Talos Image Factory builds an image before it sends the first byte.
const SILENCE_TIMEOUT: Duration = Duration::from_mins(5);

/// The download cache.
#[derive(Clone, Debug)]
pub struct Downloads {
    folder: PathBuf,
    mirror: Option<Url>,
    offline: bool,
}

/// A hash in lower-case hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Checksum {
    Sha256(String),
    Sha512(String),
}

/// A file in the cache.
#[derive(Clone, Debug)]
pub struct Download {
    pub path: PathBuf,
    pub sha256: String,
}

/// How far a download has come, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub received: u64,
    pub total: Option<u64>,
}

/// A server gave a whole file, and it is not the one that was expected.
#[derive(Debug, thiserror::Error)]
#[error("{url} has {found}, where {expected} was expected")]
pub struct WrongFile {
    url: String,
    found: Checksum,
    expected: Checksum,
}

impl Downloads {
    pub fn new(settings: &Settings) -> Self {
        Self::at(settings.cache.join("downloads"), settings)
    }

    pub(crate) fn at(folder: PathBuf, settings: &Settings) -> Self {
        Self { folder, mirror: settings.mirror.clone(), offline: settings.offline }
    }

    /// Where a download is kept, whether or not it is there.
    pub fn path(&self, url: &str) -> PathBuf {
        let name = url.rsplit('/').next().unwrap_or_default();
        self.folder.join(format!("{}-{name}", hex::encode(&Sha256::digest(url)[..8])))
    }

    /// The cached file, if it is there and has the expected hash, or else the one it arrived with.
    pub async fn cached(&self, url: &str, expected: Option<&Checksum>) -> Result<Option<Download>> {
        let path = self.path(url);
        if !path.exists() {
            return Ok(None);
        }
        let (sha256, found) = hash(&path, expected).await?;
        let is_sound = match expected {
            Some(_) => found.as_ref() == expected,
            None => std::fs::read(receipt(&path)).ok().is_none_or(|hash| hash == sha256.as_bytes()),
        };
        Ok(is_sound.then_some(Download { path, sha256 }))
    }

    /// Has the next [`fetch`](Self::fetch) ask the server again, if it may.
    pub fn refresh(&self, url: &str) -> Result<()> {
        if self.offline { Ok(()) } else { Ok(partial::remove(&self.path(url))?) }
    }

    /// The cached file, downloaded first if it is missing or corrupt.
    pub async fn fetch(
        &self,
        url: &str,
        expected: Option<&Checksum>,
        progress: &dyn Fn(Progress),
    ) -> Result<Download> {
        let path = self.path(url);
        let _turn = take_turn(&path.with_added_extension("lock")).await?;
        if let Some(download) = self.cached(url, expected).await? {
            return Ok(download);
        }
        let partial = Partial::of(&path);
        // Only a hash or the server's own word can show that two halves belong to the same file.
        if expected.is_none() && !partial.is_identified() {
            partial.discard()?;
        }
        loop {
            let began_afresh = partial.length() == 0;
            let request = || self.request(Method::GET, url);
            let transfer = partial.complete(request, expected.is_some(), progress);
            transfer.await.with_context(|| format!("cannot download {url}"))?;
            let (sha256, found) = hash(&partial.path, expected).await?;
            let Some((found, expected)) = found.zip(expected).filter(|(a, b)| a != *b) else {
                std::fs::write(receipt(&path), &sha256)?;
                partial.finish(&path)?;
                return Ok(Download { path, sha256 });
            };
            partial.discard()?;
            ensure!(
                !began_afresh,
                WrongFile { url: url.into(), found, expected: expected.clone() }
            );
        }
    }

    /// Sends a small document and returns the answer.
    pub async fn post(&self, url: &str, body: String) -> Result<String> {
        let exchange = async {
            let response = self.request(Method::POST, url)?.body(body).send().await?;
            anyhow::Ok(response.error_for_status()?.text().await?)
        };
        exchange.await.with_context(|| format!("cannot post to {url}"))
    }

    /// How many bytes a download has still to write, if its server says. Nothing is downloaded.
    pub async fn remaining(&self, url: &str) -> Result<Option<u64>> {
        if self.path(url).exists() {
            return Ok(Some(0));
        }
        let response = self.request(Method::HEAD, url)?.send().await?;
        let length = response.headers().get(header::CONTENT_LENGTH);
        let length = length.filter(|_| response.status().is_success());
        let have = Partial::of(&self.path(url)).length();
        Ok(length
            .and_then(|text| Some(text.to_str().ok()?.parse::<u64>().ok()?.saturating_sub(have))))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn request(&self, method: Method, url: &str) -> Result<RequestBuilder> {
        ensure!(
            !self.offline,
            "the cache has no sound copy, and --offline or SEEDBED_OFFLINE is set"
        );
        let url = match self.mirror.as_ref().zip(url.split_once("://")) {
            Some((mirror, (_, rest))) => {
                format!("{}/{rest}", mirror.as_str().trim_end_matches('/'))
            }
            None => url.to_owned(),
        };
        let client = reqwest::Client::builder()
            .user_agent(concat!("seedbed/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(SILENCE_TIMEOUT)
            .build()?;
        Ok(client.request(method, url))
    }
}

impl std::fmt::Display for Checksum {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sha256(hash) => write!(formatter, "SHA-256 {hash}"),
            Self::Sha512(hash) => write!(formatter, "SHA-512 {hash}"),
        }
    }
}

/// Holds the hash that a file arrived with, so that no lock ever records that of a damaged copy.
fn receipt(file: &Path) -> PathBuf {
    file.with_added_extension("arrived")
}

/// The bytes that can still be written in `folder`, or where it would be made.
pub fn free_space(folder: &Path) -> Result<u64> {
    let existing = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
    let disk = nix::sys::statvfs::statvfs(existing)
        .with_context(|| format!("cannot measure the disk of {}", existing.display()))?;
    #[cfg_attr(
        target_os = "linux",
        expect(clippy::useless_conversion, reason = "macOS has 32 bits")
    )]
    let blocks = u64::from(disk.blocks_available());
    Ok(blocks.saturating_mul(disk.fragment_size()))
}

/// Waits until no other task or process is working on the same file.
pub(crate) async fn take_turn(lock: &Path) -> Result<std::fs::File> {
    let path = lock.to_owned();
    let locked = spawn_blocking(move || {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let file = std::fs::File::create(path)?;
        file.lock().map(|()| file)
    });
    locked.await?.with_context(|| format!("cannot lock {}", lock.display()))
}

async fn hash(path: &Path, like: Option<&Checksum>) -> Result<(String, Option<Checksum>)> {
    let (owned, like) = (path.to_owned(), like.cloned());
    let hashed = spawn_blocking(move || digest(&owned, like.as_ref()));
    hashed.await?.with_context(|| format!("cannot read {}", path.display()))
}

/// A file's SHA-256, and its checksum of the same kind as `like`.
pub fn digest(path: &Path, like: Option<&Checksum>) -> std::io::Result<(String, Option<Checksum>)> {
    let mut file = std::fs::File::open(path)?;
    let mut sha256 = Sha256::new();
    let mut sha512 = matches!(like, Some(Checksum::Sha512(_))).then(Sha512::new);
    let mut buffer = vec![0; 1 << 20];
    while let length @ 1.. = file.read(&mut buffer)? {
        sha256.update(&buffer[..length]);
        if let Some(sha512) = &mut sha512 {
            sha512.update(&buffer[..length]);
        }
    }
    let sha256 = hex::encode(sha256.finalize());
    let found = like.map(|_| match sha512 {
        Some(sha512) => Checksum::Sha512(hex::encode(sha512.finalize())),
        None => Checksum::Sha256(sha256.clone()),
    });
    Ok((sha256, found))
}
