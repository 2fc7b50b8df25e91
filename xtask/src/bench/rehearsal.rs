//! Whole rehearsals, and how quickly `status` and a waiting step answer inside one.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use super::Bench;
use super::measure::{Run, medians};
use super::wire::number_after;
use crate::shell::{self, repository};

/// The task as which this program starts again, inside a rehearsal.
pub(crate) const INSIDE: &str = "bench-rehearsed";

/// Argo CD calls it progressing until its status says that it is bound.
const CLAIM: &str = "{ apiVersion: v1, kind: PersistentVolumeClaim, metadata: { name: data }, spec: \
    { storageClassName: none, accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } } }";

impl Bench {
    pub(super) fn rehearsals(&mut self) -> Result<(), String> {
        let example = |name| repository().join("examples").join(name);
        let rehearse = |name| Run::new(&self.seedbed, &["rehearse"], &example(name));
        let (minimal, homelab) = (rehearse("minimal"), rehearse("homelab"));
        // The first may have programs to fetch, which the median leaves out.
        let [time] = medians(3, || Ok([minimal.milliseconds()?]))?;
        self.row("rehearsal of minimal", time / 1000.0, 60.0, "s");
        let (time, memory) = with_memory(&homelab)?;
        self.row("rehearsal of homelab", time / 1000.0, 180.0, "s");
        self.row("  memory", memory, 4000.0, "MB");

        let mut inside = Command::new(&self.seedbed);
        inside.current_dir(example("homelab")).args(["rehearse", "--"]);
        inside.arg(env::current_exe().map_err(|error| error.to_string())?).arg(INSIDE);
        let said = shell::output(&mut inside)?;
        self.row("  status", number_after("status:", &said)?, 2000.0, "ms");
        self.row(
            "  from a change to the end of its wait",
            number_after("wait:", &said)?,
            1000.0,
            "ms",
        );
        Ok(())
    }
}

/// The time in milliseconds, and by how many megabytes the host's available memory fell at most.
/// That counts every process of the practice lab, and its files, which are in memory.
fn with_memory(run: &Run) -> Result<(f64, f64), String> {
    let available = || {
        let text = fs::read_to_string("/proc/meminfo").map_err(|error| error.to_string())?;
        Ok::<_, String>(number_after("MemAvailable:", &text)? * 1024.0 / 1e6)
    };
    let before = available()?;
    thread::scope(|scope| {
        let (running, mut least) = (scope.spawn(|| run.milliseconds()), before);
        while !running.is_finished() {
            least = least.min(available()?);
            thread::sleep(Duration::from_millis(200));
        }
        Ok((running.join().map_err(|_| "the rehearsal's thread panicked")??, before - least))
    })
}

#[expect(clippy::print_stdout, reason = "the benchmark outside reads these figures")]
pub(crate) fn inside() -> Result<(), String> {
    let seedbed = |arguments| Run::new(Path::new("seedbed"), arguments, Path::new("."));
    seedbed(&["up", "--yes"]).milliseconds()?;
    let [status] = medians(5, || Ok([seedbed(&["status"]).milliseconds()?]))?;
    let mut slowest = 0.0_f64;
    for app in ["first", "second", "third"] {
        slowest = slowest.max(reaction(app)?);
    }
    println!("status: {status}\nwait: {slowest}");
    Ok(())
}

/// From mending the one thing that `up` waits for, to its saying so, in milliseconds.
fn reaction(app: &str) -> Result<f64, String> {
    let folder = PathBuf::from("clusters/platform/apps").join(app);
    fs::create_dir_all(&folder)
        .and_then(|()| fs::write(folder.join("claim.yaml"), CLAIM))
        .map_err(|error| error.to_string())?;
    shell::output(Command::new("git").arg("add").arg(folder))?;
    shell::output(Command::new("git").args(["commit", "--message", app]))?;

    let mut up = Command::new("seedbed");
    let up = up.args(["up", "--format=json"]).stdout(Stdio::piped()).spawn();
    let mut up = up.map_err(|error| error.to_string())?;
    let mut events = BufReader::new(up.stdout.take().ok_or("up has no output")?).lines();
    let mut read_until = |words: &str| {
        let is_it = |line: String| line.contains("platform/sync") && line.contains(words);
        let found = events.any(|line| line.is_ok_and(is_it));
        found.then_some(()).ok_or(format!("up ended before `{words}`"))
    };
    read_until(&format!("{app} is Synced and Progressing"))?;
    // The other Applications are still comparing themselves with the new commit.
    thread::sleep(Duration::from_secs(10));
    let mut kubectl = Command::new("kubectl");
    kubectl.env("KUBECONFIG", ".seedbed/credentials/platform.kubeconfig");
    kubectl.args(["patch", "--namespace", app, "pvc/data", "--subresource=status"]);
    shell::output(kubectl.arg(r#"--patch={"status":{"phase":"Bound"}}"#))?;
    let mended = Instant::now();
    read_until(r#""finished""#)?;
    let taken = mended.elapsed();
    up.wait().map_err(|error| error.to_string())?;
    Ok(taken.as_secs_f64() * 1000.0)
}
