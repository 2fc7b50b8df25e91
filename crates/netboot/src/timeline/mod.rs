//! How far each machine's boot has come. It is a fold over events, with no clock of its own.

mod stage;
mod stall;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant};

pub use self::stage::Stage;
pub use self::stall::Stall;
use crate::files::loader_named;
use crate::{Client, What};

/// One new start may be a person's doing. This many, with no progress, is a loop.
const RESTARTS_OF_A_LOOP: u32 = 2;

/// What the server has for a machine, and so what it can expect of it.
#[derive(Clone, Debug, Default)]
pub(crate) enum Course {
    #[default]
    Nothing,
    /// A script from the served folder, which may lead anywhere.
    Folder,
    Order {
        kernel: String,
        last_initrd: Option<String>,
        /// The documents that iPXE does not fetch.
        configs: Vec<String>,
        reports: bool,
    },
}

/// One machine's present or latest boot. It displays as where the machine is.
#[derive(Clone, Debug)]
pub struct Timeline {
    course: Course,
    reached: Vec<(Stage, Instant)>,
    /// The last progress, or else when the course was set.
    moved: Instant,
    /// The names of the files that it is fetching.
    downloads: Vec<String>,
    /// These three are since the last stage was reached.
    restarts: u32,
    trouble: Option<String>,
    stall_told: bool,
    /// Whether firmware that asks now is only repeating itself.
    asking: bool,
}

impl Timeline {
    pub(crate) fn new(course: Course, now: Instant) -> Self {
        Self {
            course,
            reached: Vec::new(),
            moved: now,
            downloads: Vec::new(),
            restarts: 0,
            trouble: None,
            stall_told: false,
            asking: false,
        }
    }

    /// Each stage that it has reached, and how long after the first.
    pub fn reached(&self) -> impl Iterator<Item = (Stage, Duration)> {
        self.reached.iter().map(|(stage, at)| (*stage, *at - self.reached[0].1))
    }

    /// The next stage that the server should see, if any.
    pub fn awaited(&self) -> Option<Stage> {
        let last = self.last();
        let expected = |stage: &Stage| match (&self.course, stage) {
            (Course::Nothing, _) => false,
            // Nobody has said that such a machine should be on.
            (Course::Folder, _) => last.is_some() && *stage <= Stage::TookScript,
            (Course::Order { last_initrd, .. }, Stage::TookInitrd) => last_initrd.is_some(),
            (Course::Order { configs, .. }, Stage::FetchedConfig) => !configs.is_empty(),
            (Course::Order { reports, .. }, Stage::ReportedIn) => *reports,
            (Course::Order { .. }, _) => true,
        };
        let stages = [
            Stage::AskedForAddress,
            Stage::TookAddress,
            Stage::TookIpxe,
            Stage::StartedIpxe,
            Stage::TookScript,
            Stage::TookKernel,
            Stage::TookInitrd,
            Stage::FetchedConfig,
            Stage::ReportedIn,
        ];
        stages.into_iter().filter(|stage| Some(*stage) > last).find(expected)
    }

    /// What to look at if the machine gets no further.
    pub fn advice(&self) -> String {
        self.stall(Instant::now()).advice()
    }

    /// A new order awaits a new boot, unless the script of the last is still being carried out.
    pub(crate) fn set_course(&mut self, course: Course, now: Instant) {
        let is_under_way = self.last() >= Some(Stage::TookScript) && self.awaited().is_some();
        if matches!(course, Course::Order { .. }) && !is_under_way {
            *self = Self::new(course, now);
        } else {
            self.course = course;
        }
    }

    /// Takes in one of the machine's events, and gives the stages that it newly shows, in order.
    pub(crate) fn note(&mut self, what: &What, now: Instant) -> Vec<Stage> {
        let was_asking = std::mem::replace(&mut self.asking, false);
        match what {
            What::AskedForAddress { client, .. } => {
                self.asking = true;
                if !was_asking {
                    self.note_start(*client, now);
                }
            }
            What::Started { name, .. } => self.downloads.push(name.clone()),
            What::Delivered { name } | What::TookPart { name, .. } => {
                self.end_download(name);
                self.moved = now;
            }
            // A repeated request, or a lost last acknowledgement, leaves a transfer to time out.
            What::Aborted { name, .. }
                if loader_named(name).is_some() && self.last() >= Some(Stage::TookIpxe) => {}
            What::Aborted { name, .. } => {
                self.end_download(name);
                self.note_trouble(what);
            }
            What::CannotBoot { .. } | What::Refused { .. } | What::Unanswered { .. } => {
                self.note_trouble(what);
            }
            _ => {}
        }
        let Some(stage) = self.shown_by(what).filter(|stage| Some(*stage) > self.last()) else {
            return Vec::new();
        };
        let stages = [self.overtaken_by(stage), vec![stage]].concat();
        self.reached.extend(stages.iter().map(|stage| (*stage, now)));
        (self.moved, self.restarts, self.stall_told) = (now, 0, false);
        // Firmware takes its address even when it has been told that it cannot boot.
        if stage != Stage::TookAddress {
            self.trouble = None;
        }
        stages
    }

