//! Harvester's files, Talos's patches and the Terraform folder.

mod order;
mod setup;
mod talos;
mod terraform;
mod text;
mod vms;

use serde_json::Value;

use crate::support::{Rendered, edited};

/// The homelab with what it leaves out: a bond, a data disk, cards, a worker that netboots, a
/// seed, extensions, patches, uploads, Windows and Terraform.
fn everything() -> String {
    edited(
        "homelab",
        &[
            ("  address: 10.10.20.5\n", "  address: 10.10.20.5\n  seed: { address: 10.10.30.9 }\n"),
            (
                "      system: { path: /dev/nvme0n1, size: 2TB, tags: [ssd] }\n",
                "      system: { path: /dev/disk/by-id/nvme-A, size: 2TB }
      data: { path: /dev/disk/by-id/nvme-B, size: 4TB, tags: [ssd, big] }
    pci:
      gpu: [\"10de:1fb9\", \"10de:10fa\"]\n",
            ),
            (
                "  loadBalancer:",
                "    platform-worker:
      vm: { cpu: 2, memory: 4GB, disk: 40GB, install: netboot }
      address: 10.10.30.20
      role: worker
      patches:
        - machine: { nodeLabels: { tier: \"no\" }, sysctls: { vm.swappiness: \"1\" } }
  extensions: [siderolabs/iscsi-tools, siderolabs/amd-ucode]
  patches:
    - machine: { sysctls: { vm.swappiness: \"10\" } }
    - machine: { kubelet: { extraArgs: { max-pods: \"200\" } } }
    - { apiVersion: v1alpha1, kind: ExtensionServiceConfig, name: nut, environment: [UPS=a b] }
  loadBalancer:",
            ),
            ("data: { nics: [enp3s0],", "data: { nics: [enp3s0], bond: 802.3ad,"),
            ("  images:\n", "  terraform: true\n  images:\n    windows: { file: images/windows.iso }\n"),
            (
                "  vms:\n",
                "  vms:
    desktop:
      os: windows
      running: false
      cpu: 4
      memory: 8Gi
      disks: { root: { size: 100GB, class: longhorn-fast }, installer: { image: windows, cdrom: true } }
      nics: [{ network: mgmt }]
      devices: [ms02-1/gpu]
    relay:
      firmware: uefi
      backup: false
      cpu: 1
      memory: 1GB
      disks: { root: { image: ubuntu-22.04, size: 1Gi } }
      nics: [{ network: platform, address: 10.10.30.50, mac: \"52:54:00:12:34:56\" }, { network: cluster }]
      cloudInit: { packages: [nginx], package_update: false, users: [] }
",
            ),
        ],
    )
}

/// The one object of a kind in a file under `clusters/harvester/`.
fn object(rendered: &Rendered, file: &str, kind: &str) -> Value {
    let mut all = rendered.documents(&format!("clusters/harvester/{file}.yaml"));
    all.retain(|object| object["kind"] == kind);
    assert_eq!(all.len(), 1, "{file} has one {kind}");
    all.remove(0)
}

/// The JSON inside a string.
fn embedded(text: &Value) -> Value {
    serde_json::from_str(text.as_str().expect("it is text")).expect("it is JSON")
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
