//! A cache of downloads that are checked against their hashes whenever they are used.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Method, RequestBuilder, StatusCode, header};
use sha2::{Digest, Sha256, Sha512};
use tokio::fs;
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;
use url::Url;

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

    /// The cached file, if it is there and has the expected hash.
    pub async fn cached(&self, url: &str, expected: Option<&Checksum>) -> Result<Option<Download>> {
        let path = self.path(url);
        if !path.exists() {
            return Ok(None);
        }
        let (sha256, found) = hash(&path, expected).await?;
        Ok((found.as_ref() == expected).then_some(Download { path, sha256 }))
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
        let partial = path.with_added_extension("partial");
        // Only a known hash can show that two halves belong to the same file.
        let mut resume = expected.is_some() && partial.exists();
        loop {
            let transfer = self.transfer(url, &partial, resume, progress);
            transfer.await.with_context(|| format!("cannot download {url}"))?;
            let (sha256, found) = hash(&partial, expected).await?;
            let Some((found, expected)) = found.zip(expected).filter(|(a, b)| a != *b) else {
                fs::rename(&partial, &path).await?;
                return Ok(Download { path, sha256 });
            };
            fs::remove_file(&partial).await?;
            ensure!(resume, "{url} has {found}, where {expected} was expected");
            resume = false;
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

    async fn transfer(
        &self,
        url: &str,
        partial: &Path,
        resume: bool,
        progress: &dyn Fn(Progress),
    ) -> Result<()> {
        let mut request = self.request(Method::GET, url)?;
        if resume {
            let have = fs::metadata(partial).await?.len();
            request = request.header(header::RANGE, format!("bytes={have}-"));
        }
        let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
        let mut file = match response.status() {
            StatusCode::OK => fs::File::create(partial).await?,
            StatusCode::PARTIAL_CONTENT => fs::File::options().append(true).open(partial).await?,
            // Nothing is left to send; the hash will say whether that is so.
            StatusCode::RANGE_NOT_SATISFIABLE if resume => return Ok(()),
            status => bail!("the server answered {status}"),
        };
        let mut received = file.metadata().await?.len();
        let total = response.content_length().map(|rest| received + rest);
        let copy = async {
            while let Some(chunk) = response.chunk().await? {
                file.write_all(&chunk).await?;
                received += chunk.len() as u64;
                progress(Progress { received, total });
            }
            anyhow::Ok(())
        };
        let copied = copy.await;
        file.flush().await?;
        file.sync_all().await?;
        copied
    }

    fn request(&self, method: Method, url: &str) -> Result<RequestBuilder> {
        ensure!(!self.offline, "it is not in the cache, and SEEDBED_OFFLINE is set");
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

/// A file's SHA-256, and its checksum of the same kind as `like`.
async fn hash(path: &Path, like: Option<&Checksum>) -> Result<(String, Option<Checksum>)> {
    let (owned, like) = (path.to_owned(), like.cloned());
    let hashed = spawn_blocking(move || {
        let mut file = std::fs::File::open(owned)?;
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
        std::io::Result::Ok((sha256, found))
    });
    hashed.await?.with_context(|| format!("cannot read {}", path.display()))
}
