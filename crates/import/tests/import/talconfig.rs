//! A talconfig.yaml: what becomes of each of its parts.

use proptest::prelude::*;
use seedbed_import::{Credential, File, Imported, Inputs, Talconfig};
use seedbed_model::Lab;
use serde_json::Value;

use crate::support::{
    assert_sound, filled, from_talconfig, hardware, open_keys, reason, run, talconfig,
};

const BASE: &str = "\
clusterName: attic
talosVersion: v1.12.6
kubernetesVersion: v1.34.3
endpoint: https://10.2.0.11:6443
allowSchedulingOnControlPlanes: true
cniConfig: { name: none }
nodes:
  - hostname: first
    ipAddress: 10.2.0.11
    controlPlane: true
    installDisk: /dev/sda
    networkInterfaces:
      - deviceSelector: { hardwareAddr: '02:00:00:00:0b:01' }
        addresses: [10.2.0.11/24]
        routes: [{ network: 0.0.0.0/0, gateway: 10.2.0.1 }]
";

fn with(more: &str) -> Imported {
    from_talconfig(talconfig(&format!("{BASE}{more}"))).expect("it is imported")
}

/// The platform's patches and then the first node's, as they are applied.
fn patches(lab: &Lab) -> Vec<Value> {
    let platform = lab.platform.as_ref().expect("there is a platform");
    let all = platform.patches.iter().chain(&platform.nodes[0].patches);
    all.map(|patch| patch.0.clone().into()).collect()
}

fn holds_a_place(imported: &Imported) -> bool {
    open_keys(imported).iter().any(|key| key.contains("patches["))
}

#[test]
fn what_a_default_would_change_in_the_cluster_is_left_open() {
    let text = BASE.replace("v1.34.3", "${UNSET}").replace("talosVersion: v1.12.6\n", "");
    let imported = from_talconfig(talconfig(&text)).unwrap();
    for key in ["platform.talos", "platform.kubernetes", "networks.lan.dns", "networks.lan.ntp"] {
        assert!(open_keys(&imported).contains(&key), "{key}");
    }
    assert!(imported.lab.contains("sets `${UNSET}`"));
    assert!(patches(&filled(&imported)).is_empty());
}

#[test]
fn patches_keep_talhelpers_order() {
    let patch = |value| format!("patches: ['machine: {{ env: {{ A: {value} }} }}']\n");
    let imported =
        with(&format!("    {}controlPlane:\n  {}{}", patch("node"), patch("role"), patch("all")));
    let values: Vec<_> =
        patches(&filled(&imported)).iter().map(|it| it["machine"]["env"]["A"].clone()).collect();
    assert_eq!(values, ["role", "node", "all"]);
    let imported = with(&format!(
        "    overridePatches: true\n    {}controlPlane:\n  {}",
        patch("node"),
        patch("role")
    ));
    assert_eq!(patches(&filled(&imported)).len(), 1);
}

#[test]
fn only_variables_that_were_in_clear_reach_the_lab_file() {
    let text = format!(
        "{BASE}patches:\n  - 'machine: {{ env: {{ A: \"${{PLAIN}}-$PLAIN-$${{X}}-${{NONE:-d}}\" }} }}'\n  \
         - 'machine: {{ env: {{ B: $HIDDEN }} }}'\n  - 'machine: {{ env: {{ C: $FROM_SHELL }} }}'\n"
    );
    let variables = [("PLAIN: p", false), ("HIDDEN: hunter2", true)];
    let variables = variables.map(|(text, hidden)| (File { name: "talenv", text }, hidden)).into();
    let imported = from_talconfig(Talconfig { variables, ..talconfig(&text) }).unwrap();
    assert_eq!(patches(&filled(&imported))[0]["machine"]["env"]["A"], "p-p-${X}-d");
    assert!(reason(&imported, "line 18").contains("`${HIDDEN}` comes from an encrypted file"));
    assert!(reason(&imported, "line 19").contains("`${FROM_SHELL}`"));
    assert!(!imported.lab.contains("hunter2"));
}

#[test]
fn config_that_cannot_be_carried_over_holds_up_the_lab_and_says_why() {
    let cases = [
        ("patches: ['[{ op: add, path: /machine/env, value: {} }]']", "JSON patch"),
        ("patches: ['machine: { env: { A: \"{{ .X }}\" } }']", "Go template"),
        ("patches: ['machine: [']", "line 1"),
        ("patches: ['{ machine: {}, sops: {} }']", "encrypted"),
        (
            "patches: ['machine: { registries: { config: { a: { auth: { password: hunter2 } } } } }']",
            "secret",
        ),
        ("patches: ['machine: { env: { https_proxy: \"http://me:hunter2@proxy\" } }']", "secret"),
        (
            "    extensionServices: [{ name: tailscale, environment: [TS_AUTHKEY=hunter2] }]",
            "`TS_AUTHKEY`",
        ),
        ("        bond: { mode: 802.3ad, interfaces: [eth0, eth1] }", "one plain NIC"),
        ("        dhcp: true", "one plain NIC"),
        ("    ignoreHostname: true", "its name"),
        ("clusterPodNets: [10.42.0.0/16, 'fd00::/56']", "IPv4"),
    ];
    for (more, words) in cases {
        let imported = with(more);
        assert!(
            imported.left_out.iter().any(|note| note.message.contains(words)),
            "{more}: {:?}",
            imported.left_out
        );
        assert!(holds_a_place(&imported) && !imported.lab.contains("hunter2"), "{more}");
    }
    let flannel =
        from_talconfig(talconfig(&BASE.replace("cniConfig: { name: none }\n", ""))).unwrap();
    assert!(reason(&flannel, "the CNI `flannel`").contains("Cilium") && holds_a_place(&flannel));
    assert!(!holds_a_place(&with("")));
}

