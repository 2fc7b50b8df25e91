//! What Crossplane would make of a composite resource once every child is ready.

use serde_json::{Map, Value, json};

use super::rollout::{Argo, Placed, text};
use crate::support::documents;

const CHILD: &str = "gotemplating.fn.crossplane.io/composition-resource-name";

/// Its children, and the objects that it looks up by name and waits for.
pub(super) fn compose<'a>(
    argo: &Argo,
    resource: &Value,
    world: &'a [Placed],
) -> Option<(Vec<Value>, Vec<&'a Placed>)> {
    let objects = || world.iter().map(|placed| &placed.object);
    let of = json!({ "apiVersion": resource["apiVersion"], "kind": resource["kind"] });
    let composition = objects().find(|it| it["spec"]["compositeTypeRef"] == of)?;
    let definition = objects().find(|it| {
        it["kind"] == "CompositeResourceDefinition"
            && it["metadata"]["name"] == composition["metadata"]["name"]
    })?;
    let template = text(&composition["spec"]["pipeline"][0]["input"]["inline"]["template"]);
    let mut resource = resource.clone();
    add_defaults(&mut resource, &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);

    let mut request = json!({ "observed": { "composite": { "resource": resource } } });
    let (mut children, mut awaited) = (Map::new(), Vec::new());
    for _ in 0..30 {
        let before = request.clone();
        for mut object in documents(&argo.run(template, &request)) {
            for (key, wanted) in object["requirements"].as_object().into_iter().flatten() {
                let found = world
                    .iter()
                    .find(|it| it.is(text(&wanted["kind"]), text(&wanted["matchName"])));
                let found_items = found.iter().map(|it| json!({ "resource": it.object }));
                request["requiredResources"][key] =
                    json!({ "items": found_items.collect::<Vec<_>>() });
                awaited.extend(found);
            }
            if let Some(name) = object["metadata"]["annotations"][CHILD].as_str().map(str::to_owned)
            {
                children.insert(name.clone(), object.clone());
                object["status"] = json!({ "conditions": [{ "type": "Ready", "status": "True" }] });
                request["observed"]["resources"][name] = json!({ "resource": object });
            }
        }
        if request == before {
            return Some((children.into_iter().map(|(_, child)| child).collect(), awaited));
        }
    }
    panic!("{of} never settles")
}

fn add_defaults(value: &mut Value, schema: &Value) {
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        if let (Some(fields), Some(default)) = (value.as_object_mut(), inner.get("default")) {
            fields.entry(key).or_insert_with(|| default.clone());
        }
        if let Some(field) = value.get_mut(key) {
            add_defaults(field, inner);
        }
    }
}
