//! `seedbed discover`: boots the probe on unknown machines, and describes them for the lab file.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use seedbed_folder::{Access, LAB_FILE};
use seedbed_model::{Lab, Mac};
use seedbed_probe::{Entry, Report};
use seedbed_source::Sources;
use seedbed_steps::{Sighting, Site};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use super::{block_on, exit_status};
use crate::Global;
use crate::consent::Consent;
use crate::output::{self, ATTENTION, Format};
use crate::progress::Reporter;
use crate::project::{self, Project};

const PROBING: Consent =
    Consent { command: "discover", deed: "that", purpose: "go on", spared: "no packet was sent" };

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Boot the probe on every unknown machine that asks, without asking
    #[arg(long, short)]
    yes: bool,
    /// Add the machines to lab.yaml
    #[arg(long)]
    add: bool,
    /// Stop once this many machines are found
    #[arg(long, value_name = "N")]
    count: Option<NonZeroUsize>,
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    timeout: u32,
}

#[derive(Default)]
struct Findings {
    entries: Vec<Entry>,
    warnings: Vec<String>,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.open()?;
    let mut site = Site::new(lab, folder, global.settings()?)?;
    site.holds_boot_address()?;
    get_consent(&site.lab, arguments)?;
    let _exclusive = project::take(&site.folder, "discover")?;
    site.fetch_all();
    let Findings { entries, warnings } = block_on(find(&site, arguments))?;

    // Printed first, so that a lab file that cannot be changed loses nothing.
    match global.format {
        Format::Json => {
            let machines: Vec<_> = entries.iter().map(to_json).collect();
            output::json(&json!({ "machines": machines, "warnings": warnings }));
        }
        Format::Text if entries.is_empty() => {}
        Format::Text => {
            output::result("machines:");
            entries
                .iter()
                .flat_map(Entry::lines)
                .for_each(|line| output::result(format!("  {line}")));
        }
    }
    output::note(format_args!("Found {}.", output::count(entries.len(), "machine")));
    if arguments.add && !entries.is_empty() {
        add(&site, &entries).with_context(|| format!("{LAB_FILE} was left as it is"))?;
        output::note(format_args!(
            "Added to {LAB_FILE}. Check each `system` disk: an install erases it."
        ));
    }
    Ok(exit_status(entries.len() >= arguments.count.map_or(1, NonZeroUsize::get)))
}

fn get_consent(lab: &Lab, arguments: &Arguments) -> Result<()> {
    let network = lab.boot.network.name.as_str();
    output::note(format_args!(
        "{ATTENTION}Every unknown machine that asks to boot on network `{network}` will run the probe, \
         whoever owns it. The probe writes nothing, and restarts it.{ATTENTION:#}"
    ));
    if arguments.yes { Ok(()) } else { PROBING.ask(network) }
}

async fn find(site: &Site, arguments: &Arguments) -> Result<Findings> {
    let reporter = Reporter::new(Format::Text, &site.folder)?;
    let fetched = site.fetch_probe(&|event| reporter.report(&event)).await;
    ensure!(fetched, "the probe is not in the cache");

    let (findings, enough) = (RefCell::new(Findings::default()), Notify::new());
    let tell = |sighting: Sighting<'_>| {
        let mut findings = findings.borrow_mut();
        match sighting {
            Sighting::Listening => {
                output::note("Boot the machines from the network now. Ctrl-C ends the search.");
            }
            Sighting::Booting(event) => output::note(event),
            Sighting::Lost { boot, why } => findings.warn(format!("{boot} sent no report: {why}")),
            Sighting::Reported { boot, report } => findings.take(&site.lab, boot, *report),
        }
        if arguments.count.is_some_and(|count| findings.entries.len() >= count.get()) {
            enough.notify_one();
        }
    };
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        Err(error) = site.discover(&tell) => return Err(error),
        () = enough.notified() => {}
        () = tokio::time::sleep(Duration::from_secs(arguments.timeout.into())) => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(findings.take())
}

impl Findings {
    fn take(&mut self, lab: &Lab, boot: Mac, report: Report) {
        let has = |mac: Mac| report.nics.iter().any(|nic| nic.mac == mac);
        if let Some(known) =
            lab.machines.iter().find(|known| known.nics.iter().any(|nic| has(*nic.mac)))
        {
            return self
                .warn(format!("{boot} is a port of {} that {LAB_FILE} does not list", known.name));
        }
        // Firmware goes on to its next port once the first has had its turn.
        if self.entries.iter().any(|entry| entry.report.nics.iter().any(|nic| nic.mac == boot)) {
            return;
        }
        let is_taken = |name: &str| {
            lab.machines.named(name).is_some()
                || self.entries.iter().any(|entry| entry.name == name)
        };
        match Entry::new(report, boot, is_taken) {
            Ok(entry) => {
                output::note(format_args!("Found {}.", entry.name));
                let uuid = &entry.report.uuid;
                if let Some(twin) =
                    self.entries.iter().find(|other| !uuid.is_empty() && other.report.uuid == *uuid)
                {
                    self.warn(format!(
                        "{} and {} share the SMBIOS UUID {uuid}, so no VM can migrate live between them; \
                         give one another with its maker's DMI tool",
                        twin.name, entry.name
                    ));
                }
                self.entries.push(entry);
            }
            Err(why) => self.warn(format!("{boot} is left out: {why}")),
        }
    }

    fn warn(&mut self, warning: String) {
        output::note(format_args!("{ATTENTION}warning{ATTENTION:#}: {warning}"));
        self.warnings.push(warning);
    }
}

fn to_json(entry: &Entry) -> serde_json::Value {
    json!({ "name": entry.name, "entry": entry.lines().join("\n"), "hardware": entry.report })
}

/// Reads the file afresh, since it may have been edited during the search.
fn add(site: &Site, entries: &[Entry]) -> Result<()> {
    let path = site.folder.root().join(LAB_FILE).canonicalize()?;
    let text = seedbed_probe::add_machines(&project::read_text(&path)?, entries)?;
    let lab = seedbed_model::read(&mut Sources::default(), LAB_FILE, &text, &mut Vec::new());
    ensure!(lab.is_some(), "it would not read as a lab; see `seedbed check`");
    seedbed_folder::write(&path, text.as_bytes(), Access::Shared)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_is_found_once_and_a_shared_uuid_is_named() {
        let text = include_str!("../../../../examples/minimal/lab.yaml");
        let lab = seedbed_model::read(&mut Sources::default(), "", text, &mut Vec::new()).unwrap();
        let mut findings = Findings::default();
        for (boot, other) in
            [("0a:01", "0a:02"), ("0a:02", "0a:01"), ("0b:01", "0b:02"), ("0c:01", "01:01")]
        {
            let [boot, other] = [boot, other].map(|end| format!("02:00:00:00:{end}"));
            let report = format!(
                "machine\tcpu=1\tmemory=1\tfirmware=uefi\tuuid=0300\nnic\tmac={boot}\nnic\tmac={other}\n\
                 disk\tname=sda\tsectors=8\nend"
            );
            findings.take(&lab, boot.parse().unwrap(), Report::parse(report.as_bytes()).unwrap());
        }
        let names: Vec<_> = findings.entries.iter().map(|entry| entry.name.as_str()).collect();
        assert_eq!(names, ["machine-000a01", "machine-000b01"]);
        let [twins, known] = &findings.warnings[..] else { panic!("{:?}", findings.warnings) };
        assert!(twins.starts_with("machine-000a01 and machine-000b01 share the SMBIOS UUID 0300"));
        assert!(known.starts_with("02:00:00:00:0c:01 is a port of brain"));
    }
}
