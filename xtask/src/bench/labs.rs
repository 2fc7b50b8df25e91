//! The lab files that the benchmark makes up.

use std::net::Ipv4Addr;

const LARGEST: usize = 16 << 20;
const TOO_DEEP: &str = "deeper than 100 levels";
const TOO_MANY: &str = "more than 500000 values";

/// What is refused, the words that must say so, and the file.
type Refusal = (&'static str, &'static str, fn() -> String);

pub(super) const PAST_LIMITS: [Refusal; 10] = [
    ("a file of 64 MiB", "16 MiB", || "# comment\n".repeat(4 * LARGEST / 10)),
    ("nested brackets", TOO_DEEP, || "[".repeat(LARGEST)),
    ("nested lists", TOO_DEEP, || "- ".repeat(LARGEST / 2)),
    ("aliases that double", TOO_MANY, || doubling("0", "[*, *]")),
    ("merge keys that double", TOO_MANY, || doubling("{a: 0}", "{<<: [*, *]}")),
    ("aliases of a long line", TOO_MANY, || doubling(&"a".repeat(LARGEST - 2000), "[*, *]")),
    ("nested merge keys", TOO_MANY, || {
        let keys = repeated(200_000, |key| format!("k{key}: 0,"));
        format!("a: {}{{{keys}}}{}", "{<<: ".repeat(90), "}".repeat(90))
    }),
    ("too many values on one line", TOO_MANY, || format!("[{}]", "0,".repeat(LARGEST / 2 - 1))),
    ("too many keys", TOO_MANY, || repeated(1_000_000, |key| format!("k{key}: 0\n"))),
    ("too many anchors", "50000 anchors", || repeated(1_100_000, |key| format!("- &a{key} 0\n"))),
];

/// Forty levels, each `body` with `*` naming the level before.
fn doubling(first: &str, body: &str) -> String {
    let level = |n| format!("l{0}: &l{0} {1}\n", n + 1, body.replace('*', &format!("*l{n}")));
    format!("l0: &l0 {first}\n{}", repeated(40, level))
}

/// A Harvester cluster with five VMs for each machine, of varied sizes, and no fault.
pub(super) fn sound(size: u32) -> String {
    let machines = repeated(size, |index| {
        let memory = 128 + index % 50;
        format!(
            "  m{index}:
    cpu: 32
    memory: {memory}Gi
    disks: {{ system: {{ path: /dev/sda, size: 2TB }} }}
    nics: {{ eno1: {{ mac: '0200{index:08x}' }} }}\n"
        )
    });
    let nodes =
        repeated(size, |index| format!("    m{index}: {{ address: {} }}\n", address(index)));
    let vms = repeated(size * 5, |index| {
        let (memory, disk, address) = (4 + index % 13, 20 + index % 61, address(size + index));
        format!(
            "    v{index}:
      cpu: 2
      memory: {memory}Gi
      disks: {{ root: {{ image: os, size: {disk}Gi }} }}
      nics: [{{ network: lan, address: {address} }}]\n"
        )
    });
    format!(
        "version: 1
name: large
networks: {{ lan: {{ subnet: 10.1.0.0/16 }} }}
boot: {{ network: lan, address: 10.1.0.5 }}
machines:\n{machines}
harvester:
  network: lan
  vip: 10.1.0.10
  podSubnet: 10.128.0.0/14
  images: {{ os: {{ url: 'https://example.com/os.img' }} }}
  nodes:\n{nodes}
  vms:\n{vms}"
    )
}

/// The address of a machine of [`sound`].
pub(super) fn address(index: u32) -> Ipv4Addr {
    Ipv4Addr::from(0x0a01_0100 + index)
}

/// The same machines, for dnsmasq's `--dhcp-hostsfile`.
pub(super) fn reservations(size: u32) -> String {
    repeated(size, |index| {
        let octets = index.to_be_bytes().map(|octet| format!("{octet:02x}")).join(":");
        format!("02:00:{octets},{},m{index}\n", address(index))
    })
}

fn repeated(count: u32, part: impl Fn(u32) -> String) -> String {
    (0..count).map(part).collect()
}
