//! The lab: what the user owns and what should run on it.

mod harvester;
mod machine;
mod network;
mod platform;
mod router;
mod vm;

use std::net::Ipv4Addr;

pub use harvester::*;
pub use machine::*;
pub use network::*;
pub use platform::*;
pub use router::*;
pub use vm::*;

use crate::read::section;
use crate::{At, Branch, GitUrl, Host, Item, Name, Named, NfsExport, SshKey, Vlan};

section! {
    /// A lab file in which every name refers to something.
    pub struct Lab {
        /// The version of this file's format: 1.
        version as "version": At<FormatVersion>,
        /// The name of the lab.
        name as "name": At<Name>,
        /// The DNS domain of the lab's own names.
        domain as "domain": At<Host> = Host::lab_domain(),
        /// The remote that holds this folder. Argo CD reads it, so a lab with `platform` needs one.
        git as "git": Option<At<Git>>,
        /// Where secrets come from, if not from `secrets.sops.yaml`.
        secrets as "secrets": Option<At<SecretSource>>,
        /// Your public SSH keys, installed beside the lab's own.
        ssh_keys as "sshKeys": Vec<At<SshKey>>,
        /// Rules whose warnings are accepted, by name.
        allow as "allow": Vec<At<String>>,
        /// The subnets, by name.
        networks as "networks": Named<Network>,
        /// How machines boot from this workstation.
        boot as "boot": At<Boot>,
        /// The physical machines, by name.
        machines as "machines": Named<Machine>,
        /// A VyOS router. Without it, your own router is assumed.
        router as "router": Option<At<Router>>,
        /// The Talos cluster that runs Argo CD and the lab's services.
        platform as "platform": Option<At<Platform>>,
        /// The Harvester cluster that runs VMs.
        harvester as "harvester": Option<At<Harvester>>,
        /// Kubernetes clusters made of Harvester VMs, by name.
        tenants as "tenants": Named<Tenant>,
        /// Where backups go.
        backup as "backup": Option<At<Backup>>,
    }
}

crate::read::choice! {
    /// The versions of the lab file that this release reads.
    pub enum FormatVersion {
        One = "1",
    }
}

section! {
    /// The remote of the lab's repository.
    pub struct Git {
        /// The remote's address, over HTTPS or SSH.
        url as "url": At<GitUrl>,
        /// The branch that Argo CD follows.
        branch as "branch": At<Branch> = Branch::default(),
        /// Whether anyone can read the remote, so that Argo CD needs no credential.
        public as "public": At<bool> = false,
        /// Lines of `ssh-keyscan` output for an SSH remote that Argo CD does not already know.
        known_hosts as "knownHosts": Vec<At<String>>,
    }
}

section! {
    /// A secret store other than the lab's own file.
    pub struct SecretSource {
        /// An Infisical project. Its id and login come from the environment.
        infisical as "infisical": At<Infisical>,
    }
}

section! {
    /// A folder of an Infisical project.
    pub struct Infisical {
        /// The environment's slug, such as `prod`.
        environment as "environment": At<String>,
        /// The folder that holds the lab's secrets.
        path as "path": At<String> = "/".to_owned(),
    }
}

section! {
    /// Where backups go.
    pub struct Backup {
        /// An NFS export, as `server:/path`.
        nfs as "nfs": At<NfsExport>,
        /// The hour of the day, in UTC, at which the daily backups start.
        hour as "hour": At<u16> = 2,
        /// How many of each backup to keep.
        retain as "retain": At<u16> = 14,
    }
}

/// A physical machine that a cluster is installed on.
#[derive(Clone, Copy, Debug)]
pub struct PhysicalNode<'a> {
    /// The node's name in its cluster.
    pub name: &'a Name,
    pub machine: &'a Item<Machine>,
    pub network: &'a Item<Network>,
    pub address: Ipv4Addr,
    pub system: crate::System,
}

impl Lab {
    /// A platform that is asked for nothing more runs only Cilium and Argo CD.
    pub fn uses_crossplane(&self) -> bool {
        self.platform.as_ref().is_some_and(|platform| {
            !platform.services.is_empty()
                || platform.load_balancer.is_some()
                || platform.external_dns.is_some()
                || !self.tenants.is_empty()
                || self.backup.is_some()
        })
    }

    /// The tag that hosts put on a network's frames. The boot network arrives untagged.
    pub fn tag(&self, network: &Item<Network>) -> Option<Vlan> {
        network.vlan.filter(|_| !self.boot.network.is(network)).map(|vlan| vlan.value)
    }

    /// The router's machine, at the address where its API listens.
    pub fn router_node(&self) -> Option<PhysicalNode<'_>> {
        let machine = &self.router.as_ref()?.machine;
        Some(PhysicalNode {
            name: &machine.name,
            machine,
            network: &self.boot.network,
            address: *self.boot.network.gateway,
            system: crate::System::Vyos,
        })
    }

    /// Every machine that gets a system: the router, and the nodes of the clusters.
    pub fn installed_nodes(&self) -> Vec<PhysicalNode<'_>> {
        self.router_node().into_iter().chain(self.physical_nodes()).collect()
    }

    /// The platform's first physical control-plane node.
    pub fn first_node(&self) -> Option<PhysicalNode<'_>> {
        let machine = self.platform.as_ref()?.founder()?.host.machine()?;
        self.physical_nodes().into_iter().find(|node| machine.is(node.machine))
    }

    /// The platform's physical nodes and then Harvester's, each in the order of the file.
    pub fn physical_nodes(&self) -> Vec<PhysicalNode<'_>> {
        let platform = self.platform.iter().flat_map(|platform| {
            platform.nodes.iter().filter_map(move |node| {
                Some(PhysicalNode {
                    name: &node.name,
                    machine: node.host.machine()?,
                    network: &platform.network,
                    address: *node.address,
                    system: crate::System::Talos,
                })
            })
        });
        let harvester = self.harvester.iter().flat_map(|harvester| {
            harvester.nodes.iter().map(move |node| PhysicalNode {
                name: &node.machine.name,
                machine: &node.machine,
                network: &harvester.network,
                address: *node.address,
                system: crate::System::Harvester,
            })
        });
        platform.chain(harvester).collect()
    }
}
