//! What holds for any lab file.

use std::collections::{BTreeMap, HashSet};
use std::net::Ipv4Addr;

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::RngSeed;
use seedbed_model::{Lab, Lock, Mac};

use crate::{HOMELAB, MINIMAL, PASSTHROUGH, lab, read};

const ODD_WORDS: &[&str] = &[
    "",
    "~",
    "0",
    "-1",
    "99999999999999999999999999999999999999999",
    "0.0.0.0/0",
    "0.0.0.0",
    ".",
    "255.255.255.255/32",
    "0.0.0.0-255.255.255.255",
    "1e9",
    "1.Gi",
    "0é",
    "1世",
    "é:é",
    "a/é",
    "/",
    "[]",
    "{}",
    "[[a]]",
    "{a: b}",
    "*a",
    "&a",
    "'",
    "\t",
    "\n",
    "\"\\e[2J\"",
    "+2000000000a",
    "<<:",
];
const POOL: std::ops::RangeInclusive<u8> = 40..=50;

/// A lab on a small subnet. Each machine has a VM and a tenant, and `fixed` are name servers.
fn small_lab(machines: &[u8], fixed: &[u8], gateway: u8) -> Lab {
    let each = |line: &dyn Fn(u8) -> String| machines.iter().copied().map(line).collect::<String>();
    let servers: Vec<_> = fixed.iter().map(|host| format!("10.0.0.{host}")).collect();
    lab(&format!(
        "version: 1\nname: small\nboot: {{ network: lan, address: 10.0.0.1 }}
networks: {{ lan: {{ subnet: 10.0.0.0/26, gateway: 10.0.0.{gateway}, dns: [{}], dhcp: 10.0.0.40-10.0.0.50 }} }}
x-machine: &machine {{ cpu: 1, memory: 1Gi, disks: {{ system: {{ path: /dev/sda, size: 1TB }} }} }}
machines:\n  hv: {{ <<: *machine, nics: {{ eth0: {{ mac: 020000000100 }} }} }}\n{}
tenants:\n{}
harvester:\n  network: lan\n  vip: 10.0.0.2\n  nodes: {{ hv: {{ address: 10.0.0.60 }} }}\n  vms:\n{}",
        servers.join(", "),
        each(&|n| format!("  m{n}: {{ <<: *machine, nics: {{ eth0: {{ mac: 0200000000{n:02x} }} }} }}\n")),
        each(&|n| format!("  t{n}: {{ network: lan, controlPlane: {{ count: 1, cpu: 1, memory: 1Gi, disk: 1Gi }} }}\n")),
        each(&|n| format!("    v{n}: {{ cpu: 1, memory: 1Gi, nics: [{{ network: lan }}] }}\n")),
    ))
}

/// Every address and MAC that the lock gives out, by owner.
fn given(lab: &Lab, lock: &Lock) -> (BTreeMap<String, Ipv4Addr>, BTreeMap<String, Mac>) {
    let boots = lab.machines.iter().map(|it| (it.name.to_string(), lock.boot_address(lab, it)));
    let vips = lab.tenants.iter().map(|it| (it.name.to_string(), lock.tenant_vip(it)));
    let vms = lab.harvester.iter().flat_map(|harvester| &harvester.vms);
    (
        boots.chain(vips).map(|(name, address)| (name, address.expect("allocated"))).collect(),
        vms.map(|vm| (vm.name.to_string(), lock.vm_mac(vm, 0).expect("allocated"))).collect(),
    )
}

fn machines() -> impl Strategy<Value = Vec<u8>> {
    subsequence((0..30).collect::<Vec<u8>>(), 0..15).prop_shuffle()
}

fn fixed() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(3..63_u8, 0..10)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_edit_panics_and_there_is_a_lab_or_a_reason(
        clean in select(&[HOMELAB, MINIMAL, PASSTHROUGH][..]),
        edits in prop::collection::vec((any::<Index>(), select(ODD_WORDS)), 1..4),
    ) {
        let mut parts: Vec<_> = clean.split(": ").map(str::to_owned).collect();
        for (index, word) in edits {
            let part = index.get_mut(&mut parts);
            part.replace_range(..part.find([',', '\n', ' ']).unwrap_or(0), word);
        }
        let (lab, sources, faults) = read(&parts.join(": "));
        prop_assert_eq!(lab.is_some(), faults.is_empty());
        for fault in &faults {
            prop_assert!(!sources.to_text(fault, false).contains('\x1b') && !fault.help.is_empty());
        }
        let mut lock = Lock::default();
        if lab.is_some_and(|lab| lock.allocate(&lab).is_ok()) {
            prop_assert_eq!(Lock::parse(&lock.to_text()).unwrap(), lock);
        }
    }

    #[test]
    fn allocation_never_collides_whatever_the_lock_held_before(
        labs in prop::collection::vec((machines(), fixed(), 3..60_u8), 2),
    ) {
        let mut lock = Lock::default();
        for (machines, fixed, gateway) in labs {
            let lab = small_lab(&machines, &fixed, gateway);
            lock.allocate(&lab).unwrap();
            let (mut addresses, macs) = given(&lab, &lock);
            let mut taken: HashSet<u8> = fixed.into_iter().chain(POOL).chain([1, 2, 60, gateway]).collect();
            prop_assert_eq!(addresses.remove("hv"), Some([10, 0, 0, 60].into()));
            for address in addresses.values() {
                let [10, 0, 0, host @ 1..63] = address.octets() else { panic!("{address}") };
                prop_assert!(taken.insert(host), "{address} is taken");
            }
            prop_assert_eq!(macs.values().collect::<HashSet<_>>().len(), machines.len());
        }
    }

    #[test]
    fn adding_a_machine_anywhere_moves_nothing(
        mut machines in machines(), fixed in fixed(), place in any::<Index>(),
    ) {
        let (before, mut lock) = (small_lab(&machines, &fixed, 3), Lock::default());
        lock.allocate(&before).unwrap();
        let expected = given(&before, &lock);
        machines.insert(place.index(machines.len() + 1), 99);
        let mut lock = Lock::parse(&lock.to_text()).unwrap();
        lock.allocate(&small_lab(&machines, &fixed, 3)).unwrap();
        prop_assert_eq!(given(&before, &lock), expected);
    }
}
