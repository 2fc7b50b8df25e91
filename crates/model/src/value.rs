//! Values that the lab file writes as one word.

mod address;
mod git;
mod mac;
mod name;
mod number;
mod size;
mod version;

pub use address::{AddressRange, Endpoint, Host, NfsExport, WebAddress};
pub use git::{Branch, GitUrl};
pub use mac::Mac;
pub use name::{DiskPath, Name, PciId, SshKey};
pub use number::{Speed, Vlan};
pub use size::Size;
pub use version::Version;
