//! How VyOS's stock live system is made to install itself.

use seedbed_model::PhysicalNode;
use seedbed_netboot::{BootOrder, Urls};

use super::quoted;

pub(super) const KERNEL: &str = "vmlinuz";
pub(super) const INITRD: &str = "initrd.img";
/// live-boot goes by the ending.
pub(super) const ISO: &str = "vyos.iso";
pub(super) const SCRIPT: &str = "install.sh";
pub(super) const STARTED: &str = "started";
pub(super) const SUCCEEDED: &str = "succeeded";
pub(super) const FAILED: &str = "failed";

/// The questions of `src/op_mode/image_installer.py` in vyos-1x. An empty answer takes the default.
fn answers(password: &str) -> [(&str, &str); 12] {
    [
        ("Would you like to continue?", "y"),
        ("What would you like to name this image?", ""),
        ("Please enter a password", password),
        ("Please confirm password", password),
        ("What console should be used by default?", "K"),
        // Only with a second disk, and then the default is to erase both.
        ("Would you like to configure RAID-1 mirroring?", "n"),
        ("Which one should be used for installation?", "DISK"),
        ("Installation will delete all data on the drive. Continue?", "y"),
        // Only over an earlier install.
        ("Would you like to copy data to the new image?", "n"),
        ("Would you like to copy the encrypted config", "n"),
        ("Would you like to use all the free space on the drive?", "y"),
        ("Which file would you like as boot config?", "1"),
    ]
}

/// One file with all that the install needs, so that it needs nobody once it has that.
pub(super) fn script(
    node: &PhysicalNode<'_>,
    disk_bytes: u64,
    urls: &Urls,
    password: &str,
    config: &str,
) -> String {
    let answers = answers(password).map(|(question, answer)| format!("{question}\t{answer}"));
    let settings = [
        ("disk", node.machine.system_disk.path.as_str()),
        ("bytes", &disk_bytes.to_string()),
        (STARTED, &urls.report(STARTED)),
        (SUCCEEDED, &urls.report(SUCCEEDED)),
        (FAILED, &urls.report(FAILED)),
        ("answers", &answers.join("\n")),
        ("config", config),
    ]
    .map(|(name, value)| format!("{name}={}\n", quoted(value)));
    settings.concat() + include_str!("converse.sh") + include_str!("install.sh")
}

pub(super) fn order(node: &PhysicalNode<'_>, urls: &Urls) -> BootOrder {
    let mac = node.machine.boot_nic.mac.to_string().replace(':', "-");
    let (iso, script) = (urls.download(ISO), urls.download(SCRIPT));
    // The first two lines are the ISO's own. `systemd.run` starts our script in place of the
    // router's services, so the address from DHCP stays and nothing listens.
    let line = format!(
        "boot=live components hostname=vyos username=live nopersistence noautologin nonetworking \
         union=overlay console=ttyS0,115200 console=tty0 net.ifnames=0 biosdevname=0 \
         BOOTIF=01-{mac} fetch={iso} \
         systemd.run=\"/usr/bin/curl -fsS --retry 8 --retry-all-errors -o /run/{SCRIPT} {script}\" \
         systemd.run=\"/bin/bash /run/{SCRIPT}\" \
         systemd.run_success_action=reboot systemd.run_failure_action=none"
    );
    BootOrder {
        kernel: KERNEL.to_owned(),
        initrds: vec![INITRD.to_owned()],
        arguments: line.split(' ').map(str::to_owned).collect(),
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Lets `converse.sh` alone answer a program, and gives all that was printed.
    fn converse(program: &str, patience: u32) -> String {
        let answers =
            answers("it's $HOME").map(|(question, answer)| format!("{question}\t{answer}"));
        let script = format!(
            r#"answers={} device=/dev/example
            fail() {{ echo "failed: $1"; exit; }}
            {}
            ask() {{ printf '%s [y/N] ' "$1"; read -r said && echo "<$said>"; }}
            exec 3<> <(:)
            exec 4< <({{ {program}; }} <&3)
            trap 'kill $! 2>/dev/null' EXIT
            converse {patience} <&4
            echo finished"#,
            quoted(&answers.join("\n")),
            include_str!("converse.sh"),
        );
        let output = Command::new("bash").args(["-uc", &script]).output().expect("bash runs");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    #[test]
    fn questions_are_answered_in_whatever_order_they_come() {
        let said = converse(
            "ask 'Which one should be used for installation?'; ask 'Please confirm password for x:'
             ask 'What would you like to name this image?'; echo 'The image installed successfully'",
            300,
        );
        let answers: Vec<_> = said.lines().filter(|line| line.starts_with('<')).collect();
        assert_eq!(answers, ["</dev/example>", "<it's $HOME>", "<>"], "{said}");
        assert!(said.ends_with("finished\n"), "{said}");
    }

    #[test]
    fn an_unknown_or_repeated_question_or_an_early_end_is_a_failure() {
        let again = "ask 'Would you like to continue?'; ask 'Would you like to continue?'";
        assert!(converse("ask 'Erase all?'", 2).contains("cannot answer: Erase all?"));
        assert!(converse(again, 2).contains("cannot answer: Would you"));
        assert!(converse("echo 'No suitable disk'", 2).contains("failed: No suitable disk"));
        let broken = r"printf '%s\n' Copying 'Unable to install VyOS: grub-install' 'exit code: 1' \
            'Cleaning up' 'Removing temporary files'";
        assert!(converse(broken, 2).ends_with("failed: grub-install\nexit code: 1\n\n"));
    }
}
