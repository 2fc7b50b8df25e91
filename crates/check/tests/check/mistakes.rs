//! Mistakes made in the reference labs. Each gives one finding, and the fix that it offers works.

use crate::labs::{BASE, Checked, HOMELAB, MINIMAL, PASSTHROUGH, all, expect_one, overlay};

/// Each line of `table` is a rule's name and a fragment in flow style.
fn expect(lab: &str, table: &str) {
    all(table
        .lines()
        .filter_map(|line| line.trim().split_once(' '))
        .map(|(rule, fragment)| expect_one(lab, &format!("{{ {} }}", fragment.trim()), rule)));
}

#[test]
fn subnets() {
    expect(
        HOMELAB,
        "
        invalid-subnet networks: { mgmt: { subnet: 10.10.10.9/32 } }
        invalid-subnet networks: { mgmt: { subnet: 10.10.10.9/24 } }
        invalid-subnet networks: { mgmt: { subnet: 0.0.0.0/0 } }
        invalid-subnet networks: { storage: { subnet: 10.10.60.0/31 } }
        invalid-subnet networks: { vips: { subnet: 224.0.0.0/24 } }
        invalid-subnet platform: { podSubnet: 10.244.0.1/16 }
        invalid-subnet tenants: { dev: { serviceSubnet: 0.0.0.0/0 } }
        overlapping-networks networks: { mgmt: { subnet: 10.10.0.0/16 } }
        overlapping-networks networks: { mgmt: { subnet: 10.10.30.0/24 } }
        overlapping-networks networks: { storage: { subnet: 10.10.10.0/24 } }
        overlapping-networks networks: { platform: { subnet: 10.10.10.128/25 } }
        wrong-subnet networks: { mgmt: { subnet: 10.10.11.0/24 } }
        wrong-subnet networks: { mgmt: { subnet: 10.10.10.0/28 } }
        cluster-range-overlap platform: { podSubnet: 10.10.0.0/16 }
        cluster-range-overlap platform: { podSubnet: 10.100.0.0/16 }
        cluster-range-overlap harvester: { serviceSubnet: 10.52.0.0/20 }
        cluster-range-overlap tenants: { dev: { serviceSubnet: 10.10.40.0/22 } }
        cluster-range-overlap networks: { storage: { subnet: 10.52.3.0/24 } }
        cluster-range-overlap networks: { vips: { subnet: 10.100.0.0/24 } }
        cluster-range-size tenants: { media: { podSubnet: 10.244.0.0/22 } }
        cluster-range-size platform: { serviceSubnet: 10.96.0.0/29 }
        hidden-network networks: { mgmt: { dns: [10.53.0.2] } }
        reserved-range networks: { storage: { subnet: 10.43.0.0/24 } }
        invalid-home-address router: { uplink: { address: 10.10.20.7/24, gateway: 10.10.20.1 } }
        invalid-home-address router: { uplink: { address: 192.168.1.2/24 } }
        invalid-home-address router: { uplink: { address: 192.168.1.0/24, gateway: 192.168.1.1 } }",
    );
}

#[test]
fn a_whole_lab_in_a_range_that_a_cluster_keeps() {
    let cases = [
        (MINIMAL, "192.168.177.", "10.100.0.", "cluster-range-overlap"),
        (HOMELAB, "10.10.40.", "10.100.0.", "cluster-range-overlap"),
        (PASSTHROUGH, "10.60.1.", "10.52.1.", "cluster-range-overlap"),
        (PASSTHROUGH, "10.60.1.", "10.0.2.", "reserved-range"),
    ];
    for (lab, from, to, rule) in cases {
        let checked = Checked::new(&lab.replace(from, to));
        assert_eq!(checked.errors().iter().map(|error| error.rule).collect::<Vec<_>>(), [rule]);
    }
}

#[test]
fn the_range_that_is_offered_in_place_of_a_default_works() {
    let lab = MINIMAL.replace("192.168.177.", "10.100.0.");
    let help = Checked::new(&lab).errors()[0].help.clone();
    let [_, setting, _, section, ..] = help.split('`').collect::<Vec<_>>()[..] else {
        panic!("{help}")
    };
    let mended = Checked::of(&overlay(&lab, &format!("{section}: {{ {setting} }}")).unwrap());
    assert_eq!(mended.show(mended.errors()), "");
}

