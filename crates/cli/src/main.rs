//! The `seedbed` command: arguments in, exit status out.

mod changes;
mod commands;
mod consent;
mod diagnostics;
mod examples;
mod output;
mod progress;
mod project;
mod redaction;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use seedbed_steps::Settings;

use crate::commands::WrongUsage;
use crate::diagnostics::Findings;
use crate::output::Format;

/// Turns one lab.yaml and a few blank machines into a running private cloud.
#[derive(Parser)]
#[command(name = "seedbed", version, max_term_width = 100)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// The lab folder [default: the nearest with a lab.yaml, at or above this one]
    #[arg(short = 'C', global = true, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// How to write results
    #[arg(long = "format", global = true, value_name = "FORMAT", value_enum, default_value_t)]
    findings: Findings,
    /// Download nothing: use only what `seedbed fetch` has cached
    #[arg(long, global = true)]
    offline: bool,
    /// Show only results, questions and failures
    #[arg(long, short, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Show every event; given twice, also each program that is run
    #[arg(long, short, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// What `findings` means for every result other than findings.
    #[arg(skip)]
    format: Format,
}

impl Global {
    fn settings(&self) -> anyhow::Result<Settings> {
        let settings = Settings::from_environment()?;
        Ok(Settings { offline: settings.offline || self.offline, ..settings })
    }
}

#[derive(Subcommand)]
enum Command {
    /// Write a commented lab folder to start from
    Init(commands::init::Arguments),
    /// Write a lab folder from a Harvester cluster, a talconfig.yaml or a hardware.csv
    Import(commands::import::Arguments),
    /// Find every mistake that can be known offline
    Check,
    /// Check hand-written Harvester manifests and install configs, with no lab
    Lint(commands::lint::Arguments),
    /// Say what a rule finds and why, or list the rules
    Explain(commands::explain::Arguments),
    /// Print the JSON Schema of the lab file, for editors
    Schema,
    /// Say what stops when a machine, or Harvester, fails
    Impact(commands::impact::Arguments),
    /// Print the address plan, the switch's ports or each node's capacity
    Show(commands::show::Arguments),
    /// Draw the machines, clusters, VMs and networks, as SVG or Mermaid
    Diagram(commands::diagram::Arguments),
    /// Serve a read-only web page of the lab, and of a running `up`
    Ui(commands::ui::Arguments),
    /// Write the repository
    Render(commands::render::Arguments),
    /// Show what `up` would change, restart and erase, and its steps
    Plan(commands::plan::Arguments),
    /// Download every boot file, chart and program that `up` needs, into the cache
    Fetch,
    /// Examine this host, the network and the BMCs, as `up` does before it erases anything
    Doctor,
    /// Bootstrap the lab, resume, or apply a change
    Up(commands::up::Arguments),
    /// Run the steady-state checks
    Status(commands::status::Arguments),
    /// Back up etcd, OpenBao and the router's config into one encrypted file
    Backup(commands::backup::Arguments),
    /// Put a backup back, even onto a platform that has lost its quorum
    Restore(commands::restore::Arguments),
    /// Switch the whole lab off, in a safe order
    Shutdown(commands::shutdown::Arguments),
    /// Switch the whole lab on, after `shutdown` or a power cut
    Start,
    /// Print a cluster's admin kubeconfig
    Kubeconfig(commands::kubeconfig::Arguments),
    /// List, store, edit, share or rotate the lab's secrets
    #[command(subcommand)]
    Secrets(commands::secrets::Arguments),
    /// Switch a machine on or off, or boot it from the network
    Power(commands::power::Arguments),
    /// Run the probe on unknown machines, and print them as entries for the lab file
    Discover(commands::discover::Arguments),
    /// Run the boot server alone
    Serve(commands::serve::Arguments),
    /// Run the lab file against a practice lab in private network namespaces
    #[cfg(target_os = "linux")]
    Rehearse(commands::rehearse::Arguments),
    /// Write the lab's logs and state into one archive, with secrets removed
    SupportBundle(commands::support_bundle::Arguments),
    /// Print the script by which a shell completes these commands
    Completions(commands::manual::Completions),
    /// Print the manual page, or write one for each command
    Man(commands::manual::Man),
}

/// Every command and flag, with its help.
fn grammar() -> clap::Command {
    examples::attach(Cli::command(), "")
}

fn main() -> ExitCode {
    let parsed = Cli::from_arg_matches(&grammar().get_matches());
    let Cli { mut global, command } = parsed.unwrap_or_else(|error| error.exit());
    global.format = global.findings.format();
    output::set_level(global.quiet, global.verbose);
    run(&global, &command).unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::from(if error.is::<WrongUsage>() { 2 } else { 1 })
    })
}

fn run(global: &Global, command: &Command) -> anyhow::Result<ExitCode> {
    let is_for_ci = matches!(global.findings, Findings::Sarif | Findings::Github);
    if is_for_ci && !matches!(command, Command::Check | Command::Lint(_)) {
        let message = "only `check` and `lint` take that format; choose `text` or `json`";
        return Err(WrongUsage(message.to_owned()).into());
    }
    match command {
        Command::Init(arguments) => commands::init::run(global, arguments),
        Command::Import(arguments) => commands::import::run(global, arguments),
        Command::Check => commands::check::run(global),
        Command::Lint(arguments) => commands::lint::run(global, arguments),
        Command::Explain(arguments) => commands::explain::run(global, arguments),
        Command::Schema => Ok(commands::schema::run()),
        Command::Impact(arguments) => commands::impact::run(global, arguments),
        Command::Show(arguments) => commands::show::run(global, arguments),
        Command::Diagram(arguments) => commands::diagram::run(global, arguments),
        Command::Ui(arguments) => commands::ui::run(global, arguments),
        Command::Render(arguments) => commands::render::run(global, arguments),
        Command::Plan(arguments) => commands::plan::run(global, arguments),
        Command::Fetch => commands::fetch::run(global),
        Command::Doctor => commands::doctor::run(global),
        Command::Up(arguments) => commands::up::run(global, arguments),
        Command::Status(arguments) => commands::status::run(global, arguments),
        Command::Backup(arguments) => commands::backup::run(global, arguments),
        Command::Restore(arguments) => commands::restore::run(global, arguments),
        Command::Shutdown(arguments) => commands::shutdown::run(global, arguments),
        Command::Start => commands::start::run(global),
        Command::Kubeconfig(arguments) => commands::kubeconfig::run(global, arguments),
        Command::Secrets(arguments) => commands::secrets::run(global, arguments),
        Command::Power(arguments) => commands::power::run(global, arguments),
        Command::Discover(arguments) => commands::discover::run(global, arguments),
        Command::Serve(arguments) => commands::serve::run(global, arguments),
        #[cfg(target_os = "linux")]
        Command::Rehearse(arguments) => commands::rehearse::run(global, arguments),
        Command::SupportBundle(arguments) => commands::support_bundle::run(global, arguments),
        Command::Completions(arguments) => Ok(commands::manual::completions(arguments)),
        Command::Man(arguments) => commands::manual::man(arguments),
    }
}
