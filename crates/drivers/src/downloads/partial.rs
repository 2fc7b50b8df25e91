//! A download that is not whole yet, and how it goes on from where it was cut.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use reqwest::{RequestBuilder, Response, StatusCode, header};
use tokio::io::AsyncWriteExt;

use super::{Progress, free_space};

/// A connection that is cut more often than this is left to the next run.
const MOST_CUTS: usize = 20;

pub(super) struct Partial {
    pub(super) path: PathBuf,
    /// Holds the server's name for the version that was begun, for `If-Range` (RFC 9110).
    validator: PathBuf,
}

impl Partial {
    pub(super) fn of(whole: &Path) -> Self {
        Self {
            path: whole.with_added_extension("partial"),
            validator: whole.with_added_extension("validator"),
        }
    }

    pub(super) fn length(&self) -> u64 {
        fs::metadata(&self.path).map_or(0, |file| file.len())
    }

    pub(super) fn is_identified(&self) -> bool {
        self.validator.exists()
    }

    pub(super) fn discard(&self) -> io::Result<()> {
        remove(&self.path).and_then(|()| remove(&self.validator))
    }

    pub(super) fn finish(&self, whole: &Path) -> io::Result<()> {
        fs::rename(&self.path, whole).and_then(|()| remove(&self.validator))
    }

    /// Gets the rest, asking again after each cut for as long as that brings more.
    pub(super) async fn complete(
        &self,
        request: impl Fn() -> Result<RequestBuilder>,
        hash_is_known: bool,
        progress: &dyn Fn(Progress),
    ) -> Result<()> {
        let mut cuts = 0;
        loop {
            let before = self.length();
            let Err(error) = self.transfer(request()?, progress).await else { return Ok(()) };
            cuts += 1;
            let can_resume = hash_is_known || self.is_identified();
            let was_cut = error.is::<reqwest::Error>() && self.length() > before;
            if !can_resume || !was_cut || cuts == MOST_CUTS {
                return Err(error);
            }
        }
    }

    async fn transfer(
        &self,
        mut request: RequestBuilder,
        progress: &dyn Fn(Progress),
    ) -> Result<()> {
        let have = self.length();
        if have > 0 {
            request = request.header(header::RANGE, format!("bytes={have}-"));
            if let Ok(validator) = fs::read(&self.validator) {
                request = request.header(header::IF_RANGE, validator);
            }
        }
        let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
        match response.status() {
            StatusCode::OK => self.begin(&response)?,
            StatusCode::PARTIAL_CONTENT if starts_at(&response, have) => {}
            // The run before was killed with the last byte written.
            StatusCode::RANGE_NOT_SATISFIABLE if have > 0 => return Ok(()),
            status => bail!("the server answered {status}"),
        }
        let (needed, free) = (response.content_length(), free_space(&self.path)?);
        ensure!(
            needed.is_none_or(|needed| needed <= free),
            "it needs {} MB more, and the disk of the cache has {} MB free",
            needed.unwrap_or_default().div_ceil(1_000_000),
            free / 1_000_000
        );
        let mut file =
            tokio::fs::File::options().create(true).append(true).open(&self.path).await?;
        let mut received = self.length();
        let total = needed.map(|rest| received + rest);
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

    fn begin(&self, response: &Response) -> io::Result<()> {
        self.discard()?;
        let headers = response.headers();
        // A weak tag promises the same meaning, not the same bytes.
        let strong = headers.get(header::ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"));
        let validator = strong.or(headers.get(header::LAST_MODIFIED));
        validator.map_or(Ok(()), |validator| fs::write(&self.validator, validator))
    }
}

fn starts_at(response: &Response, offset: u64) -> bool {
    let range = response.headers().get(header::CONTENT_RANGE);
    range.is_some_and(|range| range.as_bytes().starts_with(format!("bytes {offset}-").as_bytes()))
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| (error.kind() == ErrorKind::NotFound).then_some(()).ok_or(error))
}
