//! One node's install config: what it must hold, where it joins, and its disks.

use std::net::Ipv4Addr;

use seedbed_source::{Diagnostic, Rule, Severity};

use super::{Check, Findings, install_config};
use crate::cluster::Cluster;
use crate::format::{is_digits, is_public_key, is_subdomain};
use crate::object::{Kind, Object};
use crate::value::Value;

pub(super) const CHECKS: &[Check] = &[
    MISSING_INSTALL_KEY,
    PARTIAL_INSTALL_CONFIG,
    INVALID_SERVER_URL,
    PARTITION_AS_INSTALL_DISK,
    UNSTABLE_INSTALL_DISK,
    UNUSABLE_AUTHORIZED_KEY,
];

pub(super) const CONFIGS: &[Kind] = &[Kind::InstallConfig];
pub(super) const STOPS: &str = "the installer stops";
pub(super) const INTERFACE: &str = "install.management_interface";

const MISSING_INSTALL_KEY: Check = Check {
    rule: Rule {
        name: "missing-install-key",
        severity: Severity::Error,
        explanation: "Finds a key that an unattended install needs and a whole config lacks.\n\n\
            The installer stops with a message on the console, and the node never comes up. A \
            config counts as whole when it has `install.mode` and \
            `install.management_interface`.",
        bad: install_config!("{interfaces: [{name: eno1}], method: static, ip: 10.0.0.11}", ""),
        good: install_config!(
            "{interfaces: [{name: eno1}], method: static, ip: 10.0.0.11,
    subnet_mask: 255.255.255.0, gateway: 10.0.0.1}",
            ""
        ),
    },
    kinds: CONFIGS,
    run: missing_install_key,
};

fn missing_install_key(config: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    if !is_whole(config) {
        return;
    }
    for (path, example) in missing_keys(config) {
        let key = path.rsplit('.').next().unwrap_or(path);
        out.at(config.get(path).span, format!("`{path}` is not set"))
            .note("unless a kernel argument gives it, an unattended install stops")
            .help(format!("add it, as in `{key}: {example}`"));
    }
    for nic in config.get(INTERFACE).key("interfaces").items() {
        if nic.entries().all(|(_, value)| !value.is_filled()) && nic.written().is_none() {
            out.at(nic.span, "this interface is not identified")
                .note(STOPS)
                .help("give its `name` or its `hwAddr`");
        }
    }
}

const PARTIAL_INSTALL_CONFIG: Check = Check {
    rule: Rule {
        name: "partial-install-config",
        severity: Severity::Warning,
        explanation: "Finds an install config that has a mode but no management interface.\n\n\
            It works only if kernel arguments, or a person at the console, give the rest.",
        bad: "scheme_version: 1\ninstall: {mode: create, device: /dev/nvme0n1}\n",
        good: install_config!(""),
    },
    kinds: CONFIGS,
    run: partial_install_config,
};

fn partial_install_config(config: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let missing: Vec<_> = missing_keys(config).into_iter().map(|(path, _)| path).collect();
    if !is_whole(config) && !missing.is_empty() {
        out.at(config.get("install").span, "this is not enough for an unattended install")
            .note("unless kernel arguments give the rest, the installer stops")
            .help(format!("add `{}`", missing.join("`, `")));
    }
}

fn is_whole(config: &Object) -> bool {
    config.get(INTERFACE).exists()
}

/// The keys that the config's mode needs and that it lacks, each with an example of a value.
fn missing_keys(config: &Object) -> Vec<(&'static str, &'static str)> {
    let (create, join) =
        (config.get("install.mode").is("create"), config.get("install.mode").is("join"));
    let says =
        |path, word: &str| config.get(path).text().is_some_and(|it| it.eq_ignore_ascii_case(word));
    let (whole, fixed) = (is_whole(config), says("install.management_interface.method", "static"));
    let keyless = !config.get("os.ssh_authorized_keys").is_filled();
    let keys = [
        (true, "scheme_version", "1"),
        (true, "token", "a-long-random-phrase"),
        (join, "server_url", "https://10.0.0.10:443"),
        (keyless, "os.password", "a-password"),
        (fixed, "os.dns_nameservers", "[10.0.0.1]"),
        (true, "install.device", "/dev/disk/by-id/..."),
        (true, "install.iso_url", "http://10.0.0.5/harvester-amd64.iso"),
        (create, "install.vip_mode", "static"),
        (create && !says("install.vip_mode", "dhcp"), "install.vip", "10.0.0.10"),
        (true, INTERFACE, "{method: dhcp, interfaces: [{name: eno1}]}"),
        (whole, "install.management_interface.interfaces", "[{name: eno1}]"),
        (whole, "install.management_interface.method", "dhcp"),
        (fixed, "install.management_interface.ip", "10.0.0.11"),
        (fixed, "install.management_interface.subnet_mask", "255.255.255.0"),
        (fixed, "install.management_interface.gateway", "10.0.0.1"),
    ];
    let lacks = |(needed, path, example)| {
        let lacking = (create || join) && needed && !config.get(path).is_filled();
        lacking.then_some((path, example))
    };
    keys.into_iter().filter_map(lacks).collect()
}

const INVALID_SERVER_URL: Check = Check {
    rule: Rule {
        name: "invalid-server-url",
        severity: Severity::Error,
        explanation: "Finds a `server_url` that is not the cluster's address on port 443, or is \
            in the first node's config.\n\n\
            The installer stops. Port 6443 is Kubernetes' own, and nodes do not join through \
            it.",
        bad: install_config!(join "https://10.0.0.10:6443", "a-long-random-phrase", "node-2"),
        good: install_config!(join "https://10.0.0.10:443", "a-long-random-phrase", "node-2"),
    },
    kinds: CONFIGS,
    run: invalid_server_url,
};

