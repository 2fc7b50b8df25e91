//! How a VM starts, stops and is first configured.

use seedbed_source::{Rule, Severity, suggest};

use super::{Check, Findings, vm};
use crate::cluster::Cluster;
use crate::format;
use crate::object::{Kind, Object};
use crate::value::Value;

pub(super) const CHECKS: &[Check] = &[
    DEPRECATED_RUNNING,
    INVALID_MAINTENANCE_STRATEGY,
    SECURE_BOOT_WITHOUT_SMM,
    INVALID_CLOUD_INIT,
    MISSING_PREREQUISITE,
];

pub(super) const VMS: &[Kind] = &[Kind::Vm, Kind::Instance];

const DEPRECATED_RUNNING: Check = Check {
    rule: Rule {
        name: "deprecated-running",
        severity: Severity::Warning,
        explanation: "Finds a VM that uses `running` and not `runStrategy`.\n\n\
            KubeVirt has deprecated it, and a VM that is `running: true` starts again when it \
            is shut down from inside.",
        bad: "\
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: web}
spec:
  running: true
  template: {spec: {domain: {memory: {guest: 4Gi}, devices: {}}}}
",
        good: vm!(),
    },
    kinds: &[Kind::Vm],
    run: deprecated_running,
};

fn deprecated_running(vm: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let running = vm.get("spec.running");
    if let Some(on) = running.bool().filter(|_| !vm.get("spec.runStrategy").exists()) {
        out.at(running.span, "`running` is deprecated")
            .note("KubeVirt warns each time that the VM is applied")
            .help(format!("write `runStrategy: {}`", if on { "RerunOnFailure" } else { "Halted" }));
    }
}

const INVALID_MAINTENANCE_STRATEGY: Check = Check {
    rule: Rule {
        name: "invalid-maintenance-strategy",
        severity: Severity::Error,
        explanation: "Finds a `maintain-mode-strategy` label that is none of Harvester's four.\n\n\
            Harvester refuses the VM.",
        bad: vm!(metadata: "  labels: {harvesterhci.io/maintain-mode-strategy: shutdown}\n"),
        good: vm!(metadata: "  labels: {harvesterhci.io/maintain-mode-strategy: Shutdown}\n"),
    },
    kinds: &[Kind::Vm],
    run: invalid_maintenance_strategy,
};

fn invalid_maintenance_strategy(vm: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    const STRATEGIES: [&str; 4] =
        ["Migrate", "Shutdown", "ShutdownAndRestartAfterEnable", "ShutdownAndRestartAfterDisable"];
    let label = vm.label("harvesterhci.io/maintain-mode-strategy");
    if let Some(text) = label.text().filter(|text| !STRATEGIES.contains(text))
        && cluster.version.checks_maintenance_strategy()
    {
        out.at(label.span, format!("`{text}` is not a maintenance strategy"))
            .help(suggest(text, &STRATEGIES));
    }
}

const SECURE_BOOT_WITHOUT_SMM: Check = Check {
    rule: Rule {
        name: "secure-boot-without-smm",
        severity: Severity::Error,
        explanation: "Finds a VM with EFI Secure Boot and no System Management Mode.\n\n\
            Secure Boot is on unless it is turned off, and KubeVirt refuses the VM.",
        bad: vm!(domain: "        firmware: {bootloader: {efi: {}}}\n"),
        good: vm!(domain: "        firmware: {bootloader: {efi: {}}}\n"
                "        features: {smm: {}}\n"),
    },
    kinds: VMS,
    run: secure_boot_without_smm,
};

fn secure_boot_without_smm(vm: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let domain = vm.instance().key("domain");
    let (efi, smm) = (domain.get("firmware.bootloader.efi"), domain.get("features.smm"));
    let secure =
        efi.exists() && (!efi.key("secureBoot").exists() || efi.key("secureBoot").is_true());
    let managed = smm.exists() && smm.key("enabled").bool() != Some(false);
    if secure && !managed && !vm.get("spec.preference").exists() {
        out.at(efi.key("secureBoot").span, "Secure Boot is on, and needs System Management Mode")
            .help(
                "add `features: {smm: {enabled: true}}` to `domain`, or write `secureBoot: false`",
            );
    }
}

const INVALID_CLOUD_INIT: Check = Check {
    rule: Rule {
        name: "invalid-cloud-init",
        severity: Severity::Error,
        explanation: "Finds a cloud-init volume that is empty, has over 2,048 bytes inline, or \
            names a Secret without the key that KubeVirt reads.\n\n\
            KubeVirt refuses the first two. With the third, the data never reaches the guest.",
        bad: vm!(
            devices: "          disks: [{name: init}]\n",
            spec: "      volumes: [{name: init, cloudInitNoCloud: {}}]\n"
        ),
        good: vm!(
            devices: "          disks: [{name: init}]\n",
            spec: "      volumes: [{name: init, cloudInitNoCloud: {secretRef: {name: web}}}]\n"
        ),
    },
    kinds: VMS,
    run: invalid_cloud_init,
};

