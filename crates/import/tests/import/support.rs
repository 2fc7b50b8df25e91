//! Imports text, and then does what the user must.

use seedbed_import::{File, Hardware, Imported, Inputs, PLACEHOLDER, Talconfig, import};
use seedbed_model::Lab;
use seedbed_source::Sources;

pub(crate) fn hardware(text: &str) -> Hardware<'_> {
    Hardware { file: File { name: "hardware.csv", text }, separator: b',', protocol: None }
}

pub(crate) fn talconfig(text: &str) -> Talconfig<'_> {
    Talconfig {
        file: File { name: "talconfig.yaml", text },
        variables: Vec::new(),
        environment: &|name| (name == "FROM_SHELL").then(|| "hunter2".to_owned()),
        secrets: None,
        read: &|_| Err("there is no such file".to_owned()),
    }
}

pub(crate) fn run(inputs: Inputs<'_>) -> Result<Imported, String> {
    import(&Inputs { name: "My Lab", ..inputs }).map_err(|refusal| refusal.to_string())
}

pub(crate) fn from_hardware(text: &str) -> Result<Imported, String> {
    run(Inputs { hardware: Some(hardware(text)), ..Inputs::default() })
}

pub(crate) fn from_talconfig(talconfig: Talconfig<'_>) -> Result<Imported, String> {
    run(Inputs { talconfig: Some(talconfig), ..Inputs::default() })
}

pub(crate) fn open_keys(imported: &Imported) -> Vec<&str> {
    imported.open.iter().map(|open| open.key.as_str()).collect()
}

/// Why something was left out.
#[track_caller]
pub(crate) fn reason<'a>(imported: &'a Imported, subject: &str) -> &'a str {
    let note = imported.left_out.iter().find(|note| note.subject.contains(subject));
    &note.unwrap_or_else(|| panic!("no `{subject}` in {:#?}", imported.left_out)).message
}

/// The lab, once each open value is given and each held patch is given up.
#[track_caller]
pub(crate) fn filled(imported: &Imported) -> Lab {
    let mut lines: Vec<_> = imported.lab.lines().map(str::to_owned).collect();
    let subnet = lines.iter().find_map(|line| line.split_once("subnet: ")?.1.split_once(".0/"));
    let subnet = subnet.filter(|(prefix, _)| !prefix.contains(PLACEHOLDER));
    let prefix = subnet.map_or("10.9.9", |(prefix, _)| prefix).to_owned();
    for open in &imported.open {
        let value = match open.key.rsplit('.').next().expect("a key has a last part") {
            "url" => "https://git.example.com/lab.git".to_owned(),
            "address" => format!("{prefix}.250"),
            "gateway" => format!("{prefix}.1"),
            "subnet" => format!("10.99.{}.0/24", open.line),
            "mac" => format!("02:00:00:99:99:{:02x}", open.line),
            key => match key {
                "name" => "lab",
                "podSubnet" | "serviceSubnet" => "10.98.0.0/16",
                "cpu" => "16",
                "memory" => "64Gi",
                "size" => "1TB",
                "path" => "/dev/sda",
                "power" => "manual",
                "dns" | "ntp" => "[9.9.9.9]",
                "talos" => "1.12.6",
                "kubernetes" => "1.34.3",
                "bond" => "active-backup",
                "file" => "images/disk.iso",
                _ if key.starts_with("patches[") => "{}",
                _ => panic!("{} is open", open.key),
            }
            .to_owned(),
        };
        assert!(lines[open.line - 1].contains(PLACEHOLDER));
        lines[open.line - 1] = lines[open.line - 1].replacen(PLACEHOLDER, &value, 1);
    }
    let (text, mut faults) = (lines.join("\n") + "\n", Vec::new());
    let lab = seedbed_model::read(&mut Sources::default(), "lab.yaml", &text, &mut faults);
    lab.unwrap_or_else(|| panic!("{faults:#?}\n{text}"))
}

#[track_caller]
pub(crate) fn assert_sound(lab: &Lab) {
    let mut findings = seedbed_check::check(lab, &|_| true);
    findings.retain(seedbed_source::Diagnostic::is_error);
    assert_eq!(findings, []);
}
