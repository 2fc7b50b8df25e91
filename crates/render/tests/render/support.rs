//! Renders labs for tests, and starts the programs that judge the result.

pub(crate) mod api_server;
pub(crate) mod charts;
mod facts;
pub(crate) mod templates;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use seedbed_model::{Lab, Lock};
use seedbed_render::Repository;
use seedbed_source::Sources;
use serde_json::Value;

pub(crate) const EXAMPLES: [&str; 3] = ["minimal", "homelab", "passthrough"];

/// The text of an example lab.
pub(crate) fn example(name: &str) -> String {
    let path = seedbed_testkit::repository().join("examples").join(name).join("lab.yaml");
    std::fs::read_to_string(path).expect("the example exists")
}

/// An example with some text replaced. Each piece to replace must be there.
pub(crate) fn edited(name: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(example(name), |text, (from, to)| {
        assert!(text.contains(from), "the {name} lab has no `{from}`");
        text.replacen(from, to, 1)
    })
}

pub(crate) struct Rendered {
    pub(crate) lab: Lab,
    pub(crate) lock: Lock,
    pub(crate) repository: Repository,
}

impl Rendered {
    /// As before the first `up`.
    pub(crate) fn fresh(text: &str) -> Self {
        Self::with(text, |_, _| {})
    }

    /// As once `up` has learned all that it can.
    pub(crate) fn built(text: &str) -> Self {
        Self::with(text, facts::learn)
    }

    pub(crate) fn with(text: &str, learn: impl FnOnce(&Lab, &mut Lock)) -> Self {
        let (mut sources, mut faults) = (Sources::default(), Vec::new());
        let lab = seedbed_model::read(&mut sources, "lab.yaml", text, &mut faults);
        let shown: Vec<_> = faults.iter().map(|fault| sources.to_text(fault, false)).collect();
        let lab = lab.unwrap_or_else(|| panic!("{}", shown.join("\n")));
        let mut lock = Lock::default();
        lock.allocate(&lab).expect("there are addresses to spare");
        learn(&lab, &mut lock);
        Self { repository: seedbed_render::render(&lab, &lock), lab, lock }
    }

    pub(crate) fn text(&self, path: &str) -> &str {
        let file = self.repository.files.get(path);
        &file.unwrap_or_else(|| panic!("no {path} among {:#?}", self.repository.files.keys())).text
    }

    /// The YAML documents of one file.
    pub(crate) fn documents(&self, path: &str) -> Vec<Value> {
        documents(self.text(path))
    }

    /// Every Kubernetes object that some cluster is to be given, with the path of its file.
    pub(crate) fn manifests(&self) -> Vec<(&str, Value)> {
        let files = self.repository.files.iter().filter(|(path, _)| {
            // A package's metadata has a kind, but goes to no API server.
            let metadata = path.starts_with("packages/") && path.ends_with("/crossplane.yaml");
            Path::new(path).extension().is_some_and(|end| end == "yaml") && !metadata
        });
        let objects = files.flat_map(|(path, file)| {
            documents(&file.text).into_iter().map(|object| (path.as_str(), object))
        });
        objects
            .filter(|(_, object)| object["kind"].is_string() && object["metadata"].is_object())
            .collect()
    }
}

pub(crate) fn documents(yaml: &str) -> Vec<Value> {
    let mut options = serde_saphyr::Options::default();
    options.budget = None;
    let all: Vec<Value> = serde_saphyr::from_multiple_with_options(yaml, options)
        .unwrap_or_else(|error| panic!("{error}"));
    all.into_iter().filter(|document| !document.is_null()).collect()
}

/// Runs a program with some input. The error is what it complained of.
pub(crate) fn run(command: &mut Command, input: &str) -> Result<String, String> {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().expect("the program starts");
    let mut stdin = child.stdin.take().expect("its input is piped");
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().expect("the program ends")
    });
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
