//! Checks chart values against the chart's own defaults and schema.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use seedbed_testkit::{Lack, fetched, shared};
use serde_json::Value;

use super::templates::write_chart;
use super::{documents, run};

pub(crate) struct Charts {
    upstream: PathBuf,
    helm: PathBuf,
}

impl Charts {
    pub(crate) fn new() -> Result<Self, Lack> {
        Ok(Self { upstream: shared("upstream")?, helm: fetched("helm")? })
    }

    /// What a chart would ignore or refuse in `values`. `chart` is a folder of upstream's charts,
    /// or `tinkerbell`. `open` lists dotted paths under which the chart takes any key.
    pub(crate) fn faults(&self, chart: &str, values: &Value, open: &[&str]) -> Vec<String> {
        let folder = self.upstream.join("charts").join(chart);
        let file = match chart {
            "tinkerbell" => self.upstream.join("schemas/tinkerbell-values.yaml"),
            _ => folder.join("values.yaml"),
        };
        let text =
            fs::read_to_string(&file).unwrap_or_else(|_| panic!("upstream has no chart {chart}"));
        let defaults = documents(&text).remove(0);
        // Istio's charts keep their defaults one level down.
        let defaults = defaults.get("_internal_defaults_do_not_set").unwrap_or(&defaults);
        let schema = fs::read_to_string(folder.join("values.schema.json")).unwrap_or_default();
        let mut faults = Vec::new();
        let known = serde_json::from_str(&schema).unwrap_or(Value::Null);
        unknown_keys("", values, defaults, &known, open, &mut faults);
        // A schema that refers to others on the internet cannot be judged here.
        if !schema.is_empty() && !schema.contains("\"$ref\": \"http") {
            faults.extend(self.against_schema(&file, &schema, values).err());
        }
        faults
    }

    fn against_schema(
        &self,
        defaults: &Path,
        schema: &str,
        values: &Value,
    ) -> Result<String, String> {
        let chart = tempfile::tempdir().expect("a temporary folder");
        let defaults = fs::read_to_string(defaults).expect("it was read before");
        write_chart(chart.path(), &[("values.yaml", &defaults), ("values.schema.json", schema)]);
        run(
            Command::new(&self.helm).args(["template", "--values=-"]).arg(chart.path()),
            &values.to_string(),
        )
    }
}

fn unknown_keys(
    path: &str,
    values: &Value,
    defaults: &Value,
    schema: &Value,
    open: &[&str],
    faults: &mut Vec<String>,
) {
    // An empty default is how a chart says that any key will do.
    let takes_any =
        defaults.as_object().is_none_or(serde_json::Map::is_empty) || open.contains(&path);
    for (key, value) in values.as_object().into_iter().flatten().filter(|_| !takes_any) {
        let inner = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        if defaults.get(key).or(schema["properties"].get(key)).is_none()
            && !open.contains(&inner.as_str())
        {
            faults.push(format!("the chart has no value {inner}"));
        }
        unknown_keys(&inner, value, &defaults[key], &schema["properties"][key], open, faults);
    }
}
