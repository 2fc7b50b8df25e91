//! What a run draws on: BMCs, the git remote, secrets, image files, downloads and disk space.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::future::join_all;
use seedbed_drivers::free_space;
use seedbed_drivers::git::Standing;
use seedbed_drivers::rancher::ImageFile;
use seedbed_engine::Failure;
use seedbed_model::{ImageSource, Item, Machine};
use seedbed_plan::{Action, Plan};

use super::{Examination, Found, Needs};
use crate::Site;
use crate::secrets::{Secret, needed};

/// For the repository, its history and the logs.
const FOLDER_BYTES: u64 = 50_000_000;
/// A server that does not tell a file's size by then is not waited for.
const SIZE_PATIENCE: Duration = Duration::from_secs(3);
/// How files begin that are not the image that they are named as.
const IMPOSTORS: [(&[u8], &str); 6] = [
    (b"\xfd7zXZ\0", "compressed with xz"),
    (b"\x1f\x8b\x08", "compressed with gzip"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"PK\x03\x04", "a zip archive"),
    (b"version https://git-lfs", "a Git LFS pointer"),
    (b"<!DOCTYPE html", "a web page"),
];

pub(super) fn examinations<'a>(
    site: &'a Site,
    machines: &[&'a Item<Machine>],
) -> Vec<Examination<'a>> {
    let mut all: Vec<_> = machines.iter().filter_map(|machine| bmc(site, machine)).collect();
    if site.lab.git.is_some() {
        let cure =
            "make `git push` to `git.url` work from the lab folder, without asking for a password";
        all.push(Examination::new("git", Needs::Router, cure, remote(site)));
    }
    let cure = "see `seedbed secrets list`, and restore the age key or login that opens the store";
    all.push(Examination::new("secrets", Needs::Link, cure, secrets(site)));
    for image in site.lab.harvester.iter().flat_map(|harvester| &harvester.images) {
        let ImageSource::File(path) = &image.source else { continue };
        let cure = format!("put the image at {path} as raw, qcow2 or ISO, not compressed");
        let run = async {
            let found = image_file(site.folder.root(), path)?;
            ImageFile::open(&site.folder.root().join(path.as_str())).await?;
            Ok(found)
        };
        all.push(Examination::new(format!("image/{}", image.name), Needs::Nothing, cure, run));
    }
    let cure = "free some space, or point SEEDBED_CACHE at a larger disk";
    all.push(Examination::new("space", Needs::Link, cure, space(site)));
    all
}

fn bmc<'a>(site: &'a Site, machine: &'a Item<Machine>) -> Option<Examination<'a>> {
    let login = Secret::BmcLogin(machine.name.value.clone());
    let is_router = site.lab.router.as_ref().is_some_and(|it| *it.machine.name == *machine.name);
    let needs = if is_router { Needs::Link } else { Needs::Router };
    let cure = format!("try `seedbed power status {}`", machine.name);
    let run = async { site.check_power(machine).await.map(Found::Well) };
    needed(&site.lab)
        .contains(&login)
        .then(|| Examination::new(format!("bmc/{}", machine.name), needs, cure, run))
}

async fn remote(site: &Site) -> Result<Found, Failure> {
    let git = site.git()?;
    let has_branch = git.try_push().await?;
    if has_branch && (!git.exists() || git.standing().await? == Standing::Diverged) {
        return Ok(Found::Doubtful {
            detail: format!("branch {} has commits that this folder lacks", git.branch),
            cure: format!("work in a clone of {}, and pull before `up`", git.url),
        });
    }
    Ok(Found::Well(format!("{} lets this user push", git.url)))
}

async fn secrets(site: &Site) -> Result<Found, Failure> {
    let store = site.secrets.check().await?;
    let mut missing = site.missing_secrets().await?;
    missing.retain(crate::secrets::Secret::is_users);
    let names: Vec<_> = missing.iter().map(crate::secrets::Secret::name).collect();
    if names.is_empty() {
        return Ok(Found::Well(store));
    }
    let commands: Vec<_> =
        names.iter().map(|name| format!("`seedbed secrets set {name}`")).collect();
    Err(Failure::new(
        format!("the store lacks {}", names.join(", ")),
        format!("run {}", commands.join(", ")),
    ))
}

fn image_file(folder: &Path, path: &str) -> Result<Found, Failure> {
    let mut start = Vec::new();
    let read = File::open(folder.join(path)).and_then(|file| {
        (&file).take(64).read_to_end(&mut start)?;
        Ok(file.metadata()?.len())
    });
    let length = read.with_context(|| format!("cannot read {path}"))?;
    let impostor = IMPOSTORS.iter().find(|(magic, _)| start.starts_with(magic));
    match impostor.map(|(_, what)| *what).or((length == 0).then_some("empty")) {
        Some(what) => Err(anyhow!("{path} is {what}").into()),
        None => Ok(Found::Well(format!("{path}, {}", megabytes(length)))),
    }
}

async fn space(site: &Site) -> Result<Found, Failure> {
    let in_folder = free_space(site.folder.root())?;
    if in_folder < FOLDER_BYTES {
        let cause = format!("the lab folder's disk has {} free", megabytes(in_folder));
        return Err(Failure::new(cause, format!("free at least {}", megabytes(FOLDER_BYTES))));
    }
    let (downloads, plan) = (site.downloads(), Plan::of(&site.lab));
    let files = plan.steps().iter().flat_map(|step| match step.action {
        Action::Download(download) => site.files(download),
        _ => Vec::new(),
    });
    let missing: Vec<_> = files.filter(|file| !downloads.path(&file.url).exists()).collect();
    if site.settings.offline && !missing.is_empty() {
        let names: Vec<_> = missing.iter().map(crate::downloads::File::name).collect();
        let cause = format!("nothing may be downloaded, and the cache lacks {}", names.join(", "));
        return Err(Failure::new(cause, "run `seedbed fetch` where there is a way out"));
    }
    let sizes = join_all(missing.iter().map(async |file| {
        tokio::time::timeout(SIZE_PATIENCE, downloads.remaining(&file.url)).await.ok()?.ok()?
    }));
    let sizes = sizes.await;
    let needed = sizes.iter().flatten().fold(0, |sum: u64, size| sum.saturating_add(*size));
    let free = free_space(downloads.folder())?;
    let unknown = match sizes.iter().filter(|size| size.is_none()).count() {
        0 => String::new(),
        count => format!(", and {count} of unknown size"),
    };
    let detail = format!(
        "the cache has {} free for {} of downloads{unknown}",
        megabytes(free),
        megabytes(needed)
    );
    if needed > free { Err(anyhow!(detail).into()) } else { Ok(Found::Well(detail)) }
}

fn megabytes(bytes: u64) -> String {
    format!("{} MB", bytes.div_ceil(1_000_000))
}