fn invalid_cloud_init(vm: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    const MOST_BYTES: usize = 2048;
    let volumes = vm.instance().key("volumes").items();
    let sources = volumes
        .flat_map(|volume| [volume.key("cloudInitNoCloud"), volume.key("cloudInitConfigDrive")]);
    for source in sources.filter(|source| source.exists()) {
        if !source.entries().any(|(_, value)| value.is_filled()) {
            out.at(source.span, "this cloud-init volume has no data")
                .help("give it `userData` or `secretRef`, or remove the volume and its disk");
        }
        for (key, by_secret) in [("userData", "secretRef"), ("networkData", "networkDataSecretRef")]
        {
            let (plain, encoded) = (source.key(key), source.key(&format!("{key}Base64")));
            let decoded = encoded.text().and_then(format::decode);
            let sizes = [
                (plain, plain.written().map(str::len)),
                (encoded, decoded.map(|bytes| bytes.len())),
            ];
            let secret_key = key.to_lowercase();
            for (value, size) in sizes {
                if let Some(size) = size.filter(|size| *size > MOST_BYTES) {
                    out.at(
                        value.span,
                        format!("inline `{key}` is at most {MOST_BYTES} bytes, found {size}"),
                    )
                    .help(format!(
                        "put it in a Secret under `{secret_key}`, and name that in `{by_secret}`"
                    ));
                }
            }
            let name = source.key(by_secret).key("name");
            // Harvester's own pages name one Secret twice, and fill only the keys that were given.
            let is_spare =
                key == "networkData" && name.text() == source.get("secretRef.name").text();
            if let Some(secret) = cluster.resolve(Kind::Secret, vm, name)
                && !is_spare
                && !holds(secret, &["userdata", "userData", "networkdata", "networkData"])
            {
                out.at(
                    name.span,
                    format!("the Secret {} has no key `{secret_key}`", name.describe()),
                )
                .related(secret.get("metadata.name").span, "the Secret")
                .note("KubeVirt finds no data, so the VM fails to start or starts unconfigured")
                .help(format!("rename the Secret's key to `{secret_key}`"));
            }
        }
    }
}

/// Whether a Secret has one of these keys, or is a shell that something else fills.
fn holds(secret: &Object, keys: &[&str]) -> bool {
    let mut given =
        secret.get("data").entries().chain(secret.get("stringData").entries()).peekable();
    given.peek().is_none() || given.any(|(key, _)| keys.contains(&key))
}

const MISSING_PREREQUISITE: Check = Check {
    rule: Rule {
        name: "missing-prerequisite",
        severity: Severity::Error,
        explanation: "Finds a part of a VM that works only together with another, which is not \
            there.\n\n\
            KubeVirt refuses the VM.",
        bad: vm!(domain: "        cpu: {cores: 2, isolateEmulatorThread: true}\n"),
        good: vm!(domain: "        cpu: {cores: 2, isolateEmulatorThread: true, dedicatedCpuPlacement: true}\n"),
    },
    kinds: VMS,
    run: missing_prerequisite,
};

fn missing_prerequisite(vm: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    const PINNED: &str = "domain.cpu.dedicatedCpuPlacement";
    const NUMA: &str = "domain.cpu.numa.guestMappingPassthrough";
    const NEEDS: [(&str, &str); 6] = [
        ("domain.cpu.isolateEmulatorThread", PINNED),
        ("domain.cpu.realtime", PINNED),
        ("domain.cpu.realtime", NUMA),
        (NUMA, PINNED),
        (NUMA, "domain.memory.hugepages"),
        ("domain.firmware.kernelBoot.kernelArgs", "domain.firmware.kernelBoot.container"),
    ];
    let spec = vm.instance();
    let is_on = |value: Value<'_>| value.is_filled() && value.bool() != Some(false);
    let mut need = |wanted: bool, at: Value<'_>, what: &str, present: bool, other: &str| {
        if wanted && !present {
            out.at(at.span, format!("{what} needs {other}"))
                .help(format!("add {other}, or remove this"));
        }
    };
    let by_choice = [
        ("dnsPolicy", "None", "dnsConfig.nameservers"),
        (
            "domain.ioThreadsPolicy",
            "supplementalPool",
            "domain.ioThreads.supplementalPoolThreadCount",
        ),
    ];
    for (path, other) in NEEDS {
        let value = spec.get(path);
        need(
            is_on(value),
            value,
            &format!("`{path}`"),
            is_on(spec.get(other)),
            &format!("`{other}`"),
        );
    }
    for (path, choice, other) in by_choice {
        let value = spec.get(path);
        need(
            value.is(choice),
            value,
            &format!("`{choice}`"),
            is_on(spec.get(other)),
            &format!("`{other}`"),
        );
    }
    let any = |list: &str, key: &str| spec.key(list).items().any(|item| item.key(key).exists());
    for probe in [spec.key("readinessProbe"), spec.key("livenessProbe")] {
        let dials = probe.key("httpGet").exists() || probe.key("tcpSocket").exists();
        let on_pod = any("networks", "pod") || !spec.key("networks").is_filled();
        need(dials, probe, "a probe over the network", on_pod, "a `pod` network");
    }
    for credential in spec.key("accessCredentials").items() {
        for (method, volume) in
            [("noCloud", "cloudInitNoCloud"), ("configDrive", "cloudInitConfigDrive")]
        {
            let value = credential.get("sshPublicKey.propagationMethod").key(method);
            let other = format!("a `{volume}` volume");
            need(value.exists(), value, &format!("`{method}`"), any("volumes", volume), &other);
        }
    }
}
