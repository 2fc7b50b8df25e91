//! A clone of a Factory disk image, which looks for its config on a drive that its host attaches
//! (`platform/nocloud` and `platform/openstack`).

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use ipnet::Ipv4Net;

use super::config::Config;
use super::{Install, Release, maintain, network};
use crate::internet::release;
use crate::json::{Lenient, documents};
use crate::machine::{Addressing, Exit, Machine, Port};
use crate::record::locked;

/// A disk image of the Image Factory.
pub(crate) struct Image {
    pub schematic: String,
    version: String,
    reads: Layout,
}

/// What a VM is given beside its disks.
pub(crate) struct Drive {
    pub layout: Layout,
    pub user_data: String,
    pub network_data: String,
}

/// Each build of Talos knows only one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// A volume labelled `cidata`.
    NoCloud,
    /// A volume labelled `config-2`.
    ConfigDrive,
}

impl Image {
    /// `None` for any other image.
    pub(crate) fn at(url: &str) -> Option<Self> {
        let path = url.strip_prefix("https://factory.talos.dev/image/")?;
        let [schematic, version, file] = path.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let reads = match file {
            "nocloud-amd64.qcow2" | "nocloud-amd64.raw" => Layout::NoCloud,
            "openstack-amd64.qcow2" | "openstack-amd64.raw" => Layout::ConfigDrive,
            _ => return None,
        };
        release(version).map(|_| Self {
            schematic: schematic.into(),
            version: version.into(),
            reads,
        })
    }

    /// A disk that has never booted.
    pub(crate) fn clone_with(&self, drive: Option<Drive>) -> Install {
        let drive = drive.filter(|drive| drive.layout == self.reads);
        let given = drive.as_ref().and_then(|drive| fixed_address(&drive.network_data));
        let user_data = drive.map(|drive| drive.user_data);
        Install {
            release: Mutex::new(Release {
                version: self.version.clone(),
                schematic: Some(self.schematic.clone()),
            }),
            config: Mutex::default(),
            user_data: user_data.filter(|text| !text.starts_with("#cloud-config")),
            given: given.unwrap_or_default(),
            membership: Mutex::default(),
        }
    }
}

impl Install {
    /// A disk that the image for `metal` was written to. It reads no drive.
    pub(crate) fn metal(version: String) -> Self {
        Self {
            release: Mutex::new(Release { version, schematic: None }),
            config: Mutex::default(),
            user_data: None,
            given: Addressing::default(),
            membership: Mutex::default(),
        }
    }
}

/// The first NIC's static address in cloud-init's network config, version 1.
fn fixed_address(network_data: &str) -> Option<Addressing> {
    let data = documents(network_data.as_bytes()).ok()?.pop()?;
    let entry = |kind: &str| data.items("/config").iter().find(|entry| entry["type"] == kind);
    let subnet = entry("physical")?.at("/subnets/0");
    let read = |field| subnet.text(field).parse().ok();
    let address = Ipv4Net::with_netmask(read("/address")?, read("/netmask")?).ok()?;
    let servers = entry("nameserver").into_iter().flat_map(|entry| entry.texts("/address"));
    Some(Addressing {
        addresses: vec![(Port::untagged(0), address)],
        gateway: read("/gateway"),
        dns: servers.filter_map(|server| server.parse().ok()).collect(),
    })
}

/// Saves a config to the disk. Talos reads user data only while it has none.
///
/// Returns how the boot ends, if it cannot go on.
pub(super) async fn first_boot(machine: &Arc<Machine>, install: &Install) -> Result<Option<Exit>> {
    let version = locked(&install.release).version.clone();
    let (config, exit) = if let Some(text) = &install.user_data {
        let config = Config::load(&machine.world, &version, text.as_bytes()).await;
        (Arc::new(config.context("failed to load config via platform")?), None)
    } else {
        machine.console.say("no machine config found in the user data");
        network::from_config(machine, &Config::default()).await?;
        // The real one goes on without a reboot. Here that is what closes the maintenance service.
        (maintain(machine, &version).await?, Some(Exit::Kexec))
    };
    *locked(&install.config) = config;
    Ok(exit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_machine_config_on_its_own_kind_of_drive_is_read() {
        let reads = |file: &str, layout, text: &str| {
            let image = Image::at(&format!("https://factory.talos.dev/image/a/v1.12.6/{file}"));
            let drive = Drive { layout, user_data: text.into(), network_data: String::new() };
            image.unwrap().clone_with(Some(drive)).user_data.is_some()
        };
        assert!(reads("nocloud-amd64.qcow2", Layout::NoCloud, "version: v1alpha1"));
        assert!(reads("openstack-amd64.qcow2", Layout::ConfigDrive, "version: v1alpha1"));
        assert!(!reads("nocloud-amd64.qcow2", Layout::ConfigDrive, "version: v1alpha1"));
        assert!(!reads("nocloud-amd64.qcow2", Layout::NoCloud, "#cloud-config\nversion: v1alpha1"));
    }
}
