//! The person who presses a machine's button when `up` asks.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use super::bmc::Woken;
use super::{BootOverride, Lasts, Machine, nas};
use crate::json::Lenient;
use crate::record::locked;

/// How long they watch a machine that should be waking.
const GLANCE: Duration = Duration::from_millis(500);

pub(crate) async fn attend(events: PathBuf, machines: Vec<Arc<Machine>>, woken: Woken) {
    let mut tail = Tail::default();
    loop {
        sleep(Duration::from_millis(100)).await;
        for line in tail.new_lines(&events).unwrap_or_default() {
            let event: Value = serde_json::from_slice(&line).unwrap_or_default();
            if let Some(world) =
                machines.first().map(|it| &it.world).filter(|_| event["request"] == "make-vm")
            {
                let made =
                    nas::make_vm(world, event.text("/subject"), event.text("/message")).await;
                made.unwrap_or_else(|error| world.record.console("NAS").halt(&error));
            }
            let machine = machines.iter().find(|it| event["subject"] == it.hardware.name);
            let Some(machine) = machine.filter(|_| event["event"] == "ask") else { continue };
            if event["request"] == "network-boot" {
                press(machine);
            } else if event["request"] == "power-on" {
                machine.console.say("somebody pressed the button");
                if !machine.is_on() {
                    machine.restart();
                }
            } else if event["request"] == "install-by-hand" {
                crate::vyos::install_by_hand(
                    machine,
                    event["message"].as_str().unwrap_or_default(),
                );
            } else if event["request"] == "check-network-boot" {
                sleep(GLANCE).await;
                if !woken.take(machine) {
                    press(machine);
                }
            }
        }
    }
}

fn press(machine: &Machine) {
    machine.console.say("somebody pressed the button and chose network boot");
    *locked(&machine.boot_override) =
        BootOverride { network: true, lasts: Lasts::Once, legacy: false };
    machine.restart();
}

/// Follows a file that may be deleted and made again, or emptied.
#[derive(Default)]
struct Tail {
    /// Held open, so that a new file cannot be given the same inode.
    file: Option<File>,
    read: u64,
    unfinished: Vec<u8>,
}

impl Tail {
    fn new_lines(&mut self, path: &Path) -> io::Result<Vec<Vec<u8>>> {
        let named = path.metadata()?;
        let held = self.file.as_ref().map(File::metadata).transpose()?;
        if held.is_none_or(|held| held.ino() != named.ino() || held.len() < self.read) {
            *self = Self { file: Some(File::open(path)?), ..Self::default() };
        }
        if let Some(file) = &mut self.file {
            self.read += file.read_to_end(&mut self.unfinished)? as u64;
        }
        let mut lines: Vec<_> =
            self.unfinished.split(|byte| *byte == b'\n').map(Vec::from).collect();
        self.unfinished = lines.pop().unwrap_or_default();
        Ok(lines)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    #[test]
    fn each_whole_line_is_seen_once_even_in_a_new_file() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut tail) = (folder.path().join("events"), Tail::default());
        fs::write(&path, "one\ntw").unwrap();
        assert_eq!(tail.new_lines(&path).unwrap(), [b"one"]);
        File::options().append(true).open(&path).unwrap().write_all(b"o\n").unwrap();
        assert_eq!(tail.new_lines(&path).unwrap(), [b"two"]);
        fs::remove_file(&path).unwrap();
        fs::write(&path, "a longer line\n").unwrap();
        assert_eq!(tail.new_lines(&path).unwrap(), [b"a longer line"]);
        assert!(tail.new_lines(&path).unwrap().is_empty());
    }
}
