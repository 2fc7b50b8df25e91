//! Whenever `up` is killed, it resumes to the same end. `cargo xtask kills` runs the long ones.

use seedbed_testkit::need;

use super::UP;
use super::killer::Killer;
use crate::support::{Lab, practice_lab};

fn survives(example: &str, share: f64, forgets: bool) {
    need!(practice_lab());
    let seed = std::env::var("KILLS_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    let report = Lab::example(example).rehearse(None, |lab| {
        assert!(Killer::new(seed, share, forgets).build(lab) > 0, "nothing was killed");
        lab.seedbed("status").ok();
        assert_eq!(lab.seedbed(UP).ok().changed(), [""; 0]);
    });
    let Some(report) = report else { return };
    for (group, count) in [("machines", "installs"), ("clusters", "bootstraps")] {
        let mut counts = report[group].as_object().expect("a mapping").values();
        assert!(counts.all(|one| one[count] == 1), "{report:#}");
    }
}

#[test]
fn a_seeded_sample() {
    survives("minimal", 0.2, true);
}

macro_rules! at_every_moment {
    ($($test:ident: $example:literal, forgets: $forgets:literal;)*) => {$(
        #[test]
        #[ignore = "it takes minutes; `cargo xtask kills` runs it"]
        fn $test() {
            survives($example, 1.0, $forgets);
        }
    )*};
}

at_every_moment! {
    minimal_remembering: "minimal", forgets: false;
    minimal_forgetting: "minimal", forgets: true;
    homelab: "homelab", forgets: true;
    homelab_nas: "homelab-nas", forgets: true;
    passthrough: "passthrough", forgets: true;
}
