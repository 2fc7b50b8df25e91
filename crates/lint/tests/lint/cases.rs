//! One change to a rule's good example, and what must be said about it.

use crate::{good, lint, lint_files, rules_of};

/// The example, the text to replace, its replacement, the one rule broken, and part of the help.
type Case = (&'static str, &'static str, &'static str, &'static str, &'static str);

#[rustfmt::skip]
const FAULTS: &[Case] = &[
    ("deprecated-running", "guest: 4Gi", "guest: 4GiB", "invalid-field", "`4Gi`"),
    ("deprecated-running", "guest: 4Gi", "guest: 4 GB", "invalid-field", "`4G`"),
    ("deprecated-running", "name: web", "name: no", "wrong-type", "quotes"),
    ("deprecated-running", "name: web", "name: 1.10", "wrong-type", "quotes"),
    ("deprecated-running", "runStrategy", "runstrategy", "unknown-field", "`runStrategy`"),
    ("deprecated-running", "  runStrategy: RerunOnFailure\n", "", "missing-field", "runStrategy"),
    ("deprecated-running", "RerunOnFailure", "Always\n  running: true", "conflicting-fields", "remove"),
    ("deprecated-running", "RerunOnFailure", "halted", "invalid-field", "`Halted`"),
    ("deprecated-running", "devices: {}", "devices: {}\n        hostname: a", "unknown-field", "`spec.template.spec.hostname`"),
    ("deprecated-running", "kind: VirtualMachine", "kind: VirtualMachines", "unserved-kind", "`kind: VirtualMachine`"),
    ("deprecated-running", "kubevirt.io/v1", "kubevirt.io/v1beta1", "unserved-kind", "kubevirt.io/v1`"),
    ("deprecated-running", "name: web", "name: web\n  labels: {tier: front end}", "invalid-metadata", "`front-end`"),
    ("deprecated-running", "name: web", "name: web\n  annotations: {harvesterhci.io/volumeClaimTemplates: '[{'}", "invalid-json", "quotes"),
    ("invalid-vm-memory", "memory: 4096Mi", "memory: 4096Mi, cpu: 0.5", "wrong-type", "quotes"),
    ("invalid-vm-memory", "name: web", "name: web\n  annotations: {harvesterhci.io/reservedMemory: 4Gi}", "invalid-vm-memory", "256Mi"),
    ("invalid-vm-memory", "name: web", "name: web\n  annotations: {harvesterhci.io/reservedMemory: -1Mi}", "invalid-vm-memory", "256Mi"),
    ("invalid-cpu-topology", "cores: 4", "cores: \"4\"", "wrong-type", "remove the quotes"),
    ("invalid-cpu-topology", "cores: 4", "cores: 4, threads: 4, dedicatedCpuPlacement: true", "invalid-cpu-topology", "threads: 2"),
    ("duplicate-boot-order", "bootOrder: 2", "bootOrder: 0", "invalid-field", "is 1"),
    ("duplicate-boot-order", "bootOrder: 2", "bootOrder: 1", "duplicate-boot-order", "use 2"),
    ("duplicate-boot-order", "bridge: {}", "slirp: {}", "invalid-vm-interface", "bridge"),
    ("duplicate-boot-order", "name: root, bootOrder", "name: root, cdrom: {bus: virtio}, bootOrder", "invalid-field", "sata"),
    ("duplicate-vm-mac", "52:54:00:00:00:02", "52-54-00-00-00-01", "duplicate-vm-mac", "`52:54:00:00:00:02`"),
    ("duplicate-vm-mac", "52:54:00:00:00:02", "52:54:00:00:02", "invalid-field", "like"),
    ("invalid-cloud-init", "{name: web}}}]", "{name: web}}}]\n---\n{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {user-data: a}}", "invalid-cloud-init", "`userdata`"),
    ("cluster-network-as-vm-network", "default/lan", "default/lam", "unresolved-reference", "`lan`"),
    ("cluster-network-as-vm-network", "default/lan", "prod/lan", "unresolved-reference", "`prod`"),
    ("invalid-bridge", "\"vlan\": 20", "\"vlan\": \"20\"", "wrong-type", "remove the quotes"),
    ("invalid-bridge", "\"vlan\": 20", "\"vlan\": 4095", "invalid-field", "4094"),
    ("invalid-bridge", "\"vlan\": 20", "\"vlanId\": 20", "ignored-field", "`vlan`"),
    ("invalid-bridge", "\"vlan\": 20", "\"vlan\": 20, \"vlanTrunk\": [{\"id\": 5}]", "invalid-vlan-trunk", "20"),
    ("invalid-bridge", "mgmt-br", "data-br", "unresolved-reference", "ClusterNetwork"),
    ("invalid-bridge", "name: lan", "name: lan\n  labels: {network.harvesterhci.io/clusternetwork: data}", "invalid-bridge", "remove the label"),
    ("overlapping-vlan-configs", "[eno3]", "[eno3], linkAttributes: {mtu: 9000}", "invalid-uplink-mtu", "1500"),
    ("overlapping-vlan-configs", "{rack: b}", "{rack: a, row: b}", "overlapping-vlan-configs", "nodeSelector"),
    ("invalid-dedicated-range", "14.0/23", "14.9/23", "invalid-dedicated-range", "`10.0.14.0/23`"),
    ("invalid-dedicated-range", "10.0.14.0/23", "10.0.0.0/15", "invalid-dedicated-range", "/16"),
    ("invalid-dedicated-range", "10.0.14.0/23", "10.0.14.0/30", "invalid-dedicated-range", "wider"),
    ("invalid-dedicated-range", "10.0.14.1/32", "10.0.16.1/32", "invalid-dedicated-range", "remove"),
    ("invalid-dedicated-range", "14.1/32\"", "14.1/32\", \"10.0.14.0/28\"", "invalid-dedicated-range", "wider one"),
    ("invalid-backup-target", "\"nfs\",", "\"s3\", \"bucketName\": \"a\",", "invalid-backup-target", "bucketRegion"),
    ("unknown-setting", "log-level", "max-hotplug-ratio", "invalid-json", "digits"),
    ("invalid-encryption", "stage-secret-name: disk-key", "stage-secret-name: other", "invalid-encryption", "`disk-key`"),
    ("blank-image-disk", "lh-5c1e7a52-9d0b-4c6f-8a3e-2f4b6d8c0a1e", "longhorn-other", "unresolved-reference", "status.storageClassName"),
    ("invalid-data-locality", "dataLocality: best-effort", "numberOfReplicas: 3", "wrong-type", "quotes"),
    ("image-source-mismatch", "  url: http://nas/debian.qcow2\n", "", "image-source-mismatch", "spec.url"),
    ("image-source-mismatch", ".qcow2", ".img.gz?token=1", "compressed-image-url", "unpack"),
    ("invalid-backup-schedule", "15 * * * *", "0 2 * * 7", "invalid-backup-schedule", "0 to 6"),
    ("invalid-backup-schedule", "  cron", "  retain: 3\n  cron", "invalid-backup-schedule", "retain: 5"),
    ("invalid-listener", "8080}]", "8080}, {name: alt, port: 80, backendPort: 81}]", "invalid-listener", "port"),
    ("misspelt-field", "  iso_url: http://10.0.0.5/harvester.iso\n", "", "missing-install-key", "iso_url"),
    ("misspelt-field", "token: a-long-random-phrase", "token: 123456", "wrong-type", "quotes"),
    ("misspelt-field", "  mode: create", "  mode: create\n  skip_checks: true", "misspelt-field", "`skipchecks`"),
    ("misspelt-field", "  mode: create", "  mode: create\n  skipchecks: on", "ignored-field", "`true`"),
    ("misspelt-field", "  mode: create", "  mode: create\n  token: a", "ignored-field", "move it to `token`"),
    ("misspelt-field", "/dev/nvme0n1", "/dev/sda2", "partition-as-install-disk", "`/dev/sda`"),
    ("misspelt-field", "/dev/nvme0n1", "/dev/nvme0n1p2", "partition-as-install-disk", "`/dev/nvme0n1`"),
    ("misspelt-field", "vip: 10.0.0.10", "vip: 10.52.0.10", "node-in-cluster-range", "cluster_pod_cidr"),
    ("misspelt-field", "  mode: create", "  mode: create\n  cluster_service_cidr: 10.61.0.0/16", "node-in-cluster-range", "10.61.0.10"),
    ("misspelt-field", "node-1", "Node_1", "invalid-field", "`node-1`"),
    ("missing-install-key", "ip: 10.0.0.11", "ip: 10.0.0.11/24", "invalid-field", "`10.0.0.11`"),
    ("missing-install-key", "255.255.255.0", "\"24\"", "invalid-field", "`255.255.255.0`"),
    ("missing-install-key", "ip: 10.0.0.11", "ip: 10.0.0.10", "invalid-node-address", "its own"),
    ("invalid-server-url", ":443", ":443/", "invalid-server-url", "`https://10.0.0.10:443`"),
];

/// Changes that make no difference, because upstream takes them too.
#[rustfmt::skip]
const HARMLESS: &[(&str, &str, &str)] = &[
    ("deprecated-running", "kubevirt.io/v1", "kubevirt.io/v1alpha3"),
    ("deprecated-running", "devices: {}", "devices: {autoattachPodInterface: no}"),
    ("deprecated-running", "{guest: 4Gi}", "\n          guest: ${MEMORY}"),
    ("deprecated-running", "name: web", "generateName: web-\n  creationTimestamp: null"),
    ("duplicate-vm-mac", "\"52:54:00:00:00:02\"", "52:54:00:00:AB:02"),
    ("invalid-bridge", "\"vlan\": 20", "\"VLAN\": 20, \"macspoofchk\": true"),
    ("invalid-bridge", "\"vlan\": 20", "\"vlan\": ${VLAN}"),
    ("image-source-mismatch", ".qcow2", ".raw.xz\n  backend: cdi"),
    ("invalid-backup-schedule", "15 * * * *", "0 */6 * jan-jun MON,fri"),
    ("invalid-backup-schedule", "15 * * * *", "@daily"),
    ("misspelt-field", "token: a-long-random-phrase", "token: ${harvesterClusterToken}"),
    ("misspelt-field", "management_interface", "managementInterface"),
    ("misspelt-field", "dns_nameservers: [10.0.0.1]", "dns_nameserver: 10.0.0.1"),
    ("misspelt-field", "method: dhcp", "method: DHCP, vlan_id: \"20\", bond_options: {miimon: 100}"),
    ("misspelt-field", "{name: eno1}", "{hwAddr: 52-54-00-AB-00-01}"),
    ("misspelt-field", "node-1", "no"),
    ("join-token-mismatch", "443\ntoken: a-long-random-phrase", "443\ntoken: ${token}"),
];

fn changed(example: &str, from: &str, to: &str) -> String {
    assert!(good(example).contains(from), "{example} has no {from}");
    good(example).replacen(from, to, 1)
}

#[test]
fn each_fault_is_reported_once_with_its_fix() {
    for (example, from, to, rule, help) in FAULTS {
        let report = lint(&changed(example, from, to));
        assert_eq!(rules_of(&report), [*rule], "{to}: {:#?}", report.diagnostics);
        assert!(report.diagnostics[0].help.contains(help), "{to}: {:#?}", report.diagnostics);
    }
}

#[test]
fn what_upstream_takes_is_clean() {
    for (example, from, to) in HARMLESS {
        let report = lint(&changed(example, from, to));
        assert_eq!((report.diagnostics, report.passed_over), (vec![], 0), "{to}");
    }
}

#[test]
fn inline_user_data_may_be_2048_bytes() {
    let with = |size| {
        let data = format!("userData: {}", "a".repeat(size));
        rules_of(&lint(&changed("invalid-cloud-init", "secretRef: {name: web}", &data)))
    };
    assert_eq!((with(2048), with(2049)), (vec![], vec!["invalid-cloud-init"]));
}

#[test]
fn schedules_of_one_period_start_ten_minutes_apart() {
    let first = good("clashing-backup-schedules");
    let with = |cron| {
        let second = first.replace("web", "db").replace("daily", "db").replace("0 2 * * *", cron);
        rules_of(&lint(&format!("{first}{second}")))
    };
    assert_eq!(with("9 2 * * *"), ["clashing-backup-schedules"]);
    assert_eq!([with("10 2 * * *"), with("0 2 * * 0")], [[""; 0]; 2]);
}

#[test]
fn claims_in_a_vms_annotation_are_checked_and_can_be_referred_to() {
    let vm = |class: &str| {
        let claims = format!(
            r#"[{{"metadata": {{"name": "root"}}, "spec": {{"accessModes": ["ReadWriteMany"],
            "storageClassName": "{class}", "resources": {{"requests": {{"storage": "9Gi"}}}}}}}}]"#
        );
        let metadata = format!(
            "name: web\n  annotations:\n    harvesterhci.io/volumeClaimTemplates: '{claims}'"
        );
        let vm = changed(
            "unpaired-vm-device",
            "emptyDisk: {capacity: 1Gi}",
            "persistentVolumeClaim: {claimName: root}",
        );
        lint(&(vm.replace("name: web", &metadata) + good("missing-field")))
    };
    assert_eq!(
        (vm("harvester-longhorn").diagnostics, vm("harvester-longhorn").checked),
        (vec![], 2)
    );
    assert_eq!(rules_of(&vm("longhorn-debian")), ["outdated-image-class"]);
}

#[test]
fn releases_differ() {
    let bad = |name| seedbed_lint::rules().find(|rule| rule.name == name).unwrap().bad.to_owned();
    let empty_drive = changed("empty-field", "rng: {}", "disks: [{name: cd, cdrom: {bus: sata}}]");
    for (text, clean, faulty, rule) in [
        (bad("outdated-image-class"), "v1.7.3", "1.8", "outdated-image-class"),
        (bad("vm-without-memory"), "1.6", "1.7", "vm-without-memory"),
        (bad("invalid-cpu-topology"), "1.5", "1.6", "invalid-cpu-topology"),
        (empty_drive, "1.8", "1.7", "unpaired-vm-device"),
        (changed("empty-field", "rng", "video"), "1.7", "1.6", "unknown-field"),
        (
            changed("unknown-system-setting", "log-level: debug", "max-hotplug-ratio: 2"),
            "1.8",
            "1.7",
            "unknown-system-setting",
        ),
    ] {
        let under = |version| rules_of(&lint_files(version, &[("a.yaml", &text)]).1);
        assert_eq!((under(clean), under(faulty)), (vec![], vec![rule]));
    }
    assert!("1.4".parse::<seedbed_lint::HarvesterVersion>().is_err());
}
