//! Development tasks, run as `cargo xtask TASK`.

#![expect(clippy::print_stderr, reason = "this program talks to a developer's terminal")]

mod bench;
mod debian;
mod dist;
mod installs;
mod lint;
mod shell;
mod test;
mod unpacked;

use std::ffi::OsString;
use std::process::ExitCode;

const USAGE: &str = "\
usage: cargo xtask TASK
  test [ARGUMENTS]  install what the tests need, and run `cargo test` with any arguments
  kills             the long tests: kill `up` at every moment of each example, and see it resume
  lint              run the linters of the languages other than Rust
  dist              make target/dist/seedbed-VERSION-HOST.tar.gz, with its checksum
  installs          install Seedbed in each of its three ways, and rehearse with each
  bench [PART...]   measure the speed targets with a release build: offline, rehearsal, boot,
                    or of the last dhcp, tftp, http or crowd";

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    let result = match arguments.next().unwrap_or_default().to_str() {
        Some("test") => test::run(arguments),
        Some("kills") => test::run(["--", "--ignored", "up::"].into_iter().map(Into::into)),
        Some("lint") => lint::run(),
        Some("dist") => {
            dist::run(&shell::repository()).map(|archive| eprintln!("{}", archive.display()))
        }
        Some("installs") => installs::run(),
        Some("bench") => bench::run(&words(arguments)),
        Some(bench::boot::INSIDE) => bench::boot::inside(&words(arguments)),
        Some(bench::rehearsal::INSIDE) => bench::rehearsal::inside(),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    result.map_or_else(
        |why| {
            eprintln!("xtask: {why}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn words(arguments: impl Iterator<Item = OsString>) -> Vec<String> {
    arguments.map(|word| word.to_string_lossy().into_owned()).collect()
}
