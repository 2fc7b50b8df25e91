//! How Harvester's objects differ from the manifests that the lab file gives.

use anyhow::Result;
use futures::{StreamExt, stream};
use seedbed_drivers::kubernetes::{Kubernetes, Trial, name, parse};
use seedbed_plan::{Cluster, Removable, Upkeep};
use seedbed_render::harvester::{FOLDER, NAMESPACE};
use serde_json::Value;

use super::{Change, Depth, Kind, Surveyor, refusals};
use crate::harvester::inventory::{Inventory, subject};
use crate::harvester::needs_restart;
use crate::{argocd, health, remove};

const AT_ONCE: usize = 8;
/// Fields as the lab file calls them. Those with no word follow from the others.
const WORDS: [(&str, &str); 9] = [
    ("/spec/template/spec/domain/cpu/cores", "cpu"),
    ("/spec/template/spec/domain/resources/limits/memory", "memory"),
    ("/spec/template/spec/domain/resources", ""),
    ("/spec/template/spec/domain/memory", ""),
    ("/spec/resources/requests/storage", "size"),
    ("/spec/storageClassName", ""),
    ("/metadata/annotations/harvesterhci.io/imageId", ""),
    ("/metadata/annotations/argocd.argoproj.io/tracking-id", ""),
    ("/data", "its contents"),
];

impl Surveyor<'_> {
    pub(super) async fn manifests(&mut self) -> Result<()> {
        let Some(live) =
            self.live(Cluster::Harvester).filter(|_| !self.is_rebuilt(Cluster::Harvester))
        else {
            return Ok(());
        };
        let (site, inventory) = (self.site, Inventory::read(&live.api).await?);
        let (rendered, has_argocd) = (site.render(), site.lab.platform.is_some());
        let files =
            rendered.under(FOLDER).map(|(_, text)| parse(text)).collect::<Result<Vec<_>>>()?;
        let wanted = files.concat();
        let refused: Vec<_> =
            wanted.iter().filter_map(|it| refusals::of(it, &inventory, has_argocd)).collect();

        if self.depth == Depth::Full {
            let api = if has_argocd {
                live.api.clone().on_behalf_of(argocd::FIELD_MANAGER)
            } else {
                live.api.clone()
            };
            let judged = stream::iter(&files).map(|file| judge_file(&api, file, &inventory));
            let mut changes = judged.buffered(AT_ONCE).concat().await;
            changes.retain(|change| refused.iter().all(|it| it.subject != change.subject));
            self.found.changes.extend(changes);
            for file in rendered.deferred.iter().filter(|file| file.path.starts_with(FOLDER)) {
                let vm = file
                    .path
                    .split_once("/vms/")
                    .and_then(|(_, it)| it.rsplit('/').next()?.strip_suffix(".yaml"));
                if let Some(vm) =
                    vm.filter(|vm| inventory.all("VirtualMachine").all(|it| name(it) != *vm))
                {
                    self.add(Change::new(Kind::Add, Removable::Vm.named(vm), "it is made"));
                }
            }
        }
        self.found.changes.extend(refused);

        for leftover in remove::objects::leftovers(site, &inventory, wanted, &self.orders.remove)? {
            let removal = leftover.removal.clone();
            let node = Removable::Node.named(&removal.name);
            // A node's VM is named with its node, and outlasts it only by a moment.
            if removal.kind == Removable::Node
                && self.members(Cluster::Platform).contains_key(&node.name)
            {
                if self.orders.remove.contains(&node) {
                    self.found.due.push(Upkeep::Remove(node));
                }
            } else if self.leftover(leftover) {
                self.found.due.push(Upkeep::Remove(removal));
            }
        }
        Ok(())
    }
}

