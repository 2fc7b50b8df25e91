//! Values that are wrong whatever the rest of the lab says.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use seedbed_model::SshKey;
use seedbed_source::Rule;
use seedbed_source::Severity::{Error, Warning};

use super::{Check, Findings};
use crate::capacity::{self, MOST_REPLICAS};
use crate::survey::Survey;
use crate::words::counted;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[OUT_OF_RANGE], find: numbers },
    Check { rules: &[INVALID_DOMAIN, LOCAL_DOMAIN], find: domain },
    Check { rules: &[DAMAGED_SSH_KEY, SSH_CERTIFICATE], find: ssh_keys },
    Check { rules: &[INVALID_SECRET_SOURCE], find: secret_source },
    Check { rules: &[PUBLIC_SSH_REMOTE, UNKNOWN_GIT_HOST, PLAIN_GIT_CREDENTIAL], find: git },
];

const OUT_OF_RANGE: Rule = Rule {
    name: "out-of-range",
    severity: Error,
    explanation: "A number is outside what the system that is given it accepts.

Processors, node counts and ports start at 1. Longhorn keeps 1 to 20 replicas. Harvester takes an
MTU of 576 to 9000, a guest of 10Mi or more, and a schedule that keeps 3 to 250 backups. The
router's trunk takes the largest MTU of its networks, which must be 1280 or more.",
    bad: "networks:
  dmz: { vlan: 30, subnet: 10.0.30.0/24, mtu: 15000 }",
    good: "networks:
  dmz: { vlan: 30, subnet: 10.0.30.0/24, mtu: 9000 }",
};

fn numbers(survey: &Survey, found: &mut Findings) {
    let lab = survey.lab;
    let mut report = |span, message: &str, note: &str, help: &str| {
        found.add(OUT_OF_RANGE.at(span, message).note(note).help(help));
    };
    if *lab.boot.port == 0 {
        let note = "machines are told the port, so it cannot be left to chance";
        report(lab.boot.port.span, "the boot server's port is 0", note, "use `8080`");
    }
    if let Some(backup) = &lab.backup {
        if *backup.hour > 23 {
            let message = format!("a day has no hour {}", backup.hour);
            report(backup.hour.span, &message, "no backup would be scheduled", "use `0` to 23");
        }
        // A schedule must keep more backups than it may fail, and may fail two at the least.
        let kept = backup.retain.value.clamp(3, 250);
        if kept != *backup.retain {
            let message = format!("a schedule cannot keep {}", counted(*backup.retain, "backup"));
            report(
                backup.retain.span,
                &message,
                "Harvester keeps 3 to 250",
                &format!("use `{kept}`"),
            );
        }
    }
    for machine in lab.machines.iter().filter(|machine| *machine.cpu == 0) {
        let (note, help) = ("nothing can run on it", "write the number that `nproc` prints on it");
        report(machine.cpu.span, &format!("`{}` has no processor", machine.name), note, help);
    }
    let carried: HashSet<_> = survey.links.networks().map(|n| &*n.name).collect();
    for network in &lab.networks {
        let (most, who) =
            if carried.contains(&*network.name) { (9000, "Harvester") } else { (9216, "a switch") };
        if !(576..=most).contains(&*network.mtu) {
            let note = format!("{who} takes 576 to {most}");
            let help = if *network.mtu > most { "use `9000`" } else { "use `1500`" };
            let message = format!("the MTU of `{}` is {}", network.name, network.mtu);
            report(network.mtu.span, &message, &note, help);
        }
    }
    let largest = lab.networks.iter().map(|network| network.mtu).max_by_key(|mtu| **mtu);
    if let Some(mtu) = largest.filter(|mtu| **mtu < 1280 && lab.router.is_some()) {
        let message = format!("the router's trunk would have an MTU of {mtu}");
        let help = "give the networks an MTU of 1280 or more";
        report(mtu.span, &message, "VyOS refuses a port with less than 1280", help);
    }
    for tenant in lab.tenants.iter().filter(|tenant| *tenant.control_plane.count == 0) {
        let message = format!("`{}` has no control-plane node", tenant.name);
        report(tenant.control_plane.count.span, &message, "it would have no API", "use `3`");
    }
    for workers in lab.tenants.iter().flat_map(|tenant| &tenant.workers).filter(|w| *w.count == 0) {
        let note = "with `workers` given, the control-plane nodes run no workloads either";
        let help = "use `1`, or leave `workers` out";
        report(workers.count.span, "this pool has no workers", note, help);
    }
    for guest in capacity::guests(lab) {
        if *guest.cpu == 0 {
            let message = format!("{} has no processor", guest.what);
            report(guest.cpu.span, &message, "it could not start", "use `2`");
        }
        if guest.memory.bytes() < 10 << 20 {
            let message = format!("{} has only {} of memory", guest.what, guest.memory);
            report(guest.memory.span, &message, "Harvester refuses less than 10Mi", "use `4Gi`");
        }
    }
    let classes = lab.harvester.iter().flat_map(|harvester| &harvester.storage_classes);
    for (class, replicas) in classes.filter_map(|class| Some((class, class.replicas?))) {
        if !(1..=MOST_REPLICAS).contains(&*replicas) {
            let message = format!("`{}` keeps {replicas} replicas", class.name);
            let note = format!("Longhorn keeps 1 to {MOST_REPLICAS}");
            report(
                replicas.span,
                &message,
                &note,
                "leave `replicas` out for one on each of 3 nodes",
            );
        }
    }
}

