//! Crossplane itself, and the shape of our two Configuration packages.

use seedbed_model::Lab;

use crate::Repository;

pub(crate) fn render(_lab: &Lab, _repository: &mut Repository) {}