async fn judge_file(api: &Kubernetes, objects: &[Value], inventory: &Inventory) -> Vec<Change> {
    let mut changes = Vec::new();
    for (place, wanted) in objects.iter().enumerate() {
        let trial = match api.trial(wanted, NAMESPACE).await {
            // A webhook may refuse a trial for want of something that `up` makes first.
            Err(_) => inventory
                .find(wanted)
                .map(|live| Trial { live: live.clone(), applied: laid_over(live, wanted) }),
            Ok(trial) => trial,
        };
        let Some(Trial { live, applied }) = trial else {
            changes.push(Change::new(Kind::Add, subject(wanted), "it is made"));
            // What else is in a new VM's file comes with it.
            if place == 0 {
                break;
            }
            continue;
        };
        let status = inventory.find(wanted).unwrap_or(&Value::Null);
        let Some(mut change) = describe(&live, &applied, status) else { continue };
        let mut rivals = api.rivals(wanted, NAMESPACE).await.unwrap_or_default();
        rivals.retain(|manager| manager != "seedbed" && manager != argocd::FIELD_MANAGER);
        if let Some(manager) = rivals.first() {
            change.what = format!("{manager} has changed it; `up` sets {}", change.what);
            change.kind = Kind::Drift;
        }
        changes.push(change);
    }
    changes
}

fn describe(live: &Value, applied: &Value, with_status: &Value) -> Option<Change> {
    let mut fields = Vec::new();
    differences(live, applied, String::new(), &mut fields);
    let mut words: Vec<_> =
        fields.iter().filter_map(|(path, was, now)| in_words(path, was, now)).collect();
    words.dedup();
    let is_running = live["kind"] == "VirtualMachine" && !health::is_stopped(with_status);
    let stops = applied["spec"]["runStrategy"] == "Halted";
    let restarts = fields.iter().any(|(path, ..)| path.starts_with("/spec/template/spec"))
        || needs_restart(with_status);
    if words.is_empty() && needs_restart(with_status) {
        words.push("an earlier change takes effect".to_owned());
    }
    let change = Some(Change::new(Kind::Change, subject(live), words.join(", ")))
        .filter(|_| !words.is_empty())?;
    Some(if is_running && restarts && !stops { change.restarts("the VM") } else { change })
}

fn in_words(path: &str, was: &Value, now: &Value) -> Option<String> {
    if path == "/spec/runStrategy" {
        return Some(format!("running to {}", now != "Halted"));
    }
    let known = WORDS.iter().find(|(start, _)| path.starts_with(start)).map(|(_, word)| *word);
    let word = Some(known.or(path.rsplit('/').next())?).filter(|word| !word.is_empty())?;
    let short = |value: &Value| match value {
        Value::String(text) if text.len() < 40 && !path.starts_with("/data") => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    Some(match short(was).zip(short(now)) {
        Some((was, now)) => format!("{word} from {was} to {now}"),
        None => word.to_owned(),
    })
}

fn differences<'a>(
    was: &'a Value,
    now: &'a Value,
    path: String,
    found: &mut Vec<(String, &'a Value, &'a Value)>,
) {
    match (was.as_object(), now.as_object()) {
        (Some(old), Some(new)) => {
            for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(*key))) {
                differences(&was[key], &now[key], format!("{path}/{key}"), found);
            }
        }
        _ if was != now => found.push((path, was, now)),
        _ => {}
    }
}

/// Near enough to what applying would give.
fn laid_over(live: &Value, wanted: &Value) -> Value {
    match (live, wanted) {
        (Value::Object(old), Value::Object(new)) => {
            let changed =
                new.iter().map(|(key, value)| (key.clone(), laid_over(&live[key], value)));
            old.clone().into_iter().chain(changed).collect()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).map(|(live, wanted)| laid_over(live, wanted)).collect()
        }
        _ => wanted.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_value_of_a_secret_is_shown() {
        let secret = |text| json!({ "kind": "Secret", "metadata": { "name": "a" }, "data": { "x": text, "y": text } });
        let change = describe(&secret("b2xk"), &secret("bmV3"), &Value::Null).unwrap();
        assert_eq!((change.subject.as_str(), change.what.as_str()), ("secret/a", "its contents"));
    }
}
