//! Pinned builds of the makers' programs, fetched from conda-forge on first use.

use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use atomic_write_file::AtomicWriteFile;
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use rattler_package_streaming::read::stream_tar_bz2;
use rattler_package_streaming::seek::stream_conda_content;

use crate::archive::read_member;
use crate::downloads::{digest, take_turn};
use crate::{Checksum, Downloads, Progress, Settings};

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
    Age,
    Etcdctl,
}

struct Pin {
    name: &'static str,
    archive: &'static str,
    archive_sha256: &'static str,
    executable_sha256: &'static str,
}

impl Program {
    pub const ALL: [Self; 9] = [
        Self::Talosctl,
        Self::Sops,
        Self::AgeKeygen,
        Self::Helm,
        Self::Etcd,
        Self::KubeApiserver,
        Self::Kubectl,
        Self::Age,
        Self::Etcdctl,
    ];

    /// The name of its executable.
    pub fn name(self) -> &'static str {
        self.pin().name
    }

    /// The variable that points to the user's own build, such as `SEEDBED_TALOSCTL`.
    pub fn setting(self) -> String {
        format!("SEEDBED_{}", self.name().to_uppercase().replace('-', "_"))
    }

    /// The name of the pinned build and its executable's hash, unless the user has set their own.
    pub fn pinned_build(self) -> Option<(String, String)> {
        let Pin { name, archive, executable_sha256, .. } = self.pin();
        let build = format!("conda-forge/{archive}/{name}");
        self.own_build().is_none().then(|| (build, executable_sha256.to_owned()))
    }

    fn own_build(self) -> Option<PathBuf> {
        env::var_os(self.setting()).filter(|path| !path.is_empty()).map(PathBuf::from)
    }

    fn pin(self) -> Pin {
        let beside = |sibling: Self, name, executable_sha256| Pin {
            name,
            executable_sha256,
            ..sibling.pin()
        };
        let (name, archive, archive_sha256, executable_sha256) = match self {
            Self::Age => {
                let hash = "d03319733b63e7cab5989c78854cf543149e872bdb010c982830e0d755f572c4";
                return beside(Self::AgeKeygen, "age", hash);
            }
            Self::Etcdctl => {
                let hash = "8bfdd6bc9a9d9cc1fc1114dc88eac6010a3de85fb9a441c96788c95ab1352088";
                return beside(Self::Etcd, "etcdctl", hash);
            }
            Self::Talosctl => (
                "talosctl",
                "talosctl-1.12.6-hfc2019e_0.conda",
                "4a371913de786d5ec602f9431ec5710a81dc7f67d48ae23bd4ca284fd630bcff",
                "271bc5cd9af8b3ee3b35ce5ca1e6ca6e84c213e83d26b13c25cc36ae024b44be",
            ),
            Self::Sops => (
                "sops",
                "go-sops-3.13.1-hfc2019e_1.conda",
                "598feb84ead805c0e51c23eda80f109448a697752a54e98972ed2d0200d3e2a9",
                "c56a45521050e264c5dba4c17279a60615ac4c493f8b670dea36ad5f8ef7b922",
            ),
            Self::AgeKeygen => (
                "age-keygen",
                "age-1.3.1-hfc2019e_1.conda",
                "08a4c0253f8a5059fb501092eaf370378d881a885134876d7324774fa5cfbbec",
                "2eca330aa46a475aa895cd26102c8d2999a53585f8c56dd6fab1e697d9c798a9",
            ),
            Self::Helm => (
                "helm",
                "kubernetes-helm-4.2.0-h519d9b9_0.conda",
                "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
                "8101057a541c4e16ef20c83f0f4422ee36b4675219a3284125c28af66bec03ba",
            ),
            Self::Etcd => (
                "etcd",
                "etcd-3.4.16-ha8f183a_0.tar.bz2",
                "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
                "2f41d4e180d766213eba231a2e86e3d9f6c04a37df7af0a3da6941fec8d09677",
            ),
            Self::KubeApiserver => (
                "kube-apiserver",
                "kubernetes-server-1.34.3-h6950dcc_0.conda",
                "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
                "05062aeefc3ba1cd7cf8cbd5c8a69f03655f3b034c35a61f3e2fddc20993e5bb",
            ),
            Self::Kubectl => (
                "kubectl",
                "kubernetes-client-1.34.3-h6950dcc_0.conda",
                "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
                "2b517868691cbf8eb1d628969c6233f8d82ea30397e9ccac92d5cf680e8ea83a",
            ),
        };
        Pin { name, archive, archive_sha256, executable_sha256 }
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

    /// The user's own build, or ours if it has been fetched and is undamaged.
    pub fn find(&self, program: Program) -> Option<PathBuf> {
        let ours = || Some(self.path(program)).filter(|path| is_sound(path, &program.pin()));
        program.own_build().or_else(ours)
    }

    /// The path of a program, which is fetched first if need be.
    pub async fn fetch(&self, program: Program) -> Result<PathBuf> {
        self.fetch_showing(program, &|_| {}).await
    }

    pub async fn fetch_showing(
        &self,
        program: Program,
        progress: &dyn Fn(Progress),
    ) -> Result<PathBuf> {
        if let Some(path) = self.find(program) {
            return Ok(path);
        }
        self.install(program, progress).await.with_context(|| {
            format!("cannot fetch {} (set {} to use your own)", program.name(), program.setting())
        })
    }

    fn path(&self, program: Program) -> PathBuf {
        let pin = program.pin();
        self.folder.join(&pin.archive_sha256[..16]).join(pin.name)
    }

    async fn install(&self, program: Program, progress: &dyn Fn(Progress)) -> Result<PathBuf> {
        let supported = cfg!(all(target_os = "linux", target_arch = "x86_64"));
        ensure!(supported, "builds are pinned only for Linux on x86-64");
        let (pin, path) = (program.pin(), self.path(program));
        let _turn = take_turn(&path.with_file_name("lock")).await?;
        if is_sound(&path, &pin) {
            return Ok(path);
        }
        let channel =
            Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir("/".into()));
        let url = channel.platform_url(Subdir::Linux64).join(pin.archive)?;
        let expected = Checksum::Sha256(pin.archive_sha256.to_owned());
        let archive = self.archives.fetch(url.as_str(), Some(&expected), progress).await?.path;
        tokio::task::spawn_blocking(move || {
            let in_archive = Program::ALL.map(Program::pin).into_iter();
            for Pin { name, .. } in in_archive.filter(|other| other.archive == pin.archive) {
                unpack(&archive, name, &path.with_file_name(name))?;
            }
            fs::remove_file(archive)?;
            Ok(path)
        })
        .await?
    }
}

/// A run asks for a program many times, so each is hashed once.
fn is_sound(path: &Path, pin: &Pin) -> bool {
    static SOUND: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let mut sound = SOUND.lock().unwrap_or_else(PoisonError::into_inner);
    let matches = || digest(path, None).is_ok_and(|(hash, _)| hash == pin.executable_sha256);
    sound.contains(path) || (matches() && sound.insert(path.to_owned()))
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
