//! Addons and SSH key pairs.

use seedbed_source::{Rule, Severity};

use super::{Check, Findings};
use crate::cluster::Cluster;
use crate::format::is_public_key;
use crate::object::{Kind, Object};

pub(super) const CHECKS: &[Check] = &[PARTIAL_ADDON, DUPLICATE_ADDON_CHART, INVALID_PUBLIC_KEY];

/// The addons that an install creates, with their namespaces.
const STOCK: [(&str, &str); 8] = [
    ("pcidevices-controller", "harvester-system"),
    ("vm-import-controller", "harvester-system"),
    ("harvester-seeder", "harvester-system"),
    ("nvidia-driver-toolkit", "harvester-system"),
    ("rancher-monitoring", "cattle-monitoring-system"),
    ("rancher-logging", "cattle-logging-system"),
    ("kubeovn-operator", "kube-system"),
    ("descheduler", "kube-system"),
];

/// Whether this changes some fields of an addon that every cluster has.
pub(super) fn is_patch(object: &Object) -> bool {
    let is_stock = |(name, namespace): &(&str, &str)| {
        *name == object.name() && (object.namespace.is_empty() || object.namespace == *namespace)
    };
    let fields = ["enabled", "repo", "chart", "version", "valuesContent"];
    object.kind == Kind::Addon
        && STOCK.iter().any(is_stock)
        && fields.iter().any(|field| !object.get("spec").key(field).exists())
}

macro_rules! addon {
    ($metadata:literal, $spec:literal) => {
        concat!(
            "---\napiVersion: harvesterhci.io/v1beta1\nkind: Addon\nmetadata:\n",
            $metadata,
            "spec: ",
            $spec,
            "\n"
        )
    };
}

const PARTIAL_ADDON: Check = Check {
    rule: Rule {
        name: "partial-addon",
        severity: Severity::Warning,
        explanation: "Finds one of Harvester's own addons with only some of its required \
            fields.\n\n\
            That works as a patch to the addon that the installer made. Creating or replacing \
            it fails. An Argo CD annotation that asks for server-side apply says that a patch \
            is meant.",
        bad: addon!(
            "  name: pcidevices-controller\n  namespace: harvester-system\n",
            "{enabled: true}"
        ),
        good: addon!(
            "  name: pcidevices-controller
  namespace: harvester-system
  annotations: {argocd.argoproj.io/sync-options: ServerSideApply=true}\n",
            "{enabled: true}"
        ),
    },
    kinds: &[Kind::Addon],
    run: partial_addon,
};

fn partial_addon(addon: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let options = addon.annotation("argocd.argoproj.io/sync-options").text().unwrap_or_default();
    if is_patch(addon) && !options.contains("ServerSideApply=true") {
        out.at(addon.get("spec").span, "this Addon is valid only as a patch")
            .note("creating it fails: `repo`, `chart`, `version` and `valuesContent` are required")
            .help(
                "use `kubectl apply --server-side --force-conflicts`, and annotate it with \
                 `argocd.argoproj.io/sync-options: ServerSideApply=true`",
            );
    }
}

const DUPLICATE_ADDON_CHART: Check = Check {
    rule: Rule {
        name: "duplicate-addon-chart",
        severity: Severity::Error,
        explanation: "Finds two addons for one chart.\n\n\
            Harvester refuses the second.",
        bad: concat!(
            addon!(
                "  name: dhcp-a\n",
                "{enabled: true, repo: http://charts, chart: dhcp, version: 1.0.0, valuesContent: ''}"
            ),
            addon!(
                "  name: dhcp-b\n",
                "{enabled: true, repo: http://charts, chart: dhcp, version: 1.0.0, valuesContent: ''}"
            ),
        ),
        good: addon!(
            "  name: dhcp\n",
            "{enabled: true, repo: http://charts, chart: dhcp, version: 1.0.0, valuesContent: ''}"
        ),
    },
    kinds: &[Kind::Addon],
    run: duplicate_addon_chart,
};

fn duplicate_addon_chart(addon: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let chart = addon.get("spec.chart");
    let Some(name) = chart.text() else { return };
    if let Some(other) = cluster.before(addon).find(|other| other.get("spec.chart").is(name)) {
        out.at(chart.span, format!("addon `{}` already installs the chart `{name}`", other.name()))
            .related(other.get("spec.chart").span, "here")
            .help("keep one addon for each chart");
    }
}

const INVALID_PUBLIC_KEY: Check = Check {
    rule: Rule {
        name: "invalid-public-key",
        severity: Severity::Error,
        explanation: "Finds a KeyPair whose key is not a whole OpenSSH public key.\n\n\
            Harvester refuses it.",
        bad: "\
apiVersion: harvesterhci.io/v1beta1
kind: KeyPair
metadata: {name: admin}
spec:
  publicKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEC
",
        good: "\
apiVersion: harvesterhci.io/v1beta1
kind: KeyPair
metadata: {name: admin}
spec:
  publicKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g
",
    },
    kinds: &[Kind::KeyPair],
    run: invalid_public_key,
};

fn invalid_public_key(pair: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let key = pair.get("spec.publicKey");
    if key.text().is_some_and(|text| !is_public_key(text)) {
        out.at(key.span, "this is not an OpenSSH public key")
            .help("paste the whole line of the `.pub` file, which starts like `ssh-ed25519 AAAA`");
    }
}
