//! Releases that do not go together.

use seedbed_model::{At, Span, Version};
use seedbed_source::Rule;
use seedbed_source::Severity::{Error, Warning};

use super::{Check, Findings, with_related};
use crate::survey::Survey;

pub(super) const CHECKS: &[Check] =
    &[Check { rules: &[INCOMPATIBLE_VERSION, UNTESTED_VERSION], find: versions }];

const TALOS: Version = Version::new(1, 12, 6);
const KUBERNETES: Version = Version::new(1, 34, 3);
const HARVESTER: Version = Version::new(1, 8, 2);

const INCOMPATIBLE_VERSION: Rule = Rule {
    name: "incompatible-version",
    severity: Error,
    explanation: "A cluster's releases cannot run together.

Each Talos release runs six Kubernetes releases: 1.12 runs 1.30 to 1.35. `talosctl validate` does not
look at that, so the node is the first to refuse. Talos before 1.12 cannot read the network
configuration that Seedbed writes.",
    bad: "platform: { talos: 1.12.6, kubernetes: 1.36.0 }",
    good: "platform: { talos: 1.12.6, kubernetes: 1.35.2 }",
};

const UNTESTED_VERSION: Rule = Rule {
    name: "untested-version",
    severity: Warning,
    explanation: "A release is not one that Seedbed's output is written for.

Those are Harvester 1.8, Talos 1.12, and on the platform Kubernetes 1.34 or 1.35, which its pinned
services all support. Others may work.",
    bad: "harvester: { version: 1.7.1 }",
    good: "harvester: { version: 1.8.2 }",
};

fn versions(Survey { lab, .. }: &Survey, found: &mut Findings) {
    for version in lab.harvester.iter().map(|harvester| harvester.version) {
        if series(*version) != series(HARVESTER) {
            let note = "its installer and its admission rules may differ";
            untested("Harvester", version, HARVESTER, note, found);
        }
    }
    let Some(platform) = &lab.platform else { return };
    talos(platform.talos, found);
    pair(platform.talos, platform.kubernetes, platform.span, found);
    if !((1, 34)..=(1, 35)).contains(&series(*platform.kubernetes)) {
        let note = "Argo CD and CloudNativePG, as pinned, share only 1.34 and 1.35";
        untested("Kubernetes", platform.kubernetes, KUBERNETES, note, found);
    }
    for tenant in &lab.tenants {
        let (own_talos, kubernetes) = (tenant.talos, tenant.kubernetes);
        if let Some(version) = own_talos {
            talos(version, found);
        }
        let own_talos = own_talos.unwrap_or(platform.talos);
        pair(own_talos, kubernetes.unwrap_or(platform.kubernetes), platform.span, found);
    }
}

fn talos(version: At<Version>, found: &mut Findings) {
    if series(*version) < series(TALOS) {
        found.add(
            INCOMPATIBLE_VERSION
                .at(version.span, format!("Talos {version} is too old"))
                .note("its nodes would refuse the network configuration, which is new in 1.12")
                .help(format!("use `{TALOS}`")),
        );
    } else if series(*version) > series(TALOS) {
        let note = "Cluster API's Talos providers list nothing newer than 1.12";
        untested("Talos", version, TALOS, note, found);
    }
}

/// A release that is left to its default points at `platform`.
fn pair(talos: At<Version>, kubernetes: At<Version>, platform: Span, found: &mut Findings) {
    let Some(minors) = talos.kubernetes_minors() else { return };
    if kubernetes.major != 1 || !minors.contains(&kubernetes.minor) {
        let message = format!("Talos {talos} cannot run Kubernetes {kubernetes}");
        let finding = INCOMPATIBLE_VERSION.at(kubernetes.span, message);
        let written = (talos.span != platform).then_some((talos.span, "the Talos release"));
        found.add(
            with_related(finding, written)
                .note(format!("it runs 1.{} to 1.{}", minors.start(), minors.end()))
                .help(format!("use `{KUBERNETES}`")),
        );
    }
}

fn untested(what: &str, version: At<Version>, tested: Version, note: &str, found: &mut Findings) {
    let message = format!("Seedbed is not written for {what} {version}");
    found
        .add(UNTESTED_VERSION.at(version.span, message).note(note).help(format!("use `{tested}`")));
}

fn series(version: Version) -> (u16, u16) {
    (version.major, version.minor)
}
