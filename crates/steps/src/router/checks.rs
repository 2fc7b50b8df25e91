//! What can be asked of the router without changing it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use seedbed_drivers::vyos::Session;
use seedbed_folder::read_if_present;
use seedbed_model::Platform;
use seedbed_render::router::COMMANDS_FILE;

use super::config::{REPLACED_FILE, difference, is_edited};
use crate::Site;
use crate::changes::{Change, Kind};

pub(super) const UNREACHED: &str = "cannot ask its API, which answers only on the boot network";

pub(crate) async fn configured(site: &Site) -> Result<String> {
    let running = site.router_in_use(site.router_address()).await?.running().await;
    match difference(site, &site.router_config().await?, &running.context(UNREACHED)?) {
        Some(difference) => bail!(difference),
        None => Ok("it runs the lab file's config".to_owned()),
    }
}

/// How the router differs from the lab file.
pub(crate) async fn changes(site: &Site) -> Result<Vec<Change>> {
    let Some(facts) = site.lock().router.clone() else { return Ok(Vec::new()) };
    let mut changes = Vec::new();
    if site.router_config().await?.stamp != facts.stamp {
        let (rendered, path) = (site.render(), site.folder.root().join(COMMANDS_FILE));
        let wanted = rendered.files.get(COMMANDS_FILE).map_or("", |file| &file.text);
        let sections = changed_sections(&read_if_present(&path)?.unwrap_or_default(), wanted);
        let what = if sections.is_empty() {
            "a new config".to_owned()
        } else {
            format!("new {}", sections.join(", "))
        };
        changes.push(Change::new(Kind::Change, "router", what));
    }
    let running = site.router_in_use(facts.address).await?.running().await;
    if is_edited(&facts, &running.context(UNREACHED)?) {
        let way = format!("`up` replaces it, and keeps a copy in .seedbed/{REPLACED_FILE}");
        changes.push(Change::new(Kind::Drift, "router", "its config was changed by hand").way(way));
    }
    Ok(changes)
}

/// The first two words of every command that only one of two lists has.
fn changed_sections(one: &str, other: &str) -> Vec<String> {
    let [one, other] = [one, other].map(|text| {
        text.lines().filter_map(|line| line.strip_prefix("set ")).collect::<BTreeSet<_>>()
    });
    let section = |command: &&str| command.split(' ').take(2).collect::<Vec<_>>().join(" ");
    one.symmetric_difference(&other).map(section).collect::<BTreeSet<_>>().into_iter().collect()
}

pub(crate) async fn bgp(site: &Site, platform: &Platform) -> Result<String> {
    let sessions = site.router_in_use(site.router_address()).await?.bgp_sessions().await;
    let (sessions, mut faults, mut most) = (sessions.context(UNREACHED)?, Vec::new(), 0);
    for node in &platform.nodes {
        match sessions.get(&*node.address) {
            Some(Session::Established { routes }) => most = most.max(*routes),
            Some(Session::Down { state }) => faults.push(format!("{} is {state}", node.name)),
            None => faults.push(format!("{} is not a neighbour", node.name)),
        }
    }
    ensure!(faults.is_empty(), "not established: {}", faults.join(", "));
    Ok(format!("{} established, {most} announced", platform.nodes.len()))
}
