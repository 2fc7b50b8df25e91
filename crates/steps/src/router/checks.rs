//! The router's steady-state checks.

use anyhow::{Context, Result, bail, ensure};
use seedbed_drivers::vyos::Session;
use seedbed_model::Platform;

use super::config::difference;
use crate::Site;

const UNREACHED: &str = "cannot ask its API, which answers only on the boot network";

pub(crate) async fn configured(site: &Site) -> Result<String> {
    let running = site.router_api(site.router_address()).await?.running().await;
    match difference(site, &site.router_config().await?, &running.context(UNREACHED)?) {
        Some(difference) => bail!(difference),
        None => Ok("it runs the lab file's config".to_owned()),
    }
}

pub(crate) async fn bgp(site: &Site, platform: &Platform) -> Result<String> {
    let sessions = site.router_api(site.router_address()).await?.bgp_sessions().await;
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
