//! `cargo xtask test`: provides what it can of the tests' needs, and runs them all.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use crate::shell::{self, cargo, target};
use crate::{debian, unpacked};

const PACKAGES: &[&str] = &[
    "busybox-static",
    "chromium-headless-shell",
    "curl",
    "dnsmasq-base",
    "e2fsprogs",
    "fdisk",
    "git",
    "ipmitool",
    "iproute2",
    "ipxe",
    "isc-dhcp-relay",
    "kmod",
    "lua5.1",
    "nftables",
    "openipmi",
    "openssl",
    "ovmf",
    "python3-jsonschema",
    "python3-venv",
    "python3-yaml",
    "squashfs-tools",
    "util-linux",
    "xorriso",
];
const TEST: [&str; 3] = ["test", "--workspace", "--locked"];
const THREADS: &str = "RUST_TEST_THREADS";

pub(crate) fn run(arguments: impl Iterator<Item = OsString>) -> Result<(), String> {
    // Installing mostly waits for the network, so it goes on beside the build.
    let installing = std::thread::spawn(|| {
        let packages = debian::install(PACKAGES);
        [packages, unpacked::kernel(), unpacked::programs(), install_tofu(), install_sushy()]
    });
    let built = shell::run(cargo(&TEST).arg("--no-run"));
    let installed = installing.join().map_err(|_| "installing what the tests need panicked")?;
    built?;
    let preparations = installed.into_iter().chain([fetch_programs()]);
    for why in preparations.filter_map(Result::err) {
        eprintln!("xtask: {why}; the tests that need that will be skipped");
    }
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let ours = unpacked::search_path()
        .into_iter()
        .chain(["tofu/bin", "sushy/bin"].map(|folder| target().join(folder)));
    let folders = std::env::split_paths(&inherited).chain(ours);
    let path = std::env::join_paths(folders).map_err(|error| error.to_string())?;
    let mut test = cargo(&TEST);
    test.arg("--no-fail-fast").args(arguments).env("PATH", path);
    shell::run(test.env(THREADS, std::env::var(THREADS).unwrap_or_else(|_| threads().to_string())))
}

/// One more than there are cores, since a rehearsal waits for half of its time.
fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from) + 1
}

/// Seedbed fetches its pinned programs itself, and an example of the drivers asks it for all.
fn fetch_programs() -> Result<(), String> {
    shell::run(Command::new(target().join("debug/examples/fetch-programs")).stdin(Stdio::null()))
}

/// Debian has no package of it.
fn install_tofu() -> Result<(), String> {
    let prefix = target().join("tofu");
    if prefix.join("bin/tofu").exists() {
        return Ok(());
    }
    let create =
        ["create", "--yes", "--quiet", "--channel=conda-forge", "opentofu=1.11.5", "--prefix"];
    shell::run(Command::new("micromamba").args(create).arg(prefix))
}

/// Nor of the Redfish emulator.
fn install_sushy() -> Result<(), String> {
    let prefix = target().join("sushy");
    if prefix.join("bin/sushy-emulator").exists() {
        return Ok(());
    }
    shell::run(Command::new("/usr/bin/python3").args(["-m", "venv"]).arg(&prefix))?;
    let install = ["install", "--quiet", "--no-compile", "sushy-tools==2.2.0"];
    shell::run(Command::new(prefix.join("bin/pip")).args(install))
}
