//! Kills `up` again and again, until a run is left to finish.

use std::collections::BTreeSet;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::UP;
use super::interruption::{kill, start};
use crate::support::Lab;

/// A step and what it awaits, if it has got as far as waiting.
type Moment = (String, Option<String>);

pub(super) struct Killer {
    random: StdRng,
    /// How many of the moments are taken, from 0 to 1.
    share: f64,
    /// Whether half of the kills are followed by the loss of `.seedbed/`.
    forgets: bool,
    passed: BTreeSet<Moment>,
    /// The secrets as they were first seen. Later ones may only be added.
    secrets: serde_json::Map<String, Value>,
}

impl Killer {
    pub(super) fn new(seed: u64, share: f64, forgets: bool) -> Self {
        let random = StdRng::seed_from_u64(seed);
        Self { random, share, forgets, passed: BTreeSet::new(), secrets: serde_json::Map::new() }
    }

    /// Builds the lab, and gives the number of kills. Each moment comes once, so this ends.
    pub(super) fn build(mut self, lab: &Lab) -> usize {
        let mut kills = Vec::new();
        while let Some(moment) = self.run(lab, &kills) {
            let forgotten = self.forgets && self.random.random();
            if forgotten {
                std::fs::remove_dir_all(lab.root.join(".seedbed")).expect("up made it");
            }
            kills.push(format!("{moment:?}{}", if forgotten { ", and forgotten" } else { "" }));
            self.compare_secrets(lab);
        }
        self.compare_secrets(lab);
        kills.len()
    }

    /// One run, which is either killed or succeeds.
    fn run(&mut self, lab: &Lab, kills: &[String]) -> Option<Moment> {
        let (mut child, events) = start(lab, UP);
        for event in events.map(|line| serde_json::from_str::<Value>(&line).expect("JSON")) {
            assert!(event["event"] != "failed", "{event}\nafter kills at {kills:#?}");
            let text = |key| event[key].as_str().map(str::to_owned);
            let is_at_work = event["event"] == "acting" || event["event"] == "waiting";
            let moment = (text("step").unwrap_or_default(), text("awaits"));
            if is_at_work
                && self.passed.insert(moment.clone())
                && self.random.random_bool(self.share)
            {
                // From at once to a second later, evenly over the orders of magnitude.
                let delay = 10_f64.powf(self.random.random_range(-3.5..0.0));
                std::thread::sleep(Duration::from_secs_f64(delay));
                kill(child);
                return Some(moment);
            }
        }
        assert!(child.wait().expect("it ends").success(), "up failed after kills at {kills:#?}");
        None
    }

    fn compare_secrets(&mut self, lab: &Lab) {
        if !lab.root.join("secrets.sops.yaml").exists() {
            return;
        }
        let clear = lab.output("sops", &["decrypt", "--output-type=json", "secrets.sops.yaml"]);
        let now: serde_json::Map<_, _> = serde_json::from_str(&clear).expect("a mapping");
        for (name, value) in &self.secrets {
            assert!(now.get(name) == Some(value), "`{name}` was made twice");
        }
        self.secrets = now;
    }
}