#[test]
fn addresses() {
    expect(
        HOMELAB,
        "
        address-outside-subnet boot: { address: 10.10.10.5 }
        address-outside-subnet boot: { seed: { address: 10.10.20.9 } }
        address-outside-subnet platform: { vip: 10.10.30.255 }
        address-outside-subnet platform: { network: mgmt }
        address-outside-subnet tenants: { dev: { vip: 10.10.41.11 } }
        address-outside-subnet networks: { platform: { gateway: 10.10.31.1 } }
        address-outside-subnet networks: { cluster: { dhcp: 10.10.40.100-10.10.40.255 } }
        address-outside-subnet networks: { cluster: { dhcp: 10.10.41.100-10.10.41.250 } }
        address-outside-subnet platform: { loadBalancer: { range: 10.10.51.10-10.10.51.20 } }
        address-outside-subnet machines: { ms02-1: { power: { amt: 10.10.10.0 } } }
        address-outside-subnet backup: { nfs: '10.10.20.255:/lab' }
        duplicate-address harvester: { nodes: { ms02-2: { address: 10.10.10.11 } } }
        duplicate-address harvester: { nodes: { ms02-2: { address: 10.10.10.111 } } }
        duplicate-address harvester: { vms: { toolbox: { nics: [{ network: mgmt, address: 10.10.10.10 }] } } }
        duplicate-address platform: { vip: 10.10.30.1 }
        duplicate-address boot: { seed: { address: 10.10.30.10 } }
        duplicate-address tenants: { media: { vip: 10.10.40.11 } }
        duplicate-address backup: { nfs: '10.10.10.12:/lab' }
        duplicate-address platform: { externalDns: { rfc2136: 10.10.30.5 } }
        shared-controller machines: { ms02-2: { power: { amt: 10.10.10.111 } } }
        address-in-pool harvester: { vip: 10.10.10.200 }
        address-in-pool machines: { ms02-1: { power: { amt: 10.10.10.210 } } }
        address-in-pool networks: { mgmt: { dhcp: 10.10.10.2-10.10.10.250 } }
        address-in-pool networks: { storage: { dhcp: 10.10.60.1-10.10.60.50 } }
        address-in-pool networks: { mgmt: { ntp: [10.10.10.222] } }
        pool-too-small networks: { cluster: { dhcp: 10.10.40.100-10.10.40.107 } }
        pool-too-small harvester: { storageNetwork: { range: 10.10.60.10-10.10.60.20 } }
        pool-too-small networks: { storage: { subnet: 10.10.60.0/29 } }
        no-room-to-upgrade networks: { cluster: { dhcp: 10.10.40.100-10.10.40.108 } }
        missing-dhcp-pool networks: { cluster: { dhcp: null } }
        network-full networks: { services: { dhcp: 10.10.20.6-10.10.20.254 } }
        network-full networks: { storage: { dhcp: 10.10.60.2-10.10.60.254 } }
        duplicate-mac harvester: { vms: { toolbox: { nics: [{ network: mgmt, mac: 02-00-00-00-02-11 }] } } }
        invalid-mac machines: { um760: { nics: { enp1s0: { mac: '00:00:00:00:00:00' } } } }
        invalid-mac machines: { um760: { nics: { enp1s0: { mac: 'ff:ff:ff:ff:ff:ff' } } } }",
    );
    expect(MINIMAL, "address-in-pool platform: { loadBalancer: { network: lan, asn: 65001 } }");
}

