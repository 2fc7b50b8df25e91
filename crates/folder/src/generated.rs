//! Brings the generated files in line with a render, and touches nothing of the user's.

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use seedbed_render::Repository;
use serde::Serialize;
use walkdir::WalkDir;

use crate::stamp::{Origin, origin, stamped};
use crate::{Access, Folder, read_if_present, write};

const WRITERS: usize = 16;

/// One difference between a render and the folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub path: String,
    #[serde(rename = "change")]
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Create,
    Update,
    /// A generated file that the lab no longer needs.
    Remove,
    /// A generated file was edited by hand.
    Edited,
    /// A file of the user's has the path of a generated one.
    InTheWay,
}

impl Change {
    /// Why it cannot be made, if it cannot.
    pub fn conflict(&self) -> Option<String> {
        let path = &self.path;
        match self.kind {
            ChangeKind::Edited => Some(format!(
                "{path} was edited by hand; move the change into lab.yaml or a file of your own, then delete this one"
            )),
            ChangeKind::InTheWay => {
                Some(format!("{path} is a file of yours where a generated one belongs; rename it"))
            }
            ChangeKind::Create | ChangeKind::Update | ChangeKind::Remove => None,
        }
    }
}

impl Folder {
    /// What [`apply`](Self::apply) would do, and what would stop it.
    pub fn compare(&self, repository: &Repository) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for (path, file) in &repository.files {
            let kind = match read_if_present(&self.root.join(path))? {
                None => ChangeKind::Create,
                Some(found) if found.lines().eq(stamped(path, file).lines()) => continue,
                Some(found) => match origin(path, &found) {
                    Origin::Generated => ChangeKind::Update,
                    Origin::Edited => ChangeKind::Edited,
                    Origin::User if file.yields => continue,
                    Origin::User => ChangeKind::InTheWay,
                },
            };
            changes.push(Change { path: path.clone(), kind });
        }
        let standing = repository.deferred.iter().filter(|file| file.earlier_stands);
        let wanted: HashSet<_> =
            repository.files.keys().chain(standing.map(|file| &file.path)).collect();
        for path in self.files()?.into_iter().filter(|path| !wanted.contains(path)) {
            if self.holds_generated(&path)? {
                changes.push(Change { path, kind: ChangeKind::Remove });
            }
        }
        Ok(changes)
    }

    /// Writes and removes generated files. If any is in conflict, nothing is changed.
    pub fn apply(&self, repository: &Repository) -> Result<Vec<Change>> {
        let changes = self.compare(repository)?;
        let conflicts: Vec<_> = changes.iter().filter_map(Change::conflict).collect();
        ensure!(conflicts.is_empty(), "nothing was rendered: {}", conflicts.join("\n"));
        let (removed, written): (Vec<_>, Vec<_>) =
            changes.iter().partition(|change| change.kind == ChangeKind::Remove);
        // Each write waits for the disk twice, and the disk serves many such waits at once.
        std::thread::scope(|scope| {
            let shares = written.chunks(written.len().div_ceil(WRITERS).max(1));
            let writers: Vec<_> =
                shares.map(|share| scope.spawn(|| self.write_all(repository, share))).collect();
            writers
                .into_iter()
                .try_for_each(|writer| writer.join().expect("writing does not panic"))
        })?;
        for Change { path, .. } in removed {
            let full = self.root.join(path);
            fs::remove_file(&full).with_context(|| format!("cannot remove {path}"))?;
            // Stops at the first folder that still holds something.
            let _ = full.ancestors().skip(1).try_for_each(fs::remove_dir);
        }
        Ok(changes)
    }

    fn write_all(&self, repository: &Repository, changes: &[&Change]) -> Result<()> {
        changes.iter().try_for_each(|Change { path, .. }| {
            write(
                &self.root.join(path),
                stamped(path, &repository.files[path]).as_bytes(),
                Access::Shared,
            )
        })
    }

    /// The path of every file, in order, leaving out hidden ones and other labs' folders.
    pub fn files(&self) -> Result<Vec<String>> {
        let walk = WalkDir::new(&self.root).min_depth(1).sort_by_file_name().into_iter();
        let mut paths = Vec::new();
        for entry in walk.filter_entry(|entry| {
            let other_lab =
                entry.file_type().is_dir() && entry.path().join(crate::LAB_FILE).exists();
            !entry.file_name().as_encoded_bytes().starts_with(b".") && !other_lab
        }) {
            let entry = entry?;
            if entry.file_type().is_file() {
                paths.extend(entry.path().strip_prefix(&self.root)?.to_str().map(str::to_owned));
            }
        }
        Ok(paths)
    }

    /// Whether a file is just as a render wrote it. It may be a disk image, so it is not read whole.
    pub fn holds_generated(&self, path: &str) -> Result<bool> {
        let full = self.root.join(path);
        let mut first = Vec::new();
        fs::File::open(&full)
            .and_then(|file| BufReader::new(file.take(200)).read_until(b'\n', &mut first))
            .with_context(|| format!("cannot read {path}"))?;
        let stamped = origin(path, &String::from_utf8_lossy(&first)) != Origin::User;
        Ok(stamped
            && read_if_present(&full)?.is_some_and(|text| origin(path, &text) == Origin::Generated))
    }
}
