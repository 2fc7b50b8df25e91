//! A Terraform folder for Harvester.

use seedbed_model::{Harvester, Lab};

use crate::Repository;

pub(crate) fn render(_lab: &Lab, _harvester: &Harvester, _repository: &mut Repository) {}
