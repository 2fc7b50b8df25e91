//! The examples at the end of each command's help.

/// Each is filed under the command that its first words name.
const EXAMPLES: &[&str] = &[
    "init mylab",
    "init --template homelab mylab",
    "import --harvester kubeconfig.yaml mylab",
    "import --talconfig talconfig.yaml --hardware hardware.csv mylab",
    "check",
    "check --format sarif",
    "lint manifests/",
    "explain incompatible-version",
    "schema",
    "impact harvester",
    "show capacity",
    "diagram mermaid",
    "ui",
    "render --check",
    "plan",
    "plan --remove vm/web",
    "fetch",
    "doctor",
    "up",
    "up --ui",
    "up --until harvester/nodes",
    "up --reinstall ms02-1",
    "up --remove vm/web --remove image/ubuntu",
    "status --watch",
    "backup --to /mnt/nas/lab",
    "restore",
    "restore --only openbao backups/homelab-20260101T020000Z.tar.age",
    "shutdown --yes --keep-router",
    "start",
    "kubeconfig platform",
    "secrets list",
    "secrets set bmcLogin.ms02-1",
    "secrets edit gitCredential",
    "secrets rotate routerApiKey",
    "secrets add-recipient age1...",
    "secrets remove-recipient age1...",
    "power cycle ms02-1",
    "discover --add --count 2",
    "serve --files images/",
    #[cfg(target_os = "linux")]
    "rehearse",
    #[cfg(target_os = "linux")]
    "rehearse --keep ../copy -- seedbed up --yes --until platform/nodes",
    "support-bundle",
    "completions bash",
    "man man1/",
];

/// Gives a command, and each beneath it, its examples. `path` is the words that lead to it.
pub(crate) fn attach(command: clap::Command, path: &str) -> clap::Command {
    let own = EXAMPLES.iter().filter(|example| format!("{example} ").starts_with(path));
    let own: Vec<_> = match path {
        "" => vec!["init mylab", "-C mylab check", "help up"],
        _ => own.copied().collect(),
    };
    let lines: String = own.into_iter().flat_map(|example| ["\n  seedbed ", example]).collect();
    command.after_help(format!("Examples:{lines}")).mut_subcommands(|inner| {
        let path = format!("{path}{} ", inner.get_name());
        attach(inner, &path)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        let mut commands = vec![crate::grammar()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("  seedbed "), "{} has no example", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
        for example in EXAMPLES {
            let words = ["seedbed"].into_iter().chain(example.split(' '));
            crate::grammar()
                .try_get_matches_from(words)
                .unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }
}
