//! PCI passthrough. A device is named after its node and its address.

use seedbed_source::{Rule, Severity};

use super::vm_start::VMS;
use super::{Check, Findings, vm};
use crate::cluster::Cluster;
use crate::format::is_hex;
use crate::object::{Kind, Object};

pub(super) const CHECKS: &[Check] =
    &[MISNAMED_DEVICE_CLAIM, UNOWNED_DEVICE_CLAIM, HOST_DEVICES_ON_TWO_NODES];

macro_rules! device_claim {
    ($name:literal $(, $owner:literal)?) => {
        concat!(
            "apiVersion: devices.harvesterhci.io/v1beta1\nkind: PCIDeviceClaim\n",
            "metadata:\n  name: ", $name, "\n",
            $(
                "  ownerReferences:\n    - apiVersion: devices.harvesterhci.io/v1beta1\n",
                "      kind: PCIDevice\n      name: ", $owner, "\n",
                "      uid: 5c1e7a52-9d0b-4c6f-8a3e-2f4b6d8c0a1e\n",
            )?
            "spec: {nodeName: node-1, address: \"0000:01:00.0\", userName: admin}\n",
        )
    };
}

const MISNAMED_DEVICE_CLAIM: Check = Check {
    rule: Rule {
        name: "misnamed-device-claim",
        severity: Severity::Error,
        explanation: "Finds a PCIDeviceClaim that is not named after its node and address.\n\n\
            Harvester looks for a PCIDevice with the claim's name, and refuses the claim.",
        bad: device_claim!("gpu", "gpu"),
        good: device_claim!("node-1-000001000", "node-1-000001000"),
    },
    kinds: &[Kind::DeviceClaim],
    run: misnamed_device_claim,
};

fn misnamed_device_claim(claim: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let (name, address) = (claim.get("metadata.name"), claim.get("spec.address"));
    if let Some(device) =
        device_name(claim).filter(|device| name.text().is_some_and(|n| n != device))
    {
        out.at(name.span, format!("no PCIDevice can be named {}", name.describe()))
            .related(address.span, "the device")
            .help(format!("name the claim `{device}`"));
    }
}

fn device_name(claim: &Object) -> Option<String> {
    let address = claim.get("spec.address").text()?.replace([':', '.'], "").to_lowercase();
    // `lspci` leaves out a domain of zero.
    Some(format!("{}-{address:0>9}", claim.get("spec.nodeName").text()?))
}

const UNOWNED_DEVICE_CLAIM: Check = Check {
    rule: Rule {
        name: "unowned-device-claim",
        severity: Severity::Error,
        explanation: "Finds a PCIDeviceClaim whose first owner is not its PCIDevice.\n\n\
            It is admitted, but the controller finds the device through that reference, so \
            passthrough is never enabled.",
        bad: device_claim!("node-1-000001000"),
        good: device_claim!("node-1-000001000", "node-1-000001000"),
    },
    kinds: &[Kind::DeviceClaim],
    run: unowned_device_claim,
};

fn unowned_device_claim(claim: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let owners = claim.get("metadata.ownerReferences");
    let owner = owners.items().next().map_or(owners, |first| first.key("name"));
    if !owner.is(claim.name()) && !owner.is_placeholder() {
        let device = device_name(claim).unwrap_or_else(|| claim.name().to_owned());
        out.at(owner.span, "this claim's first owner is not its device")
            .note("it is admitted, and stays at \"enabling\" for ever")
            .help(format!(
                "start `ownerReferences` with the PCIDevice `{device}`; `kubectl get pcidevice \
                 {device} -o yaml` shows its `uid`"
            ));
    }
}

const HOST_DEVICES_ON_TWO_NODES: Check = Check {
    rule: Rule {
        name: "host-devices-on-two-nodes",
        severity: Severity::Error,
        explanation: "Finds a VM with host devices from different nodes.\n\n\
            A VM runs on one node, and Harvester refuses it.",
        bad: vm!(devices: "          hostDevices:\n"
                "            - {name: node-1-000001000, deviceName: nvidia.com/GP107GL}\n"
                "            - {name: node-2-000003000, deviceName: lsi.com/SAS3008}\n"),
        good: vm!(devices: "          hostDevices:\n"
                "            - {name: node-1-000001000, deviceName: nvidia.com/GP107GL}\n"
                "            - {name: node-1-000003000, deviceName: lsi.com/SAS3008}\n"),
    },
    kinds: VMS,
    run: host_devices_on_two_nodes,
};

fn host_devices_on_two_nodes(vm: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let mut placed = vm.instance().get("domain.devices.hostDevices").items().filter_map(|device| {
        let name = device.key("name");
        let (node, address) = name.text()?.rsplit_once('-')?;
        (address.len() == 9 && is_hex(address)).then_some((node, name.span))
    });
    let Some((home, first)) = placed.next() else { return };
    for (node, span) in placed.filter(|(node, _)| *node != home) {
        out.at(span, format!("this device is on `{node}`, and the VM's first is on `{home}`"))
            .related(first, format!("on `{home}`"))
            .help("use devices of one node");
    }
}
