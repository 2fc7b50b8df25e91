//! The reference labs resolve to what they say, and to the documented defaults.

use seedbed_model::{DhcpMode, GuestOs, ImageSource, Power, Provider, Role, UplinkAddress, Vlan};

use crate::{HOMELAB, MINIMAL, PASSTHROUGH, lab};

#[test]
fn minimal() {
    let lab = lab(MINIMAL);
    let lan = &lab.networks[0];
    assert_eq!(
        [lan.gateway.to_string(), lan.dns[0].to_string(), lan.ntp[0].to_string()],
        ["192.168.177.1", "192.168.177.1", "pool.ntp.org"]
    );
    assert_eq!((*lan.mtu, *lab.boot.port, *lab.boot.dhcp), (1500, 8080, DhcpMode::Proxy));
    assert_eq!(lab.git.as_ref().unwrap().branch.as_str(), "main");

    let brain = &lab.machines[0];
    assert_eq!((brain.memory.bytes(), brain.system_disk.size.bytes()), (32 << 30, 500_000_000_000));
    assert_eq!(brain.boot_nic.mac.octets(), [2, 0, 0, 0, 1, 1]);
    assert!(matches!(*brain.power, Power::Manual));

    let platform = lab.platform.as_ref().unwrap();
    assert_eq!(*platform.nodes[0].role, Role::ControlPlane);
    assert_eq!(platform.endpoint(), Some([192, 168, 177, 10].into()));
    let harvester = lab.harvester.as_ref().unwrap();
    assert_eq!((harvester.replicas(None), harvester.uplink_of(lan)), (1, Some("mgmt")));
    assert_eq!((*harvester.vms[0].os, *harvester.vms[0].running), (GuestOs::Linux, true));
}

#[test]
fn homelab() {
    let lab = lab(HOMELAB);
    let tags: Vec<_> = lab.networks.iter().map(|it| lab.tag(it).map(Vlan::id)).collect();
    assert_eq!(tags, [Some(10), None, Some(30), Some(40), Some(50), Some(60)]);
    assert_eq!(lab.networks[0].ntp[0].as_str(), "10.10.10.1");
    assert_eq!(*lab.boot.dhcp, DhcpMode::Server);

    let router = lab.router.as_ref().unwrap();
    let nics = [&router.uplink.name, &router.trunk.name, &router.machine.boot_nic.name];
    assert_eq!(nics.map(|name| name.as_str()), ["eth0", "eth1", "eth1"]);
    assert_eq!(*router.uplink_address, UplinkAddress::Dhcp);

    let platform = lab.platform.as_ref().unwrap();
    assert_eq!(platform.founder().unwrap().name.as_str(), "platform-cp-1");
    assert_eq!(platform.endpoint(), Some([10, 10, 30, 5].into()));
    let announced = platform.load_balancer.as_ref().unwrap().addresses().unwrap();
    assert_eq!(announced.to_string(), "10.10.50.2-10.10.50.254");

    let harvester = lab.harvester.as_ref().unwrap();
    let single = harvester.vms[0].disks[1].class.as_ref().unwrap();
    assert_eq!((harvester.replicas(None), harvester.replicas(Some(single))), (3, 1));
    let uplinks: Vec<_> = lab.networks.iter().map(|it| harvester.uplink_of(it)).collect();
    assert_eq!(uplinks, [Some("mgmt"), None, Some("mgmt"), Some("data"), None, Some("data")]);
    assert_eq!(*lab.tenants[0].provider, Provider::KubeVirt);
    assert_eq!(lab.backup.as_ref().unwrap().nfs.path, "/volume1/lab");
}

#[test]
fn passthrough() {
    let lab = lab(PASSTHROUGH);
    assert!(lab.platform.is_none() && lab.router.is_none() && lab.git.is_none());
    assert_eq!(lab.machines[0].data_disk().unwrap().size.bytes(), 2_000_000_000_000);
    let harvester = lab.harvester.as_ref().unwrap();
    let source = &harvester.images[0].source;
    assert!(matches!(source, ImageSource::File(path) if **path == "images/truenas.iso"));
    let gaming = &harvester.vms[1];
    assert_eq!((*gaming.os, *gaming.running), (GuestOs::Windows, false));
    let device = &gaming.devices[0];
    assert!(device.machine.is(&lab.machines[0]));
    assert_eq!(
        device.card.iter().map(|id| id.as_str()).collect::<Vec<_>>(),
        ["10de:1fb9", "10de:10fa"]
    );
}
