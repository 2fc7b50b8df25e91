//! The folder of backups. It may hold anything else too, which is left alone.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use seedbed_folder::{Access, write};

/// How many are kept if the lab file has no `backup`.
pub(super) const RETAIN: u16 = 14;
const TIME: &str = "%Y%m%dT%H%M%SZ";
const ENDING: &str = ".tar.age";

/// Makes the folder, and gives the place for a backup that is not yet proved.
pub(super) fn prepare(folder: &Path, lab: &str) -> Result<PathBuf> {
    if !folder.exists() {
        write(&folder.join(".gitignore"), b"*\n", Access::OwnerOnly)?;
    }
    Ok(folder.join(format!(".{lab}.partial")))
}

pub(super) fn keep(proved: &Path, lab: &str, made: Timestamp) -> Result<PathBuf> {
    let file = proved.with_file_name(format!("{lab}-{}{ENDING}", made.strftime(TIME)));
    fs::File::open(proved)?.sync_all()?;
    fs::rename(proved, &file).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(file)
}

pub(super) fn list(folder: &Path, lab: &str) -> Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let is_ours = |file: &PathBuf| {
        let name = file.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let time = name.strip_prefix(lab).and_then(|it| it.strip_prefix('-')?.strip_suffix(ENDING));
        time.is_some_and(|time| jiff::civil::DateTime::strptime(TIME, time).is_ok())
    };
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_ours).collect();
    files.sort();
    Ok(files)
}

/// Deletes the oldest beyond `retain`. The `newest` stays even if the clock has gone back.
pub(super) fn prune(folder: &Path, lab: &str, retain: u16, newest: &Path) -> Result<Vec<PathBuf>> {
    let mut old = list(folder, lab)?;
    old.retain(|file| file != newest);
    old.truncate((old.len() + 1).saturating_sub(retain.into()));
    for file in &old {
        fs::remove_file(file).with_context(|| format!("cannot delete {}", file.display()))?;
    }
    Ok(old)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_labs_oldest_backups_go() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let ours = [1, 2, 3, 4].map(|day| path(&format!("lab-2026010{day}T000000Z.tar.age")));
        let others =
            ["lab-two-20250101T000000Z.tar.age", "lab-notes.tar.age", "lab-20250101T000000Z.db"]
                .map(path);
        ours.iter().chain(&others).for_each(|file| fs::write(file, "").unwrap());
        assert_eq!(prune(folder.path(), "lab", 2, &ours[0]).unwrap(), ours[1..3]);
        assert_eq!(list(folder.path(), "lab").unwrap(), [ours[0].clone(), ours[3].clone()]);
        assert!(others.iter().all(|file| file.exists()));
    }
}
