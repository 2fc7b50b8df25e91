//! `cargo xtask bench`: measures the real commands, and prints each figure beside its target.

pub(crate) mod boot;
mod labs;
mod measure;
pub(crate) mod rehearsal;
mod wire;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use self::measure::{Run, medians};
use crate::debian;
use crate::shell::{self, cargo, target};

/// Measures the parts that are named, or all.
pub(crate) fn run(names: &[String]) -> Result<(), String> {
    let known = [&["offline", "rehearsal", "boot"][..], &boot::PARTS].concat();
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(format!("{name} is none of {}", known.join(", ")));
    }
    let is_wanted = |part: &str| names.is_empty() || names.iter().any(|name| name == part);
    let mut bench = Bench { seedbed: seedbed()?, scratch: target().join("bench"), misses: 0 };
    eprintln!("{:<56}{:>14}  Target", "Figure", "Measured");
    if is_wanted("offline") {
        debian::install(&["time"])?;
        bench.homelab(&talosctl()?)?;
        bench.large_lab()?;
        bench.refusals()?;
    }
    if is_wanted("rehearsal") {
        bench.rehearsals()?;
    }
    let parts: Vec<_> =
        boot::PARTS.into_iter().filter(|part| is_wanted("boot") || is_wanted(part)).collect();
    if !parts.is_empty() {
        // Made here, so that it does not belong to root.
        fs::create_dir_all(&bench.scratch).map_err(|error| error.to_string())?;
        boot::run(&bench.seedbed, &bench.scratch, &parts)?;
    }
    bench.verdict()
}

struct Bench {
    seedbed: PathBuf,
    /// Beside the build, since a temporary folder may be in memory, where syncs cost nothing.
    scratch: PathBuf,
    misses: usize,
}

impl Bench {
    fn homelab(&mut self, talosctl: &Path) -> Result<(), String> {
        let text = include_str!("../../examples/homelab/lab.yaml");
        // Making keys would take most of talosctl's time, and flatter us.
        let talos = self.lab("talos", "")?;
        Run::new(talosctl, &["gen", "secrets"], &talos).milliseconds()?;
        let arguments = [
            "gen",
            "config",
            "homelab",
            "https://10.10.30.5:6443",
            "--with-secrets=secrets.yaml",
            "--force",
        ];
        let [peer, first, again] = medians(21, || {
            let peer = Run::new(talosctl, &arguments, &talos).milliseconds()?;
            let folder = self.lab("homelab", text)?;
            let both = || -> Result<f64, String> {
                let time = |command| Run::new(&self.seedbed, &[command], &folder).milliseconds();
                Ok(time("check")? + time("render")?)
            };
            Ok([peer, both()?, both()?])
        })?;
        Self::figure("talosctl gen config", peer, "ms");
        self.row("homelab: check and a first render", first, peer, "ms");
        self.row("homelab: check and an up-to-date render", again, peer, "ms");
        Ok(())
    }

    fn large_lab(&mut self) -> Result<(), String> {
        let (large, small) =
            (self.lab("large", &labs::sound(1000))?, self.lab("small", &labs::sound(100))?);
        let [large, small] =
            [large, small].map(|folder| Run::new(&self.seedbed, &["check"], &folder));
        let [time, small_time] = medians(7, || Ok([large.milliseconds()?, small.milliseconds()?]))?;
        let (memory, small_memory) = (large.megabytes()?, small.megabytes()?);
        self.row("1,000 machines and 5,000 VMs: check", time, 2000.0, "ms");
        self.row("  memory", memory, 300.0, "MB");
        self.row("  time against a lab a tenth the size", time / small_time, 12.0, "x");
        self.row("  memory against a lab a tenth the size", memory / small_memory, 12.0, "x");
        Ok(())
    }

    fn refusals(&mut self) -> Result<(), String> {
        for (name, words, text) in labs::PAST_LIMITS {
            let folder = self.lab("refused", &text())?;
            let run = Run::new(&self.seedbed, &["check"], &folder).refusing(words);
            let [time] = medians(3, || Ok([run.milliseconds()?]))?;
            self.row(&format!("refusal of {name}"), time, 1000.0, "ms");
            self.row("  memory", run.megabytes()?, 200.0, "MB");
        }
        Ok(())
    }

    /// A new folder that holds only a lab file.
    fn lab(&self, name: &str, text: &str) -> Result<PathBuf, String> {
        let folder = self.scratch.join(name);
        let emptied = if folder.exists() { fs::remove_dir_all(&folder) } else { Ok(()) };
        emptied
            .and_then(|()| fs::create_dir_all(&folder))
            .and_then(|()| fs::write(folder.join("lab.yaml"), text))
            .map_err(|error| format!("cannot write {}: {error}", folder.display()))?;
        Ok(folder)
    }

    /// One that has no target.
    fn figure(figure: &str, measured: f64, unit: &str) {
        eprintln!("{figure:<56}{measured:>9.1} {unit}");
    }

    fn row(&mut self, figure: &str, measured: f64, limit: f64, unit: &str) {
        let target = self.judge(measured < limit, format!("under {limit:.1} {unit}"));
        Self::figure(figure, measured, &format!("{unit:<4}  {target}"));
    }

    fn at_least(&mut self, figure: &str, measured: f64, least: f64, unit: &str) {
        let target = self.judge(measured >= least, format!("at least {least:.1} {unit}"));
        Self::figure(figure, measured, &format!("{unit:<4}  {target}"));
    }

    fn judge(&mut self, is_met: bool, target: String) -> String {
        self.misses += usize::from(!is_met);
        if is_met { target } else { target + "  MISSED" }
    }

    fn verdict(&self) -> Result<(), String> {
        match self.misses {
            0 => Ok(()),
            misses => Err(format!("{misses} of the targets were missed")),
        }
    }
}

fn seedbed() -> Result<PathBuf, String> {
    setting("SEEDBED_BENCH_SEEDBED").unwrap_or_else(|| {
        shell::run(&mut cargo(&["build", "--release", "--locked", "--package=seedbed"]))?;
        Ok(target().join("release/seedbed"))
    })
}

fn talosctl() -> Result<PathBuf, String> {
    setting("SEEDBED_BENCH_TALOSCTL").unwrap_or_else(|| {
        let prefix = target().join("talosctl");
        let program = prefix.join("bin/talosctl");
        if !program.exists() {
            let create = [
                "create",
                "--yes",
                "--quiet",
                "--channel=conda-forge",
                "talosctl=1.12.6",
                "--prefix",
            ];
            shell::run(Command::new("micromamba").args(create).arg(prefix))?;
        }
        Ok(program)
    })
}

/// The program that a variable names. Runs start in other folders, so its path is made absolute.
fn setting(name: &str) -> Option<Result<PathBuf, String>> {
    env::var_os(name).map(|path| fs::canonicalize(path).map_err(|error| format!("{name}: {error}")))
}
