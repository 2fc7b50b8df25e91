//! The two written forms, and what may and may not be in them.

use std::process::Command;

use seedbed_render::router::{self, UnusableKey};
use seedbed_testkit::{need, program};

use super::config::Config;
use super::{BOOT_FILE, COMMANDS, KEY, awkward, homelab, homelab_with, variety};
use crate::support::{Rendered, example, run};

/// The words that `set` gets when bash, which VyOS's shell is, reads the commands.
pub(super) fn through_bash(bash: &std::path::Path, commands: &str) -> Config {
    let script = format!("set() {{ printf '%s\\t' \"$@\"; echo; }}\n{commands}");
    let said = run(Command::new(bash).args(["-e", "-f"]), &script).expect("bash runs the commands");
    Config(
        said.lines().map(|line| line.split_terminator('\t').map(str::to_owned).collect()).collect(),
    )
}

#[test]
fn the_commands_say_what_the_boot_file_says() {
    let bash = need!(program("bash"));
    for rendered in variety() {
        assert_eq!(through_bash(&bash, rendered.text(COMMANDS)), Config::of(&rendered));
    }
}

#[test]
fn the_boot_file_ends_in_the_three_lines_that_vyos_looks_for() {
    let rendered = homelab();
    let (body, footer) = rendered
        .text(BOOT_FILE)
        .split_once("// Warning: Do not remove the following line.\n")
        .expect("the warning is there");
    assert!(
        !body.lines().any(|line| line.starts_with("//")),
        "VyOS's footer starts at the first `//`"
    );
    let form =
        r#"^// vyos-config-version: "([a-z0-9-]+@\d+:){48}[a-z]+@\d+"\n// Release version: \S+\n$"#;
    assert!(regex::Regex::new(form).expect("a pattern").is_match(footer), "{footer}");
}

#[test]
fn a_keys_comment_is_a_plain_word_or_is_left_out() {
    let config = Config::of(&awkward());
    let keys = config.each("system login user vyos authentication public-keys");
    let name_of = |blob: &str| {
        let found = keys
            .iter()
            .rfind(|(name, key)| key.one::<String>("key") == blob && !name.starts_with("seedbed"));
        found.map(|(name, _)| name.as_str())
    };
    assert_eq!(name_of("AAAAB3NzaC1yc2E="), Some("me@laptop"));
    for blob in [KEY, "AAAAB3NzaC1yc2F=", "AAAAB3NzaC1yc2G="] {
        assert!(name_of(blob).is_some_and(|name| name.starts_with("key-")), "{blob}");
    }
    assert_eq!(name_of("AAAAIHNz"), None, "VyOS would refuse the whole login section");
}

#[test]
fn the_labs_own_key_logs_in_and_no_password_does() {
    let own = format!("ssh-ed25519 {KEY} seedbed@homelab");
    let config =
        Config::of(&Rendered::with(&example("homelab"), |_, lock| lock.ssh_key = Some(own)));
    let login = config.under("system login user vyos authentication");
    assert_eq!(login.keys(), ["public-keys"]);
    assert_eq!(login.one::<String>("public-keys seedbed@homelab key"), KEY);
    assert!(config.has("service ssh disable-password-authentication"));
}

#[test]
fn the_api_is_on_only_in_a_config_that_was_given_its_key() {
    let rendered = homelab();
    assert!(!Config::of(&rendered).has("service https api"));
    let Rendered { lab, lock, .. } = &rendered;
    let with = |key| {
        router::Config::new(lab, lock, lab.router.as_ref().expect("a router")).with_api_key(key)
    };
    let config = Config::parse(&with("c2VjcmV0+/==").expect("base64 will do").boot_file());
    assert_eq!(config.values("service https api keys id seedbed key"), ["c2VjcmV0+/=="]);
    assert_eq!(config.values("service https allow-client address"), ["10.10.20.0/24"]);
    for key in ["", "a\"b", "a'b", "a\\b", "a\nb", "$(a)", "a b"] {
        assert_eq!(with(key).err(), Some(UnusableKey), "{key:?}");
    }
}

#[test]
fn a_new_network_and_a_new_vm_only_add_commands() {
    let after = homelab_with(&[
        (
            "networks:\n",
            "networks:\n  guests: { vlan: 5, subnet: 10.10.5.0/24, dhcp: 10.10.5.9-10.10.5.99 }\n",
        ),
        (
            "  vms:\n",
            "  vms:\n    a: { cpu: 1, memory: 1Gi, nics: [{ network: mgmt, address: 10.10.10.49 }] }\n",
        ),
    ]);
    let after = Config::of(&after).0;
    for statement in Config::of(&homelab()).0 {
        assert!(after.contains(&statement), "{statement:?} is gone");
    }
}
