//! Sorts a file's documents into those that are checked and those that are passed over.

use std::path::{Component, Path, PathBuf};

use seedbed_source::{Diagnostic, Node, Rule, Severity, Sources};

use crate::fields;
use crate::object::{Kind, MANIFESTS, Object};
use crate::value::Value;

pub(crate) const CLAIM_TEMPLATES: &str = "harvesterhci.io/volumeClaimTemplates";

pub(crate) const RULES: [&Rule; 2] = [&UNSERVED_KIND, &WRAPPED_INSTALL_CONFIG];

#[derive(Debug, Default)]
pub(crate) struct File {
    pub path: PathBuf,
    pub objects: Vec<Object>,
    /// The files that a Kustomization here names as patches.
    pub patches: Vec<PathBuf>,
    pub passed_over: usize,
    pub diagnostics: Vec<Diagnostic>,
}

impl File {
    pub(crate) fn load(sources: &mut Sources, path: &str, text: &str) -> Self {
        let mut file = Self { path: normalize(Path::new(path)), ..Self::default() };
        let mut faults = Vec::new();
        let documents = sources.load(path, text, &mut faults);
        let broken = faults.iter().chain(documents.as_ref().err());
        let mut broken = broken.filter(|fault| fault.rule == "yaml-syntax");
        if broken.next().is_some_and(|fault| is_template(text, sources.locate(fault.span).line)) {
            file.passed_over = 1;
            return file;
        }
        match documents {
            Ok(documents) => documents.iter().for_each(|document| file.sort(document)),
            Err(fault) => file.diagnostics.push(fault),
        }
        if !file.objects.is_empty() {
            file.diagnostics.append(&mut faults);
        }
        file
    }

    fn sort(&mut self, node: &Node) {
        let document = Value::of(node);
        let (kind, api_version) = (document.key("kind"), document.key("apiVersion"));
        if kind.text().is_some_and(|kind| kind.ends_with("List")) && document.key("items").exists()
        {
            document.key("items").items().filter_map(Value::node).for_each(|item| self.sort(item));
        } else if document.key("sops").exists() {
            // Its values are ciphertext.
            self.passed_over += 1;
        } else if let Some(kind) = self.manifest_kind(api_version, kind) {
            self.add_manifest(Object::new(kind, node.clone()));
        } else if !kind.exists() && is_install_config(document) {
            self.objects.push(Object::new(Kind::InstallConfig, fields::install_config(node)));
        } else if !kind.exists() && is_install_config(document.key("harvester")) {
            self.diagnostics.extend(wrapped_install_config(document.key("harvester")));
        } else {
            self.note_patches(document);
            self.passed_over += 1;
        }
    }

    fn add_manifest(&mut self, object: Object) {
        let templates = fields::json(object.annotation(CLAIM_TEMPLATES), "ClaimTemplates");
        let templates = templates.filter(|_| object.kind == Kind::Vm);
        self.objects.extend(templates.iter().flat_map(Node::items).map(|claim| Object {
            kind: Kind::Claim,
            node: claim.clone(),
            namespace: object.namespace.clone(),
            embedded: true,
        }));
        self.objects.push(object);
    }

    /// Which of our kinds this is. One that is nearly ours is reported here.
    fn manifest_kind(&mut self, api_version: Value<'_>, kind: Value<'_>) -> Option<Kind> {
        let (version, name) = (api_version.text()?, kind.text()?);
        // KubeVirt still serves its old version, with the same fields.
        let version = if version == "kubevirt.io/v1alpha3" { "kubevirt.io/v1" } else { version };
        if let Some(row) = MANIFESTS.iter().find(|row| (row.1, row.2) == (version, name)) {
            return Some(row.0);
        }
        self.diagnostics.extend(unserved_kind(api_version, kind));
        None
    }

    fn note_patches(&mut self, document: Value<'_>) {
        let named = document.key("patches").items().map(|patch| patch.key("path"));
        let paths = named.chain(document.key("patchesStrategicMerge").items());
        let paths = paths.filter_map(Value::text).map(|path| self.path.join("..").join(path));
        self.patches.extend(paths.map(|path| normalize(&path)));
    }
}

