//! What stops when one part of the lab fails.

mod harvester;
mod platform;
mod router;

use std::collections::HashMap;
use std::fmt;

use seedbed_model::Lab;
use seedbed_source::suggest;
use serde::Serialize;

pub(crate) use platform::{Members, quorum};

/// The name by which all of Harvester is asked about.
const HARVESTER: &str = "harvester";

/// What the loss of `part` does, or of each part in turn: every machine, then Harvester.
///
/// A machine that is itself called `harvester` gives two answers.
pub fn impact(lab: &Lab, part: Option<&str>) -> Result<Vec<Impact>, UnknownPart> {
    let asked = |name: &str| part.is_none_or(|part| part == name);
    let mut impacts: Vec<Impact> = Vec::new();
    let mut positions = HashMap::new();
    for machine in lab.machines.iter().filter(|machine| asked(machine.name.as_str())) {
        positions.insert(machine.name.as_str(), impacts.len());
        impacts.push(Impact::new(machine.name.as_str(), PartKind::Machine));
    }
    if let Some(router) = &lab.router
        && let Some(&position) = positions.get(router.machine.name.as_str())
    {
        router::lose(lab, &mut impacts[position]);
    }
    if let Some(platform) = &lab.platform {
        let members = Members::of(platform);
        for node in &platform.nodes {
            let machine = node.host.machine().map(|machine| machine.name.as_str());
            if let Some(&position) = machine.and_then(|name| positions.get(name)) {
                platform::lose_node(&members, node, &mut impacts[position]);
            }
        }
    }
    if let Some(cluster) = &lab.harvester {
        let nodes = cluster.nodes.iter().enumerate();
        let nodes =
            nodes.filter_map(|(n, node)| Some((n, *positions.get(node.machine.name.as_str())?)));
        let losses = harvester::Losses::of(lab, cluster);
        for (node, position) in nodes {
            losses.lose_node(node, &mut impacts[position]);
        }
        if asked(HARVESTER) {
            let mut whole = Impact::new(HARVESTER, PartKind::Cluster);
            whole.roles.push(crate::words::counted(cluster.nodes.len(), "node"));
            losses.lose_all(&mut whole);
            impacts.push(whole);
        }
    }
    for impact in &mut impacts {
        impact.effects.sort_by_key(|effect| effect.outcome);
    }
    match part {
        Some(name) if impacts.is_empty() => Err(UnknownPart::new(lab, name)),
        _ => Ok(impacts),
    }
}

/// What the loss of one part does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Impact {
    /// A machine's name, or `harvester`.
    pub part: String,
    pub kind: PartKind,
    /// What the part is in the lab, such as `the router`.
    pub roles: Vec<String>,
    /// The worst come first.
    pub effects: Vec<Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PartKind {
    Machine,
    Cluster,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Effect {
    pub outcome: Outcome,
    /// What is affected, such as `the platform's API`.
    pub subject: String,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// It is down until the part is back.
    Stops,
    /// Whether it stops depends on where the schedulers put things.
    MayStop,
    /// It goes on, after a restart or with less to spare.
    Survives,
}

impl Impact {
    fn new(part: &str, kind: PartKind) -> Self {
        Self { part: part.to_owned(), kind, roles: Vec::new(), effects: Vec::new() }
    }

    fn add(&mut self, outcome: Outcome, subject: impl Into<String>, reason: impl Into<String>) {
        self.effects.push(Effect { outcome, subject: subject.into(), reason: reason.into() });
    }
}

/// A heading and a line for each effect.
impl fmt::Display for Impact {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.roles.is_empty() {
            return write!(formatter, "If {} fails, nothing stops: it has no role.", self.part);
        }
        write!(formatter, "If {} fails ({}):", self.part, self.roles.join(", "))?;
        self.effects.iter().try_for_each(|Effect { outcome, subject, reason }| {
            write!(formatter, "\n  {outcome:<8}  {subject}: {reason}")
        })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Stops => "stops",
            Self::MayStop => "may stop",
            Self::Survives => "survives",
        })
    }
}

/// The lab has no part of the name that was asked about.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this lab has no part named `{name}`; {help}")]
pub struct UnknownPart {
    name: String,
    help: String,
}

impl UnknownPart {
    fn new(lab: &Lab, name: &str) -> Self {
        let node = lab.platform.as_ref().and_then(|platform| platform.nodes.named(name));
        let help = if let Some(node) = node {
            let host = node.host.machine().map_or(HARVESTER, |machine| machine.name.as_str());
            format!("that node runs on `{host}`")
        } else {
            let machines = lab.machines.iter().map(|machine| machine.name.as_str());
            let parts: Vec<_> = lab.harvester.iter().map(|_| HARVESTER).chain(machines).collect();
            suggest(name, &parts)
        };
        Self { name: name.to_owned(), help }
    }
}
