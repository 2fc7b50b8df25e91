//! What the lab file hands to other programs as it is: extensions, patches, chart values and
//! cloud-config. Only the outside of each is judged.

use seedbed_model::{Chart, Free, GuestOs, Lab, Platform, Service};
use seedbed_source::Severity::{Error, Warning};
use seedbed_source::{Rule, closest};

use super::{Check, Findings};
use crate::survey::Survey;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[INVALID_EXTENSION], find: extensions },
    Check { rules: &[INVALID_PATCH], find: patches },
    Check { rules: &[UNUSED_CHART], find: charts },
    Check { rules: &[IGNORED_CLOUD_INIT, REPLACED_CLOUD_INIT_LIST], find: cloud_init },
];

const INVALID_EXTENSION: Rule = Rule {
    name: "invalid-extension",
    severity: Error,
    explanation: "A Talos extension is not written as `owner/name`.

The Image Factory finds it by exactly that, with no registry and no version, and otherwise builds no
image to boot.",
    bad: "platform:
  extensions: [ghcr.io/siderolabs/iscsi-tools:v0.2.0]",
    good: "platform:
  extensions: [siderolabs/iscsi-tools]",
};

fn extensions(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let is_word = |word: &str| {
        let fits = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
        !word.is_empty() && word.bytes().all(fits)
    };
    for extension in lab.platform.iter().flat_map(|platform| &platform.extensions) {
        if extension.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name)) {
            continue;
        }
        let last = extension.rsplit('/').next().and_then(|last| last.split([':', '@']).next());
        let help = match last.map(str::to_ascii_lowercase).filter(|name| is_word(name)) {
            Some(name) => format!("use `siderolabs/{name}`"),
            None => "copy its name from the Image Factory, one to each entry".to_owned(),
        };
        let finding = INVALID_EXTENSION.at(extension.span, "this is not an extension's name");
        found.add(finding.note("the Image Factory would build no image").help(help));
    }
}

const INVALID_PATCH: Rule = Rule {
    name: "invalid-patch",
    severity: Error,
    explanation: "A Talos patch is neither part of the main config nor a document of its own.

The first kind starts at `machine` or `cluster`, and the second has `apiVersion` and `kind`. Talos takes
no JSON patch for a config of several documents. What lies deeper is left to talosctl.",
    bad: "platform:
  patches:
    - sysctls: { vm.swappiness: '10' }",
    good: "platform:
  patches:
    - machine: { sysctls: { vm.swappiness: '10' } }",
};

fn patches(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(platform) = &lab.platform else { return };
    let of_nodes = platform.nodes.iter().flat_map(|node| &node.patches);
    for patch in platform.patches.iter().chain(of_nodes) {
        if let Some((message, help)) = patch_fault(patch) {
            let finding = INVALID_PATCH.at(patch.span, message);
            found.add(finding.note("talosctl would make no config from it").help(help));
        }
    }
}

fn patch_fault(Free(patch): &Free) -> Option<(String, String)> {
    /// The fields of `Config` in Talos's `pkg/machinery/config/types/v1alpha1`.
    const MAIN: [&str; 5] = ["machine", "cluster", "version", "debug", "persist"];
    let has = |key| patch.contains_key(key);
    let (message, help) = match (has("apiVersion"), has("kind")) {
        (true, true) => return None,
        (false, true) => ("this document has no `apiVersion`", "add `apiVersion: v1alpha1`"),
        (true, false) => ("this patch has an `apiVersion` and no `kind`", "give both or neither"),
        _ if has("op") => ("this is a JSON patch", "write the result, as in `machine: { ... }`"),
        _ => {
            let key = patch.keys().find(|key| !MAIN.contains(&key.as_str()))?;
            let help = closest(key, MAIN).map_or_else(
                || "put it under `machine` or `cluster`".to_owned(),
                |meant| format!("did you mean `{meant}`?"),
            );
            return Some((format!("a Talos config has no `{key}` at its top"), help));
        }
    };
    Some((message.to_owned(), help.to_owned()))
}

const UNUSED_CHART: Rule = Rule {
    name: "unused-chart",
    severity: Warning,
    explanation: "`charts` changes a chart that the lab does not install.

An entry there installs nothing. Each chart comes with a service or another key.",
    bad: "platform:
  charts:
    loki: { version: 18.12.0 }",
    good: "platform:
  services: [observability]
  charts:
    loki: { version: 18.12.0 }",
};

