//! Runs the rendered Compositions round by round, as Crossplane would.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Once, OnceLock};

use seedbed_testkit::Lack;
use serde_json::{Map, Value, json};

use super::{homelab, text};
use crate::support::api_server::ApiServer;
use crate::support::documents;
use crate::support::templates::Templates;

const NAME: &str = "gotemplating.fn.crossplane.io/composition-resource-name";

/// A resource's children, by their names in the Composition.
pub(super) type Children = BTreeMap<String, Value>;

pub(super) struct Crossplane {
    pub(super) server: &'static ApiServer,
    engine: Templates,
    compositions: Vec<Value>,
}

impl Crossplane {
    pub(super) fn new() -> Result<Self, Lack> {
        static DEFINED: Once = Once::new();
        let (server, engine, rendered) = (ApiServer::shared()?, Templates::new()?, homelab());
        let package = rendered.manifests().into_iter();
        let package = package.filter(|(path, _)| path.starts_with("packages/platform/"));
        let (compositions, definitions): (Vec<_>, Vec<_>) =
            package.map(|(_, object)| object).partition(|object| object["kind"] == "Composition");
        DEFINED.call_once(|| server.define(&definitions));
        Ok(Self { server, engine, compositions })
    }

    /// The resource with its defaults.
    pub(super) fn admit(&self, resource: &Value) -> Value {
        let admitted = self.server.judge(std::slice::from_ref(resource));
        admitted.unwrap_or_else(|refusal| panic!("{refusal}")).remove(0)
    }

    /// One run, given the children that exist and which of them are ready. Gives the status too.
    pub(super) fn run(
        &self,
        resource: &Value,
        existing: &Children,
        is_ready: impl Fn(&str) -> bool,
    ) -> (Children, Value) {
        let mut request = json!({ "observed": { "composite": { "resource": resource } } });
        for (name, child) in existing {
            let mut child = child.clone();
            let ready = if is_ready(name) { "True" } else { "False" };
            child["status"]["conditions"] = json!([
                { "type": "Synced", "status": "True" },
                { "type": "Ready", "status": ready },
            ]);
            request["observed"]["resources"][name] = json!({ "resource": child });
        }
        let is_its = |one: &&Value| one["spec"]["compositeTypeRef"]["kind"] == resource["kind"];
        let composition = self.compositions.iter().find(is_its).expect("the kind is composed");
        let template = text(&composition["spec"]["pipeline"][0]["input"]["inline"]["template"]);
        let output = self.engine.run(template, &request).unwrap_or_else(|fault| panic!("{fault}"));

        let (mut children, mut status) = (Children::new(), Value::Null);
        for object in documents(&output) {
            if let Some(name) = object["metadata"]["annotations"][NAME].as_str() {
                assert!(children.insert(name.to_owned(), object.clone()).is_none(), "two {name}");
            } else {
                assert_eq!(object["kind"], resource["kind"], "a child has no name");
                status = object["status"].clone();
            }
        }
        (children, status)
    }

    /// The children that each round adds, if all those before it are ready.
    pub(super) fn rounds(&self, resource: &Value) -> Vec<Children> {
        // Many tests ask about the homelab, and each round starts helm.
        type Answer = Arc<OnceLock<Vec<Children>>>;
        static KNOWN: Mutex<BTreeMap<String, Answer>> = Mutex::new(BTreeMap::new());
        let answer = KNOWN
            .lock()
            .expect("no holder panics")
            .entry(resource.to_string())
            .or_default()
            .clone();
        answer.get_or_init(|| self.settle(resource)).clone()
    }

    fn settle(&self, resource: &Value) -> Vec<Children> {
        let (resource, mut made, mut rounds) = (self.admit(resource), Children::new(), Vec::new());
        loop {
            let (mut children, _) = self.run(&resource, &made, |_| true);
            for (name, child) in &made {
                assert_eq!(children.remove(name).as_ref(), Some(child), "{name} changed or went");
            }
            if children.is_empty() {
                return rounds;
            }
            made.extend(children.clone());
            rounds.push(children);
        }
    }

    /// Every child of a ready resource.
    pub(super) fn children(&self, resource: &Value) -> Children {
        self.rounds(resource).into_iter().flatten().collect()
    }

    /// Strictly applies children, and the manifests wrapped in them.
    pub(super) fn judge(&self, children: &Children) {
        // Talos installs this kind itself, with a schema of one field.
        let (talos, wrapped): (Vec<_>, Vec<_>) = children
            .values()
            .filter_map(manifest)
            .partition(|object| object["apiVersion"] == "talos.dev/v1alpha1");
        for account in talos {
            assert_eq!(account["spec"].as_object().map(Map::len), Some(1));
            assert_eq!(account["spec"]["roles"], json!(["os:etcd:backup"]));
        }
        let objects: Vec<_> = children.values().chain(wrapped).cloned().collect();
        self.server.judge(&objects).unwrap_or_else(|refusal| panic!("{refusal}"));
    }
}

/// What a provider-kubernetes Object wraps.
pub(super) fn manifest(child: &Value) -> Option<&Value> {
    child.pointer("/spec/forProvider/manifest")
}

/// The values of a provider-helm Release.
pub(super) fn values(child: &Value) -> &Value {
    &child["spec"]["forProvider"]["values"]
}
