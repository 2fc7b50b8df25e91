//! The name that udev will give a network port (`systemd.net-naming-scheme`). The probe has no udev.

use seedbed_model::Mac;

use super::Device;

/// Firmware that has no index to give often gives a huge one.
const HIGHEST_ONBOARD_INDEX: u32 = 65535;

/// Where a port is, by each account that the firmware gives.
pub(super) struct Place<'a> {
    pub(super) pci: Option<&'a str>,
    pub(super) onboard: Option<u32>,
    pub(super) slot: Option<u32>,
    /// Its number on a card whose driver names its ports.
    pub(super) port: Option<u32>,
}

pub(super) fn predict(mac: Mac, place: &Place<'_>, devices: &[Device]) -> String {
    let Some([domain, bus, slot, function]) = place.pci.and_then(split) else {
        return format!("enx{}", mac.to_string().replace(':', ""));
    };
    let port = place.port.map(|port| format!("np{port}")).unwrap_or_default();
    if let Some(index) = place.onboard.filter(|index| *index <= HIGHEST_ONBOARD_INDEX) {
        return format!("eno{index}{port}");
    }
    let addresses = devices.iter().filter_map(|device| split(&device.address));
    let functions = addresses.filter(|other| other[..3] == [domain, bus, slot]).count();
    let function =
        if function > 0 || functions > 1 { format!("f{function}") } else { String::new() };
    let domain = if domain > 0 { format!("P{domain}") } else { String::new() };
    match place.slot {
        Some(hotplug @ 1..) => format!("en{domain}s{hotplug}{function}{port}"),
        _ => format!("en{domain}p{bus}s{slot}{function}{port}"),
    }
}

/// The domain, bus, slot and function of a PCI address.
pub(super) fn split(address: &str) -> Option<[u32; 4]> {
    let numbers = address.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok());
    numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
}
