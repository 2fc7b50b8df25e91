//! The faults that are found while the lab file is read, before any rule about its design runs.

use seedbed_source::{Rule, Severity::Error};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "yaml-syntax",
        severity: Error,
        explanation: "The file is not valid YAML.

The usual causes are a tab in the indentation, a bracket or quote left open, and an alias used
above its anchor. The mistake is often on the line before the one that is marked.",
        bad: "networks:
  lan: { subnet: 10.0.0.0/24",
        good: "networks:
  lan: { subnet: 10.0.0.0/24 }",
    },
    Rule {
        name: "duplicate-key",
        severity: Error,
        explanation: "A mapping has the same key twice.

Most YAML readers keep the last and drop the first without a word, so a block that was copied and
not renamed would replace the original.",
        bad: "networks:
  dmz: { vlan: 30, subnet: 10.0.30.0/24 }
  dmz: { vlan: 40, subnet: 10.0.40.0/24 }",
        good: "networks:
  dmz: { vlan: 30, subnet: 10.0.30.0/24 }
  iot: { vlan: 40, subnet: 10.0.40.0/24 }",
    },
    Rule {
        name: "unknown-key",
        severity: Error,
        explanation: "A key means nothing where it stands.

A misspelt key would otherwise leave its default in force. Keys that start with `x-` are passed
over, so that they can hold anchors.",
        bad: "networks:
  lan: { subnet: 10.0.0.0/24, gatway: 10.0.0.254 }",
        good: "networks:
  lan: { subnet: 10.0.0.0/24, gateway: 10.0.0.254 }",
    },
    Rule {
        name: "missing-key",
        severity: Error,
        explanation: "A key that has no default is left out, or has no value.

`seedbed schema` says which keys each section needs.",
        bad: "networks:
  dmz: { vlan: 30 }",
        good: "networks:
  dmz: { vlan: 30, subnet: 10.0.30.0/24 }",
    },
    Rule {
        name: "invalid-value",
        severity: Error,
        explanation: "A value is not of the kind that its key takes.

Quotes change nothing: the key decides how its text is read. Where text could mean two things, as a
size with no unit could, it is refused.",
        bad: "machines:
  hv-1: { memory: 64 }",
        good: "machines:
  hv-1: { memory: 64Gi }",
    },
    Rule {
        name: "unknown-name",
        severity: Error,
        explanation: "A name refers to nothing.

Networks, machines, NICs, PCI cards, images and storage classes must be declared in the lab file,
and `allow` takes the names of rules. Case matters.",
        bad: "harvester:
  network: lna",
        good: "harvester:
  network: lan",
    },
    Rule {
        name: "conflicting-keys",
        severity: Error,
        explanation: "Two keys are given where only one can hold.

An image has one source, a node runs on a machine or in a VM, and a machine boots from one NIC and
is powered in one way.",
        bad: "machines:
  hv-1:
    power: { ipmi: 10.0.0.31, amt: 10.0.0.31 }",
        good: "machines:
  hv-1:
    power: { ipmi: 10.0.0.31 }",
    },
    Rule {
        name: "past-limit",
        severity: Error,
        explanation: "The file is larger or deeper than Seedbed reads.

The limits are 16 MiB, 100 levels, 50,000 anchors and 500,000 values once aliases are expanded. A lab
of 1,000 machines and 5,000 VMs is far inside them. Reading also stops after 500 errors.",
        bad: "x-a: &a [0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
x-b: &b [*a, *a, *a, *a, *a, *a, *a, *a, *a, *a]
x-c: &c [*b, *b, *b, *b, *b, *b, *b, *b, *b, *b]
x-d: &d [*c, *c, *c, *c, *c, *c, *c, *c, *c, *c]
x-e: &e [*d, *d, *d, *d, *d, *d, *d, *d, *d, *d]
x-f: &f [*e, *e, *e, *e, *e, *e, *e, *e, *e, *e]",
        good: "x-servers: &servers [10.0.0.2, 10.0.0.3]
networks:
  lan: { dns: *servers, ntp: *servers }",
    },
];