const INVALID_DOMAIN: Rule = Rule {
    name: "invalid-domain",
    severity: Error,
    explanation: "The lab's domain cannot hold its names.

Hosts and services are named under it, so it cannot be an address. Inside every cluster, names under
`cluster.local` and `localhost` are answered without asking the lab's DNS.",
    bad: "domain: cluster.local",
    good: "domain: lab.internal",
};

const LOCAL_DOMAIN: Rule = Rule {
    name: "local-domain",
    severity: Warning,
    explanation: "The lab's domain is under `.local`.

That belongs to multicast DNS, so macOS and most Linux desktops never ask a DNS server about it.
`.internal` is set aside for private use.",
    bad: "domain: lab.local",
    good: "domain: lab.internal",
};

fn domain(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let domain = &lab.domain;
    let dotted = format!(".{domain}");
    let under = |parent: &str| dotted.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'));
    if domain.address().is_some() || under("cluster.local") || under("localhost") {
        let finding =
            INVALID_DOMAIN.at(domain.span, format!("`{domain}` cannot be the lab's domain"));
        found.add(finding.note("names under it would not resolve").help("use `lab.internal`"));
    } else if under("local") {
        found.add(
            LOCAL_DOMAIN
                .at(domain.span, format!("`{domain}` belongs to multicast DNS"))
                .note("many workstations would not find the lab's names")
                .help(format!("use `{}internal`", domain.as_str().trim_end_matches("local"))),
        );
    }
}

const DAMAGED_SSH_KEY: Rule = Rule {
    name: "damaged-ssh-key",
    severity: Error,
    explanation: "A public SSH key is cut short, or is not of the type that it names.

Harvester and VyOS refuse it, and cloud-init would leave a VM that it cannot open.",
    bad: "sshKeys:
  - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHt7e3t7e3t7e3t7e3t7",
    good: "sshKeys:
  - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHt7e3t7e3t7e3t7e3t7e3t7e3t7e3t7e3t7e3t7e3t7",
};

const SSH_CERTIFICATE: Rule = Rule {
    name: "ssh-certificate",
    severity: Warning,
    explanation: "An entry of `sshKeys` is a certificate, not a key.

It opens nothing as a line of `authorized_keys`, and the router is not given it. List the key that it
was issued for.",
    bad: "sshKeys:
  - ssh-ed25519-cert-v01@openssh.com AAAAIHNzaC1lZDI1NTE5LWNlcnQtdjAxQG9wZW5zc2guY29t",
    good: "sshKeys:
  - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHt7e3t7e3t7e3t7e3t7e3t7e3t7e3t7e3t7e3t7e3t7",
};

fn ssh_keys(Survey { lab, .. }: &Survey, found: &mut Findings) {
    for key in &lab.ssh_keys {
        if key.as_str().split(' ').next().is_some_and(|kind| kind.contains("-cert-")) {
            found.add(
                SSH_CERTIFICATE
                    .at(key.span, "this is a certificate, not a key")
                    .note("nobody could log in with it")
                    .help("paste the .pub file that has no `-cert` in its name"),
            );
        } else if is_whole(key) != Some(true) {
            found.add(
                DAMAGED_SSH_KEY
                    .at(key.span, "this SSH key is damaged")
                    .note("nobody could log in with it, and Harvester and VyOS refuse it")
                    .help("paste the whole line of the .pub file again"),
            );
        }
    }
}