fn invalid_server_url(config: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let (url, mode) = (config.get("server_url"), config.get("install.mode"));
    if url.is_filled() && mode.is("create") {
        out.at(url.span, "the node that creates a cluster has no server to join")
            .related(mode.span, "it creates")
            .note(STOPS)
            .help("remove `server_url`, or write `mode: join`");
    } else {
        out.diagnostics.extend(server_url_fault(url));
    }
}

pub(crate) fn server_url_fault(url: Value<'_>) -> Option<Diagnostic> {
    let (host, rest) = split_server_url(url.text()?);
    let is_host = host.parse::<Ipv4Addr>().is_ok() || is_subdomain(host);
    let message = match rest {
        _ if !is_host => format!("`{host}` is not an address or a host name"),
        _ if url.text()?.starts_with("http://") => "nodes join over HTTPS".to_owned(),
        "" | ":443" => return None,
        _ if rest.contains('/') => {
            "the server's address cannot have a path, not even `/`".to_owned()
        }
        _ => "nodes join on port 443".to_owned(),
    };
    let help = if is_host {
        format!("write `https://{host}:443`")
    } else {
        "write the cluster's VIP, as in `https://10.0.0.10:443`".to_owned()
    };
    Some(INVALID_SERVER_URL.rule.at(url.span, message).note(STOPS).help(help))
}

/// The host of a server's address, and the port and path after it.
pub(super) fn split_server_url(url: &str) -> (&str, &str) {
    let url = url.trim();
    let address = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or(url);
    address.split_at(address.find([':', '/']).unwrap_or(address.len()))
}

const PARTITION_AS_INSTALL_DISK: Check = Check {
    rule: Rule {
        name: "partition-as-install-disk",
        severity: Severity::Error,
        explanation: "Finds a system or data disk that is a partition, or is not a path.\n\n\
            The installer takes whole disks only.",
        bad: install_config!("  data_disk: /dev/disk/by-id/wwn-0x2-part1\n"),
        good: install_config!("  data_disk: /dev/disk/by-id/wwn-0x2\n"),
    },
    kinds: CONFIGS,
    run: partition_as_install_disk,
};

fn partition_as_install_disk(config: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    for value in [config.get("install.device"), config.get("install.data_disk")] {
        let Some(path) = value.text() else { continue };
        let (message, disk) = match whole_disk(path) {
            Some(disk) => (format!("`{path}` is a partition"), disk.to_owned()),
            None if !path.starts_with('/') => {
                (format!("`{path}` is not a path"), format!("/dev/{path}"))
            }
            None => continue,
        };
        out.at(value.span, message)
            .note("the installer finds no such disk, and stops")
            .help(format!("write `{disk}`, if all of that disk may be erased"));
    }
}

/// The disk that a partition's path is on.
fn whole_disk(path: &str) -> Option<&str> {
    let stem = path.trim_end_matches(|last: char| last.is_ascii_digit());
    if !is_digits(&path[stem.len()..]) {
        return None;
    }
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| path.starts_with(prefix));
    if starts(&["/dev/sd", "/dev/vd", "/dev/xvd"]) {
        Some(stem)
    } else if starts(&["/dev/nvme", "/dev/mmcblk"]) {
        stem.strip_suffix('p')
    } else {
        stem.strip_suffix("-part")
    }
}

const UNSTABLE_INSTALL_DISK: Check = Check {
    rule: Rule {
        name: "unstable-install-disk",
        severity: Severity::Warning,
        explanation: "Finds a system disk and a data disk that are both named by the order in \
            which Linux finds them.\n\n\
            That order can change at each boot, so the installer may swap them.",
        bad: install_config!("  data_disk: /dev/nvme1n1\n"),
        good: install_config!("  data_disk: /dev/disk/by-id/wwn-0x2\n"),
    },
    kinds: CONFIGS,
    run: unstable_install_disk,
};

fn unstable_install_disk(config: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let (system, data) = (config.get("install.device"), config.get("install.data_disk"));
    let Some((one, other)) = system.text().zip(data.text()).filter(|(a, b)| a != b) else { return };
    if ["/dev/sd", "/dev/nvme"].iter().any(|bus| one.starts_with(bus) && other.starts_with(bus)) {
        out.at(system.span, format!("`{one}` and `{other}` can change places at any boot"))
            .related(data.span, "the data disk")
            .note("the system may be installed on the wrong disk")
            .help("name both by their links in `/dev/disk/by-id`");
    }
}

const UNUSABLE_AUTHORIZED_KEY: Check = Check {
    rule: Rule {
        name: "unusable-authorized-key",
        severity: Severity::Warning,
        explanation: "Finds an SSH key in an install config that is cut short or is not a key.\n\n\
            The installer does not look at it, so the node is installed and the key opens \
            nothing.",
        bad: "os:\n  ssh_authorized_keys: [ssh-ed25519 AAAA...]\n",
        good: "os:\n  ssh_authorized_keys: [\"github:example\"]\n",
    },
    kinds: CONFIGS,
    run: unusable_authorized_key,
};

fn unusable_authorized_key(config: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    // A word with a colon, such as `github:name` or a URL, says where to fetch keys.
    let is_source = |text: &str| text.contains(':') && !text.contains(' ');
    for key in config.get("os.ssh_authorized_keys").items() {
        if key.text().is_some_and(|text| !is_public_key(text) && !is_source(text)) {
            out.at(key.span, "this is not an OpenSSH public key")
                .note("the node is installed, and nobody can log in with this key")
                .help("paste the whole line of the `.pub` file");
        }
    }
}