    /// We learn of a download's end a moment after the machine does, and its next request may come
    /// first. That request shows as well as the end would that the machine has the file.
    fn overtaken_by(&self, shown: Stage) -> Vec<Stage> {
        if !matches!(self.course, Course::Order { .. }) || shown == Stage::SentToDisk {
            return Vec::new();
        }
        let unannounced = match self.last() {
            Some(Stage::TookAddress) => Some(Stage::TookIpxe),
            Some(Stage::StartedIpxe) => Some(Stage::TookScript),
            _ => None,
        };
        let ends = self.downloads.iter().map(|name| What::Delivered { name: name.clone() });
        let stages = unannounced.into_iter().chain(ends.filter_map(|end| self.shown_by(&end)));
        let between = stages.filter(|stage| Some(*stage) > self.last() && *stage < shown);
        between.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The stall that it is in, the first time that it is asked.
    pub(crate) fn new_stall(&mut self, now: Instant) -> Option<Stall> {
        let is_silent =
            self.downloads.is_empty() && now - self.moved > stall::patience(self.last());
        let is_stuck = is_silent || self.restarts >= RESTARTS_OF_A_LOOP;
        // Where a folder's script leads is unknown, so there only trouble shows a stall.
        let is_astray = matches!(self.course, Course::Folder)
            && self.trouble.is_some()
            && matches!(self.last(), Some(Stage::TookScript | Stage::TookKernel));
        if self.stall_told || !is_stuck || !(self.awaited().is_some() || is_astray) {
            return None;
        }
        self.stall_told = true;
        Some(self.stall(now))
    }

    fn last(&self) -> Option<Stage> {
        self.reached.last().map(|(stage, _)| *stage)
    }

    /// A request for an address may begin a new boot, or the same one over again.
    fn note_start(&mut self, client: Client, now: Instant) {
        let starts_over = match client {
            Client::System => {
                if self.last() < Some(Stage::TookScript) {
                    self.trouble = Some("asked for an address from a running system".into());
                }
                return;
            }
            // A person's own script often begins with `dhcp`.
            Client::Ipxe if matches!(self.course, Course::Folder) => {
                self.last() > Some(Stage::TookScript)
            }
            Client::Ipxe => self.last() >= Some(Stage::TookScript),
            _ => self.last() >= Some(Stage::TookAddress),
        };
        // They are dead, and their end may be told of an address that is no longer the machine's.
        self.downloads.clear();
        if starts_over && self.awaited().is_none() {
            *self = Self::new(std::mem::take(&mut self.course), now);
            self.asking = true;
        } else if starts_over {
            self.restarts = self.restarts.saturating_add(1);
        }
    }

    fn end_download(&mut self, name: &str) {
        if let Some(index) = self.downloads.iter().position(|one| one == name) {
            self.downloads.swap_remove(index);
        }
    }

    fn note_trouble(&mut self, what: &What) {
        self.trouble = Some(what.to_string());
    }

    fn shown_by(&self, what: &What) -> Option<Stage> {
        let last = self.last();
        match what {
            What::AskedForAddress { client: Client::System, .. } => {
                (last >= Some(Stage::TookScript)).then_some(Stage::StartedLinux)
            }
            // iPXE in a NIC's ROM is the first to ask, and is running only once it has an address.
            What::AskedForAddress { client: Client::Ipxe, .. }
                if last > Some(Stage::AskedForAddress) =>
            {
                Some(Stage::StartedIpxe)
            }
            What::AskedForAddress { .. } => Some(Stage::AskedForAddress),
            What::TookAddress { client: Client::System, .. } => None,
            What::TookAddress { client: Client::Ipxe, .. } => Some(Stage::StartedIpxe),
            What::TookAddress { .. } => Some(Stage::TookAddress),
            What::TookLoader { .. } => Some(Stage::TookIpxe),
            What::TookScript => Some(Stage::TookScript),
            What::Delivered { name } => match &self.course {
                Course::Order { kernel, .. } if name == kernel => Some(Stage::TookKernel),
                Course::Order { last_initrd: Some(initrd), .. } if name == initrd => {
                    Some(Stage::TookInitrd)
                }
                Course::Order { configs, .. } if configs.contains(name) => {
                    Some(Stage::FetchedConfig)
                }
                Course::Folder if last == Some(Stage::TookScript) => Some(Stage::TookKernel),
                _ => None,
            },
            What::Reported { .. } => Some(Stage::ReportedIn),
            What::SentToDisk => Some(Stage::SentToDisk),
            _ => None,
        }
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.last(), self.awaited()) {
            (None, _) => f.write_str("it has not asked for an address"),
            (Some(last), None) => write!(f, "it {last}"),
            (Some(last), Some(next)) => write!(f, "it {last}, and has yet to {}", next.to_do()),
        }
    }
}
