//! What tests need from their host, and how they skip without it.
//!
//! A test states each need with [`need!`]. Without it the test is skipped by name with the reason,
//! or fails when `CI=true`.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Something that this host lacks, in words that finish the sentence "skipped: needs ...".
#[derive(Debug)]
pub struct Lack(pub String);

/// Unwraps a `Result<T, Lack>`, or leaves the test through [`skip`].
#[macro_export]
macro_rules! need {
    ($need:expr) => {
        match $need {
            Ok(found) => found,
            Err(lack) => return $crate::skip(&lack),
        }
    };
}

/// Reports the running test as skipped, or fails it in CI.
pub fn skip(Lack(lack): &Lack) {
    let test = test_name();
    assert!(
        env::var_os("CI").is_none_or(|value| value != "true"),
        "{test} needs {lack}, and CI=true allows no skip"
    );
    // Straight to the stream: the harness would swallow `eprintln!` from a test that passes.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: needs {lack}");
}

/// The root of this repository.
pub fn repository() -> PathBuf {
    let mut root = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    root.pop();
    root.pop();
    root
}

/// A path in the folder of other people's files that sits beside the repository.
pub fn shared(path: &str) -> Result<PathBuf, Lack> {
    let found = repository().join("../shared").join(path);
    found.canonicalize().map_err(|_| Lack(format!("../shared/{path}")))
}

/// A file that a system package installs.
pub fn file(path: &str) -> Result<PathBuf, Lack> {
    Path::new(path).canonicalize().map_err(|_| Lack(format!("the file {path}")))
}

/// A program on the search path, or in the administrator's folders that a user's path may omit.
pub fn program(name: &str) -> Result<PathBuf, Lack> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(["/usr/sbin".into(), "/sbin".into()])
        .map(|folder| folder.join(name))
        .find(|candidate| candidate.is_file())
        .ok_or_else(|| Lack(format!("the program {name}")))
}

/// A program that Seedbed fetches for itself, if it has been fetched.
pub fn fetched(name: &str) -> Result<PathBuf, Lack> {
    let builds = std::fs::read_dir(programs()).into_iter().flatten().flatten();
    let found = builds.map(|build| build.path().join(name)).find(|path| path.is_file());
    found.ok_or_else(|| Lack(format!("the program {name}, which `cargo xtask test` fetches")))
}

/// The folder that Seedbed fetches programs into.
pub fn programs() -> PathBuf {
    let setting = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = setting("XDG_CACHE_HOME").or(env::home_dir().map(|home| home.join(".cache")));
    let cache = setting("SEEDBED_CACHE").unwrap_or(home.unwrap_or_default().join("seedbed"));
    setting("SEEDBED_PROGRAMS").unwrap_or(cache.join("programs"))
}

/// Permission to make network namespaces: root, or unprivileged user namespaces.
pub fn namespaces() -> Result<(), Lack> {
    match unshare()?.arg("true").output() {
        Ok(output) if output.status.success() => Ok(()),
        _ => Err(Lack("root or unprivileged user namespaces".into())),
    }
}

/// Runs `body` where no packet can leave and no process can outlive it.
///
/// The running test starts again in new network, mount and process namespaces with only loopback
/// up, so state every need before the call.
pub fn isolated(body: impl FnOnce()) {
    const INSIDE: &str = "SEEDBED_TEST_ISOLATED";
    let ip = need!(program("ip"));
    if env::var_os(INSIDE).is_some() {
        let loopback = Command::new(ip).args(["link", "set", "lo", "up"]).status();
        assert!(loopback.expect("ip starts").success(), "loopback comes up");
        return body();
    }
    need!(namespaces());
    let output = need!(unshare())
        .arg(env::current_exe().expect("the test program has a path"))
        .args(["--exact", &test_name(), "--include-ignored"])
        .env(INSIDE, "1")
        .output()
        .expect("unshare starts");
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

fn unshare() -> Result<Command, Lack> {
    let mut command = Command::new(program("unshare")?);
    command.args(["--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]);
    Ok(command)
}

fn test_name() -> String {
    std::thread::current().name().unwrap_or("a test").to_owned()
}
