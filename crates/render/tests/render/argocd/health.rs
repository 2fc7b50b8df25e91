//! The health checks, as they are rendered, run by a real Lua 5.1.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;

use seedbed_testkit::{Lack, need, program};
use serde_json::{Value, json};

use super::rollout::text;
use crate::support::{Rendered, documents, example, run};

/// What Argo CD leaves a script: no string library, and only the clock of `os`. It is noon.
const SANDBOX: &str = "
    local write, date = io.write, os.date
    getmetatable('').__index = nil
    string, math, io, debug = nil
    os = { date = date, time = function() return 1767268800 end }
    local verdict = assert(loadstring(script))()
    write(verdict.status, ': ', verdict.message or '')";
const LATELY: &str = "2026-01-01T11:31:00Z";
const LONG_AGO: &str = "2026-01-01T11:29:00Z";

struct Checks {
    lua: PathBuf,
    settings: Value,
}

impl Checks {
    fn new() -> Result<Self, Lack> {
        let values =
            Rendered::built(&example("homelab")).documents("infrastructure/charts/argocd.yaml");
        Ok(Self { lua: program("lua5.1")?, settings: values[0]["configs"]["cm"].clone() })
    }

    /// `key` is `group_Kind`, or a wildcard.
    #[track_caller]
    fn expect(&self, key: &str, mut object: Value, wanted: &str) {
        let wildcards = documents(text(&self.settings["resource.customizations"])).remove(0);
        let own = self.settings.get(format!("resource.customizations.health.{key}"));
        let script = own.unwrap_or(&wildcards[key]["health.lua"]);
        for part in ["metadata", "spec"] {
            if object[part].is_null() {
                object[part] = json!({});
            }
        }
        let program =
            format!("obj = {}\nscript = {}\n{SANDBOX}", literal(&object), literal(script));
        let verdict = run(Command::new(&self.lua).arg("-"), &program).expect("the script runs");
        assert!(verdict.starts_with(wanted), "{verdict}, not {wanted}, for {object}");
    }
}

fn literal(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".to_owned(),
        Value::String(text) => {
            let escaped = text.bytes().fold(String::new(), |mut all, byte| {
                let _ = write!(all, "\\{byte:03}");
                all
            });
            format!("'{escaped}'")
        }
        Value::Array(items) => table(items.iter().map(literal).collect()),
        Value::Object(fields) => table(
            fields
                .iter()
                .map(|(key, it)| format!("[{}]={}", literal(&json!(key)), literal(it)))
                .collect(),
        ),
        other => other.to_string(),
    }
}

fn with(conditions: &[(&str, &str, &str)]) -> Value {
    let conditions = conditions.iter().map(|(kind, status, since)| {
        json!({ "type": kind, "status": status, "message": "why", "lastTransitionTime": since, "lastUpdateTime": since })
    });
    json!({ "status": { "conditions": conditions.collect::<Vec<_>>() } })
}

#[test]
fn a_wave_waits_for_an_application_until_all_of_it_is_applied_and_healthy() {
    let checks = need!(Checks::new());
    let expect = |object, wanted| checks.expect("argoproj.io_Application", object, wanted);
    let application = |sync: &str, health: &str, resource: Value| {
        let health = json!({ "status": health, "lastTransitionTime": LATELY });
        json!({ "status": { "sync": { "status": sync }, "health": health, "resources": [resource] } })
    };
    let synced = |health| application("Synced", health, json!({ "status": "Synced" }));
    expect(json!({}), "Progressing");
    expect(synced("Healthy"), "Healthy");
    expect(synced("Degraded"), "Degraded");
    expect(synced("Missing"), "Progressing");
    expect(application("Unknown", "Healthy", json!({})), "Progressing");

    let mut half = application(
        "OutOfSync",
        "Healthy",
        json!({ "kind": "Job", "name": "a", "status": "OutOfSync" }),
    );
    expect(half.clone(), "Progressing: Job a is not synced");
    half["status"]["operationState"] = json!({ "phase": "Running", "startedAt": LONG_AGO });
    expect(half.clone(), "Degraded: Job a");
    half["status"]["resources"][0]["requiresPruning"] = true.into();
    expect(half, "Healthy");

    let mut upgraded = synced("Healthy");
    upgraded["status"]["sync"]["comparedTo"] =
        json!({ "sources": [{ "targetRevision": "1.0.0" }] });
    for (version, wanted) in [("1.0.0", "Healthy"), ("2.0.0", "Progressing")] {
        upgraded["spec"] = json!({ "sources": [{ "targetRevision": version }] });
        expect(upgraded.clone(), wanted);
    }
}