#[test]
fn other_keys_and_nodes_that_do_not_fit_are_listed() {
    let imported = with(
        "    machineSpec: { secureboot: true, arch: amd64 }
    nodeLables: { a: b }
  - { hostname: far, ipAddress: 10.3.0.11 }
  - { hostname: pool, ipAddress: '10.2.0.12, 10.2.0.13' }
imageFactory: { registryURL: example.com }
",
    );
    let subjects: Vec<_> = imported.left_out.iter().map(|note| note.subject.as_str()).collect();
    let expected = [
        "imageFactory",
        "nodeLables of first",
        "machineSpec.secureboot of first",
        "node pool",
        "node far",
    ];
    assert_eq!(subjects, expected);
    assert_eq!(imported.lock.installs.len(), 1);
}

#[test]
fn a_hardware_file_completes_the_same_machine() {
    let csv = "hostname,mac,ip_address,netmask,nameservers,bmc_ip,bmc_username,bmc_password\n\
               shelf-3,02:00:00:00:0b:01,10.2.0.11,255.255.255.0,10.2.0.53,10.2.0.111,root,hunter2\n";
    let inputs = Inputs {
        hardware: Some(hardware(csv)),
        talconfig: Some(talconfig(BASE)),
        ..Inputs::default()
    };
    let imported = run(inputs).unwrap();
    let lab = filled(&imported);
    assert_sound(&lab);
    assert_eq!((lab.machines.len(), lab.networks.len(), lab.machines[0].nics.len()), (1, 1, 1));
    assert_eq!(lab.networks[0].dns[0].to_string(), "10.2.0.53");
    assert_eq!(imported.credentials[0].0, Credential::BmcLogin("first".parse().unwrap()));
    assert_eq!(imported.left_out, []);
}

#[test]
fn a_key_that_only_talhelper_would_keep_holds_up_the_lab() {
    let text = "secrets: { aescbcencryptionsecret: $FROM_SHELL }\ncerts: { os: { key: k } }";
    let secrets = Some(File { name: "talsecret.yaml", text });
    let imported = from_talconfig(Talconfig { secrets, ..talconfig(BASE) }).unwrap();
    assert!(secrecy::ExposeSecret::expose_secret(&imported.credentials[0].1).contains("hunter2"));
    assert!(reason(&imported, "AES-CBC").contains("secretbox") && holds_a_place(&imported));
}

#[test]
fn a_faulty_file_is_refused_with_its_line() {
    let twice = format!("{BASE}  - {{ hostname: first, ipAddress: 10.2.0.12 }}");
    let cases = [
        (String::new(), "talconfig.yaml is empty"),
        ("- a".to_owned(), "line 1: a talconfig has lines of `key: value`"),
        ("machine: { type: worker }".to_owned(), "this is not a talconfig"),
        ("nodes: 3".to_owned(), "`nodes` must be a list"),
        (BASE.replace("  - hostname", "\t- hostname"), "talconfig.yaml, line 8"),
        (BASE.replace("hostname: first", "name: first"), "line 8: this node has no `hostname`"),
        (BASE.replace("0b:01", "0b"), "line 13: `hardwareAddr` is `02:00:00:00:0b`, and must be"),
        (BASE.replace("v1.12.6", "$FROM_SHELL"), "line 2: `talosVersion` is `$FROM_SHELL`"),
        (BASE.replace("controlPlane: true", "controlPlane: false"), "no control-plane node"),
        (twice, "have the same name"),
    ];
    for (text, words) in cases {
        let refusal = from_talconfig(talconfig(&text)).unwrap_err();
        assert!(refusal.contains(words), "{words}: {refusal}");
    }
}

#[test]
fn patches_that_multiply_are_refused() {
    let nodes = (0..40)
        .map(|number| format!("  - {{ hostname: n{number} }}\n"))
        .collect::<Vec<_>>()
        .concat();
    let text = format!("{BASE}{nodes}worker: {{ patches: ['@big.yaml'] }}");
    let read = |_: &str| Ok("{{".repeat(1 << 19));
    let refusal = from_talconfig(Talconfig { read: &read, ..talconfig(&text) }).unwrap_err();
    assert!(refusal.contains("limit of 32 MiB"), "{refusal}");
}

proptest! {
    #[test]
    fn text_stays_text(
        text in r"(?s)(.{0,12}|[-0-9.exob_:TGi+]{1,8}|[a #:\n\t'|>-]{0,12}|no|~|null|<<|\.inf|Off)",
    ) {
        prop_assume!(!text.contains(['$', '\0']) && !text.contains("{{") && !text.contains("ENC["));
        let more = "    machineFiles: [{ content: '@file' }]\n";
        let (config, read) = (format!("{BASE}{more}"), |_: &str| Ok(text.clone()));
        let imported = from_talconfig(Talconfig { read: &read, ..talconfig(&config) }).unwrap();
        prop_assert_eq!(&patches(&filled(&imported))[0]["machine"]["files"][0]["content"], &text);
    }
}
