//! The closing words: what was real, what was played and, after a failure, what the consoles said.

use std::io::{self, Write};

use serde_json::json;

use crate::Options;
use crate::machine::bmc::{self, Control, Protocol};
use crate::world::World;

/// How much of each console is shown after a failure.
const LAST_LINES: usize = 12;
const CAVEAT: &str =
    "A rehearsal shows that the plan holds together. It is not a test on hardware.";

pub(crate) fn print(world: &World, options: &Options, status: u8) {
    if status != 0 {
        print_consoles(world);
    }
    let (real, played) = parts(world);
    let seconds = world.record.elapsed().as_secs();
    let definitions = world.supplies.definitions.describe();
    let text = if options.json {
        let (event, passed) = ("rehearsal", status == 0);
        json!({"event": event, "passed": passed, "seconds": seconds, "real": real, "played": played, "crds": definitions})
            .to_string()
    } else {
        let verdict = match status {
            0 => "passed in",
            129.. => "was stopped after",
            _ => "failed after",
        };
        let kept = options.keep.as_ref().map(|kept| format!("  Kept:    {}\n", kept.display()));
        format!(
            "\nThe rehearsal {verdict} {seconds} s.\n  Real:    {}\n  Played:  {}\n  CRDs:    {definitions}\n{}{CAVEAT}",
            real.join(", "),
            played.join(", "),
            kept.unwrap_or_default(),
        )
    };
    // A closed pipe is no reason to change the status.
    let _ = if options.command.is_empty() {
        writeln!(io::stdout(), "{text}")
    } else {
        writeln!(io::stderr(), "{text}")
    };
}

fn parts(world: &World) -> (Vec<&'static str>, Vec<&'static str>) {
    let machines = &world.site.machines;
    let has = |cluster| machines.iter().any(|machine| machine.cluster == Some(cluster));
    let (platform, harvester) = (has("platform"), has("harvester"));
    let bmcs = || machines.iter().filter_map(|machine| machine.power.bmc());
    let ipmi = bmcs().any(|bmc| bmc.protocol == Protocol::Ipmi);
    let present = |parts: &[(&'static str, bool)]| {
        parts.iter().filter(|(_, is_present)| *is_present).map(|(part, _)| *part).collect()
    };
    let real = present(&[
        ("Seedbed and its boot server", true),
        ("etcd and kube-apiserver", platform || harvester),
        ("talosctl", platform),
        ("helm", platform),
        ("sops", world.infisical.is_none()),
        ("git", true),
        ("ipmitool", ipmi && !bmc::ipmitool_is_played(world)),
    ]);
    let played = present(&[
        (if world.site.home.is_some() { "VyOS's installer and API" } else { "the router" }, true),
        ("firmware and iPXE", true),
        ("Tinkerbell", world.record.lines().iter().any(|line| line.source == "tinkerbell")),
        ("BMCs", bmcs().next().is_some()),
        ("ipmitool (install it before a real `up`)", bmc::ipmitool_is_played(world)),
        ("Wake-on-LAN", machines.iter().any(|it| matches!(it.power, Control::WakeOnLan))),
        ("the probe", true),
        ("downloads", true),
        ("Infisical", world.infisical.is_some()),
        ("Talos", platform),
        ("Cilium", platform),
        ("Argo CD", platform),
        (
            "Crossplane and the services",
            world.record.lines().iter().any(|line| line.source == "crossplane"),
        ),
        (
            "Cluster API and its providers",
            world.record.lines().iter().any(|line| line.source == "cluster-api"),
        ),
        ("Harvester's installer, login and controllers", harvester),
    ]);
    (real, played)
}

fn print_consoles(world: &World) {
    let lines = world.record.lines();
    let mut out = io::stderr().lock();
    if !lines.is_empty() {
        let _ = writeln!(out, "\nThe last lines on each console:");
    }
    for (place, line) in lines.iter().enumerate() {
        let mut later = lines[place + 1..].iter().filter(|other| other.source == line.source);
        if later.nth(LAST_LINES - 1).is_none() {
            let _ = writeln!(out, "{line}");
        }
    }
}
