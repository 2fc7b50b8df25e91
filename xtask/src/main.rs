//! Development tasks, run as `cargo xtask TASK`.

#![expect(clippy::print_stderr, reason = "this program talks to a developer's terminal")]

mod guest;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

/// The Debian packages that the tests use.
const PACKAGES: &[&str] = &[
    "busybox-static",
    "curl",
    "dnsmasq-base",
    "git",
    "iproute2",
    "ipxe",
    "ipxe-qemu",
    "ovmf",
    "qemu-system-x86",
    "util-linux",
];

fn main() -> ExitCode {
    let mut arguments = env::args_os().skip(1);
    if arguments.next().is_none_or(|task| task != "test") {
        eprintln!("usage: cargo xtask test [ARGUMENTS FOR cargo test]");
        return ExitCode::from(2);
    }
    match test(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(why) => {
            eprintln!("xtask: {why}");
            ExitCode::FAILURE
        }
    }
}

/// Provides what it can of the tests' needs, and runs them all.
fn test(arguments: impl Iterator<Item = OsString>) -> Result<(), String> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    if let Err(why) = install_packages() {
        eprintln!("xtask: {why}; the tests that need them will be skipped");
    }
    if let Err(why) = guest::unpack(&repository.join("target/guest")) {
        eprintln!("xtask: no guest kernel: {why}; the tests that boot it will be skipped");
    }
    run(Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["test", "--workspace", "--locked", "--no-fail-fast"])
        .args(arguments)
        .current_dir(repository))
}

fn install_packages() -> Result<(), String> {
    let is_installed = |package: &&str| {
        output(Command::new("dpkg-query").args(["--show", "-f=${db:Status-Status}", package]))
            .is_ok_and(|status| status == "installed")
    };
    let missing: Vec<_> = PACKAGES.iter().copied().filter(|one| !is_installed(one)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("xtask: installing {}", missing.join(" "));
    update_package_lists();
    run(apt_get()
        .args(["install", "--yes", "--no-remove", "--no-install-recommends"])
        .args(&missing))
    .map_err(|why| format!("cannot install {}: {why}", missing.join(" ")))
}

/// A failure is only reported, since the old lists may still do.
fn update_package_lists() {
    if let Err(why) = run(apt_get().arg("update")) {
        eprintln!("xtask: cannot update the package lists: {why}");
    }
}

/// `apt-get` as root, through `sudo` for anyone else.
fn apt_get() -> Command {
    let is_root = output(Command::new("id").arg("-u")).is_ok_and(|user| user.trim() == "0");
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command
}

fn run(command: &mut Command) -> Result<(), String> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("`{}` ended with {status}", words(command))),
        Err(error) => Err(format!("`{}` did not start: {error}", words(command))),
    }
}

fn output(command: &mut Command) -> Result<String, String> {
    match command.output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        Ok(output) => {
            let said = String::from_utf8_lossy(&output.stderr);
            Err(format!("`{}` failed: {}", words(command), said.trim()))
        }
        Err(error) => Err(format!("`{}` did not start: {error}", words(command))),
    }
}

fn words(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
