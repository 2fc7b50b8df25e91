//! Every file that this workstation downloads for a lab, and what vouches for each.

use seedbed_drivers::ipxe;
use seedbed_model::{Lab, Platform, System};
use seedbed_plan::Download;
use seedbed_render::charts;
use seedbed_render::harvester::release_file;
use seedbed_render::talos::Schematic;

use crate::Site;

pub(super) const FACTORY: &str = "https://factory.talos.dev";
pub(crate) const TALOS_KERNEL: &str = "kernel-amd64";
pub(crate) const TALOS_INITRD: &str = "initramfs-amd64.xz";
pub(crate) const HARVESTER_KERNEL: &str = "vmlinuz-amd64";
pub(crate) const HARVESTER_INITRD: &str = "initrd-amd64";
pub(crate) const HARVESTER_ROOTFS: &str = "rootfs-amd64.squashfs";
pub(crate) const HARVESTER_ISO: &str = "amd64.iso";
pub(crate) const HARVESTER_FILES: [&str; 4] =
    [HARVESTER_KERNEL, HARVESTER_INITRD, HARVESTER_ROOTFS, HARVESTER_ISO];

pub(crate) struct File {
    pub(crate) url: String,
    pub(super) origin: Origin,
}

/// What a file is checked against until the lock has its hash.
pub(super) enum Origin {
    /// This SHA-256 hash.
    Pinned(&'static str),
    /// Its line in the output of `sha256sum` or `sha512sum` at this address.
    Listed(String),
    /// Nothing: the Talos Image Factory builds it, once it has been sent the schematic.
    Built(Schematic),
    /// Nothing but the server's certificate.
    FirstUse,
}

pub(super) fn files(lab: &Lab, download: Download) -> Vec<File> {
    match download {
        Download::Ipxe => vec![File::pinned(ipxe::ARCHIVE, ipxe::SHA256)],
        Download::Probe => crate::probe::downloads().map(File::first_use).into(),
        Download::Vyos => vec![File::first_use(seedbed_render::router::IMAGE.to_owned())],
        Download::Talos => (lab.platform.iter())
            .flat_map(|platform| {
                [TALOS_KERNEL, TALOS_INITRD]
                    .map(|file| File::built(talos_file(platform, file), Schematic::metal(platform)))
            })
            .collect(),
        Download::Harvester => (lab.harvester.iter())
            .flat_map(|harvester| {
                let url = |file| release_file(*harvester.version, file);
                HARVESTER_FILES.map(|file| File::listed(url(file), url("amd64.sha512")))
            })
            .collect(),
        Download::Charts => [charts::cilium(lab), charts::argocd(lab)]
            .map(|release| File::first_use(release.archive))
            .into(),
    }
}

/// Boot files are needed only by machines that are about to be installed.
pub(super) fn needed(site: &Site, download: Download) -> bool {
    let installs = |system| {
        let mut nodes = site.lab.installed_nodes().into_iter().filter(|node| node.system == system);
        nodes.any(|node| site.consented.contains(node.machine.name.as_str()))
    };
    match download {
        Download::Ipxe | Download::Probe => !site.consented.is_empty(),
        Download::Vyos => installs(System::Vyos),
        Download::Talos => installs(System::Talos),
        Download::Harvester => installs(System::Harvester),
        Download::Charts => true,
    }
}

pub(crate) fn talos_file(platform: &Platform, file: &str) -> String {
    format!("{FACTORY}/image/{}/v{}/{file}", Schematic::metal(platform).id(), platform.talos)
}

impl File {
    pub(super) fn pinned(url: impl Into<String>, sha256: &'static str) -> Self {
        Self { url: url.into(), origin: Origin::Pinned(sha256) }
    }

    fn listed(url: String, list: String) -> Self {
        Self { url, origin: Origin::Listed(list) }
    }

    fn built(url: String, schematic: Schematic) -> Self {
        Self { url, origin: Origin::Built(schematic) }
    }

    fn first_use(url: String) -> Self {
        Self { url, origin: Origin::FirstUse }
    }

    pub(crate) fn name(&self) -> &str {
        self.url.rsplit('/').next().unwrap_or(&self.url)
    }
}
