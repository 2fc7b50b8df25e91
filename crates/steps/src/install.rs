//! What every install shares: whether one may begin, and the record that it did.

use std::fmt::Display;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Result, bail};
use seedbed_model::{Install, PhysicalNode, System};

use crate::Site;

/// A running Harvester node answers here. To take something else for one errs on the safe side.
pub(crate) const KUBELET_PORT: u16 = 10250;
/// Long enough for a person to walk to the machine, and for a server's firmware to count its memory.
pub(crate) const BOOT_DEADLINE: Duration = Duration::from_mins(30);

/// How far a machine's install has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Installed,
    /// It has all that it needs, and may be silent for many minutes. It must not be restarted.
    Finishing,
    /// Nothing shows an install, so going on would erase its disk.
    Blank,
}

impl Site {
    /// What the lock and the journal say of a machine. It sends no packet.
    pub fn recorded_standing(&self, node: &PhysicalNode<'_>) -> Result<Standing> {
        let installed = self.lock().install_on(node.machine).map(|install| install.system);
        Ok(match installed {
            Some(system) if system == node.system => Standing::Installed,
            Some(other) => bail!(
                "lab.lock records {other} on {name}, and lab.yaml now wants {} there; `--reinstall {name}` erases it",
                node.system,
                name = node.machine.name
            ),
            None => match self.attempt(node)?.filter(|attempt| attempt.handed_over) {
                // Talos may be sent its config again, and consent was for the disk of that time.
                Some(attempt) if node.system == System::Talos && attempt.disk != disk_of(node) => {
                    Standing::Blank
                }
                Some(_) => Standing::Finishing,
                None => Standing::Blank,
            },
        })
    }

    /// The same, unless the machine itself shows that it is installed.
    pub async fn standing(&self, node: &PhysicalNode<'_>) -> Result<Standing> {
        if self.replaced.contains(node.machine.name.as_str()) {
            return Ok(Standing::Blank);
        }
        let recorded = self.recorded_standing(node)?;
        Ok(if recorded == Standing::Installed || self.runs(node).await {
            Standing::Installed
        } else {
            recorded
        })
    }

    /// Allows a machine's disks to be erased, if it is blank.
    pub fn consent(&mut self, machine: &str) {
        self.consented.insert(machine.to_owned());
    }

    /// Whether the node's address answers as an installed node does.
    pub(crate) async fn runs(&self, node: &PhysicalNode<'_>) -> bool {
        match node.system {
            System::Vyos => self.router_answers(node.address).await,
            System::Harvester => listens(node.address, KUBELET_PORT).await,
            System::Talos => {
                listens(node.address, seedbed_drivers::talos::API_PORT).await
                    && async { self.talos_node(node.address).await?.answers().await }.await.is_ok()
            }
        }
    }

    pub(crate) fn record_install(
        &self,
        node: &PhysicalNode<'_>,
        version: impl Display,
    ) -> Result<()> {
        if self.lock().install_on(node.machine).is_none() {
            let install = Install {
                system: node.system,
                version: version.to_string(),
                mac: *node.machine.boot_nic.mac,
                disk: Some(disk_of(node)),
            };
            self.record(|lock| _ = lock.installs.insert(node.machine.name.to_string(), install))?;
        }
        if let Some(cluster) = crate::built::cluster_of(node.system) {
            self.record_member(cluster, node.name.as_str())?;
        }
        self.end_attempt(node)
    }
}

fn disk_of(node: &PhysicalNode<'_>) -> String {
    node.machine.system_disk.path.to_string()
}

pub(crate) async fn listens(address: Ipv4Addr, port: u16) -> bool {
    // On one LAN this covers an ARP exchange and a lost SYN.
    let connect = tokio::time::timeout(
        Duration::from_millis(1500),
        tokio::net::TcpStream::connect((address, port)),
    );
    matches!(connect.await, Ok(Ok(_)))
}

pub(crate) fn boot_advice(node: &PhysicalNode<'_>) -> String {
    let nic = &node.machine.boot_nic;
    format!(
        "look at the console of {}: it must boot from the network with UEFI and without Secure Boot, on {} ({}), \
         which must be on the boot network untagged",
        node.machine.name, nic.name, nic.mac
    )
}
