//! A running Harvester cluster becomes the lab's `harvester`.
//!
//! `up` applies what the lab renders, so an object may enter the lab only if that would leave it as
//! it is. Each is first guessed at; then the guess is rendered and held against the live object,
//! and the whole is made again without those that differ.

mod backup;
mod cards;
mod cloud_init;
mod cluster;
mod compare;
mod images;
mod leftovers;
mod networks;
mod nodes;
mod storage;
mod uplinks;
mod vms;

use std::collections::BTreeMap;

use cluster::Key;
pub use cluster::{Cluster, KINDS, Kind};
use seedbed_model::{Name, Size};
use serde_json::{Value, json};

use crate::draft::Draft;
use crate::yaml::compact;
use crate::{Credential, Refusal};

/// One try at a lab for the cluster.
struct Guess<'a> {
    cluster: &'a Cluster,
    draft: Draft,
    /// Why each object that has been ruled out cannot be carried over.
    reasons: BTreeMap<Key, String>,
}

pub(crate) fn add(cluster: &Cluster, draft: &Draft) -> Result<Draft, Refusal> {
    let mut differing = BTreeMap::new();
    loop {
        let mut guess = Guess { cluster, draft: draft.clone(), reasons: differing.clone() };
        guess.fill()?;
        let comparison = compare::with_cluster(&guess)?;
        let known = differing.len();
        differing.extend(comparison.differing.clone());
        if differing.len() == known {
            leftovers::list(&mut guess, &comparison);
            return Ok(guess.draft);
        }
    }
}

impl<'a> Guess<'a> {
    fn fill(&mut self) -> Result<(), Refusal> {
        let nodes = nodes::add(self)?;
        let mut uplinks = uplinks::of(self);
        networks::add_attachments(self, &uplinks);
        let network = networks::management(self, nodes.address);
        let storage_network = storage::network(self, &uplinks);
        uplinks::wire(self, &mut uplinks);
        storage::add_disk_tags(self);
        let (classes, images) = (storage::classes(self), images::of(self));
        cards::add(self);
        let mut vms = vms::of(self, &classes, &images);
        backup::add(self, &mut vms)?;
        let terraform = self.cluster.get(cluster::ACCOUNTS, "terraform");
        self.draft.harvester = Some(compact(json!({
            "version": nodes.version,
            "network": network,
            "vip": nodes.vip,
            "podSubnet": nodes.pod_subnet,
            "serviceSubnet": nodes.service_subnet,
            "skipHardwareChecks": nodes.are_small.then_some(true),
            "nodes": nodes.entries,
            "uplinks": uplinks,
            "storageNetwork": storage_network,
            "storageClasses": classes,
            "terraform": terraform.is_some_and(|it| !self.is_out(cluster::ACCOUNTS, it)).then_some(true),
            "images": images,
            "vms": vms,
        })));
        self.add_secrets();
        Ok(())
    }

    fn add_secrets(&mut self) {
        // Where Harvester's own `pkg/server/router.go` reads it.
        let state = self.cluster.get_in(cluster::FLEET_SECRETS, "fleet-local", "local-rke-state");
        match state.and_then(|secret| cluster::secret_text(secret, "serverToken")) {
            Some(token) => self.draft.credentials.push((Credential::HarvesterToken, token.into())),
            None => self.draft.caution(
                "harvesterClusterToken",
                "the cluster did not show its join token; store it with `seedbed secrets set harvesterClusterToken`",
            ),
        }
        self.draft.caution(
            "harvesterAdminPassword",
            "Harvester does not give it away. `up` uses the kubeconfig that was imported from; for \
             uploads and other workstations, store it with `seedbed secrets set harvesterAdminPassword`",
        );
    }

    fn is_out(&self, kind: &Kind, object: &Value) -> bool {
        self.reasons.contains_key(&kind.key(object))
    }

    /// A setting that holds JSON and has not been ruled out, and that JSON.
    fn setting(&self, name: &str) -> Option<(&'a Value, Value)> {
        let setting = self.cluster.get(cluster::SETTINGS, name)?;
        let value = serde_json::from_str(setting["value"].as_str()?).ok();
        value.filter(|_| !self.is_out(cluster::SETTINGS, setting)).map(|value| (setting, value))
    }

    /// What `carry` makes of each object of a kind in the lab's namespace, by name. One that it
    /// gives a reason against is ruled out.
    fn each<T>(
        &mut self,
        kind: &Kind,
        mut carry: impl FnMut(&mut Self, &Value) -> Result<T, String>,
    ) -> Vec<(String, T)> {
        let mut carried = Vec::new();
        for object in self.cluster.own(kind) {
            if self.is_out(kind, object) {
                continue;
            }
            let name = cluster::name(object);
            match name.parse::<Name>().and_then(|_| carry(self, object)) {
                Ok(entry) => carried.push((name.to_owned(), entry)),
                Err(reason) => _ = self.reasons.insert(kind.key(object), reason),
            }
        }
        carried
    }
}

/// A Kubernetes quantity of bytes.
fn size(quantity: &str) -> Option<Size> {
    let bare = quantity.parse().ok().map(|bytes: u64| Size::from_bytes(bytes).to_string());
    bare.as_deref().unwrap_or(quantity).parse().ok()
}
