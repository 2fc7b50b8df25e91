//! Writes a lab's whole repository to a folder, as if `up` had learned every fact.
//!
//! `cargo run -p seedbed-render --example render -- examples/homelab/lab.yaml OUT`

#[path = "../tests/render/support/facts.rs"]
mod facts;

use std::error::Error;
use std::fs;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [lab_file, out] = arguments.as_slice() else {
        return Err("usage: render LAB_FILE OUT".into());
    };
    let (mut sources, mut faults) = (seedbed_source::Sources::default(), Vec::new());
    let lab =
        seedbed_model::read(&mut sources, lab_file, &fs::read_to_string(lab_file)?, &mut faults);
    let lab = lab.ok_or_else(|| format!("{faults:?}"))?;
    let mut lock = seedbed_model::Lock::default();
    lock.allocate(&lab)?;
    facts::learn(&lab, &mut lock);
    for (path, file) in seedbed_render::render(&lab, &lock).files {
        let path = Path::new(out).join(path);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, file.text)?;
    }
    Ok(())
}
