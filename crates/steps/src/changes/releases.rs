//! Which upgrades the lab file asks for, and whether they may start.

use std::collections::BTreeSet;

use anyhow::Result;
use seedbed_model::{System, Version};
use seedbed_plan::{Cluster, Product, Upkeep};

use super::{Change, Kind, Surveyor};
use crate::upgrade::{self, paths, preflight};
use crate::{built, health};

impl Surveyor<'_> {
    pub(super) async fn releases(&mut self, upgrades_tenant: bool) -> Result<()> {
        let lab = &self.site.lab;
        let platform = lab.platform.as_deref();
        let wanted = [
            (Product::Harvester, lab.harvester.as_ref().map(|it| *it.version)),
            (Product::Talos, platform.map(|it| *it.talos)),
            (Product::Kubernetes, platform.map(|it| *it.kubernetes)),
        ];
        let (place, mut changing) = (self.found.due.len(), Vec::new());
        for (product, wanted) in wanted {
            if let Some(wanted) = wanted.filter(|_| !self.is_rebuilt(upgrade::place(product).0))
                && self.release(product, wanted)
            {
                changing.push(upgrade::place(product).0);
            }
        }
        // One that has begun leaves nodes cordoned or restarting, and its own gates wait for them.
        let lock = self.site.lock().clone();
        let has_begun =
            changing.is_empty() || lock.clusters.values().any(|it| !it.upgrading.is_empty());
        if (changing.is_empty() && !upgrades_tenant)
            || (has_begun && lock.upgrade == Some(upgrade::goal(lab)))
        {
            return Ok(());
        }
        self.found.due.insert(place, Upkeep::Snapshot);
        changing.dedup();
        for cluster in changing {
            let Some(live) = self.live(cluster) else { continue };
            self.found.changes.extend(preflight::of(self.site, cluster, &live.api).await?);
        }
        Ok(())
    }

    /// Says whether any node may have to change.
    fn release(&mut self, product: Product, wanted: Version) -> bool {
        let (cluster, key) = upgrade::place(product);
        let subject = format!("{cluster}.{key}");
        let (recorded, running) = (self.recorded(product), self.running(product));
        let others: Vec<_> =
            running.iter().filter(|it| **it != wanted).map(Version::to_string).collect();
        let extensions = self.extensions().filter(|_| product == Product::Talos);
        // Talos's config names the Kubernetes, so `up` would change that in any case, and ungated.
        let follows_nodes = recorded.is_none() || product == Product::Kubernetes;
        let has_begun = self.site.built(cluster).upgrading.contains(key);
        let is_due = recorded.is_some_and(|recorded| recorded != wanted)
            || (follows_nodes && !others.is_empty())
            || has_begun;
        if !is_due && extensions.is_none() {
            if !others.is_empty() {
                let what = format!("some nodes run {}, and not {wanted}", others.join(" or "));
                self.add(
                    Change::new(Kind::Drift, subject, what)
                        .way("write the newer one in lab.yaml, and `up` brings every node to it"),
                );
            }
            return false;
        }
        let from: Vec<_> = if running.is_empty() {
            recorded.into_iter().collect()
        } else {
            running.into_iter().collect()
        };
        // Talos is upgraded first, and so has to run the Kubernetes of today.
        let kubernetes = self
            .running(Product::Kubernetes)
            .first()
            .copied()
            .or(self.recorded(Product::Kubernetes));
        if let Some((what, way)) =
            from.iter().find_map(|from| paths::fault(product, *from, wanted, kubernetes))
        {
            self.add(Change::refused(subject, what, way));
            return false;
        }
        self.found.due.push(Upkeep::Upgrade(product));
        let from = from.iter().find(|from| **from != wanted);
        let what =
            from.map(|from| format!("{product} {from} to {wanted}")).into_iter().chain(extensions);
        let what = what.collect::<Vec<_>>().join("; ");
        if what.is_empty() {
            if has_begun {
                let what = format!(
                    "an upgrade of {product} was stopped, and every node is brought to {wanted}"
                );
                self.add(
                    Change::new(Kind::Upgrade, subject, what).restarts("whatever runs another"),
                );
            }
            return false;
        }
        self.add(Change::new(Kind::Upgrade, subject, what).restarts(match product {
            Product::Talos => "each node in turn",
            Product::Kubernetes => "each API server, and then each kubelet, in turn",
            Product::Harvester if self.members(cluster).len() == 1 => "the node, and every VM",
            Product::Harvester => "each node in turn, while its VMs migrate",
        }));
        true
    }

    /// A lock from before there was a record of releases has what each machine was installed with.
    fn recorded(&self, product: Product) -> Option<Version> {
        let (cluster, key) = upgrade::place(product);
        let lock = self.site.lock();
        let installs = lock.installs.values().filter(|install| {
            matches!(
                (product, install.system),
                (Product::Talos, System::Talos) | (Product::Harvester, System::Harvester)
            )
        });
        let installed = installs.filter_map(|install| install.version.parse().ok()).min();
        self.site.built(cluster).releases.get(key).and_then(|it| it.parse().ok()).or(installed)
    }

    fn running(&self, product: Product) -> BTreeSet<Version> {
        let nodes = self.live(upgrade::place(product).0).into_iter().flat_map(|live| &live.nodes);
        nodes.filter_map(|node| upgrade::release_of(node, product)).collect()
    }

    fn extensions(&self) -> Option<String> {
        let mut releases = built::releases(&self.site.lab, Cluster::Platform).into_iter();
        let (key, now) = releases.find(|(key, _)| *key == "extensions")?;
        if let Some(was) = self.site.built(Cluster::Platform).releases.get(key) {
            return (*was != now).then(|| format!("extensions {was} to {now}"));
        }
        // With no record, the nodes' images tell.
        let (platform, live) = (self.site.lab.platform.as_ref()?, self.live(Cluster::Platform)?);
        let mut nodes = platform
            .nodes
            .iter()
            .filter_map(|node| Some((node, health::find(&live.nodes, node.name.as_str())?)));
        nodes
            .any(|(node, live)| !upgrade::has_extensions(platform, node, live))
            .then(|| format!("extensions to {now}"))
    }
}
