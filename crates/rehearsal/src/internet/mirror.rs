//! The download mirror: placeholders at the addresses where upstream has the real files.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use sha2::{Digest, Sha512};
use tokio::net::TcpListener;

use super::placeholder::Placeholder;
use super::{Member, charts, release, tar_gz};
use crate::net::http;
use crate::pki::Authority;
use crate::world::World;

/// Serves on the workstation's loopback. Returns the address, and the authority to trust.
pub(crate) async fn start(world: Arc<World>) -> Result<(String, String)> {
    let authority = Authority::new("Seedbed rehearsal")?;
    let identity = authority.issue("mirror", "", &[Ipv4Addr::LOCALHOST.to_string()])?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = format!("https://{}", listener.local_addr()?);
    http::serve(
        listener,
        identity.server(None)?,
        super::infisical::routes().fallback(answer).with_state(world),
    );
    Ok((address, authority.certificate))
}

async fn answer(
    State(world): State<Arc<World>>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> Response {
    let path = uri.path().trim_start_matches('/');
    let (status, cause) = match (method.as_str(), path) {
        ("POST", "factory.talos.dev/schematics") => match world.factory.register(&body) {
            Ok(id) => return (StatusCode::CREATED, Json(json!({"id": id}))).into_response(),
            Err(error) => (StatusCode::BAD_REQUEST, format!("{error:#}")),
        },
        ("GET" | "HEAD", _) => match file(&world, path) {
            Ok(Some(content)) => return content.into_response(),
            Ok(None) => (StatusCode::NOT_FOUND, "not found".into()),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")),
        },
        _ => (StatusCode::METHOD_NOT_ALLOWED, "method not allowed".into()),
    };
    world.record.console("mirror").say_once(format_args!("{method} https://{path}: {cause}"));
    (status, cause).into_response()
}

pub(crate) fn file(world: &World, path: &str) -> Result<Option<Vec<u8>>> {
    let chart_version = |name: &'static str, file: &str| {
        let version = file.strip_prefix(name)?.strip_suffix(".tgz")?;
        release(&format!("v{version}")).map(|_| version.to_owned())
    };
    Ok(match path.split('/').collect::<Vec<_>>()[..] {
        ["github.com", "ipxe", "ipxe", "releases", "download", "v2.0.0", "ipxeboot.tar.gz"] => {
            Some(ipxe()?)
        }
        ["factory.talos.dev", "image", schematic, version, name]
            if world.factory.knows(schematic) && release(version).is_some() =>
        {
            match name {
                "kernel-amd64" => Some(Placeholder::TalosKernel(version.into()).bytes()),
                "initramfs-amd64.xz" => Some(Placeholder::TalosInitramfs(version.into()).bytes()),
                "metal-amd64.raw.xz" => Some(Placeholder::TalosMetalXz(version.into()).bytes()),
                "metal-amd64.iso" => {
                    let arguments = world.factory.iso_arguments(schematic);
                    Some(Placeholder::TalosIso { version: version.into(), arguments }.bytes())
                }
                _ => None,
            }
        }
        ["github.com", "tinkerbell", "hook", "releases", "download", version, name] => {
            let build = name.strip_prefix("hook_").and_then(|it| it.strip_suffix(".tar.gz"));
            build.map(|build| hook(version, build)).transpose()?
        }
        ["releases.rancher.com", "harvester", version, name] if release(version).is_some() => {
            harvester(version, name)
        }
        ["dl-cdn.alpinelinux.org", "alpine", "v3.24", "releases", "x86_64", folder, name] => {
            folder.strip_prefix("netboot-3.24.").and_then(|_| match name {
                "vmlinuz-lts" => Some(Placeholder::AlpineKernel(folder.into()).bytes()),
                "initramfs-lts" => Some(Placeholder::AlpineInitramfs(folder.into()).bytes()),
                "modloop-lts" => Some(Placeholder::AlpineModloop(folder.into()).bytes()),
                _ => None,
            })
        }
        ["community-downloads.vyos.dev", "stream", release, name] => {
            crate::vyos::image::download(release, name)
        }
        ["helm.cilium.io", name] => chart_version("cilium-", name)
            .map(|version| charts::cilium(&world.supplies, &version))
            .transpose()?,
        ["github.com", "argoproj", "argo-helm", "releases", "download", tag, name]
            if name == format!("{tag}.tgz") =>
        {
            chart_version("argo-cd-", name)
                .map(|version| charts::argo_cd(&world.supplies, &version))
                .transpose()?
        }
        _ => None,
    })
}

/// Laid out as iPXE's `src/util/gensrvimg` does it, for the architectures that people have.
fn ipxe() -> std::io::Result<Vec<u8>> {
    const UEFI: [&str; 3] = ["ipxe.efi", "ipxe-legacy.efi", "snponly.efi"];
    const BIOS: [&str; 3] = ["ipxe.pxe", "ipxe-legacy.pxe", "undionly.kpxe"];
    let mut members = Vec::new();
    for (folder, names) in
        [("i386", BIOS), ("arm64", UEFI), ("i386", UEFI), ("x86_64", UEFI), ("x86_64", BIOS)]
    {
        for name in names {
            let build = format!("{folder}/{name}");
            if folder == "x86_64" {
                members.push((format!("ipxeboot/{name}"), Member::Link(build.clone())));
            }
            members.push((
                format!("ipxeboot/{build}"),
                Member::File(Placeholder::Ipxe(build).bytes()),
            ));
        }
    }
    tar_gz(members)
}

fn hook(version: &str, build: &str) -> std::io::Result<Vec<u8>> {
    let files = [
        ("vmlinuz", Placeholder::HookKernel(version.into())),
        ("initramfs", Placeholder::HookInitramfs(version.into())),
    ];
    tar_gz(files.map(|(name, file)| (format!("{name}-{build}"), Member::File(file.bytes()))))
}

fn harvester(version: &str, name: &str) -> Option<Vec<u8>> {
    let files = [
        ("amd64.iso", Placeholder::HarvesterIso(version.into())),
        ("initrd-amd64", Placeholder::HarvesterInitrd(version.into())),
        ("rootfs-amd64.squashfs", Placeholder::HarvesterRootfs(version.into())),
        ("vmlinuz-amd64", Placeholder::HarvesterKernel(version.into())),
    ]
    .map(|(ending, file)| (format!("harvester-{version}-{ending}"), file.bytes()));
    if name == format!("harvester-{version}-amd64.sha512") {
        let lines = files
            .map(|(name, content)| format!("{}  {name}\n", hex::encode(Sha512::digest(content))));
        return Some(lines.concat().into());
    }
    files.into_iter().find(|(known, _)| known == name).map(|(_, content)| content)
}
