//! The switch sheet, which whoever sets the switch up follows to the letter.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use seedbed_model::Mac;

use crate::machine::nas;

#[derive(Clone, Default)]
pub(crate) struct Sheet(Arc<OnceLock<PathBuf>>);

impl Sheet {
    pub(crate) fn is_in(&self, lab: &Path) {
        self.0.get_or_init(|| lab.join("infrastructure/switch.md"));
    }

    /// Whether a NIC's port takes this tag. Until there is a sheet, every port takes every tag.
    pub(crate) fn carries(&self, mac: [u8; 6], tag: u16) -> bool {
        let sheet = self.0.get().and_then(|path| fs::read_to_string(path).ok());
        // A VM on the NAS shares its port.
        let port = if mac == nas::MAC { "NAS".to_owned() } else { Mac::from(mac).to_string() };
        sheet.is_none_or(|sheet| tags(&sheet, &port).contains(&tag))
    }
}

fn tags(sheet: &str, mac: &str) -> Vec<u16> {
    let rows = sheet.lines().filter(|line| line.starts_with('|'));
    let mut rows = rows.map(|row| row.split('|').map(str::trim).collect::<Vec<_>>());
    let column = rows.next().and_then(|head| head.iter().position(|it| *it == "Tagged VLANs"));
    let row = rows.find(|row| row.iter().any(|cell| cell.contains(mac)));
    let cell = row.zip(column).and_then(|(row, column)| row.get(column).copied());
    cell.unwrap_or_default().split_whitespace().filter_map(|word| word.parse().ok()).collect()
}
