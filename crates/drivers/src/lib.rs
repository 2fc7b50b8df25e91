//! Clients for the programs and APIs that a lab is built with.
//!
//! A driver speaks to one thing and knows nothing of labs, plans or steps. Secrets reach programs
//! on standard input, never as arguments.

pub mod age;
mod archive;
pub mod bmc;
pub mod certificates;
mod downloads;
pub mod git;
pub mod helm;
pub mod infisical;
pub mod ipxe;
pub mod iso;
pub mod keys;
pub mod kubernetes;
pub mod openbao;
mod pinned_tls;
mod process;
mod programs;
pub mod queries;
pub mod rancher;
mod settings;
pub mod sops;
pub mod talos;
pub mod vyos;
mod wake;
pub mod web;

pub use downloads::{Checksum, Download, Downloads, Progress, WrongFile, digest, free_space};
pub use process::watch_programs;
pub use programs::{Program, Programs};
pub use settings::Settings;
pub use wake::wake;
