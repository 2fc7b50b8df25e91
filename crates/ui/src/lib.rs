//! A read-only web page of a lab folder: its design, its findings and its latest run.
//!
//! The page is the files of `page/`, served as they are, and one stream of messages.

mod design;
mod feed;
mod findings;
mod log;
mod routes;
mod server;

pub use findings::of as findings;
use seedbed_folder::Folder;
use seedbed_model::Lab;
use seedbed_source::{Diagnostic, Sources};
pub use server::{Listener, Page};

/// A lab folder, and how to look at it.
#[derive(Clone)]
pub struct Workbench {
    pub folder: Folder,
    /// A word to show beside the lab's name.
    pub label: Option<&'static str>,
    /// Reads and checks the folder, as `seedbed check` does.
    pub read: fn(&Folder) -> anyhow::Result<Reading>,
    pub holder: fn(&Folder) -> Option<Holder>,
}

/// A lab folder as it is now.
pub struct Reading {
    /// None if the lab file cannot be read as a lab.
    pub lab: Option<Lab>,
    pub sources: Sources,
    pub diagnostics: Vec<Diagnostic>,
}

/// The command that is working on the folder. A run without one was interrupted.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Holder {
    pub command: String,
    pub since: jiff::Timestamp,
}
