//! The switch sheet and the README.

use seedbed_render::provided;
use seedbed_render::wiring::{Device, ports};

use super::config::Config;
use super::{homelab, homelab_with, variety};
use crate::support::{EXAMPLES, Rendered, example};

const SHEET: &str = "infrastructure/switch.md";

fn rows(rendered: &Rendered) -> Vec<String> {
    let rows = rendered.text(SHEET).lines().filter(|line| line.starts_with("| ")).skip(1);
    rows.map(|row| row.replace('`', "")).collect()
}

fn assert_rows(rendered: &Rendered, wanted: &[&str]) {
    let rows = rows(rendered);
    for row in wanted {
        assert!(rows.iter().any(|found| found == row), "no {row} in {rows:#?}");
    }
}

#[test]
fn the_homelabs_sheet_has_a_row_for_every_cable() {
    let rendered = homelab();
    assert_rows(
        &rendered,
        &[
            "| vp6630 | eth1 02:00:00:00:00:02 | 20 services | 10 mgmt, 30 platform, 40 cluster | 9000 |",
            "| um760 | enp1s0 02:00:00:00:01:01 | 20 services | 30 platform | 1500 |",
            "| ms02-3 | enp2s0 02:00:00:00:02:31 | 20 services | 10 mgmt, 30 platform | 1500 |",
            "| ms02-3 | enp3s0 02:00:00:00:02:32 |  | 40 cluster, 60 storage | 9000 |",
            "| workstation |  | 20 services |  | 1500 |",
            "| NAS |  | 20 services |  | 1500 |",
            "| ms02-3 | BMC | 10 mgmt |  | 1500 |",
        ],
    );
    assert_eq!(rows(&rendered).len(), 13);
}

#[test]
fn without_uplinks_everything_rides_the_boot_nic() {
    assert_rows(
        &Rendered::fresh(&example("passthrough")),
        &[
            "| epyc | eno1 02:00:00:00:11:01 | 60 mgmt | 65 storage | 1500 |",
            "| mid | BMC | 60 mgmt |  | 1500 |",
        ],
    );
    assert_rows(
        &Rendered::fresh(&example("minimal")),
        &["| workstation |  | default lan |  | 1500 |"],
    );
}

#[test]
fn the_ports_of_a_bond_are_alike() {
    let rendered = homelab_with(&[
        (
            "nics: [enp2s0], networks: [mgmt, platform]",
            "nics: [enp2s0, enp3s0], networks: [mgmt, platform, cluster], bond: 802.3ad",
        ),
        (
            "    data: { nics: [enp3s0], networks: [cluster, storage] }\n  storageNetwork: { network: storage }\n",
            "",
        ),
    ]);
    let ports = ports(&rendered.lab);
    let [first, second] = &ports[2..4] else { panic!("two ports") };
    assert!(first.bond.as_ref().is_some_and(|bond| bond.mode == "802.3ad"));
    assert_eq!(
        (&first.native, &first.tagged, &first.bond),
        (&second.native, &second.tagged, &second.bond)
    );
    assert!(rendered.text(SHEET).contains("LACP"));
}

#[test]
fn a_nas_that_runs_the_seed_gets_the_platform_network_too() {
    let seeded = homelab_with(&[(
        "  address: 10.10.20.5",
        "  address: 10.10.20.5\n  seed: { address: 10.10.30.9 }",
    )]);
    assert_rows(&seeded, &["| NAS |  | 20 services | 30 platform | 1500 |"]);
}

#[test]
fn the_routers_row_has_the_vlans_of_its_config() {
    for rendered in variety() {
        let trunk = Config::of(&rendered).under("interfaces ethernet eth1");
        let port = ports(&rendered.lab).remove(0);
        assert!(matches!(port.device, Device::Machine { mac, .. } if mac == trunk.one("hw-id")));
        let tagged = port.tagged.iter().filter_map(|segment| segment.vlan);
        assert_eq!(tagged.map(|vlan| vlan.to_string()).collect::<Vec<_>>(), trunk.values("vif"));
        assert_eq!(port.mtu, trunk.one::<u16>("mtu"));
    }
}

#[test]
fn the_readme_places_every_file_and_names_no_folder_that_is_not_there() {
    let seeded = homelab_with(&[(
        "  address: 10.10.20.5",
        "  address: 10.10.20.5\n  seed: { address: 10.10.30.9 }",
    )]);
    for rendered in EXAMPLES.map(|name| Rendered::built(&example(name))).into_iter().chain([seeded])
    {
        let layout =
            rendered.text("README.md").split("\n## ").nth(1).expect("the layout comes first");
        let listed = layout.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
        let places: Vec<_> = listed
            .filter(|place| place.contains('/') && !place.starts_with('.'))
            .flat_map(|place| match place.strip_suffix("<tenant>/") {
                Some(above) => {
                    rendered.lab.tenants.iter().map(|it| format!("{above}{}/", it.name)).collect()
                }
                None => vec![place.to_owned()],
            })
            .collect();
        let paths = || rendered.repository.files.keys().filter(|path| path.contains('/'));
        for path in paths() {
            assert!(places.iter().any(|place| path.starts_with(place)), "{path} is not placed");
        }
        for place in &places {
            assert!(paths().any(|path| path.starts_with(place)), "{place} is empty");
        }
    }
}

#[test]
fn the_readme_gives_the_addresses_and_the_secrets_and_yields_to_the_users() {
    let rendered = homelab();
    assert!(rendered.repository.files["README.md"].yields);
    let readme = rendered.text("README.md");
    for row in [
        "| `vips` | 50 | 10.10.50.0/24 | announced by BGP | load balancer 10.10.50.2-10.10.50.254 |",
        "| 10.10.40.254 | the Kubernetes API of `media` | `api.media.lab.internal` |",
        "| 10.10.20.253 | `um760` while it boots |  |",
    ] {
        assert!(readme.contains(row), "no {row} in {readme}");
    }
    for secret in provided::secrets(&rendered.lab) {
        for (key, _) in secret.keys {
            assert!(
                readme.contains(&format!("| `{}/{}` | `{key}` |", secret.namespace, secret.name))
            );
        }
    }
    assert!(!Rendered::fresh(&example("minimal")).text("README.md").contains("lab.internal"));
}
