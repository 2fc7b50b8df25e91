//! A machine's PCI bus: a device for each NIC, a controller for each disk, and its cards.

use super::Machine;

pub(crate) struct Function {
    pub address: String,
    pub id: String,
    /// Class and subclass.
    pub class: &'static str,
    pub group: usize,
    pub serves: Serves,
}

/// By its place in the hardware.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Serves {
    Nic(usize),
    Disk(usize),
    Nothing,
}

/// Each slot is an IOMMU group of its own, unless a fault puts the cards in with the boot NIC.
pub(crate) fn functions(machine: &Machine) -> Vec<Function> {
    let hardware = &machine.hardware;
    let is_shared = machine.world.faults.has(&format!("iommu-shared.{}", hardware.name));
    let nics = (0..hardware.nics.len()).map(|nic| (vec!["8086:1521"], "0200", Serves::Nic(nic)));
    let disks = (0..hardware.disks.len()).map(|it| (vec!["1b36:0010"], "0108", Serves::Disk(it)));
    let cards = (hardware.cards.iter())
        .map(|card| (card.iter().map(String::as_str).collect(), "ff00", Serves::Nothing));
    let slots = (1..).zip(nics.chain(disks).chain(cards));
    let functions = slots.flat_map(|(bus, (ids, class, serves))| {
        let group =
            if is_shared && serves == Serves::Nothing { 1 + hardware.boot_nic() } else { bus };
        ids.into_iter().enumerate().map(move |(function, id)| Function {
            address: format!("0000:{bus:02x}:00.{function}"),
            id: id.to_owned(),
            class,
            group,
            serves,
        })
    });
    functions.collect()
}