fn charts(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(platform) = &lab.platform else { return };
    for (chart, changes) in &platform.charts {
        if let Some(cause) = missing_cause(lab, platform, *chart) {
            found.add(
                UNUSED_CHART
                    .at(changes.span, format!("the lab does not install `{chart}`"))
                    .note("these changes have no effect")
                    .help(format!("remove them, or add {cause}")),
            );
        }
    }
}

/// What would bring a chart, if the lab lacks it.
fn missing_cause(lab: &Lab, platform: &Platform, chart: Chart) -> Option<String> {
    let service = |service| (platform.runs(service), format!("`{service}` to `services`"));
    let (balanced, published) = (platform.load_balancer.is_some(), platform.external_dns.is_some());
    let mesh = platform.runs(Service::Istio) || lab.tenants.iter().any(|tenant| *tenant.mesh);
    let (installed, cause) = match chart {
        Chart::ArgoCd | Chart::Cilium => return None,
        Chart::Alloy | Chart::KubePrometheusStack | Chart::Loki => service(Service::Observability),
        Chart::OpenBao | Chart::VaultSecretsOperator => service(Service::OpenBao),
        Chart::Zitadel => service(Service::Zitadel),
        Chart::Tinkerbell if lab.boot.seed.is_some() => return None,
        Chart::Tinkerbell => service(Service::Tinkerbell),
        Chart::IstioBase | Chart::Istiod if balanced => return None,
        Chart::IstioBase | Chart::Istiod | Chart::IstioCni | Chart::Ztunnel => {
            (mesh, service(Service::Istio).1)
        }
        Chart::ExternalDns => (published, "`externalDns`".to_owned()),
        Chart::ClusterApiOperator => (!lab.tenants.is_empty(), "a tenant".to_owned()),
        Chart::CertManager
        | Chart::CloudNativePg
        | Chart::Crossplane
        | Chart::LocalPathProvisioner => {
            let bare = platform.services.is_empty() && lab.tenants.is_empty();
            let any = !bare || balanced || published || lab.backup.is_some();
            (any, "a service, a tenant or `backup`".to_owned())
        }
    };
    (!installed).then_some(cause)
}

const IGNORED_CLOUD_INIT: Rule = Rule {
    name: "ignored-cloud-init",
    severity: Warning,
    explanation: "A Windows VM has `cloudInit`.

Only Linux guests are given a cloud-init disk.",
    bad: "harvester:
  vms:
    web: { os: windows, cloudInit: { timezone: UTC } }",
    good: "harvester:
  vms:
    web: { os: linux, cloudInit: { timezone: UTC } }",
};

const REPLACED_CLOUD_INIT_LIST: Rule = Rule {
    name: "replaced-cloud-init-list",
    severity: Warning,
    explanation: "`cloudInit` gives one value where Seedbed has a list.

A list would extend Seedbed's, and anything else replaces it. The VM then lacks the lab's SSH keys, or
the guest agent from which Harvester learns its address. `null` says that this is meant.",
    bad: "harvester:
  vms:
    web:
      cloudInit: { packages: nginx }",
    good: "harvester:
  vms:
    web:
      cloudInit: { packages: [nginx] }",
};

fn cloud_init(survey: &Survey, found: &mut Findings) {
    const LISTS: [(&str, &str); 3] = [
        ("ssh_authorized_keys", "the lab's SSH keys would not be installed"),
        ("packages", "the guest agent would not be installed"),
        ("runcmd", "the guest agent would not be started"),
    ];
    for (vm, config) in survey.vms().iter().filter_map(|vm| Some((vm, vm.cloud_init.as_ref()?))) {
        let is_replaced = |key| config.0.get(key).is_some_and(|it| !it.is_array() && !it.is_null());
        if *vm.os == GuestOs::Windows {
            found.add(
                IGNORED_CLOUD_INIT
                    .at(config.span, format!("VM `{}` is given no cloud-init data", vm.name))
                    .related(vm.os.span, "it runs Windows")
                    .note("none of this would be applied")
                    .help("remove `cloudInit`"),
            );
        } else if let Some((key, note)) = LISTS.into_iter().find(|(key, _)| is_replaced(*key)) {
            found.add(
                REPLACED_CLOUD_INIT_LIST
                    .at(config.span, format!("`{key}` is not a list, so it replaces Seedbed's"))
                    .note(note)
                    .help(format!("write it as `{key}: [...]`")),
            );
        }
    }
}
