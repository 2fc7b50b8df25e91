//! Compares the field tables with upstream's CRDs.

use std::collections::BTreeSet;
use std::fs;

use seedbed_source::Sources;
use seedbed_testkit::{need, shared};

use super::shape::{Need, Shape};
use crate::object::MANIFESTS;
use crate::value::Value;

#[test]
fn the_tables_have_the_fields_of_upstreams_crds_and_no_others() {
    let folder = need!(shared("upstream/crds/harvester"));
    let mut differences = Vec::new();
    let mut uncompared: Vec<_> = MANIFESTS.iter().filter(|row| !row.0.is_built_in()).collect();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_none_or(|extension| extension != "yaml") {
            continue;
        }
        let text = fs::read_to_string(path).unwrap();
        let documents = Sources::default().load("crd", &text, &mut Vec::new()).unwrap();
        let spec = Value::of(&documents[0]).key("spec");
        for version in spec.key("versions").items() {
            let [group, name, kind] =
                [spec.key("group"), version.key("name"), spec.get("names.kind")]
                    .map(|value| value.text().unwrap());
            let ours = |row: &&(_, &str, &str)| row.1 == format!("{group}/{name}") && row.2 == kind;
            let Some(index) = uncompared.iter().position(ours) else { continue };
            let row = uncompared.remove(index);
            assert_eq!(row.0.is_namespaced(), spec.key("scope").is("Namespaced"), "{kind}");
            let schema = version.get("schema.openAPIV3Schema");
            compare(Shape::named(kind).unwrap(), schema, kind, &mut differences);
        }
    }
    assert!(uncompared.is_empty(), "{uncompared:?}");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn compare(shape: &'static Shape, schema: Value<'_>, path: &str, differences: &mut Vec<String>) {
    let choices: BTreeSet<_> = schema.key("enum").items().filter_map(Value::written).collect();
    let either = schema.key("x-kubernetes-int-or-string").is_true();
    let agrees = match (shape.resolved(), schema.key("type").text()) {
        // Status is written by controllers, and a CRD does not describe metadata.
        (Shape::Any, _) => path.ends_with(".status"),
        (Shape::Record(_), _) if path.ends_with(".metadata") => true,
        (Shape::Record(record), Some("object")) => {
            let required: Vec<_> = schema.key("required").items().filter_map(Value::text).collect();
            for field in &record.fields {
                let (property, path) =
                    (schema.key("properties").key(field.name), format!("{path}.{}", field.name));
                let implied = ["apiVersion", "kind", "metadata"].contains(&field.name)
                    && path.matches('.').count() == 1;
                if implied {
                    continue;
                }
                let needed = required.contains(&field.name) && !property.key("default").exists();
                if field.need != Need::Filled && needed != (field.need == Need::Present) {
                    differences.push(format!("{path}: required upstream is {needed}"));
                }
                if property.exists() {
                    compare(&field.shape, property, &path, differences);
                } else {
                    differences.push(format!("{path}: upstream has no such field"));
                }
            }
            for (name, _) in schema.key("properties").entries() {
                if record.fields.iter().all(|field| field.name != name.value) {
                    differences.push(format!("{path}.{name}: missing from the table"));
                }
            }
            record.open == schema.key("x-kubernetes-preserve-unknown-fields").is_true()
        }
        (Shape::Map(element), Some("object")) => {
            compare(element, schema.key("additionalProperties"), path, differences);
            true
        }
        (Shape::List(element), Some("array")) => {
            compare(element, schema.key("items"), path, differences);
            true
        }
        // A webhook may narrow what the schema allows, but nothing widens it.
        (Shape::Choice { words, .. }, Some("string")) => {
            choices.is_empty() || choices == words.iter().copied().collect()
        }
        (Shape::Integer(range), Some("integer")) => {
            schema.key("minimum").integer().is_none_or(|least| least == *range.start())
                && schema.key("maximum").integer().is_none_or(|most| most == *range.end())
        }
        (Shape::Text | Shape::Formatted(_), Some("string")) => choices.is_empty(),
        (Shape::Bool, Some("boolean")) => true,
        (Shape::Quantity, None) => either && schema.key("pattern").exists(),
        (Shape::Port, None) => either,
        _ => false,
    };
    if !agrees {
        differences.push(format!("{path}: the type differs"));
    }
}
