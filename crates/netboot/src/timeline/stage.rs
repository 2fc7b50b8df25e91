//! The points that a boot passes, and their words.

use std::fmt;

/// A point that a boot passes, in order. A boot may skip some: iPXE in a NIC's ROM is not fetched,
/// and a kernel that is given its address asks for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    AskedForAddress,
    TookAddress,
    TookIpxe,
    StartedIpxe,
    TookScript,
    TookKernel,
    TookInitrd,
    StartedLinux,
    FetchedConfig,
    ReportedIn,
    SentToDisk,
}

impl Stage {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// Finishes the sentence "it has yet to ...".
    pub(super) fn to_do(self) -> &'static str {
        self.words().2
    }

    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::AskedForAddress => ("asked", "asked for an address", "ask for an address"),
            Self::TookAddress => ("address", "took an address", "take an address"),
            Self::TookIpxe => ("loader", "took iPXE", "take iPXE"),
            Self::StartedIpxe => ("ipxe", "started iPXE", "start iPXE"),
            Self::TookScript => ("script", "took its script", "take its script"),
            Self::TookKernel => ("kernel", "took the kernel", "take the kernel"),
            Self::TookInitrd => ("initrd", "took the initrd", "take the initrd"),
            Self::StartedLinux => ("linux", "started Linux", "start Linux"),
            Self::FetchedConfig => ("config", "fetched its config", "fetch its config"),
            Self::ReportedIn => ("reported", "reported in", "report in"),
            Self::SentToDisk => ("disk", "was sent to its disk", "go to its disk"),
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.words().1)
    }
}
