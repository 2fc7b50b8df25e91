//! The router, the switch sheet and the README.

mod commit;
mod config;
mod firewall;
mod forms;
mod grammar;
mod pages;
mod services;

use crate::support::{Rendered, edited, example};

const BOOT_FILE: &str = "infrastructure/router/config.boot";
const COMMANDS: &str = "infrastructure/router/commands.txt";
const KEY: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIEXAMPLEEXAMPLEEXAMPLEEXAMPLEEXAMPLEEXAMPLE0";

fn homelab() -> Rendered {
    Rendered::built(&example("homelab"))
}

fn homelab_with(edits: &[(&str, &str)]) -> Rendered {
    Rendered::built(&edited("homelab", edits))
}

/// The homelab with more keys under `router`.
fn router_with(keys: &str) -> Rendered {
    homelab_with(&[("  asn: 65000\n", &format!("  asn: 65000\n  {keys}\n"))])
}

/// A fixed uplink, every way in and out, and servers on the home network.
fn opened() -> Rendered {
    homelab_with(&[
        (
            "uplink: { nic: eth0, address: dhcp }",
            "uplink: { nic: eth0, address: 192.168.1.2/24, gateway: 192.168.1.1, ntp: 192.168.1.1 }
  access: { from: [192.168.1.20, 192.168.7.0/24], web: true, networks: [cluster] }
  reach: [192.168.1.30]",
        ),
        ("https://git.example.com/ops/lab.git", "ssh://git@192.168.1.11:2222/ops/lab.git"),
        ("nfs: 10.10.20.2:", "nfs: 192.168.1.10:"),
        ("rfc2136: 10.10.20.2", "rfc2136: \"192.168.1.10:5353\""),
        (
            "10.10.30.0/24 }",
            "10.10.30.0/24, dns: [192.168.1.1, 1.1.1.1], ntp: [192.168.1.1, pool.ntp.org] }",
        ),
        ("https://cloud-images.ubuntu.com", "http://192.168.1.12:8000"),
        ("amt: 10.10.10.113", "ipmi: 192.168.1.13"),
    ])
}

/// Names that VyOS allows in some places only, and comments that a shell or a parser could act on.
fn awkward() -> Rendered {
    let keys = format!(
        "sshKeys:
  - |-
    ssh-ed25519 {KEY} it's \"mine\" $(echo ran) `echo ran` \\ }} /* // é
  - ssh-rsa AAAAB3NzaC1yc2E= me@laptop
  - ssh-rsa AAAAB3NzaC1yc2F= me@laptop
  - ssh-rsa AAAAB3NzaC1yc2G=
  - ssh-ed25519-cert-v01@openssh.com AAAAIHNz a certificate
  - ssh-';echo AAAAIHNz
networks:
  0_Odd.net: {{ vlan: 7, subnet: 10.10.7.0/24, dhcp: 10.10.7.9-10.10.7.9 }}"
    );
    let lab = edited("homelab", &[("networks:", &keys), ("toolbox:", "vault:")]);
    let renamed = [("vp6630", "r"), ("um760", "UM_760"), ("eth0", "wan"), ("eth1", "enp2s0f1")];
    Rendered::built(&renamed.iter().fold(lab, |lab, (from, to)| lab.replace(from, to)))
}

/// Labs that between them take every branch of the router's config.
fn variety() -> Vec<Rendered> {
    let homelab_text = example("homelab");
    let (router_alone, _) = homelab_text.split_once("\nplatform:").expect("it has a platform");
    vec![
        homelab(),
        opened(),
        awkward(),
        Rendered::fresh(router_alone),
        router_with("access: { ssh: false }"),
        homelab_with(&[("asn: 65001", "asn: 65000"), ("services: { vlan: 20, ", "services: { ")]),
        homelab_with(&[(
            "  network: services\n  address: 10.10.20.5",
            "  network: mgmt\n  address: 10.10.10.5",
        )]),
        homelab_with(&[(
            "disk: 100Gi }, address: 10.10.30.11",
            "disk: 100Gi, install: netboot }, address: 10.10.30.11",
        )]),
    ]
}
