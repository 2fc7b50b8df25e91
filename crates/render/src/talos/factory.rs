//! What the lab asks of the Talos Image Factory: schematics, and the disk images built from them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use seedbed_model::{Lab, Lock, Platform, Provider, Tenant, Version, VmInstall};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Maintenance;

const FACTORY: &str = "factory.talos.dev";
/// Harvester learns a VM's address from it, and shuts the VM down through it.
const GUEST_AGENT: &str = "siderolabs/qemu-guest-agent";

/// What the Image Factory adds to stock Talos.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Schematic {
    /// As the Factory itself would write it, since its id is the hash of that.
    pub text: String,
}

impl Schematic {
    /// Every one that the lab uses, with what it is for.
    pub fn all(lab: &Lab, platform: &Platform) -> Vec<(&'static str, Self)> {
        let has_vms = platform.nodes.iter().any(|node| node.host.vm().is_some());
        let schematics = [
            Some(("metal", Self::metal(platform))),
            has_vms.then(|| ("vm", Self::vm(platform))),
            (!lab.tenants.is_empty()).then(|| ("tenant", Self::tenant())),
        ];
        schematics.into_iter().flatten().collect()
    }

    /// For the platform's physical nodes.
    pub fn metal(platform: &Platform) -> Self {
        Self::with(platform.extensions.iter().map(|extension| extension.as_str()))
    }

    /// For the platform's VMs.
    pub(crate) fn vm(platform: &Platform) -> Self {
        let own = platform.extensions.iter().map(|extension| extension.as_str());
        Self::with(own.chain([GUEST_AGENT]))
    }

    /// For tenants' nodes.
    pub(crate) fn tenant() -> Self {
        Self::with([GUEST_AGENT])
    }

    /// For the ISO that starts the seed, which then has its address with nothing typed.
    pub fn seed(lab: &Lab, platform: &Platform, address: Ipv4Addr) -> Self {
        let network = Maintenance::at(lab, &platform.network, address, "eth0").arguments;
        // By hand, since Go leaves these unquoted and the id is the hash of the text.
        let arguments = ["net.ifnames=0".to_owned()].into_iter().chain(network);
        let list = arguments.fold(String::new(), |list, it| list + "        - " + &it + "\n");
        Self { text: format!("customization:\n    extraKernelArgs:\n{list}") }
    }

    /// Sorted, so that reordering the lab file's list asks for no new image.
    fn with<'a>(extensions: impl IntoIterator<Item = &'a str>) -> Self {
        let extensions = BTreeSet::from_iter(extensions);
        let customization = if extensions.is_empty() {
            json!({})
        } else {
            json!({ "systemExtensions": { "officialExtensions": extensions } })
        };
        let as_go_writes =
            serde_saphyr::ser_options! { indent_step: 4, compact_list_indent: false };
        let schematic = json!({ "customization": customization });
        let text = serde_saphyr::to_string_with_options(&schematic, as_go_writes);
        Self { text: text.expect("a schematic holds only text") }
    }

    pub fn id(&self) -> String {
        hex::encode(Sha256::digest(&self.text))
    }

    /// The address of one file, such as `kernel-amd64`.
    pub fn file(&self, version: Version, file: &str) -> String {
        format!("https://{FACTORY}/image/{}/v{version}/{file}", self.id())
    }

    /// The container image that installs and upgrades Talos.
    pub(crate) fn installer(&self, flavour: Flavour, version: Version) -> String {
        format!("{FACTORY}/{}-installer/{}:v{version}", flavour.name(), self.id())
    }
}

/// Where a Talos build looks for its config. Talos calls this its platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Flavour {
    /// At the address on its kernel command line, or else it waits for one to be pushed.
    Metal,
    /// On a cloud-init disk.
    NoCloud,
    /// On a config drive, which is what Cluster API's KubeVirt provider attaches.
    OpenStack,
}

impl Flavour {
    fn name(self) -> &'static str {
        match self {
            Self::Metal => "metal",
            Self::NoCloud => "nocloud",
            Self::OpenStack => "openstack",
        }
    }
}

/// A Talos disk image on Harvester, in [`crate::harvester::NAMESPACE`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Image {
    version: Version,
    flavour: Flavour,
    schematic: Schematic,
}

impl Image {
    /// Every one that the lab needs.
    pub(crate) fn all(lab: &Lab) -> BTreeSet<Self> {
        let Some(platform) = &lab.platform else { return BTreeSet::new() };
        let mut vms = platform.nodes.iter().filter_map(|node| node.host.vm());
        let cloned =
            vms.any(|vm| *vm.install == VmInstall::Image).then(|| Self::platform(platform));
        let tenants = lab.tenants.iter().map(|tenant| Self::tenant(platform, tenant));
        cloned.into_iter().chain(tenants).collect()
    }

    /// The one that the platform's VMs are cloned from.
    pub(crate) fn platform(platform: &Platform) -> Self {
        let schematic = Schematic::vm(platform);
        Self { version: *platform.talos, flavour: Flavour::NoCloud, schematic }
    }

    /// The one that a tenant's nodes are cloned from.
    pub(crate) fn tenant(platform: &Platform, tenant: &Tenant) -> Self {
        let flavour = match *tenant.provider {
            Provider::KubeVirt => Flavour::OpenStack,
            Provider::Harvester => Flavour::NoCloud,
        };
        let version = *tenant.talos.unwrap_or(platform.talos);
        Self { version, flavour, schematic: Schematic::tenant() }
    }

    /// It changes whenever the address does, because Harvester refuses to change an image's address.
    pub(crate) fn name(&self) -> String {
        format!("talos-{}-{}-{:.8}", self.version, self.flavour.name(), self.schematic.id())
    }

    /// qcow2, because Harvester unpacks nothing.
    pub(crate) fn url(&self) -> String {
        self.schematic.file(self.version, &format!("{}-amd64.qcow2", self.flavour.name()))
    }

    /// The value of `machine.install.image` that keeps a clone's extensions through an upgrade.
    pub(crate) fn installer(&self) -> String {
        self.schematic.installer(self.flavour, self.version)
    }

    /// The storage class that makes a disk its clone, or what to defer the file for.
    pub(crate) fn class<'a>(&self, lock: &'a Lock) -> Result<&'a str, String> {
        crate::harvester::image_facts(lock, &self.name()).map(|facts| facts.storage_class.as_str())
    }
}