/// Whether markup explains why a file is not YAML: it starts a line, or is on the broken one.
fn is_template(text: &str, broken_line: usize) -> bool {
    (1..).zip(text.lines()).any(|(number, line)| {
        ["{{", "{%"].iter().any(|mark| line.trim_start().starts_with(mark))
            || number == broken_line && ["{{", "{%", "${"].iter().any(|mark| line.contains(mark))
    })
}

fn is_install_config(document: Value<'_>) -> bool {
    let has = |parent: Value<'_>, keys: &[&str]| {
        let folded = |key: &str| key.replace('_', "").to_lowercase();
        parent.entries().any(|(key, _)| keys.contains(&folded(&key).as_str()))
    };
    let install = document.key("install");
    has(document, &["schemeversion"])
        || has(install, &["managementinterface", "isourl", "vipmode"])
        || matches!(install.key("mode").text(), Some("create" | "join"))
        || has(document.key("os"), &["sshauthorizedkeys", "dnsnameservers", "persistentstatepaths"])
}

/// Drops `.` and `..`, so that two spellings of a path compare equal.
fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => _ = normal.pop(),
            _ => normal.push(component),
        }
    }
    normal
}

const UNSERVED_KIND: Rule = Rule {
    name: "unserved-kind",
    severity: Severity::Error,
    explanation: "Finds an `apiVersion` or `kind` that is a slip for one of Harvester's.\n\n\
        The API server has no such resource, so nothing is created.",
    bad: "\
apiVersion: settings.harvesterhci.io/v1beta1
kind: Setting
metadata: {name: log-level}
value: debug
",
    good: "\
apiVersion: harvesterhci.io/v1beta1
kind: Setting
metadata: {name: log-level}
value: debug
",
};

fn unserved_kind(api_version: Value<'_>, kind: Value<'_>) -> Option<Diagnostic> {
    /// Real resources that look like slips.
    const OTHERS: [(&str, &str); 2] = [
        ("network.harvesterhci.io/v1alpha1", "IPPool"),
        ("loadbalancer.harvesterhci.io/v1alpha1", "LoadBalancer"),
    ];
    let (version, name) = (api_version.text()?, kind.text()?);
    if OTHERS.contains(&(version, name)) {
        return None;
    }
    let group = |version: &str| version.split('/').next().unwrap_or_default().to_owned();
    let near = |one: &str, other: &str| {
        one.len().abs_diff(other.len()) <= 1
            && strsim::osa_distance(&one.to_lowercase(), &other.to_lowercase()) <= 1
    };
    let harvesters =
        group(version).ends_with("harvesterhci.io") || group(version) == "harvester.io";
    let (_, served, meant) = MANIFESTS
        .iter()
        .filter(|(kind, ..)| !kind.is_built_in() && *kind != Kind::LonghornNode)
        .find(|row| near(name, row.2) && (harvesters || near(&group(version), &group(row.1))))?;
    let span = if name == *meant { api_version.span } else { kind.span };
    Some(
        UNSERVED_KIND
            .at(span, format!("Harvester has no kind `{name}` in `{version}`"))
            .note("kubectl stops with \"no matches for kind\"")
            .help(format!("write `apiVersion: {served}` and `kind: {meant}`")),
    )
}

const WRAPPED_INSTALL_CONFIG: Rule = Rule {
    name: "wrapped-install-config",
    severity: Severity::Error,
    explanation: "Finds an install config that is nested under a `harvester` key.\n\n\
        That prefix belongs to kernel arguments. In a file the installer ignores the key and \
        all that is under it, and a file in `/oem` of a running system installs nothing.",
    bad: "\
harvester:
  scheme_version: 1
  os: {hostname: node-1}
",
    good: "\
scheme_version: 1
os: {hostname: node-1}
",
};

fn wrapped_install_config(wrapper: Value<'_>) -> Vec<Diagnostic> {
    let finding = WRAPPED_INSTALL_CONFIG
        .at(wrapper.span, "the installer does not read a `harvester` key")
        .note("all that is under it is ignored, and nothing is installed")
        .help(
            "put `scheme_version: 1`, `token`, `os` and `install` at the top level, and name the \
             file with the kernel argument `harvester.install.config_url`",
        );
    let urls = [wrapper.key("server_url"), wrapper.get("install.server_url")];
    let urls = urls.into_iter().filter_map(crate::rules::server_url_fault);
    std::iter::once(finding).chain(urls).collect()
}
