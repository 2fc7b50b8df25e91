//! `seedbed schema`.

use std::process::ExitCode;

use crate::output;

pub(crate) fn run() -> ExitCode {
    output::json(&seedbed_model::schema());
    ExitCode::SUCCESS
}