#[test]
fn wiring() {
    expect(
        HOMELAB,
        "
        duplicate-vlan networks: { storage: { vlan: 20 } }
        missing-vlan networks: { platform: { vlan: null } }
        missing-vlan networks: { mgmt: { vlan: null } }
        missing-vlan networks: { storage: { vlan: null } }
        tagged-default-vlan networks: { mgmt: { vlan: 1 } }
        missing-uplink-nic machines: { ms02-2: { nics: { enp3s0: null } } }
        missing-uplink-nic harvester: { uplinks: { data: { nics: [] } } }
        nic-in-two-uplinks harvester: { uplinks: { data: { nics: [enp2s0] } } }
        nic-in-two-uplinks harvester: { uplinks: { mgmt: null, data: { nics: [enp2s0] } } }
        network-on-two-uplinks harvester: { uplinks: { data: { networks: [cluster, storage, platform] } } }
        network-not-carried harvester: { uplinks: { mgmt: { networks: [mgmt] } } }
        network-not-carried harvester: { uplinks: { data: { networks: [storage] } } }
        network-not-carried harvester: { uplinks: { data: { networks: [cluster] } } }
        mixed-mtu networks: { storage: { mtu: null } }
        mixed-mtu networks: { platform: { mtu: 9000 } }
        out-of-range networks: { storage: { mtu: 9216 } }
        out-of-range networks: { platform: { mtu: 0 } }
        out-of-range backup: { hour: 24 }
        out-of-range backup: { retain: 2 }
        out-of-range boot: { port: 0 }
        invalid-storage-network harvester: { storageNetwork: { network: mgmt } }
        invalid-storage-network networks: { storage: { subnet: 10.20.0.0/15 } }
        wrong-router-port router: { trunk: eth0 }
        wrong-router-port router: { uplink: { nic: eth1 }, trunk: eth0 }
        invalid-asn router: { asn: null }
        invalid-asn platform: { loadBalancer: { asn: 4294967295 } }
        unusual-asn platform: { loadBalancer: { asn: 65000 } }",
    );
}

#[test]
fn hardware_and_capacity() {
    expect(
        HOMELAB,
        "
        machine-in-two-roles platform: { nodes: { platform-cp-1: { machine: ms02-1 } } }
        below-harvester-minimum machines: { ms02-1: { memory: 64GB } }
        below-harvester-minimum machines: { ms02-1: { memory: 6Gi } }
        below-harvester-minimum machines: { ms02-1: { nics: { enp2s0: { speed: 2.5G } } } }
        below-talos-minimum platform: { nodes: { platform-cp-2: { vm: { disk: 4Gi } } } }
        below-talos-minimum machines: { um760: { memory: 1Gi } }
        disk-too-small machines: { ms02-1: { disks: { system: { size: 250GB } } } }
        not-a-whole-disk machines: { um760: { disks: { system: { path: /dev/nvme0n1p2 } } } }
        not-a-whole-disk machines: { um760: { disks: { system: { path: /dev/nvme0 } } } }
        not-a-whole-disk machines: { vp6630: { disks: { system: { path: /dev/mmcblk0p1 } } } }
        not-a-whole-disk machines: { um760: { disks: { system: { path: /dev/disk/by-id/ata-X-part1 } } } }
        not-a-whole-disk machines: { um760: { disks: { system: { path: /dev/disk/by-uuid/1234 } } } }
        ambiguous-disk machines: { um760: { disks: { games: { path: /dev/nvme1n1, size: 1TB } } } }
        out-of-range machines: { ms02-1: { cpu: 0 } }
        out-of-range tenants: { media: { workers: { count: 0 } } }
        out-of-range tenants: { media: { controlPlane: { count: 0 } } }
        out-of-range tenants: { media: { workers: { cpu: 0 } } }
        out-of-range harvester: { storageClasses: { longhorn-fast: { replicas: 0 } } }
        out-of-range harvester: { vms: { toolbox: { memory: 4Mi } } }
        too-large-for-a-node harvester: { vms: { toolbox: { disks: { root: { size: 16Pi } } } } }
        unmet-replicas machines: { ms02-1: { disks: { system: { tags: [] } } }, ms02-2: { disks: { system: { tags: [] } } } }
        unmet-disk-tag harvester: { storageClasses: { longhorn-fast: { diskTags: [ssd, nvme] } } }
        over-capacity tenants: { media: { workers: { count: 6, memory: 32Gi, disk: 100Gi } } }
        over-capacity tenants: { media: { workers: { disk: 500Gi } } }
        no-spare-capacity tenants: { media: { workers: { memory: 32Gi } } }",
    );
    expect(
        PASSTHROUGH,
        "
        below-harvester-minimum harvester: { skipHardwareChecks: null }
        unsupported-disk-size machines: { thin: { disks: { system: { size: 240GB } } } }, harvester: { vms: null }
        ambiguous-disk machines: { epyc: { disks: { system: { path: /dev/sda } } } }
        disk-too-small machines: { epyc: { disks: { data: { size: 40GB } } } }, harvester: { version: 1.7.1 }, allow: [untested-version]
        disk-too-small machines: { thin: { disks: { system: { size: 64GB } } } }
        over-capacity harvester: { vms: { gaming: { disks: { root: { size: 250Gi } } } } }
        too-large-for-a-node harvester: { vms: { nas: { memory: 250Gi } } }
        missing-device machines: { epyc: { pci: { hba: [] } } }
        device-used-twice harvester: { vms: { gaming: { devices: [epyc/gpu, epyc/gpu] } } }
        shared-device harvester: { vms: { gaming: { devices: [epyc/hba] } } }",
    );
    expect(BASE, "too-large-for-a-node harvester: { vms: { web: { cpu: 4294967295 } } }");
}

