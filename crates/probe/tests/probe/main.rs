//! Reports, and what is made of them.

mod compare;
mod lab_file;
mod reports;

use seedbed_model::Lab;
use seedbed_probe::Report;
use seedbed_source::Sources;

const HEAD: &str = "version: 1\nname: lab\nnetworks: { lan: { subnet: 10.0.0.0/24 } }\n\
                    boot: { network: lan, address: 10.0.0.2 }\n";

/// The text of a report, from records that have spaces in place of tabs.
fn text(records: &str) -> String {
    let lines = records.lines().map(|line| line.trim().replace(' ', "\t") + "\n");
    format!("machine\tcpu=8\tmemory=16900000000\tfirmware=uefi\n{}end\n", lines.collect::<String>())
}

fn report(records: &str) -> Report {
    Report::parse(text(records).as_bytes()).expect("it is a report")
}

#[track_caller]
fn lab(text: &str) -> Lab {
    let mut faults = Vec::new();
    let lab = seedbed_model::read(&mut Sources::default(), "", text, &mut faults);
    lab.filter(|_| faults.is_empty()).unwrap_or_else(|| panic!("{faults:?} in\n{text}"))
}
