//! The switch sheet.

use seedbed_model::{Lab, Lock};

use crate::Repository;

pub(crate) fn render(_lab: &Lab, _lock: &Lock, _repository: &mut Repository) {}