#[test]
fn large_workers_do_not_fit_on_small_disks() {
    let lab = HOMELAB.replace("2TB", "1TB");
    let tree = overlay(&lab, "tenants: { media: { workers: { memory: 32Gi, disk: 500Gi } } }");
    let checked = Checked::of(&tree.unwrap());
    let [error] = checked.errors()[..] else { panic!("{}", checked.show(checked.errors())) };
    // Three replicas of 2140Gi and one of 50Gi, on three disks of 931.3Gi less 173.1Gi.
    let message =
        "the volumes, with their replicas, need 6470Gi of storage, and Harvester has 2274.6Gi";
    assert_eq!(error.message, message);
}

#[test]
fn clusters_and_names() {
    expect(
        HOMELAB,
        "
        missing-section harvester: null, machines: { ms02-1: null, ms02-2: null, ms02-3: null }
        missing-section platform: null, machines: { um760: null }
        no-physical-node platform: { nodes: null }
        no-physical-node platform: { nodes: { platform-cp-1: { role: worker } } }
        even-control-plane platform: { nodes: { platform-cp-3: null } }
        missing-vip platform: { vip: null }
        missing-service platform: { services: [], nodes: { platform-cp-2: { vm: { install: netboot } } } }
        incompatible-version platform: { talos: 1.9.0 }
        incompatible-version platform: { kubernetes: 1.29.0 }
        incompatible-version tenants: { dev: { kubernetes: 2.34.0 } }
        untested-version tenants: { dev: { talos: 1.13.9 } }
        untested-version platform: { kubernetes: 1.32.0 }
        invalid-domain domain: 10.0.0.1
        invalid-name name: My_Lab
        invalid-name harvester: { uplinks: { data: null, data-and-storage: { nics: [enp3s0], networks: [cluster, storage] } } }
        invalid-name harvester: { images: { Ubuntu-22.04: { file: a.img } } }
        invalid-name harvester: { vms: { toolbox: { disks: { data.1: { size: 1Gi } } } } }
        invalid-name tenants: { 1st: { network: cluster, controlPlane: { count: 3, cpu: 2, memory: 4Gi, disk: 20Gi } } }
        reserved-name tenants: { platform: { network: cluster, controlPlane: { count: 3, cpu: 2, memory: 4Gi, disk: 20Gi } } }
        reserved-name tenants: { harvester: { network: cluster, controlPlane: { count: 3, cpu: 2, memory: 4Gi, disk: 20Gi } } }
        name-clash networks: { VIPS: { vlan: 70, subnet: 10.10.70.0/24 } }
        name-clash harvester: { vms: { platform-cp-2: { cpu: 1, memory: 1Gi, disks: { root: { image: ubuntu-22.04, size: 9Gi } } } } }
        name-clash harvester: { vms: { toolbox: { disks: { a-b: { size: 1Gi } } }, toolbox-a: { cpu: 1, memory: 1Gi, disks: { b: { image: ubuntu-22.04, size: 9Gi } } } } }
        reserved-name harvester: { images: { talos-1.12.6-nocloud-ce4c9805: { file: a.img } } }
        shadowed-name harvester: { vms: { vault: { cpu: 1, memory: 1Gi, disks: { root: { image: ubuntu-22.04, size: 9Gi } }, nics: [{ network: mgmt, address: 10.10.10.51 }] } } }
        incomplete-disk harvester: { vms: { toolbox: { disks: null } } }
        incomplete-disk harvester: { vms: { toolbox: { disks: { root: { size: null } } } } }
        incomplete-disk harvester: { vms: { toolbox: { disks: { cd: { cdrom: true } } } } }
        unsupported-image harvester: { images: { ubuntu-22.04: { url: 'https://example.com/a.img.GZ?x=1' } } }
        unsupported-image harvester: { images: { old: { file: old.vmdk } } }",
    );
    let loud = format!("sha512:{}", "AB".repeat(64));
    expect(
        MINIMAL,
        &format!(
            "invalid-checksum harvester: {{ images: {{ ubuntu-22.04: {{ sha512: '{loud}' }} }} }}"
        ),
    );
}

