//! Which nodes come, go or are replaced.

use std::collections::BTreeMap;

use anyhow::Result;
use seedbed_drivers::kubernetes::name;
use seedbed_model::{Item, Machine, Member};
use seedbed_plan::{Cluster, Leaver, Removable, Upkeep};
use seedbed_render::metal::SEED;

use super::{Change, Depth, Kind, Surveyor};
use crate::built::{self, Wanted};
use crate::health;
use crate::remove::{self, Leftover};

impl Surveyor<'_> {
    /// Those on record, and any other that the cluster has.
    pub(super) fn members(&self, cluster: Cluster) -> BTreeMap<String, Member> {
        let (mut members, wanted) =
            (self.site.members(cluster), built::nodes(&self.site.lab, cluster));
        let live = self.live(cluster).into_iter().flat_map(|live| &live.nodes);
        for node in live.filter(|node| name(node) != SEED || self.site.seed().is_none()) {
            let Some(address) = health::node_address(node) else { continue };
            let known = wanted.iter().find(|it| it.name == name(node)).map(Wanted::member);
            let stranger = Member {
                address,
                machine: (cluster == Cluster::Harvester).then(|| name(node).to_owned()),
                worker: cluster == Cluster::Platform && !health::is_control_plane(node),
                config: None,
            };
            members.entry(name(node).to_owned()).or_insert(known.unwrap_or(stranger)).address =
                address;
        }
        members
    }

    pub(super) async fn nodes(&mut self, cluster: Cluster) -> Result<()> {
        let (members, wanted) = (self.members(cluster), built::nodes(&self.site.lab, cluster));
        for node in
            wanted.iter().filter(|node| !members.is_empty() && !members.contains_key(node.name))
        {
            let what = format!("it joins {} at {}", cluster.title(), node.address);
            let mut change = Change::new(Kind::Add, Removable::Node.named(node.name), what);
            change.erases = node.machine.map(|machine| format!("the disks of {}", machine.name));
            self.add(change);
        }
        if self.is_rebuilt(cluster) {
            return self.rebuild(cluster, &members).await;
        }
        let reinstall = &self.orders.reinstall;
        let is_replaced =
            |node: &Wanted<'_>| node.machine.is_some_and(|it| reinstall.contains(it.name.as_str()));
        for (name, member) in &members {
            let subject = Removable::Node.named(name);
            let own = wanted.iter().find(|node| node.name == name);
            let clash =
                wanted.iter().find_map(|node| Some((node, self.clash(name, member, node)?)));
            let heir = own.or(clash.as_ref().map(|(node, _)| *node));
            let is_named = own.is_none() && self.orders.remove.contains(&subject);
            if heir.is_some_and(is_replaced)
                || member.machine.as_ref().is_some_and(|it| reinstall.contains(it))
            {
                self.replace(cluster, name).await?;
            } else if let Some((node, what)) = clash.as_ref().filter(|_| !is_named) {
                let way = match node.machine {
                    Some(machine) => format!(
                        "`seedbed up --reinstall {}` takes it out of the cluster and installs it anew",
                        machine.name
                    ),
                    None => format!(
                        "give the VM a new name and address, and then `seedbed up --remove {subject}`"
                    ),
                };
                self.add(Change::refused(subject, what.as_str(), way));
            } else if own.is_none() {
                let coming = wanted.iter().filter(|node| !members.contains_key(node.name)).count();
                self.remove(cluster, name, member, clash.is_some(), coming).await?;
            } else if let Some(machine) = own.and_then(|node| node.machine) {
                self.doubt(cluster, name, machine);
            }
        }
        Ok(())
    }

    /// Points out a machine that may have died, or been swapped for another.
    fn doubt(&mut self, cluster: Cluster, name: &str, machine: &Item<Machine>) {
        let installed = self.site.lock().install_on(machine).map(|install| install.mac);
        let live = self.live(cluster).and_then(|live| health::find(&live.nodes, name));
        let what = match installed.filter(|mac| *mac != *machine.boot_nic.mac) {
            _ if live.is_none_or(|node| health::node(node).is_none()) => return,
            Some(mac) => format!("it is not Ready, and was installed on a machine with {mac}"),
            None => "it is not Ready".to_owned(),
        };
        let way = format!("if it is dead, `seedbed up --reinstall {}` replaces it", machine.name);
        self.add(Change::new(Kind::Drift, Removable::Node.named(name), what).way(way));
    }

    /// How a node of the lab file has something of a member's, and yet is not that member.
    fn clash(&self, name: &str, member: &Member, node: &Wanted<'_>) -> Option<String> {
        // The lab file may have renamed a machine.
        let is_on = |recorded: &str, machine: &Item<Machine>| {
            let lock = self.site.lock();
            machine.name.as_str() == recorded
                || lock
                    .installs
                    .get(recorded)
                    .is_some_and(|it| lock.install_on(machine) == Some(it))
        };
        let shares_machine = member
            .machine
            .as_deref()
            .zip(node.machine)
            .is_some_and(|(it, machine)| is_on(it, machine));
        if node.name != name {
            return (shares_machine || node.address == member.address).then(|| {
                format!(
                    "lab.yaml gives its {} to {}",
                    if shares_machine { "machine" } else { "address" },
                    node.name
                )
            });
        }
        if node.address != member.address {
            return Some(format!(
                "a node keeps its address, so it cannot move from {} to {}",
                member.address, node.address
            ));
        }
        if node.worker != member.worker {
            return Some("a node keeps its role".to_owned());
        }
        let host = member.machine.as_deref().unwrap_or("a VM");
        (!shares_machine && (member.machine.is_some() || node.machine.is_some()))
            .then(|| format!("it runs on {host}, and cannot move"))
    }

    /// Every machine of a cluster is to be reinstalled.
    async fn rebuild(
        &mut self,
        cluster: Cluster,
        members: &BTreeMap<String, Member>,
    ) -> Result<()> {
        let is_alone = members.values().filter(|member| !member.worker).count() == 1;
        for (name, member) in members.iter().filter(|_| !is_alone && self.depth != Depth::Recorded)
        {
            if !member.worker && remove::answers(cluster, member.address).await {
                self.add(Change::refused(
                    cluster,
                    format!("{name} still answers, and a new node could join the old cluster"),
                    "reinstall one machine at a time, or switch them all off first; to go on after a kill, name only those not yet installed",
                ));
                break;
            }
        }
        // Those that missed a restore are no members of the restored etcd.
        let behind = self.site.built(Cluster::Platform).behind;
        let mut voting = self.members(Cluster::Platform);
        voting.retain(|name, it| it.machine.is_none() && !it.worker && !behind.contains(name));
        if cluster == Cluster::Harvester
            && !voting.is_empty()
            && !self.is_rebuilt(Cluster::Platform)
        {
            let voting = voting.into_keys().collect::<Vec<_>>().join(", ");
            self.add(Change::refused(
                cluster,
                format!("the platform's etcd needs {voting}, which run on it"),
                "remove those nodes first; if they are lost, and the quorum with them, `seedbed restore` first",
            ));
        }
        self.add(
            Change::new(Kind::Change, cluster, "it is built anew").erases("all that it holds"),
        );
        Ok(())
    }

    async fn replace(&mut self, cluster: Cluster, name: &str) -> Result<()> {
        if cluster == Cluster::Platform && !self.site.is_bootstrapped() {
            return Ok(());
        }
        let subject = Removable::Node.named(name);
        if let Some((what, way)) = self.obstacle(cluster, name, None).await? {
            self.add(Change::refused(subject, what, way));
            return Ok(());
        }
        let what = format!("it leaves {}, and its machine is installed anew", cluster.title());
        self.add(Change::new(Kind::Change, subject, what).erases("its disks"));
        self.found.due.push(Upkeep::Leave(Leaver {
            cluster,
            node: name.to_owned(),
            makes_room: true,
        }));
        Ok(())
    }

    async fn remove(
        &mut self,
        cluster: Cluster,
        name: &str,
        member: &Member,
        clashes: bool,
        coming: usize,
    ) -> Result<()> {
        let removal = Removable::Node.named(name);
        let lost = match (cluster, &member.machine) {
            (Cluster::Platform, Some(machine)) => format!("the system disk of {machine}"),
            (Cluster::Platform, None) => "its system disk".to_owned(),
            (Cluster::Harvester, _) => {
                "its part in the cluster, and its copies of volumes".to_owned()
            }
        };
        let is_named = self.orders.remove.contains(&removal);
        let obstacle =
            if is_named { self.obstacle(cluster, name, Some(coming)).await? } else { None };
        if self.leftover(Leftover { removal, lost, obstacle }) {
            // etcd lets nobody in while a member is silent.
            let makes_room = clashes
                || self.depth == Depth::Recorded
                || !remove::answers(cluster, member.address).await;
            self.found.due.push(Upkeep::Leave(Leaver {
                cluster,
                node: name.to_owned(),
                makes_room,
            }));
        }
        Ok(())
    }

    /// Why a node cannot leave. `coming` counts the nodes that join first, unless it comes back itself.
    async fn obstacle(
        &mut self,
        cluster: Cluster,
        name: &str,
        coming: Option<usize>,
    ) -> Result<Option<(String, String)>> {
        let Some(live) = self.live(cluster) else {
            let what =
                format!("{} does not answer, so no node can be taken out of it", cluster.title());
            let way = match cluster {
                Cluster::Platform => {
                    "bring its nodes back; if etcd has lost its quorum for good, `seedbed restore`"
                }
                Cluster::Harvester => {
                    "bring its nodes back; if it is lost for good, name every node with `--reinstall`"
                }
            };
            return Ok((self.depth != Depth::Recorded).then(|| (what, way.to_owned())));
        };
        let obstacle = match cluster {
            Cluster::Harvester => remove::harvester::obstacle(&live.api, name, coming).await,
            Cluster::Platform => {
                let mut given_up = std::collections::BTreeSet::new();
                for claim in remove::platform::local_claims(&live.api, name).await? {
                    let removal = Removable::Volume.named(&claim);
                    if self.orders.remove.contains(&removal) {
                        self.add(
                            Change::new(
                                Kind::Remove,
                                removal,
                                format!("it is on the disk of {name}"),
                            )
                            .erases("its data"),
                        );
                        given_up.insert(claim);
                    }
                }
                remove::platform::obstacle(self.site, &live.api, name, &given_up).await
            }
        };
        // What cannot be judged is not done.
        Ok(obstacle.unwrap_or_else(|error| {
            Some((format!("{error:#}"), "see `seedbed status`".to_owned()))
        }))
    }
}
