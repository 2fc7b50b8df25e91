//! Tinkerbell, on the platform and on the seed.

use seedbed_model::{Lab, Lock, Platform};

use crate::Repository;

pub(crate) fn render(_lab: &Lab, _lock: &Lock, _platform: &Platform, _repository: &mut Repository) {
}

pub(crate) fn provided(_lab: &Lab) -> Vec<crate::provided::Secret> {
    Vec::new()
}
