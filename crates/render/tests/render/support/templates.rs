//! helm's `tpl` as a real Go template engine with sprig.

use std::fs;
use std::path::Path;
use std::process::Command;

use seedbed_testkit::{Lack, fetched};
use serde_json::Value;

use super::{documents, run};

/// Functions that helm has and function-go-templating lacks.
const HELM_ONLY: [&str; 10] = [
    "required",
    "tpl",
    "lookup",
    "toToml",
    "fromToml",
    "toYamlPretty",
    "mustToYaml",
    "fromYamlArray",
    "fromJsonArray",
    "toHCL",
];

pub(crate) struct Templates(std::path::PathBuf);

impl Templates {
    pub(crate) fn new() -> Result<Self, Lack> {
        fetched("helm").map(Self)
    }

    /// Runs a template on `data`, whose numbers arrive as floats, as they do in Crossplane.
    pub(crate) fn run(&self, template: &str, data: &Value) -> Result<String, String> {
        for action in template.split("{{").skip(1).filter_map(|rest| rest.split("}}").next()) {
            let code = action.split('"').step_by(2).filter(|_| !action.contains("/*"));
            let mut words = code.flat_map(|code| code.split([' ', '(', ')', '|', '\n']));
            assert_eq!(
                words.find(|word| HELM_ONLY.contains(word)),
                None,
                "only helm has this function"
            );
        }
        let chart = tempfile::tempdir().expect("a temporary folder");
        write_chart(
            chart.path(),
            &[
                ("template", template),
                ("data", &data.to_string()),
                (
                    "templates/out.yaml",
                    r#"out: {{ tpl (.Files.Get "template") (.Files.Get "data" | fromJson) | toJson }}"#,
                ),
            ],
        );
        let rendered = run(Command::new(&self.0).arg("template").arg(chart.path()), "")?;
        Ok(documents(&rendered)[0]["out"].as_str().expect("the output is text").to_owned())
    }
}

pub(super) fn write_chart(folder: &Path, files: &[(&str, &str)]) {
    fs::create_dir(folder.join("templates")).expect("the folder is new");
    for (name, text) in
        [("Chart.yaml", "{ apiVersion: v2, name: test, version: 1.0.0 }")].iter().chain(files)
    {
        fs::write(folder.join(name), text).expect("the file is written");
    }
}
