//! What every install shares: whether one may begin, and the record that it did.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Result, bail};
use seedbed_drivers::keys;
use seedbed_engine::Failure;
use seedbed_folder::Attempt;
use seedbed_model::{Install, PhysicalNode, Role, System, Version};
use seedbed_netboot::{Event, Token, What};
use seedbed_plan::Cluster;

use crate::Site;

/// Only an installed Harvester node runs a kubelet; its installer does not.
const KUBELET_PORT: u16 = 10250;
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
            None if self.attempt(node)?.is_some_and(|attempt| attempt.handed_over) => {
                Standing::Finishing
            }
            None => Standing::Blank,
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

    /// Refuses to reinstall part of a cluster, which would have to be drained and removed first.
    pub fn may_reinstall(&self, machines: &[String]) -> Result<()> {
        for system in [System::Talos, System::Harvester] {
            let (going, staying): (Vec<_>, Vec<_>) =
                self.members(system).into_iter().partition(|machine| machines.contains(machine));
            if let (Some(going), false) = (going.first(), staying.is_empty()) {
                bail!(
                    "{going} is in a cluster with {}, and Seedbed cannot take one node out of a cluster; \
                     reinstall all of them, or remove the node by hand and delete it from `installs` in lab.lock",
                    staying.join(", ")
                );
            }
        }
        Ok(())
    }

    /// Forgets the installs on these machines, and whatever is lost with them.
    pub fn reinstall(&mut self, machines: &[String]) -> Result<()> {
        let loses = |system| self.members(system).iter().any(|member| machines.contains(member));
        let (loses_etcd, loses_harvester) = (loses(System::Talos), loses(System::Harvester));
        let named =
            self.lab.machines.iter().filter(|machine| machines.contains(&machine.name.to_string()));
        let macs: Vec<_> = named.flat_map(|machine| &machine.nics).map(|nic| *nic.mac).collect();
        self.folder.state().update_journal(|journal| {
            journal.installs.retain(|name, _| !machines.contains(name));
        })?;
        self.record(|lock| {
            lock.installs
                .retain(|name, install| !machines.contains(name) && !macs.contains(&install.mac));
            if loses_etcd {
                lock.bootstraps.remove(&Cluster::Platform.to_string());
            }
            if loses_harvester {
                lock.harvester = seedbed_model::HarvesterFacts::default();
            }
        })?;
        self.consented.extend(machines.iter().cloned());
        self.replaced.extend(machines.iter().cloned());
        Ok(())
    }

    /// Whether the node's address answers as only an installed node of this lab does.
    pub(crate) async fn runs(&self, node: &PhysicalNode<'_>) -> bool {
        match node.system {
            System::Harvester => listens(node.address, KUBELET_PORT).await,
            System::Talos => {
                listens(node.address, seedbed_drivers::talos::API_PORT).await
                    && async { self.talos_node(node.address).await?.answers().await }.await.is_ok()
            }
        }
    }

    pub(crate) fn attempt(&self, node: &PhysicalNode<'_>) -> Result<Option<Attempt>> {
        Ok(self.folder.state().read_journal()?.installs.remove(node.machine.name.as_str()))
    }

    /// Writes down the intent to erase a machine. Every path to an installer comes through here.
    pub(crate) fn begin_attempt(&self, node: &PhysicalNode<'_>) -> Result<Token, Failure> {
        let machine = node.machine.name.to_string();
        if !self.consented.contains(&machine) {
            return Err(Failure::new(
                format!("{machine} no longer looks installed, and nobody has agreed to erase it"),
                "find out why it stopped answering",
            ));
        }
        let attempt = Attempt { token: keys::token(), handed_over: false };
        let token = Token::new(&attempt.token)?;
        self.folder
            .state()
            .update_journal(|journal| _ = journal.installs.insert(machine, attempt))?;
        Ok(token)
    }

    pub(crate) fn hand_over(&self, node: &PhysicalNode<'_>) -> Result<()> {
        self.folder.state().update_journal(|journal| {
            journal
                .installs
                .entry(node.machine.name.to_string())
                .and_modify(|attempt| attempt.handed_over = true);
        })
    }

    pub(crate) fn end_attempt(&self, node: &PhysicalNode<'_>) -> Result<()> {
        self.folder
            .state()
            .update_journal(|journal| _ = journal.installs.remove(node.machine.name.as_str()))
    }

    pub(crate) fn record_install(&self, node: &PhysicalNode<'_>, version: Version) -> Result<()> {
        if self.lock().install_on(node.machine).is_none() {
            let install = Install {
                system: node.system,
                version: version.to_string(),
                mac: *node.machine.boot_nic.mac,
            };
            self.record(|lock| _ = lock.installs.insert(node.machine.name.to_string(), install))?;
        }
        self.end_attempt(node)
    }

    /// The installed machines that hold a cluster's state. Talos workers hold none.
    fn members(&self, system: System) -> Vec<String> {
        let nodes = self.lab.platform.iter().flat_map(|platform| &platform.nodes);
        let workers: Vec<_> = nodes
            .filter(|node| *node.role == Role::Worker)
            .filter_map(|node| node.host.machine())
            .collect();
        let lock = self.lock();
        let machines = self
            .lab
            .machines
            .iter()
            .filter(|machine| !workers.iter().any(|worker| worker.is(machine)));
        let members = machines.filter(|machine| {
            lock.install_on(machine).is_some_and(|install| install.system == system)
        });
        members.map(|machine| machine.name.to_string()).collect()
    }
}

pub(crate) async fn listens(address: Ipv4Addr, port: u16) -> bool {
    // On one LAN this covers an ARP exchange and a lost SYN.
    let connect = tokio::time::timeout(
        Duration::from_millis(1500),
        tokio::net::TcpStream::connect((address, port)),
    );
    matches!(connect.await, Ok(Ok(_)))
}

/// Fails on the one boot event that no waiting can mend.
pub(crate) fn bootable(event: &Event) -> Result<(), Failure> {
    match event.what {
        What::CannotBoot { .. } => {
            Err(Failure::new(event, "set its firmware to x86-64 UEFI network boot"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn boot_advice(node: &PhysicalNode<'_>) -> String {
    let nic = &node.machine.boot_nic;
    format!(
        "look at the console of {}: it must boot from the network with UEFI and without Secure Boot, on {} ({}), \
         which must be on the boot network untagged",
        node.machine.name, nic.name, nic.mac
    )
}
