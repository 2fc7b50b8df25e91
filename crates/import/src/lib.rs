//! A lab file from what people already have: a Harvester cluster, a talconfig.yaml, a hardware.csv.
//!
//! Each source adds to one draft. No value is made up: what the lab file needs and no source holds
//! is left open, and what a source holds and the lab file cannot say is listed. Nothing here does I/O.

mod confidential;
mod draft;
mod hardware;
mod harvester;
mod lab_file;
mod talconfig;
mod tree;
mod yaml;

pub use hardware::{Hardware, Protocol};
pub use harvester::{Cluster, KINDS, Kind};
use secrecy::SecretString;
use seedbed_model::{Lock, Name};
use serde::Serialize;
pub use talconfig::Talconfig;
pub use yaml::{Open, PLACEHOLDER};

use crate::draft::Draft;

/// The most machines in one source. Each is compared with all the others.
const MAX_MACHINES: usize = 1000;

/// What there is to import from.
#[derive(Default)]
pub struct Inputs<'a> {
    /// The lab's name, unless a talconfig gives one.
    pub name: &'a str,
    pub hardware: Option<Hardware<'a>>,
    pub talconfig: Option<Talconfig<'a>>,
    pub harvester: Option<&'a Cluster>,
}

/// A file's text, and what messages call it.
#[derive(Clone, Copy)]
pub struct File<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

/// A lab, and all that its user must know about how it was made.
#[derive(Debug)]
pub struct Imported {
    /// The text of `lab.yaml`.
    pub lab: String,
    pub lock: Lock,
    pub credentials: Vec<(Credential, SecretString)>,
    /// The values that no source holds.
    pub open: Vec<Open>,
    /// What a source holds and the lab does not.
    pub left_out: Vec<Note>,
    /// What to do or know before the first `up`.
    pub cautions: Vec<Note>,
}

/// A secret that a source holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Credential {
    BmcLogin(Name),
    HarvesterToken,
    Talos,
}

/// One thing that is said of one part of a source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Note {
    pub subject: String,
    pub message: String,
}

/// Why nothing can be imported.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

pub fn import(inputs: &Inputs<'_>) -> Result<Imported, Refusal> {
    let mut draft = Draft::named(inputs.name);
    if let Some(hardware) = &inputs.hardware {
        hardware::add(hardware, &mut draft)?;
    }
    if let Some(talconfig) = &inputs.talconfig {
        talconfig::add(talconfig, &mut draft)?;
    }
    // Last, because its API does not tell of subnets, and the others may.
    if let Some(cluster) = inputs.harvester {
        draft = harvester::add(cluster, &draft)?;
    }
    lab_file::finish(draft)
}