#[test]
fn harvester_and_the_root_hold_up_nothing_however_broken_they_are() {
    let checks = need!(Checks::new());
    let rendered = Rendered::built(&example("homelab"));
    let files = [
        ("applications/harvester", "Healthy"),
        ("root", "Healthy"),
        ("applications/crossplane", "Degraded: why"),
    ];
    for (file, wanted) in files {
        let mut application = rendered.documents(&format!("argocd/{file}.yaml")).remove(0);
        application["status"] = with(&[("InvalidSpecError", "", LATELY)])["status"].clone();
        checks.expect("argoproj.io_Application", application, wanted);
    }
}

#[test]
fn a_wave_waits_for_every_condition_and_gives_a_new_commit_its_turn() {
    let checks = need!(Checks::new());
    let kinds: [(&str, &[&str]); 5] = [
        ("*.seedbed.dev/*", &["Synced", "Ready"]),
        ("pkg.crossplane.io_Provider", &["Installed", "Healthy"]),
        ("pkg.crossplane.io_Function", &["Installed", "Healthy"]),
        ("apiextensions.crossplane.io_CompositeResourceDefinition", &["Established"]),
        ("operator.cluster.x-k8s.io/*", &["Ready"]),
    ];
    for (key, names) in kinds {
        let all_true: Vec<_> = names.iter().map(|name| (*name, "True", LONG_AGO)).collect();
        checks.expect(key, json!({}), "Progressing");
        checks.expect(key, with(&all_true), "Healthy");
        checks.expect(key, with(&all_true[1..]), "Progressing");
        for (place, name) in names.iter().enumerate() {
            for (since, wanted) in [(LATELY, "Progressing: why"), (LONG_AGO, "Degraded: why")] {
                let mut conditions = all_true.clone();
                conditions[place] = (name, "False", since);
                checks.expect(key, with(&conditions), wanted);
            }
        }
        let mut changed = with(&all_true);
        changed["metadata"]["generation"] = 2.into();
        changed["status"]["conditions"][0]["observedGeneration"] = 1.into();
        checks.expect(key, changed, "Progressing");
    }
}

#[test]
fn harvesters_waves_wait_for_what_can_finish_and_for_nothing_else() {
    let checks = need!(Checks::new());
    let expect = |key, mut object: Value, (pointer, value): (&str, Value), wanted| {
        *pointer.split('.').fold(&mut object, |parent, key| &mut parent[key]) = value;
        checks.expect(key, object, wanted);
    };
    let (setting, set) = ("harvesterhci.io_Setting", || ("value", json!("{}")));
    let named = |name| json!({ "metadata": { "name": name } });
    expect(setting, named("storage-network"), set(), "Progressing");
    expect(setting, named("overcommit-config"), set(), "Healthy");
    expect(setting, with(&[("configured", "False", LATELY)]), set(), "Progressing: why");
    expect(setting, with(&[("configured", "False", LATELY)]), ("value", json!("")), "Healthy");
    expect(setting, with(&[("configured", "True", LATELY)]), set(), "Healthy");

    let (addon, enabled) = ("harvesterhci.io_Addon", |on| ("spec.enabled", json!(on)));
    expect(addon, json!({}), enabled(true), "Progressing");
    expect(addon, json!({}), enabled(false), "Healthy");
    expect(
        addon,
        json!({ "status": { "status": "AddonDeploySuccessful" } }),
        enabled(true),
        "Healthy",
    );
    expect(addon, with(&[("OperationFailed", "True", LATELY)]), enabled(true), "Degraded: why");

    let claim = "devices.harvesterhci.io_PCIDeviceClaim";
    checks.expect(claim, json!({}), "Progressing");
    expect(claim, json!({}), ("status.passthroughEnabled", json!(true)), "Healthy");

    let (vm, strategy) = ("kubevirt.io_VirtualMachine", |it| ("spec.runStrategy", json!(it)));
    expect(vm, with(&[("Ready", "False", LONG_AGO)]), strategy("Halted"), "Healthy");
    expect(vm, json!({}), strategy("RerunOnFailure"), "Progressing");
    expect(vm, with(&[("Ready", "False", LONG_AGO)]), strategy("RerunOnFailure"), "Degraded");
    expect(vm, with(&[("Ready", "True", LATELY)]), strategy("RerunOnFailure"), "Healthy");
}
