//! A boot port that listens for the magic packet: six bytes of 0xff, then its MAC sixteen times.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use crate::machine::{Disk, Machine, Port};
use crate::net::broadcast_socket;
use crate::record::locked;

/// The machines that were woken and, with nothing on their disks, went on to the network.
#[derive(Clone, Default)]
pub(crate) struct Woken(Arc<Mutex<BTreeSet<String>>>);

impl Woken {
    /// Whether that has happened to this one since the last time of asking.
    pub(crate) fn take(&self, machine: &Machine) -> bool {
        locked(&self.0).remove(&machine.hardware.name)
    }
}

/// A real NIC matches any frame. This one hears the usual port.
pub(super) fn listen(machine: Arc<Machine>, woken: Woken) -> Result<()> {
    let nic = machine.hardware.boot_nic();
    let link = machine.ports.link_name(Port::untagged(nic));
    let socket = machine.ports.host.inside(|| broadcast_socket(&link, 9))?;
    let mut magic = vec![0xff; 6];
    magic.extend(machine.hardware.nics[nic].mac.repeat(16));
    tokio::spawn(async move {
        let (mut packet, mut last_sender) = ([0; 1500], None);
        while let Ok((length, sender)) = socket.recv_from(&mut packet).await {
            if !packet[..length].windows(magic.len()).any(|bytes| bytes == magic) {
                continue;
            }
            let is_copy = last_sender.replace(sender) == Some(sender);
            if !machine.is_on() {
                machine.console.say("woken by a magic packet");
                if matches!(machine.disk(), Disk::Blank) {
                    locked(&woken.0).insert(machine.hardware.name.clone());
                }
                machine.restart();
            } else if !is_copy {
                woken.take(&machine);
            }
        }
    });
    Ok(())
}
