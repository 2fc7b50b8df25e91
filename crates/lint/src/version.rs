//! A Harvester release, and every question whose answer depends on it.
//!
//! Each answer is that of the last patch of the release.

use std::fmt;
use std::str::FromStr;

const OLDEST: u32 = 5;
const NEWEST: u32 = 8;

/// A Harvester release, written `1.8`, `1.8.2` or `v1.8.2`. The default is the newest known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HarvesterVersion {
    minor: u32,
}

impl HarvesterVersion {
    /// Whether an image's storage class is `lh-<UID>` and not `longhorn-<name>`.
    pub(crate) fn names_image_classes_by_uid(self) -> bool {
        self.minor >= 8
    }

    pub(crate) fn allows_empty_cd_drives(self) -> bool {
        self.minor >= 8
    }

    pub(crate) fn checks_maintenance_strategy(self) -> bool {
        self.minor >= 8
    }

    pub(crate) fn labels_images_on_admission(self) -> bool {
        self.minor >= 7
    }

    pub(crate) fn requires_vm_memory(self) -> bool {
        self.minor >= 7
    }

    pub(crate) fn reserves_storage_classes(self) -> bool {
        self.minor >= 7
    }

    pub(crate) fn caps_sockets_without_hotplug(self) -> bool {
        self.minor >= 6
    }

    pub(crate) fn owns_mtu_annotation(self) -> bool {
        self.minor >= 6
    }

    pub(crate) fn checks_cdi_annotations(self) -> bool {
        self.minor >= 6
    }

    /// Whether a field of the tables exists, going by its name and the key above it.
    pub(crate) fn has_field(self, parent: &str, field: &str) -> bool {
        let releases = match (parent, field) {
            ("os", "wifi") => OLDEST..=6,
            ("InstallConfig", "sans" | "kubeovn_chart_version")
            | ("domain", "ioThreads")
            | ("tpm", "enabled")
            | ("watchdog", "diag288") => 6..=NEWEST,
            ("default_settings", "storage_reserved_percentage_for_default_disk")
            | ("NetworkConfig", "vlanTrunk")
            | ("spec", "upgradeImage" | "resourceClaims")
            | ("gpus" | "hostDevices", "claimName" | "requestName")
            | ("devices", "panicDevices" | "video")
            | ("acpi", "msdmNameRef") => 7..=NEWEST,
            ("sshd", "disable_password_auth")
            | ("registry", "platform")
            | ("vddk", "extraArgs")
            | ("custom", "discardGranularity")
            | ("disks", "changedBlockTracking")
            | ("launchSecurity", "snp" | "tdx") => 8..=NEWEST,
            _ => return true,
        };
        releases.contains(&self.minor)
    }

    /// The names of the settings that exist.
    pub(crate) fn settings(self) -> impl Iterator<Item = &'static str> {
        SETTINGS.iter().filter(move |(since, ..)| self.minor >= *since).flat_map(names)
    }

    /// The names that an install config may give under `system_settings`.
    pub(crate) fn install_settings(self) -> impl Iterator<Item = &'static str> {
        SETTINGS.iter().filter(move |(_, since, _)| self.minor >= *since).flat_map(names)
    }
}

const NEVER: u32 = u32::MAX;

/// The release that added some settings, the first whose installer takes them, and their names.
const SETTINGS: [(u32, u32, &str); 7] = [
    (
        OLDEST,
        OLDEST,
        "additional-ca api-ui-version auto-disk-provision-paths auto-rotate-rke2-certs \
         backup-target cluster-registration-url containerd-registry csi-driver-config \
         default-storage-class default-vm-termination-grace-period-seconds \
         harvester-csi-ccm-versions http-proxy kubeconfig-default-token-ttl-minutes log-level \
         ntp-servers overcommit-config release-download-url server-version ssl-certificates \
         ssl-parameters storage-network support-bundle-expiration support-bundle-image \
         support-bundle-namespaces support-bundle-node-collection-timeout support-bundle-timeout \
         ui-index ui-path ui-plugin-index ui-source upgradable-versions upgrade-checker-enabled \
         upgrade-checker-url vip-pools vm-force-reset-policy volume-snapshot-class",
    ),
    (
        OLDEST,
        8,
        "additional-guest-memory-overhead-ratio longhorn-v2-data-engine-enabled upgrade-config",
    ),
    (6, 8, "csi-online-expand-validation max-hotplug-ratio rancher-cluster vm-migration-network"),
    (7, 8, "kubevirt-migration"),
    (8, 8, "cluster-pod-security-standard"),
    (8, NEVER, "instance-manager-resources rwx-network support-bundle-file-name"),
    (NEVER, 8, "ui-plugin-bundled-version"),
];

fn names((.., names): &(u32, u32, &'static str)) -> std::str::SplitWhitespace<'static> {
    names.split_whitespace()
}

impl Default for HarvesterVersion {
    fn default() -> Self {
        Self { minor: NEWEST }
    }
}

impl FromStr for HarvesterVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.strip_prefix('v').unwrap_or(text).split('.');
        match (parts.next(), parts.next().map(str::parse)) {
            (Some("1"), Some(Ok(minor @ OLDEST..=NEWEST))) => Ok(Self { minor }),
            _ => Err(format!(
                "expected a Harvester release from 1.{OLDEST} to 1.{NEWEST}, such as v1.{NEWEST}.2"
            )),
        }
    }
}

impl fmt::Display for HarvesterVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "1.{}", self.minor)
    }
}