/// A key is a run of fields, each after its length, and the first repeats its type (RFC 4253).
fn is_whole(key: &SshKey) -> Option<bool> {
    let mut words = key.as_str().split(' ');
    let (kind, bytes) = (words.next()?, STANDARD.decode(words.next()?).ok()?);
    let (mut fields, mut rest) = (Vec::new(), bytes.as_slice());
    while !rest.is_empty() {
        let (length, tail) = rest.split_first_chunk()?;
        let (field, tail) = tail.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        fields.push(field);
        rest = tail;
    }
    let least = if kind == "ssh-ed25519" { 2 } else { 3 };
    Some(fields.len() >= least && fields[0] == kind.as_bytes())
}

const INVALID_SECRET_SOURCE: Rule = Rule {
    name: "invalid-secret-source",
    severity: Error,
    explanation: "The place in Infisical cannot exist.

`environment` is the short name that Infisical calls a slug, which has no spaces, and `path` starts
at the root of the project.",
    bad: "secrets:
  infisical: { environment: prod, path: lab }",
    good: "secrets:
  infisical: { environment: prod, path: /lab }",
};

fn secret_source(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(source) = &lab.secrets else { return };
    let (environment, path) = (&source.infisical.environment, &source.infisical.path);
    let note = "no secret would be found";
    if environment.is_empty() || environment.contains(char::is_whitespace) {
        let finding =
            INVALID_SECRET_SOURCE.at(environment.span, "this is not an environment's slug");
        found.add(finding.note(note).help("copy the slug from the project's settings"));
    }
    if !path.starts_with('/') {
        let finding = INVALID_SECRET_SOURCE.at(path.span, "this path does not start with `/`");
        found.add(finding.note(note).help(format!("use `/{path}`")));
    }
}

const PUBLIC_SSH_REMOTE: Rule = Rule {
    name: "public-ssh-remote",
    severity: Error,
    explanation: "The git remote is marked `public`, and is reached over SSH.

SSH needs a key even to read a public repository, and Argo CD is given none for a public one.",
    bad: "git: { url: git@github.com:me/lab.git, public: true }",
    good: "git: { url: https://github.com/me/lab.git, public: true }",
};

const UNKNOWN_GIT_HOST: Rule = Rule {
    name: "unknown-git-host",
    severity: Warning,
    explanation: "Argo CD does not know the host key of the git remote.

It comes with the keys of GitHub, GitLab.com, Bitbucket and Azure DevOps, and refuses any other SSH
server until it is given one.",
    bad: "git:
  url: git@git.example.com:ops/lab.git",
    good: "git:
  url: git@git.example.com:ops/lab.git
  knownHosts:
    - git.example.com ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHt7e3t7e3t7e3t7e3t7e3t7e3t7e3t7e3t7e3t7e3t7",
};

const PLAIN_GIT_CREDENTIAL: Rule = Rule {
    name: "plain-git-credential",
    severity: Warning,
    explanation: "A private git remote is reached over plain HTTP.

Its password crosses the network in clear, and whoever can change the repository runs the lab.",
    bad: "git: { url: http://git.example.com/lab.git }",
    good: "git: { url: https://git.example.com/lab.git }",
};

fn git(Survey { lab, .. }: &Survey, found: &mut Findings) {
    const KNOWN: [&str; 6] = [
        "github.com",
        "ssh.github.com",
        "gitlab.com",
        "bitbucket.org",
        "ssh.dev.azure.com",
        "vs-ssh.visualstudio.com",
    ];
    let (Some(git), Some(_)) = (&lab.git, &lab.platform) else { return };
    let url = git.url.as_str();
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let host = rest.split_once('@').map_or(rest, |(_, host)| host).split([':', '/']).next();
    let host = host.unwrap_or_default().to_ascii_lowercase();
    if git.url.is_ssh() && *git.public {
        found.add(
            PUBLIC_SSH_REMOTE
                .at(git.public.span, "an SSH remote cannot be read without a key")
                .related(git.url.span, "this is reached over SSH")
                .note("Argo CD could not clone the repository")
                .help("use `false`, or give the remote's HTTPS address"),
        );
    } else if git.url.is_ssh() && git.known_hosts.is_empty() && !KNOWN.contains(&host.as_str()) {
        found.add(
            UNKNOWN_GIT_HOST
                .at(git.url.span, format!("Argo CD does not know the host key of `{host}`"))
                .note("it refuses to clone from a host that it does not know")
                .help(format!("list the lines of `ssh-keyscan {host}` under `knownHosts`")),
        );
    } else if url.starts_with("http://") && !*git.public {
        found.add(
            PLAIN_GIT_CREDENTIAL
                .at(git.url.span, "the git credential would be sent in clear")
                .note("whoever reads it can change what the lab runs")
                .help(format!("use `https://{rest}`, or an SSH remote")),
        );
    }
}