#[test]
fn the_router_and_the_servers_that_the_lab_relies_on() {
    expect(
        HOMELAB,
        "
        ineffective-access router: { access: { networks: [mgmt, storage] } }
        ineffective-access router: { access: { from: [10.10.10.0/24] } }
        ineffective-access router: { reach: [10.10.20.2] }
        invalid-asn platform: { loadBalancer: { peerAsn: 65005 } }
        invalid-asn router: { asn: null }, platform: { loadBalancer: { peerAsn: 65005 } }
        unusable-server backup: { nfs: '10.10.20.1:/lab' }
        unusable-server backup: { nfs: 'localhost:/lab' }
        unusable-server platform: { externalDns: { rfc2136: 10.10.30.1 } }
        unusable-server router: { uplink: { dns: [10.10.10.1] } }
        unusable-server networks: { cluster: { ntp: [0.0.0.0] } }",
    );
    expect(
        BASE,
        "
        invalid-asn networks: { vips: { subnet: 10.0.50.0/24 } }, platform: { loadBalancer: { network: vips, asn: 65001, peerAsn: 0 } }
        out-of-range router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1 }, networks: { lan: { mtu: 1200 }, guests: { mtu: 1200 } }",
    );
}

#[test]
fn what_other_programs_would_refuse() {
    expect(
        HOMELAB,
        "
        invalid-extension platform: { extensions: [intel-ucode] }
        invalid-extension platform: { extensions: ['siderolabs/a, siderolabs/b c'] }
        invalid-patch platform: { patches: [{ op: add, path: /machine/x }] }
        invalid-patch platform: { patches: [{ kind: HostnameConfig }] }
        invalid-patch platform: { nodes: { platform-cp-2: { patches: [{ machin: {} }] } } }
        unused-chart platform: { externalDns: null, charts: { external-dns: { version: 1.0.0 } } }
        below-talos-minimum tenants: { dev: { workers: { disk: 8Gi } } }
        missing-dhcp-pool networks: { mgmt: { dhcp: null } }, tenants: { dev: { provider: harvester } }
        pool-too-small networks: { cluster: { dhcp: 10.10.40.20-10.10.40.250 } }, tenants: { dev: { provider: harvester } }
        no-room-to-upgrade networks: { cluster: { dhcp: 10.10.40.22-10.10.40.250 } }, tenants: { dev: { provider: harvester } }
        network-not-carried harvester: { uplinks: { mgmt: { nics: [enp3s0], networks: [mgmt, platform, cluster, storage] }, data: null } }, networks: { cluster: { mtu: null }, storage: { mtu: null } }, platform: { nodes: { platform-cp-2: { vm: { install: netboot } } } }
        reserved-name boot: { seed: { address: 10.10.30.9 } }, platform: { nodes: { seed: { machine: um760, address: 10.10.30.10 }, platform-cp-1: null } }",
    );
    expect(
        PASSTHROUGH,
        "reserved-name harvester: { vms: { gaming: { disks: { drivers: { size: 1Gi } } } } }",
    );
}
