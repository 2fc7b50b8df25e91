//! The VyOS router's config.

use seedbed_model::{Lab, Lock, Router};

use crate::Repository;

pub(crate) fn render(_lab: &Lab, _lock: &Lock, _router: &Router, _repository: &mut Repository) {}
