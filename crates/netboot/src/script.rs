//! A boot order, and the iPXE script that carries it out.

use crate::{ArmError, Token, Urls};

/// Hands the machine back to its firmware. The status must be a failure: after a boot option that
/// succeeds, UEFI opens its menu and never tries the next (EDK2, `BdsEntry.c`).
pub(crate) const TO_DISK: &str = "#!ipxe\nexit 1\n";

/// `COMMAND_LINE_SIZE` less its NUL, on x86 and arm64. The rest would be dropped in silence.
const LONGEST_COMMAND_LINE: usize = 2047;

/// What a machine boots from the network.
#[derive(Clone, Default)]
pub struct BootOrder {
    /// The name of a file in the machine's [`Payload`](crate::Payload).
    pub kernel: String,
    /// Names of its files or documents, in the order that the kernel unpacks them.
    pub initrds: Vec<String>,
    /// One word each. The `initrd=` arguments that UEFI needs are added.
    pub arguments: Vec<String>,
}

/// A command that fails ends the script with its status, so the firmware goes on to the disk.
pub(crate) fn write(order: &BootOrder, urls: &Urls, token: &Token) -> Result<String, ArmError> {
    for argument in &order.arguments {
        if let Some(why) = objection(argument) {
            // The value may be a secret.
            let key = argument.split_inclusive('=').next().unwrap_or_default();
            return Err(ArmError::BadArgument { argument: token.redact(key), why });
        }
    }
    // Under UEFI, older builds of iPXE and of Linux find an initrd only by this name.
    let initrds = order.initrds.iter().map(|name| format!("initrd={name}"));
    let words: Vec<_> = initrds.chain(order.arguments.iter().cloned()).collect();
    let command_line = words.join(" ");
    // Under UEFI, iPXE puts the kernel's name first.
    let length = order.kernel.len() + 1 + command_line.len();
    if length > LONGEST_COMMAND_LINE {
        return Err(ArmError::CommandLineTooLong { length, limit: LONGEST_COMMAND_LINE });
    }
    let kernel = format!("kernel {} {command_line}", urls.download(&order.kernel));
    let mut lines = vec!["#!ipxe".to_owned(), kernel.trim_end().to_owned()];
    lines.extend(order.initrds.iter().map(|name| format!("initrd {}", urls.download(name))));
    lines.push("boot\n".to_owned());
    Ok(lines.join("\n"))
}

/// iPXE has no quoting (`core/exec.c`, `image/script.c`), so what it would act on is refused.
fn objection(argument: &str) -> Option<&'static str> {
    if argument.is_empty() || !argument.bytes().all(|byte| byte.is_ascii_graphic()) {
        Some("it is not one word of printable ASCII")
    } else if argument.contains("${") {
        Some("iPXE would expand `${`")
    } else if argument.starts_with('#') {
        Some("iPXE would take it for a comment")
    } else if matches!(argument, "||" | "&&" | ";") {
        Some("iPXE would take it for the end of the command")
    } else if argument.ends_with('\\') {
        Some("iPXE would join the next line to it")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    const TOKEN: &str = "0123456789abcdef";

    fn script(arguments: &[&str]) -> Result<String, ArmError> {
        let token = Token::new(TOKEN).unwrap();
        let order = BootOrder {
            kernel: "linux".into(),
            initrds: vec!["base".into(), "overlay".into()],
            arguments: arguments.iter().map(ToString::to_string).collect(),
        };
        write(&order, &Urls::new(Ipv4Addr::new(10, 0, 0, 2), 8080, &token), &token)
    }

    #[test]
    fn arguments_reach_the_kernel_line_unchanged() {
        let at = format!("http://10.0.0.2:8080/armed/{TOKEN}");
        assert_eq!(
            script(&["a=b;c", "url=http://h/?x=1&&y#z", "$HOME"]).unwrap(),
            format!(
                "#!ipxe\n\
                 kernel {at}/linux initrd=base initrd=overlay a=b;c url=http://h/?x=1&&y#z $HOME\n\
                 initrd {at}/base\ninitrd {at}/overlay\nboot\n"
            )
        );
    }

    #[test]
    fn what_ipxe_would_act_on_is_refused() {
        for argument in ["", "a b", "a\nshell", "a\r", "é", "m=${mac}", "#", "||", "&&", ";", "a\\"]
        {
            let refused = matches!(script(&[argument]), Err(ArmError::BadArgument { .. }));
            assert!(refused, "{argument:?}");
        }
        let long = "x".repeat(2048);
        assert!(matches!(script(&[&long]), Err(ArmError::CommandLineTooLong { .. })));
    }

    #[test]
    fn a_refusal_shows_neither_a_value_nor_the_token() {
        for argument in ["password=open sesame".to_owned(), format!("{TOKEN} ")] {
            let error = script(&[&argument]).unwrap_err().to_string();
            assert!(!error.contains("sesame") && !error.contains(TOKEN), "{error}");
        }
    }
}
