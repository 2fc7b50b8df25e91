//! What Argo CD would make of a repository, starting from the root, and what it would wait for.
//!
//! The real Go template engine fills in the ApplicationSets, and the real kustomize patches them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use seedbed_render::argocd::CLUSTER_LABEL;
use seedbed_testkit::{Lack, fetched};
use serde_json::{Value, json};

use crate::support::templates::Templates;
use crate::support::{Rendered, documents, run};

pub(super) type Files = BTreeMap<String, String>;

pub(super) fn files(rendered: &Rendered) -> Files {
    rendered.repository.files.iter().map(|(path, file)| (path.clone(), file.text.clone())).collect()
}

/// An object that Argo CD applies, or that an ApplicationSet makes.
#[derive(Clone)]
pub(super) struct Placed {
    pub(super) object: Value,
    pub(super) file: String,
    pub(super) cluster: String,
    pub(super) namespace: String,
    /// From the root down to its own Application.
    pub(super) route: Vec<Stage>,
}

/// One wave of one Application.
#[derive(Clone, Debug)]
pub(super) struct Stage {
    application: String,
    wave: i64,
    /// Whether the stage above this one waits for this Application.
    awaited: bool,
}

impl Placed {
    /// Whether it is sure to be applied no later than `other`: with it, or in a wave that is over.
    pub(super) fn precedes(&self, other: &Self) -> bool {
        let pairs = self.route.iter().zip(&other.route).enumerate();
        let shared = pairs.take_while(|(_, (own, their))| own.application == their.application);
        shared.last().is_some_and(|(depth, (own, their))| {
            let below = &self.route[depth + 1..];
            (own.wave < their.wave && below.iter().all(|stage| stage.awaited))
                || (own.wave == their.wave && below.is_empty() && other.route.len() == depth + 1)
        })
    }

    pub(super) fn is(&self, kind: &str, name: &str) -> bool {
        self.object["kind"] == kind && self.object["metadata"]["name"] == name
    }
}

pub(super) struct Argo {
    templates: Templates,
    kubectl: PathBuf,
}

#[derive(Default)]
pub(super) struct Rollout {
    pub(super) objects: Vec<Placed>,
    /// Paths and values files that are not there.
    pub(super) faults: Vec<String>,
}

impl Rollout {
    pub(super) fn applications(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().map(|placed| &placed.object).filter(|it| is_argo(it, "Application"))
    }
}

impl Argo {
    pub(super) fn new() -> Result<Self, Lack> {
        Ok(Self { templates: Templates::new()?, kubectl: fetched("kubectl")? })
    }

    /// Each run starts helm, and the tests repeat most of each other's.
    pub(super) fn run(&self, template: &str, data: &Value) -> String {
        type Output = Arc<OnceLock<String>>;
        static KNOWN: Mutex<BTreeMap<[String; 2], Output>> = Mutex::new(BTreeMap::new());
        let key = [template.to_owned(), data.to_string()];
        let output = KNOWN.lock().expect("no holder panics").entry(key).or_default().clone();
        let run = || self.templates.run(template, data).unwrap_or_else(|fault| panic!("{fault}"));
        output.get_or_init(run).clone()
    }

    /// `clusters` are those that have, or will have, a cluster Secret.
    pub(super) fn roll_out(&self, files: &Files, clusters: &[&str]) -> Rollout {
        let mut walk = Walk { argo: self, files, clusters, rollout: Rollout::default() };
        // Without Argo CD, `up` applies Harvester's folder by the same waves.
        let alone = json!({ "metadata": { "name": "up" }, "spec": {
            "source": { "path": "clusters/harvester", "directory": { "recurse": true } },
            "destination": { "name": "harvester", "namespace": "default" },
        }});
        let root = files.get("argocd/root.yaml").map_or(alone, |root| documents(root).remove(0));
        walk.application(&root, &[], true);
        walk.rollout
    }
}

struct Walk<'a> {
    argo: &'a Argo,
    files: &'a Files,
    clusters: &'a [&'a str],
    rollout: Rollout,
}

