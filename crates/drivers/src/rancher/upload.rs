//! Streams an image to Harvester, which hands the request on to Longhorn as it is.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::channel::mpsc;
use futures::{SinkExt, TryFutureExt};
use reqwest::{Body, header};
use tokio::fs::File;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::{Session, accepted};
use crate::{Progress, keys};

const SECTOR: u64 = 512;
const CHUNK: usize = 1 << 20;
/// Harvester waits a minute for Longhorn before it reads a byte.
const SILENCE_TIMEOUT: Duration = Duration::from_mins(5);
const UPLOAD_TIMEOUT: Duration = Duration::from_hours(12);

/// A file of a size that Longhorn takes.
pub struct ImageFile {
    file: File,
    size: u64,
}

impl ImageFile {
    pub async fn open(path: &Path) -> Result<Self> {
        let name = path.display();
        let file = File::open(path).await.with_context(|| format!("cannot read {name}"))?;
        let metadata = file.metadata().await?;
        let size = metadata.len();
        ensure!(metadata.is_file() && size > 0, "{name} is empty, or not a file");
        ensure!(
            size.is_multiple_of(SECTOR),
            "{name} has {size} bytes, and Longhorn takes only whole sectors; \
             `truncate --size=%{SECTOR}` pads it"
        );
        Ok(Self { file, size })
    }
}

impl Session<'_> {
    /// Sends the whole file. Longhorn cannot go on from the middle of one.
    pub async fn upload(
        &self,
        (namespace, name): (&str, &str),
        ImageFile { file, size }: ImageFile,
        progress: &dyn Fn(Progress),
    ) -> Result<()> {
        let boundary = keys::token();
        let head = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"chunk\"; filename=\"image\"\r\n\
             Content-Type: application/octet-stream\r\n\r\n"
        );
        let tail = format!("\r\n--{boundary}--\r\n");
        let (mut parts, body) = mpsc::channel::<std::io::Result<Vec<u8>>>(1);
        let request = self
            .post(&format!(
                "/v1/harvester/harvesterhci.io.virtualmachineimages/{namespace}/{name}?action=upload&size={size}"
            ))
            .header(header::CONTENT_TYPE, format!("multipart/form-data; boundary={boundary}"))
            .header(header::CONTENT_LENGTH, size + (head.len() + tail.len()) as u64)
            .timeout(UPLOAD_TIMEOUT)
            .body(Body::wrap_stream(body));
        let feed = async move {
            let mut form = head.as_bytes().chain(file.take(size)).chain(tail.as_bytes());
            let mut sent = 0;
            loop {
                let mut chunk = Vec::with_capacity(CHUNK);
                let length @ 1.. = form.read_buf(&mut chunk).await? else { return anyhow::Ok(()) };
                let taken = timeout(SILENCE_TIMEOUT, parts.send(Ok(chunk))).await;
                if taken.context("Harvester has stopped reading")?.is_err() {
                    // The request has ended early, and its answer says why.
                    return Ok(());
                }
                sent = size.min(sent + length as u64);
                progress(Progress { received: sent, total: Some(size) });
            }
        };
        let answer = request.send().map_err(anyhow::Error::from).and_then(accepted);
        tokio::try_join!(answer, feed).map(drop)
    }
}
