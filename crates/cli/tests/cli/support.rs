//! Runs `seedbed` and other programs in a lab folder.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use seedbed_testkit::{Lack, fetched, namespaces, repository};
use serde_json::Value;
use tempfile::TempDir;

const INSIDE: &str = "SEEDBED_TEST_INSIDE";

/// A lab folder, with a home of its own beside it unless it is a rehearsal's copy.
pub(crate) struct Lab {
    pub(crate) root: PathBuf,
    scratch: Option<TempDir>,
}

/// How a program ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Lab {
    pub(crate) fn example(name: &str) -> Self {
        Self::with(
            &fs::read_to_string(repository().join("examples").join(name).join("lab.yaml"))
                .expect("the example exists"),
        )
    }

    pub(crate) fn with(text: &str) -> Self {
        let scratch = tempfile::tempdir().expect("a temporary folder");
        // A space and a comma, as real paths have.
        let lab = Self { root: scratch.path().join("my lab, one"), scratch: Some(scratch) };
        lab.write("lab.yaml", text);
        lab
    }

    /// A path beside the lab folder.
    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        self.root.with_file_name(name)
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().expect("a file is in a folder"))
            .and_then(|()| fs::write(path, text))
            .expect("it is written");
    }

    pub(crate) fn edit(&self, path: &str, from: &str, to: &str) {
        let text = self.read(path);
        assert!(text.contains(from), "{path} has no `{from}`");
        self.write(path, &text.replacen(from, to, 1));
    }

    /// Writes and commits files of the user's own.
    pub(crate) fn commit(&self, files: &[(&str, &str)]) {
        self.output("git", &["init", "--quiet", "--initial-branch=main"]);
        for (path, text) in files {
            self.write(path, text);
            self.output("git", &["add", path]);
        }
        self.output("git", &["commit", "--quiet", "--message", "Change files of my own"]);
    }

    /// Every file's bytes, apart from those under the folders named.
    pub(crate) fn snapshot(&self, except: &[&str]) -> BTreeMap<PathBuf, Vec<u8>> {
        let walk = walkdir::WalkDir::new(&self.root).into_iter();
        let entries = walk
            .filter_entry(|entry| !except.iter().any(|name| entry.file_name() == *name))
            .flatten();
        entries
            .filter_map(|entry| Some((entry.path().to_owned(), fs::read(entry.path()).ok()?)))
            .collect()
    }

    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.root).stdin(Stdio::null());
        if self.scratch.is_some() {
            command
                .env("SEEDBED_PROGRAMS", seedbed_testkit::programs())
                .env("SEEDBED_OFFLINE", "1");
            command
                .env("SEEDBED_CACHE", self.beside("cache"))
                .env("SOPS_AGE_KEY_FILE", self.beside("age.key"));
            command.env_remove("SEEDBED_UPSTREAM").env_remove("CLICOLOR_FORCE");
        }
        command
    }

    /// `seedbed` with arguments that are split at spaces.
    pub(crate) fn seedbed_command(&self, arguments: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_seedbed"));
        command.args(arguments.split_whitespace());
        command
    }

    pub(crate) fn seedbed(&self, arguments: &str) -> Ran {
        run(&mut self.seedbed_command(arguments), "")
    }

    pub(crate) fn set_secret(&self, name: &str, value: &str) -> Ran {
        run(&mut self.seedbed_command(&format!("secrets set {name}")), value)
    }

    /// The output of another program, which must succeed.
    pub(crate) fn output(&self, program: &str, arguments: &[&str]) -> String {
        run(self.command(program).args(arguments), "").ok().stdout
    }

    pub(crate) fn kubectl(&self, cluster: &str, arguments: &[&str]) -> String {
        let kubeconfig = tempfile::NamedTempFile::new().expect("a temporary file");
        fs::write(&kubeconfig, self.seedbed(&format!("kubeconfig {cluster}")).ok().stdout)
            .expect("it is written");
        run(self.command("kubectl").env("KUBECONFIG", kubeconfig.path()).args(arguments), "")
            .ok()
            .stdout
    }

    /// Runs `body` as the command of a rehearsal of this lab, and gives the far side's report.
    ///
    /// The running test starts again inside the practice lab, where this call runs `body` on the
    /// copy and gives nothing.
    pub(crate) fn rehearse(
        &self,
        upstream: Option<&Path>,
        body: impl FnOnce(&Self),
    ) -> Option<Value> {
        if env::var_os(INSIDE).is_some() {
            let copy = env::current_dir().expect("the copy is the current folder");
            body(&Self { root: copy, scratch: None });
            return None;
        }
        let test = std::thread::current().name().expect("a test has a name").to_owned();
        let mut command = self.seedbed_command("rehearse --report");
        command
            .arg(self.beside("report.json"))
            .arg("--")
            .arg(env::current_exe().expect("the test has a path"));
        command.args(["--exact", &test, "--include-ignored"]).env(INSIDE, "1");
        run(command.envs(upstream.map(|path| ("SEEDBED_UPSTREAM", path))), "")
            .ok()
            .says("1 passed");
        serde_json::from_slice(&fs::read(self.beside("report.json")).expect("there is a report"))
            .ok()
    }
}

/// All that a rehearsal needs of this host.
pub(crate) fn practice_lab() -> Result<(), Lack> {
    if env::var_os(INSIDE).is_some() {
        return Ok(());
    }
    namespaces()?;
    seedbed_drivers::Program::ALL.iter().try_for_each(|program| fetched(program.name()).map(drop))
}

/// Asks the practice lab for a trouble, and gives the file that stands for it.
pub(crate) fn fault(name: &str) -> PathBuf {
    let folder = env::var_os("SEEDBED_FAULTS").expect("the rehearsal sets it");
    let file = PathBuf::from(folder).join(name);
    fs::write(&file, "").expect("it is written");
    file
}

/// Whether something in the practice lab has come to a halt at this trouble.
pub(crate) fn is_held(fault: &Path) -> bool {
    fs::read(fault).is_ok_and(|text| text == b"held")
}

#[track_caller]
pub(crate) fn eventually(holds: impl Fn() -> bool) {
    let give_up = Instant::now() + Duration::from_mins(5);
    while !holds() {
        assert!(Instant::now() < give_up, "it never came about");
        std::thread::sleep(Duration::from_millis(250));
    }
}

pub(crate) fn run(command: &mut Command, input: &str) -> Ran {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().expect("the program starts");
    // It may rightly end without reading.
    let _ = child.stdin.take().expect("its input is piped").write_all(input.as_bytes());
    let output = child.wait_with_output().expect("the program ends");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no `{words}` in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// The events of `up --format json`, which must be one on each line.
    pub(crate) fn events(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).expect("each line is JSON"))
            .collect()
    }

    /// The cause of a step's failure in `up --format json`. It must come with a cure.
    #[track_caller]
    pub(crate) fn failure_of(&self, step: &str) -> String {
        let failed = self
            .events()
            .into_iter()
            .find(|event| event["event"] == "failed" && event["step"] == step);
        let failed = failed
            .unwrap_or_else(|| panic!("{step} did not fail:\n{}\n{}", self.stdout, self.stderr));
        assert!(
            self.code == Some(1) && failed["next"].as_str().is_some_and(|next| !next.is_empty())
        );
        failed["cause"].as_str().expect("a cause is text").to_owned()
    }

    /// The steps that had to act.
    pub(crate) fn changed(&self) -> Vec<String> {
        let finished = self
            .events()
            .into_iter()
            .filter(|event| event["event"] == "finished" && event["changed"] == true);
        finished.filter_map(|event| event["step"].as_str().map(str::to_owned)).collect()
    }
}
