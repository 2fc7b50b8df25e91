//! The rules that the field tables enforce.

use seedbed_source::{Rule, Severity};

use crate::rules::{image, install_config, network, setting, vlan_config, vm};

pub(crate) const RULES: [&Rule; 9] = [
    &UNKNOWN_FIELD,
    &MISSPELT_FIELD,
    &IGNORED_FIELD,
    &MISSING_FIELD,
    &EMPTY_FIELD,
    &WRONG_TYPE,
    &INVALID_FIELD,
    &CONFLICTING_FIELDS,
    &INVALID_JSON,
];

pub(super) const UNKNOWN_FIELD: Rule = Rule {
    name: "unknown-field",
    severity: Severity::Error,
    explanation: "Finds a field that a manifest's kind does not have, at any depth.\n\n\
        kubectl refuses the object. Tools that do not ask for strict validation apply it \
        without the field.",
    bad: vlan_config!("a", "data", "{nics: [eno2], linkAttributes: {txQueueLen: 1000}}"),
    good: vlan_config!("a", "data", "{nics: [eno2], linkAttributes: {txQLen: 1000}}"),
};

pub(super) const MISSPELT_FIELD: Rule = Rule {
    name: "misspelt-field",
    severity: Severity::Error,
    explanation: "Finds a key of an install config that is a slip for a real one.\n\n\
        The installer ignores it without a word, so the node is installed without the setting.",
    bad: install_config!("  data_dsik: /dev/disk/by-id/wwn-0x2\n"),
    good: install_config!("  data_disk: /dev/disk/by-id/wwn-0x2\n"),
};

pub(super) const IGNORED_FIELD: Rule = Rule {
    name: "ignored-field",
    severity: Severity::Warning,
    explanation: "Finds a key that is accepted and has no effect.\n\n\
        The installer, and the readers of JSON inside settings and networks, drop keys that \
        they do not know.",
    bad: setting!("http-proxy", r#"{"http_proxy": "http://proxy:3128", "noProxy": "10.0.0.0/8"}"#),
    good: setting!("http-proxy", r#"{"httpProxy": "http://proxy:3128", "noProxy": "10.0.0.0/8"}"#),
};

pub(super) const MISSING_FIELD: Rule = Rule {
    name: "missing-field",
    severity: Severity::Error,
    explanation: "Finds a field that is required and is absent or empty.\n\n\
        The API server or an admission webhook refuses the object.",
    bad: image!("  sourceType: upload\n"),
    good: image!("  sourceType: upload\n  displayName: debian\n"),
};

pub(super) const EMPTY_FIELD: Rule = Rule {
    name: "empty-field",
    severity: Severity::Warning,
    explanation: "Finds a field with nothing after its colon.\n\n\
        Server-side apply refuses the null. `kubectl create` drops the field, so `rng:` does \
        not mean `rng: {}`.",
    bad: vm!(devices: "          rng:\n"),
    good: vm!(devices: "          rng: {}\n"),
};

pub(super) const WRONG_TYPE: Rule = Rule {
    name: "wrong-type",
    severity: Severity::Error,
    explanation: "Finds a value of the wrong type, as kubectl or the installer reads it.\n\n\
        kubectl reads YAML 1.1: without quotes `no`, `on` and `y` are booleans, and `1.10` and \
        `0755` are numbers. The API server converts nothing, and refuses the object.",
    bad: image!("  sourceType: upload\n  displayName: 24.04\n"),
    good: image!("  sourceType: upload\n  displayName: \"24.04\"\n"),
};

pub(super) const INVALID_FIELD: Rule = Rule {
    name: "invalid-field",
    severity: Severity::Error,
    explanation: "Finds a value outside its field's choices, range or form.\n\n\
        The API server, an admission webhook or the installer refuses it.",
    bad: setting!("overcommit-config", r#"{"cpu": 400, "memory": 80, "storage": 100}"#),
    good: setting!("overcommit-config", r#"{"cpu": 400, "memory": 100, "storage": 100}"#),
};

pub(super) const CONFLICTING_FIELDS: Rule = Rule {
    name: "conflicting-fields",
    severity: Severity::Error,
    explanation: "Finds two fields of which only one may be given.\n\n\
        KubeVirt's admission webhook refuses the VM.",
    bad: vm!(domain: "        firmware: {bootloader: {bios: {}, efi: {secureBoot: false}}}\n"),
    good: vm!(domain: "        firmware: {bootloader: {efi: {secureBoot: false}}}\n"),
};

pub(super) const INVALID_JSON: Rule = Rule {
    name: "invalid-json",
    severity: Severity::Error,
    explanation: "Finds a network's config, a setting or an annotation that must be JSON and is \
        not.\n\n\
        Harvester's admission webhook refuses the object.",
    bad: network!(r#"{"type": "bridge", "bridge": "mgmt-br", "vlan": 20,}"#),
    good: network!(r#"{"type": "bridge", "bridge": "mgmt-br", "vlan": 20}"#),
};
