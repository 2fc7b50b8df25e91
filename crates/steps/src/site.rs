//! A lab together with its folder and this workstation: all that steps share.

use std::cell::{Ref, RefCell};
use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use seedbed_drivers::{Downloads, Program, Programs, Settings};
use seedbed_folder::Folder;
use seedbed_model::{Lab, Lock};
use seedbed_render::Repository;

use crate::boot::BootServer;
use crate::secrets::Store;

/// A lab as seen from this workstation. Making one reads the lock and nothing else.
pub struct Site {
    pub lab: Lab,
    pub folder: Folder,
    pub secrets: Store,
    pub(crate) settings: Settings,
    /// Machines whose disks may be erased.
    pub(crate) consented: BTreeSet<String>,
    /// Those of them that are installed over whatever is found on them.
    pub(crate) replaced: BTreeSet<String>,
    /// Volumes that may be lost with the platform node that holds them, as `NAMESPACE/NAME`.
    pub(crate) given_up: BTreeSet<String>,
    /// The doctor's examinations that `up` goes on without.
    pub(crate) waived: BTreeSet<String>,
    /// Whether to download boot files that no machine is about to need.
    pub(crate) fetches_all: bool,
    /// Machines whose BMC has refused the login in this run.
    pub(crate) refused_logins: RefCell<BTreeSet<String>>,
    pub(crate) boot_server: BootServer,
    pub(crate) talosconfig: tokio::sync::OnceCell<PathBuf>,
    /// One for each [`Cluster`](seedbed_plan::Cluster), held while its kubeconfig is made.
    pub(crate) issuing: [tokio::sync::Mutex<()>; 2],
    /// Held from a commit to its push, since steps that run at once may each have something to commit.
    pub(crate) publishing: tokio::sync::Mutex<()>,
    lock: RefCell<Lock>,
}

impl Site {
    pub fn new(lab: Lab, folder: Folder, settings: Settings) -> Result<Self> {
        let mut lock = folder.read_lock()?;
        lock.allocate(&lab)?;
        Ok(Self {
            secrets: Store::new(&lab, &folder, &settings),
            lab,
            folder,
            settings,
            consented: BTreeSet::new(),
            replaced: BTreeSet::new(),
            given_up: BTreeSet::new(),
            waived: BTreeSet::new(),
            fetches_all: false,
            refused_logins: RefCell::default(),
            boot_server: BootServer::default(),
            talosconfig: tokio::sync::OnceCell::new(),
            issuing: Default::default(),
            publishing: tokio::sync::Mutex::default(),
            lock: RefCell::new(lock),
        })
    }

    /// Never held across an `await`, since any other step may then change it.
    pub(crate) fn lock(&self) -> Ref<'_, Lock> {
        self.lock.borrow()
    }

    /// For a change that need not last unless the run gets as far as recording another.
    pub(crate) fn lock_mut(&mut self) -> &mut Lock {
        self.lock.get_mut()
    }

    /// Changes the lock, and returns once the change is on disk.
    pub(crate) fn record(&self, change: impl FnOnce(&mut Lock)) -> Result<()> {
        change(&mut self.lock.borrow_mut());
        self.folder.write_lock(&self.lock())
    }

    pub(crate) fn render(&self) -> Repository {
        seedbed_render::render(&self.lab, &self.lock())
    }

    pub(crate) fn downloads(&self) -> Downloads {
        Downloads::new(&self.settings)
    }

    pub(crate) async fn program(&self, program: Program) -> Result<PathBuf> {
        Programs::new(&self.settings).fetch(program).await
    }
}