impl Walk<'_> {
    fn application(&mut self, application: &Value, above: &[Stage], awaited: bool) {
        let (name, spec) = (text(&application["metadata"]["name"]), &application["spec"]);
        let sources = spec["sources"].as_array().cloned().unwrap_or(vec![spec["source"].clone()]);
        let objects: Vec<_> =
            sources.iter().flat_map(|it| self.source(name, it, &sources)).collect();
        let options = items(&spec["syncPolicy"]["syncOptions"]);
        let namespace = options.contains(&"CreateNamespace=true".into()).then(|| {
            let first = json!({ "argocd.argoproj.io/sync-wave": i64::MIN.to_string() });
            let metadata =
                json!({ "name": spec["destination"]["namespace"], "annotations": first });
            (String::new(), json!({ "kind": "Namespace", "metadata": metadata }))
        });
        for (file, object) in objects.into_iter().chain(namespace) {
            let annotations = &object["metadata"]["annotations"];
            let wave = text(&annotations["argocd.argoproj.io/sync-wave"]).parse().unwrap_or(0);
            let route = [above, &[Stage { application: name.to_owned(), wave, awaited }]].concat();
            let placed = Placed {
                cluster: text(&spec["destination"]["name"]).to_owned(),
                namespace: text(&spec["destination"]["namespace"]).to_owned(),
                object: object.clone(),
                file,
                route,
            };
            if is_argo(&object, "ApplicationSet") {
                for child in self.generate(&object["spec"]) {
                    self.application(&child, &placed.route, false);
                    self.rollout.objects.push(Placed { object: child, ..placed.clone() });
                }
            } else if is_argo(&object, "Application") && !placed.is("Application", name) {
                let awaited = annotations["argocd.argoproj.io/ignore-healthcheck"] != "true";
                self.application(&object, &placed.route, awaited);
            }
            self.rollout.objects.push(placed);
        }
    }

    /// A chart stands as one object of kind `Chart`.
    fn source(&mut self, name: &str, source: &Value, all: &[Value]) -> Vec<(String, Value)> {
        if source["chart"].is_string() {
            let paths = items(&source["helm"]["valueFiles"]).iter().map(text);
            let charts = paths.filter_map(|file| {
                let (reference, path) = file.strip_prefix('$').and_then(|it| it.split_once('/'))?;
                let values = self.files.get(path).filter(|_| all.iter().any(|it| it["ref"] == reference));
                self.rollout.faults.extend(values.is_none().then(|| format!("{name}: no values file {file}")));
                let chart = json!({ "kind": "Chart", "metadata": { "name": source["chart"] }, "values": documents(values?)[0] });
                Some((path.to_owned(), chart))
            });
            return charts.collect();
        }
        let Some(folder) = source["path"].as_str() else { return Vec::new() };
        let inside = self.files.iter().filter_map(|(path, content)| {
            Some((path, path.strip_prefix(folder)?.strip_prefix('/')?, content))
        });
        let inside: Vec<_> = inside.collect();
        self.rollout
            .faults
            .extend(inside.is_empty().then(|| format!("{name}: no folder {folder}")));
        if source["kustomize"].is_object() {
            let scratch = tempfile::tempdir().expect("a temporary folder");
            for (_, file, content) in inside {
                let mut document = documents(content).remove(0);
                if document["kind"] == "Kustomization" {
                    for (key, value) in source["kustomize"].as_object().into_iter().flatten() {
                        document[key] = value.clone();
                    }
                }
                std::fs::write(scratch.path().join(file), document.to_string())
                    .expect("it is written");
            }
            let built =
                run(Command::new(&self.argo.kubectl).arg("kustomize").arg(scratch.path()), "");
            let built = documents(&built.expect("kustomize builds it"));
            return built.into_iter().map(|object| (folder.to_owned(), object)).collect();
        }
        let options = &source["directory"];
        let chosen = inside.into_iter().filter(|(_, file, _)| {
            (options["recurse"] == true || !file.contains('/'))
                && matches("*.yaml", file)
                && !matches(text(&options["exclude"]), file)
        });
        let objects = chosen.flat_map(|(path, _, content)| {
            documents(content).into_iter().map(|it| (path.clone(), it))
        });
        objects.collect()
    }

    fn generate(&self, set: &Value) -> Vec<Value> {
        let all = items(&set["generators"]).iter().flat_map(|it| self.parameters(it));
        let applications = all.map(|parameters| {
            let mut application = self.fill(&set["template"], &parameters);
            application["apiVersion"] = "argoproj.io/v1alpha1".into();
            application["kind"] = "Application".into();
            application["metadata"]["namespace"] = "argocd".into();
            application
        });
        applications.collect()
    }

    fn parameters(&self, generator: &Value) -> Vec<Value> {
        if let [clusters, git] = items(&generator["matrix"]["generators"]) {
            let wanted = &clusters["clusters"]["selector"]["matchLabels"][CLUSTER_LABEL];
            let Some(name) = self.clusters.iter().find(|name| wanted == **name) else {
                return Vec::new();
            };
            let found = self.parameters(&self.fill(git, &json!({ "name": name })));
            return found.iter().map(|it| json!({ "name": name, "path": it["path"] })).collect();
        }
        let folders =
            self.files.keys().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
        let listed = |folder: &str, excluded: bool| {
            items(&generator["git"]["directories"]).iter().any(|entry| {
                let pattern = text(&entry["path"]);
                (entry["exclude"] == true) == excluded
                    && pattern.split('/').count() == folder.split('/').count()
                    && matches(pattern, folder)
            })
        };
        let found: BTreeSet<_> =
            folders.filter(|it| listed(it, false) && !listed(it, true)).collect();
        let parameters = found.into_iter().map(|folder| {
            let base = folder.rsplit('/').next().unwrap_or_default();
            let normal = base.to_lowercase().replace(|it: char| !it.is_ascii_alphanumeric() && it != '.', "-");
            json!({ "path": { "path": folder, "basename": base, "basenameNormalized": normal.trim_matches(['-', '.']) } })
        });
        parameters.collect()
    }

    /// Argo CD runs each string as a template of its own, so no result can change the structure.
    fn fill(&self, template: &Value, parameters: &Value) -> Value {
        const BETWEEN: &str = "\n~~~\n";
        let mut filled = template.clone();
        let strings = strings(&mut filled);
        let joined = strings.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(BETWEEN);
        let output = self.argo.run(&joined, parameters);
        for (string, result) in strings.into_iter().zip(output.split(BETWEEN)) {
            result.clone_into(string);
        }
        filled
    }
}

fn strings(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::Object(fields) => fields.values_mut().flat_map(strings).collect(),
        Value::Array(items) => items.iter_mut().flat_map(strings).collect(),
        Value::String(text) => vec![text],
        _ => Vec::new(),
    }
}

/// A glob with at most one `*`.
fn matches(pattern: &str, path: &str) -> bool {
    pattern
        .split_once('*')
        .map_or(pattern == path, |(start, end)| path.starts_with(start) && path.ends_with(end))
}

pub(super) fn is_argo(object: &Value, kind: &str) -> bool {
    object["apiVersion"] == "argoproj.io/v1alpha1" && object["kind"] == kind
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
