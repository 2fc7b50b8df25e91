//! Runs a rendered Composition as Crossplane would: look-ups, then children, pass after pass.

use std::collections::BTreeMap;
use std::sync::Once;

use seedbed_testkit::Lack;
use serde_json::{Value, json};

use crate::support::api_server::ApiServer;
use crate::support::templates::Templates;
use crate::support::{Rendered, documents, example};

const CHILD: &str = "gotemplating.fn.crossplane.io/composition-resource-name";
const READY: &str = "gotemplating.fn.crossplane.io/ready";

/// The API server, once it knows the infrastructure package's kinds.
pub(super) fn server() -> Result<&'static ApiServer, Lack> {
    static DEFINED: Once = Once::new();
    let server = ApiServer::shared()?;
    DEFINED.call_once(|| {
        let rendered = Rendered::fresh(&example("homelab"));
        let path = |kind| format!("packages/infrastructure/{kind}/definition.yaml");
        let kinds = ["tenant-cluster", "hardware", "workflow"];
        server.define(&kinds.map(|kind| rendered.documents(&path(kind))).concat());
    });
    Ok(server)
}

/// One composite resource and its children.
pub(super) struct Composed {
    engine: Templates,
    server: &'static ApiServer,
    template: String,
    pub(super) composite: Value,
    pub(super) children: BTreeMap<String, Value>,
    /// What look-ups can find.
    pub(super) world: Vec<Value>,
    /// What the last render said of the composite's readiness, if anything.
    pub(super) ready: Option<bool>,
}

impl Composed {
    /// The resource gets its defaults from the API server. The lab's other objects make the world.
    pub(super) fn new(rendered: &Rendered, composite: &Value) -> Result<Self, Lack> {
        let (engine, server) = (Templates::new()?, server()?);
        let world: Vec<_> = rendered.manifests().into_iter().map(|(_, object)| object).collect();
        let composition = world.iter().find(|object| {
            let of = &object["spec"]["compositeTypeRef"];
            of["kind"] == composite["kind"] && of["apiVersion"] == composite["apiVersion"]
        });
        let input = &composition.expect("the kind is composed")["spec"]["pipeline"][0]["input"];
        let template = input["inline"]["template"].as_str().expect("it is text").to_owned();
        let composite =
            server.judge(std::slice::from_ref(composite)).expect("it is valid").remove(0);
        let children = BTreeMap::new();
        Ok(Self { engine, server, template, composite, children, world, ready: None })
    }

    /// One reconciliation. After an error nothing has changed.
    pub(super) fn reconcile(&mut self) -> Result<(), String> {
        let first = self.pass(None)?;
        let asked = |output: &[Value]| {
            let asking = output.iter().find(|object| object["kind"] == "ExtraResources");
            asking.expect("it looks things up")["requirements"].clone()
        };
        let output = self.pass(Some(&asked(&first)))?;
        assert_eq!(asked(&first), asked(&output), "the look-ups never settle");
        let before = std::mem::take(&mut self.children);
        for mut object in output.into_iter().filter(|object| object["kind"] != "ExtraResources") {
            let annotations = &object["metadata"]["annotations"];
            let Some(child) = annotations[CHILD].as_str().map(str::to_owned) else {
                self.ready = annotations[READY].as_str().map(|ready| ready == "True");
                self.composite["status"] = object["status"].take();
                continue;
            };
            if let Some(status) = before.get(&child).and_then(|seen| seen.get("status")) {
                object["status"] = status.clone();
            }
            assert!(self.children.insert(child, object).is_none(), "two children share a name");
        }
        Ok(())
    }

    /// Has the API server judge the composite, its children, and the objects wrapped in them.
    pub(super) fn judge(&self) {
        let mut composite = self.composite.clone();
        composite["metadata"] = json!({ "name": composite["metadata"]["name"] });
        let children = self.children.values().cloned().map(|mut child| {
            child.as_object_mut().expect("it is an object").remove("status");
            child
        });
        let objects: Vec<_> = children.chain(self.wrapped().cloned()).chain([composite]).collect();
        self.server.judge(&objects).unwrap_or_else(|refusal| panic!("{refusal}"));
    }

    /// Plays the provider: the child's object now exists, with this status.
    pub(super) fn observe(&mut self, child: &str, ready: bool, status: Value) -> &mut Value {
        let child = self.children.get_mut(child).expect("the child was made");
        let mut live = child["spec"]["forProvider"]["manifest"].clone();
        live["status"] = status;
        let conditions =
            json!([{ "type": "Ready", "status": if ready { "True" } else { "False" } }]);
        child["status"] = json!({ "conditions": conditions, "atProvider": { "manifest": live } });
        &mut child["status"]["atProvider"]["manifest"]
    }

    pub(super) fn wrapped(&self) -> impl Iterator<Item = &Value> {
        self.children.values().filter_map(|child| child.pointer("/spec/forProvider/manifest"))
    }

    /// The first wrapped object of a kind.
    pub(super) fn the(&self, kind: &str) -> &Value {
        let found = self.wrapped().find(|object| object["kind"] == kind);
        found.unwrap_or_else(|| panic!("no {kind} among {:?}", self.names()))
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.children.keys().cloned().collect()
    }

    /// Whether the provider may do this to a child's object.
    pub(super) fn may(&self, child: &str, action: &str) -> bool {
        let policies = self.children[child]["spec"]["managementPolicies"].as_array();
        policies.is_none_or(|all| all.iter().any(|policy| policy == action || policy == "*"))
    }

    /// The request is protobuf as JSON, in which an empty map or list is absent.
    fn pass(&self, requirements: Option<&Value>) -> Result<Vec<Value>, String> {
        let mut request = json!({ "observed": { "composite": { "resource": self.composite } } });
        for (name, child) in &self.children {
            request["observed"]["resources"][name] = json!({ "resource": child });
        }
        for (key, wanted) in requirements.and_then(Value::as_object).into_iter().flatten() {
            let found = self.world.iter().filter(|object| matches(wanted, object));
            let items: Vec<_> = found.map(|object| json!({ "resource": object })).collect();
            request["requiredResources"][key] =
                if items.is_empty() { json!({}) } else { json!({ "items": items }) };
        }
        Ok(documents(&self.engine.run(&self.template, &request)?))
    }
}

fn matches(wanted: &Value, object: &Value) -> bool {
    let metadata = &object["metadata"];
    let mut labels = wanted["matchLabels"].as_object().into_iter().flatten();
    let named =
        metadata["name"] == wanted["matchName"] && metadata["namespace"] == wanted["namespace"];
    ["apiVersion", "kind"].iter().all(|key| wanted[key] == object[key])
        && (named || wanted["matchName"].is_null())
        && labels.all(|(key, value)| metadata["labels"][key] == *value)
}
