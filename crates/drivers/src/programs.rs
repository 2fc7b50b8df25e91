//! Pinned builds of the makers' programs, fetched from conda-forge on first use.

use std::env;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use atomic_write_file::AtomicWriteFile;
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use rattler_package_streaming::read::stream_tar_bz2;
use rattler_package_streaming::seek::stream_conda_content;

use crate::archive::read_member;
use crate::downloads::take_turn;
use crate::{Checksum, Downloads, Settings};

/// A program that Seedbed can fetch. Each is one static executable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Program {
    Talosctl,
    Sops,
    AgeKeygen,
    Helm,
    Etcd,
    KubeApiserver,
    Kubectl,
}

struct Pin {
    name: &'static str,
    archive: &'static str,
    sha256: &'static str,
}

impl Program {
    pub const ALL: [Self; 7] = [
        Self::Talosctl,
        Self::Sops,
        Self::AgeKeygen,
        Self::Helm,
        Self::Etcd,
        Self::KubeApiserver,
        Self::Kubectl,
    ];

    /// The name of its executable.
    pub fn name(self) -> &'static str {
        self.pin().name
    }

    /// The variable that points to the user's own build, such as `SEEDBED_TALOSCTL`.
    pub fn setting(self) -> String {
        format!("SEEDBED_{}", self.name().to_uppercase().replace('-', "_"))
    }

    fn pin(self) -> Pin {
        let (name, archive, sha256) = match self {
            Self::Talosctl => (
                "talosctl",
                "talosctl-1.12.6-hfc2019e_0.conda",
                "4a371913de786d5ec602f9431ec5710a81dc7f67d48ae23bd4ca284fd630bcff",
            ),
            Self::Sops => (
                "sops",
                "go-sops-3.13.1-hfc2019e_1.conda",
                "598feb84ead805c0e51c23eda80f109448a697752a54e98972ed2d0200d3e2a9",
            ),
            Self::AgeKeygen => (
                "age-keygen",
                "age-1.3.1-hfc2019e_1.conda",
                "08a4c0253f8a5059fb501092eaf370378d881a885134876d7324774fa5cfbbec",
            ),
            Self::Helm => (
                "helm",
                "kubernetes-helm-4.2.0-h519d9b9_0.conda",
                "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
            ),
            Self::Etcd => (
                "etcd",
                "etcd-3.4.16-ha8f183a_0.tar.bz2",
                "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
            ),
            Self::KubeApiserver => (
                "kube-apiserver",
                "kubernetes-server-1.34.3-h6950dcc_0.conda",
                "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
            ),
            Self::Kubectl => (
                "kubectl",
                "kubernetes-client-1.34.3-h6950dcc_0.conda",
                "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
            ),
        };
        Pin { name, archive, sha256 }
    }
}

/// The folder of fetched programs.
#[derive(Clone, Debug)]
pub struct Programs {
    folder: PathBuf,
    archives: Downloads,
}

impl Programs {
    pub fn new(settings: &Settings) -> Self {
        let archives = Downloads::at(settings.programs.join("archives"), settings);
        Self { folder: settings.programs.clone(), archives }
    }

    /// The user's own build, or ours if it has been fetched.
    pub fn find(&self, program: Program) -> Option<PathBuf> {
        let own = env::var_os(program.setting()).filter(|path| !path.is_empty());
        own.map(PathBuf::from).or_else(|| Some(self.path(program)).filter(|path| path.exists()))
    }

    /// The path of a program, which is fetched first if need be.
    pub async fn fetch(&self, program: Program) -> Result<PathBuf> {
        if let Some(path) = self.find(program) {
            return Ok(path);
        }
        self.install(program).await.with_context(|| {
            format!("cannot fetch {} (set {} to use your own)", program.name(), program.setting())
        })
    }

    fn path(&self, program: Program) -> PathBuf {
        let pin = program.pin();
        self.folder.join(&pin.sha256[..16]).join(pin.name)
    }

    async fn install(&self, program: Program) -> Result<PathBuf> {
        let supported = cfg!(all(target_os = "linux", target_arch = "x86_64"));
        ensure!(supported, "builds are pinned only for Linux on x86-64");
        let (pin, path) = (program.pin(), self.path(program));
        let _turn = take_turn(&path.with_file_name("lock")).await?;
        if path.exists() {
            return Ok(path);
        }
        let channel =
            Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir("/".into()));
        let url = channel.platform_url(Subdir::Linux64).join(pin.archive)?;
        let expected = Checksum::Sha256(pin.sha256.to_owned());
        let archive = self.archives.fetch(url.as_str(), Some(&expected), &|_| {}).await?.path;
        tokio::task::spawn_blocking(move || {
            unpack(&archive, pin.name, &path)?;
            fs::remove_file(archive)?;
            Ok(path)
        })
        .await?
    }
}

fn unpack(archive: &Path, name: &str, destination: &Path) -> Result<()> {
    let (file, member) = (fs::File::open(archive)?, format!("bin/{name}"));
    let executable = if archive.extension().is_some_and(|format| format == "conda") {
        read_member(stream_conda_content(file)?, &member)?
    } else {
        read_member(stream_tar_bz2(file), &member)?
    };
    let mut file = AtomicWriteFile::open(destination)?;
    file.write_all(&executable)?;
    file.set_permissions(fs::Permissions::from_mode(0o755))?;
    Ok(file.commit()?)
}
