//! The files that anyone may fetch: the served folder, and then the loaders.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::libc::O_NONBLOCK;

use crate::{Config, Loader, StartError};

pub(crate) struct Files {
    /// With every link resolved.
    folder: Option<PathBuf>,
    loaders: BTreeMap<Loader, PathBuf>,
}

/// A regular file, open for reading.
pub(crate) struct Opened {
    pub(crate) file: File,
    pub(crate) size: u64,
}

/// Why a name is not served, in words that follow the name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotServed {
    #[error("is not among the served files")]
    Missing,
    #[error("is hidden, or leads out of the served folder")]
    Outside,
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
}

impl Files {
    pub(crate) fn new(config: &Config) -> Result<Self, StartError> {
        let resolve = |path: &PathBuf| {
            fs::read_dir(path)
                .and_then(|_| path.canonicalize())
                .map_err(|source| StartError::Unreadable { path: path.clone(), source })
        };
        let folder = config.files.as_ref().map(resolve).transpose()?;
        Ok(Self { folder, loaders: config.loaders.clone() })
    }

    pub(crate) fn has_folder(&self) -> bool {
        self.folder.is_some()
    }

    /// Such a loader may have a script built in, or be no iPXE at all.
    pub(crate) fn has_own_loader(&self) -> bool {
        let is_in =
            |folder: &Path| Loader::ALL.iter().any(|one| folder.join(one.file_name()).exists());
        self.folder.as_deref().is_some_and(is_in)
    }

    /// Opens what a client calls `name`, which is always taken from the root of the served files.
    pub(crate) fn open(&self, name: &str) -> Result<Opened, NotServed> {
        let parts: Vec<_> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        // This refuses `..`, and also the `.git` and `.seedbed` of a folder served by mistake.
        if parts.iter().any(|part| part.starts_with('.')) {
            return Err(NotServed::Outside);
        }
        let name = parts.join("/");
        let in_folder = self.folder.as_ref().and_then(|folder| {
            let path = folder.join(&name).canonicalize().ok()?;
            Some(if path.starts_with(folder) { Ok(path) } else { Err(NotServed::Outside) })
        });
        let loader = || {
            self.loaders.get(&loader_named(&name)?).filter(|path| path.exists()).cloned().map(Ok)
        };
        let path = in_folder.or_else(loader).ok_or(NotServed::Missing)??;
        open_regular(&path).map_err(NotServed::Unreadable)
    }
}

pub(crate) fn loader_named(name: &str) -> Option<Loader> {
    Loader::ALL.into_iter().find(|loader| loader.file_name() == name.trim_start_matches('/'))
}

pub(crate) fn open_regular(path: &Path) -> io::Result<Opened> {
    // Without `O_NONBLOCK`, opening a named pipe would wait for ever.
    let file = OpenOptions::new().read(true).custom_flags(O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(Opened { file, size: metadata.len() })
}
