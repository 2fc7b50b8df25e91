//! Images, as Harvester's `pkg/image` and Longhorn's backing-image-manager take them. None is kept.
//!
//! Harvester tries a failed image three more times. Here the first failure is final.

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use futures::TryStreamExt;
use serde_json::{Value, json};
use sha2::{Digest, Sha512};
use url::Url;

use super::{CLASSES, IMAGES, storage};
use crate::faults::Faults;
use crate::json::Lenient;
use crate::kubernetes::{Api, path_of};
use crate::machine::Machine;
use crate::net::services;
use crate::record::Console;

/// Every download is said to be a small cloud image.
const SIZE: u64 = 600 << 20;
const VIRTUAL_SIZE: u64 = 2252 << 20;

/// Takes each image one step further: its class is named first, and it is imported later.
pub(super) async fn import(api: &Api, machine: &Machine, console: &Console) -> Result<()> {
    for image in api.list(IMAGES).await? {
        let status = if !image.is("Initialized") {
            let uid = image.text("/metadata/uid");
            let (class, url) = (format!("lh-{uid}"), image.text("/spec/url"));
            let parameters = json!({"backingImage": format!("vmi-{uid}"), "migratable": "true"});
            api.create(CLASSES, storage::class(&class, &parameters)).await?;
            let conditions = conditions("Unknown", "Importing", "");
            json!({"storageClassName": class, "appliedUrl": url, "conditions": conditions})
        } else if image.text("/spec/sourceType") == "download" && is_pending(&image) {
            let downloaded = download(machine, image.text("/spec/url")).await;
            ending(&image, downloaded.as_ref().map(|()| (SIZE, VIRTUAL_SIZE)), console)
        } else {
            continue;
        };
        api.update(&path_of(IMAGES, &image), &image, &json!({"status": status})).await?;
    }
    Ok(())
}

/// Any file is taken to exist on a host that the node can reach, but for the Image Factory's.
async fn download(machine: &Machine, url: &str) -> Result<()> {
    let url = Url::parse(url)?;
    let host = url.host_str().context("the address has no host")?;
    services::reach(host, &machine.ports.dns()).await?;
    let schematic = url.path().split('/').nth(2).unwrap_or_default();
    ensure!(
        host != "factory.talos.dev" || machine.world.factory.knows(schematic),
        "got 404 status code from {url}"
    );
    let is_packed =
        [".xz", ".gz", ".zst", ".bz2"].iter().any(|ending| url.path().ends_with(ending));
    ensure!(
        !is_packed,
        "failed to process sync file: a compressed image is neither raw, qcow2 nor ISO"
    );
    Ok(())
}

/// A request to fill an image.
pub(super) struct Upload {
    /// The image's, on the API server.
    pub path: String,
    pub size: u64,
    pub content_type: String,
    pub body: Body,
}

pub(super) async fn upload(
    api: &Api,
    upload: Upload,
    faults: &Faults,
    console: &Console,
) -> Result<()> {
    let image = api.get(&upload.path).await?.context("the image is not found")?;
    ensure!(
        image.text("/spec/sourceType") == "upload" && is_pending(&image),
        "timeout waiting for backing image data source to be ready"
    );
    api.update(&upload.path, &image, &json!({"status": {"progress": 1}})).await?;
    faults.hold(&format!("upload-slow.{}", image.name())).await;
    let (path, size) = (upload.path.clone(), upload.size);
    let received = receive(upload, image.text("/spec/checksum")).await;
    let status = ending(&image, received.as_ref().map(|()| (size, size)), console);
    api.update(&path, &image, &json!({"status": status})).await?;
    received.context("upload failed")
}

/// Reads a form of one part without holding it in memory.
async fn receive(Upload { size, content_type, body, .. }: Upload, checksum: &str) -> Result<()> {
    ensure!(
        size.is_multiple_of(512),
        "the uploaded file size {size} should be a multiple of 512 bytes since Longhorn uses directIO by default"
    );
    let boundary = content_type.strip_prefix("multipart/form-data; boundary=");
    let boundary = boundary.context("request Content-Type isn't multipart/form-data")?;
    let closing = format!("\r\n--{boundary}--\r\n");
    let (mut stream, mut unread) = (body.into_data_stream(), Vec::new());
    let start = loop {
        if let Some(end) = unread.windows(4).position(|bytes| bytes == b"\r\n\r\n") {
            break end + 4;
        }
        unread.extend(stream.try_next().await?.context("multipart: NextPart: EOF")?);
    };
    let headers = String::from_utf8(unread.drain(..start).collect())?;
    ensure!(
        headers.starts_with(&format!("--{boundary}\r\n")) && headers.contains("; name=\"chunk\""),
        "cannot get the uploaded data since the upload request doesn't contain form 'chunk'"
    );
    let (mut hash, mut length) = (Sha512::new(), 0);
    loop {
        let content = unread.len().saturating_sub(closing.len());
        hash.update(unread.drain(..content));
        length += content as u64;
        let Some(chunk) = stream.try_next().await.context("unexpected EOF")? else { break };
        unread.extend_from_slice(&chunk);
    }
    ensure!(unread == closing.as_bytes(), "unexpected EOF");
    ensure!(length == size, "the file has {length} bytes, and its size was given as {size}");
    let found = hex::encode(hash.finalize());
    ensure!(
        checksum.is_empty() || checksum == found,
        "the expected checksum {checksum} doesn't match the file actual checksum {found}"
    );
    Ok(())
}

fn is_pending(image: &Value) -> bool {
    image.is("Initialized") && image.at("/status/progress").is_null()
}

/// The status of an image whose transfer has ended, with its size and virtual size if all went well.
fn ending(image: &Value, outcome: Result<(u64, u64), &anyhow::Error>, console: &Console) -> Value {
    let (name, class) = (image.name(), image.text("/status/storageClassName"));
    match outcome {
        Ok((size, virtual_size)) => {
            console.say(format_args!("image {name} is imported, with class {class}"));
            let conditions = conditions("True", "Imported", "");
            json!({"progress": 100, "size": size, "virtualSize": virtual_size, "conditions": conditions})
        }
        Err(error) => {
            console.say(format_args!("image {name}: {error:#}"));
            let conditions = conditions("False", "ImportFailed", &format!("{error:#}"));
            json!({"progress": 0, "failed": 4, "conditions": conditions})
        }
    }
}

fn conditions(imported: &str, reason: &str, message: &str) -> Value {
    let exceeded = if imported == "False" { "True" } else { "False" };
    json!([
        {"type": "Initialized", "status": "True", "reason": "Initialized"},
        {"type": "Imported", "status": imported, "reason": reason, "message": message},
        {"type": "RetryLimitExceeded", "status": exceeded, "message": message},
    ])
}
