//! Troubles that the command of a rehearsal can ask for, each by making a file.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use tokio::time::sleep;

const PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Faults {
    /// The command knows it as `SEEDBED_FAULTS`.
    pub folder: PathBuf,
}

impl Faults {
    pub(crate) fn new(scratch: &Path) -> io::Result<Self> {
        let folder = scratch.join("faults");
        fs::create_dir_all(&folder).map(|()| Self { folder })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    /// Whether to go wrong now. The file goes, which shows the command that it has happened.
    pub(crate) fn once(&self, name: &str) -> bool {
        fs::remove_file(self.folder.join(name)).is_ok()
    }

    /// Waits until [`Self::once`] says so.
    pub(crate) async fn until(&self, name: &str) {
        while !self.once(name) {
            sleep(PAUSE).await;
        }
    }

    /// Waits for as long as the file is there, and writes `held` into it to say so.
    pub(crate) async fn hold(&self, name: &str) {
        if let Ok(mut file) = fs::File::options().write(true).open(self.folder.join(name)) {
            let _ = io::Write::write_all(&mut file, b"held");
        }
        while self.has(name) {
            sleep(PAUSE).await;
        }
    }
}
