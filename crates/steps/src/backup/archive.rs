//! What a backup holds once it is decrypted: a tar archive of `backup.json` and one file for each part.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use seedbed_folder::Folder;
use serde::{Deserialize, Serialize};

use super::Part;

const FORMAT_VERSION: u64 = 1;
const CONTENTS: &str = "backup.json";

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u64,
    lab: String,
    made: Timestamp,
    /// The SHA-256 hash of each part, by its name.
    parts: BTreeMap<String, String>,
}

/// The private folder in which a backup is in clear. Whoever has it holds the lab's lock.
pub(super) struct Desk(PathBuf);

impl Desk {
    pub(super) fn new(folder: &Folder) -> Result<Self> {
        // A kill may have left one behind.
        drop(Self(folder.state().path("backup")));
        folder.state().write(&format!("backup/{CONTENTS}"), "")?;
        Ok(Self(folder.state().path("backup")))
    }

    pub(super) fn path(&self, part: Part) -> PathBuf {
        self.0.join(part.to_string())
    }

    pub(super) fn archive(&self) -> PathBuf {
        self.0.join("backup.tar")
    }

    pub(super) fn pack(&self, lab: &str, made: Timestamp, parts: &[Part]) -> Result<()> {
        let hashes = parts.iter().map(|part| Ok((part.to_string(), hash(&self.path(*part))?)));
        let parts = hashes.collect::<Result<BTreeMap<_, _>>>()?;
        let contents = Contents { version: FORMAT_VERSION, lab: lab.to_owned(), made, parts };
        fs::write(self.0.join(CONTENTS), serde_json::to_string_pretty(&contents)?)?;
        let mut archive = tar::Builder::new(File::create(self.archive())?);
        for name in [CONTENTS].into_iter().chain(contents.parts.keys().map(String::as_str)) {
            archive.append_path_with_name(self.0.join(name), name)?;
        }
        Ok(archive.finish()?)
    }

    /// Gives when it was made, and its parts.
    pub(super) fn unpack(&self) -> Result<(Timestamp, Vec<Part>)> {
        // Anyone can encrypt to a public key, so only plain files of the known names are taken.
        for member in tar::Archive::new(File::open(self.archive())?).entries()? {
            let mut member = member.context("it holds no archive")?;
            let name = member.path()?.display().to_string();
            if name == CONTENTS || Part::ALL.iter().any(|part| part.to_string() == name) {
                std::io::copy(&mut member, &mut File::create(self.0.join(name))?)?;
            }
        }
        fs::remove_file(self.archive())?;
        let contents: serde_json::Value = serde_json::from_slice(&fs::read(self.0.join(CONTENTS))?)
            .context("it has no list of contents")?;
        let version = contents["version"].as_u64().unwrap_or(0);
        ensure!(version <= FORMAT_VERSION, "it has version {version}; install a newer Seedbed");
        let Contents { made, parts, .. } = serde_json::from_value(contents)?;
        let mut found = Vec::new();
        for part in Part::ALL {
            let Some(listed) = parts.get(&part.to_string()) else { continue };
            ensure!(
                hash(&self.path(part)).is_ok_and(|it| it == *listed),
                "its {part} does not match its hash"
            );
            found.push(part);
        }
        Ok((made, found))
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn hash(file: &Path) -> Result<String> {
    Ok(seedbed_drivers::digest(file, None)?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Never edit this: users hold backups like it. The hash is that of "abc".
    const VERSION_1: &str = r#"{
      "version": 1,
      "lab": "home",
      "made": "2026-12-25T19:00:00.5Z",
      "parts": { "router": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" }
    }"#;

    fn unpack(members: &[(&str, &str)]) -> Result<(Timestamp, Vec<Part>)> {
        let desk = Desk(tempfile::tempdir().unwrap().keep());
        let mut archive = tar::Builder::new(File::create(desk.archive()).unwrap());
        for (name, text) in members {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            archive.append_data(&mut header, name, text.as_bytes()).unwrap();
        }
        archive.finish().unwrap();
        let unpacked = desk.unpack();
        assert!(!desk.0.join("other").exists());
        unpacked
    }

    #[test]
    fn version_1_opens_and_a_changed_part_or_a_newer_version_does_not() {
        let (made, parts) =
            unpack(&[(CONTENTS, VERSION_1), ("router", "abc"), ("other", "")]).unwrap();
        assert_eq!((made.as_second(), parts), (1_798_225_200, vec![Part::Router]));
        let fault = |members: &[_]| unpack(members).unwrap_err().to_string();
        assert_eq!(
            fault(&[(CONTENTS, VERSION_1), ("router", "abd")]),
            "its router does not match its hash"
        );
        assert_eq!(
            fault(&[(CONTENTS, r#"{"version": 2}"#)]),
            "it has version 2; install a newer Seedbed"
        );
    }
}
