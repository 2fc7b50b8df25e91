//! The copy of the lab folder, and the places that the user asks us to write to.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use seedbed_model::Lock;
use walkdir::WalkDir;

use crate::internet::placeholder::Placeholder;

/// What ties a folder to the real lab: its history, its credentials and its keys.
const LEFT_OUT: [&str; 4] = [".git", ".seedbed", "secrets.sops.yaml", ".sops.yaml"];
/// Anything larger is taken for a disk image. No manifest comes near it.
const LARGEST_FILE: u64 = 16 << 20;
/// The copy is held in memory.
const LARGEST_COPY: u64 = 512 << 20;

/// Makes the folder for `--keep`, or sees that it is empty.
pub(crate) fn claim(keep: &Path) -> Result<PathBuf> {
    let failed = || format!("cannot keep the copy in {}", keep.display());
    fs::create_dir_all(keep).with_context(failed)?;
    let is_empty = fs::read_dir(keep).with_context(failed)?.next().is_none();
    ensure!(is_empty, "{}: it is not empty", failed());
    keep.canonicalize().with_context(failed)
}

/// Finds a mistyped `--report` now rather than at the end.
pub(crate) fn check_report(report: &Path) -> Result<PathBuf> {
    let report = std::path::absolute(report)?;
    let has_place = report.parent().is_some_and(Path::is_dir) && !report.is_dir();
    ensure!(
        has_place,
        "cannot write the report to {}: name a file in a folder that exists",
        report.display()
    );
    Ok(report)
}

/// Copies a lab as it was before anything was built, with placeholders for its `images`.
pub(crate) fn copy(lab: &Path, copy: &Path, images: &[String]) -> Result<()> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_backups = entry.depth() == 1 && entry.file_name() == "backups";
        entry.depth() == 0
            || (entry.path() != copy
                && !is_backups
                && !LEFT_OUT.iter().any(|name| entry.file_name() == *name))
    };
    let mut total = 0;
    for entry in WalkDir::new(lab).into_iter().filter_entry(is_wanted) {
        let entry = entry?;
        let target = copy.join(entry.path().strip_prefix(lab)?);
        // A link to a file becomes the file, so that no write can pass through to the original.
        let file = entry.path().metadata().ok().filter(fs::Metadata::is_file);
        let copied = match file {
            _ if entry.file_type().is_dir() => fs::create_dir_all(&target),
            Some(file) if file.len() > LARGEST_FILE => {
                fs::write(&target, Placeholder::DiskImage.bytes())
            }
            Some(file) => {
                total += file.len();
                ensure!(
                    total <= LARGEST_COPY,
                    "the lab folder holds over {} MiB of small files",
                    LARGEST_COPY >> 20
                );
                copy_file(entry.path(), &target)
            }
            None => Ok(()),
        };
        copied.with_context(|| format!("cannot copy {}", entry.path().display()))?;
    }
    for image in images.iter().map(Path::new) {
        if image.components().all(|part| matches!(part, std::path::Component::Normal(_))) {
            let target = copy.join(image);
            target.parent().map(fs::create_dir_all).transpose()?;
            fs::write(target, Placeholder::DiskImage.bytes())?;
        }
    }
    let lock = copy.join("lab.lock");
    if lock.exists() {
        fs::write(&lock, Lock::parse(&fs::read_to_string(&lock)?)?.allocations_only().to_text())?;
    }
    Ok(())
}

/// The copy is ours to change, even if the original is read-only.
fn copy_file(from: &Path, to: &Path) -> std::io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    fs::copy(from, to)?;
    fs::set_permissions(to, fs::Permissions::from_mode(to.metadata()?.permissions().mode() | 0o600))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_of_the_real_lab_comes_along() {
        let lab = tempfile::tempdir().unwrap();
        let (lab, kept) = (lab.path(), lab.path().join("kept"));
        for folder in [".git", ".seedbed", "apps", "kept"] {
            fs::create_dir(lab.join(folder)).unwrap();
        }
        for file in [
            "lab.yaml",
            "secrets.sops.yaml",
            ".sops.yaml",
            ".git/config",
            ".seedbed/key",
            "apps/a.yaml",
        ] {
            fs::write(lab.join(file), "text").unwrap();
        }
        let mut lock = Lock::default();
        lock.downloads.insert("https://example.com/a".into(), "00".into());
        fs::write(lab.join("lab.lock"), lock.to_text()).unwrap();
        fs::File::create(lab.join("huge.iso")).unwrap().set_len(40 << 30).unwrap();
        std::os::unix::fs::symlink(lab.join("lab.yaml"), lab.join("link")).unwrap();

        copy(lab, &kept, &["images/a.iso".into(), "../outside.iso".into()]).unwrap();

        let files = WalkDir::new(&kept).sort_by_file_name().into_iter().map(Result::unwrap);
        let files: Vec<_> = files.filter(|entry| entry.file_type().is_file()).collect();
        let names: Vec<_> =
            files.iter().map(|file| file.path().strip_prefix(&kept).unwrap()).collect();
        assert_eq!(
            names,
            ["apps/a.yaml", "huge.iso", "images/a.iso", "lab.lock", "lab.yaml", "link"]
                .map(Path::new)
        );
        assert_eq!(fs::read(kept.join("huge.iso")).unwrap(), Placeholder::DiskImage.bytes());
        assert_eq!(fs::read_to_string(kept.join("lab.lock")).unwrap(), Lock::default().to_text());
        assert!(!lab.join("outside.iso").exists());
        assert!(claim(&kept).unwrap_err().to_string().ends_with("it is not empty"));
    }
}
