//! The README's lab file and commands, and the links between the manual's pages.

use std::fs;

use seedbed_testkit::{need, repository};

use crate::support::{Lab, practice_lab, run};

fn blocks(language: &str) -> Vec<String> {
    let readme = fs::read_to_string(repository().join("README.md")).expect("there is a README");
    let fenced = readme.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(language)?.to_owned())).collect()
}

/// Those that touch a lab run in a rehearsal of the README's own lab file. The first command's lab
/// is built by `up::homelab`, so here it only has to start.
#[test]
fn its_commands_run_on_its_lab_file() {
    need!(practice_lab());
    let (lab, shell) = (Lab::with(""), blocks("sh").concat());
    let commands = shell
        .lines()
        .filter_map(|line| Some(line.split('#').next()?.trim()).filter(|it| !it.is_empty()));
    let (mut here, mut rehearsed) = (Vec::new(), Vec::new());
    for command in commands {
        match command.split(' ').collect::<Vec<_>>()[..] {
            ["cargo", "run", "--release", "--", ref arguments @ ..] => {
                let mut seedbed =
                    lab.seedbed_command(&format!("{} -- seedbed check", arguments.join(" ")));
                run(seedbed.current_dir(repository()), "").ok();
            }
            // The one runs this test, and `cargo xtask installs` tries the other.
            ["cargo", "xtask", "test"]
            | ["cargo", "install", "--locked", "--path", "crates/cli"] => {}
            ["seedbed", "init", ..] => here.extend([command, "cp ../readme.yaml lab.yaml"]),
            ["seedbed", "rehearse" | "ui", ..] => {
                here.push(r#"seedbed rehearse -- sh -ec "$REHEARSED""#);
            }
            ["seedbed", "doctor" | "status"] => rehearsed.push(command),
            ["seedbed", "up"] => rehearsed.push("seedbed up --yes"),
            ["seedbed", ..] => here.push(command),
            _ => panic!("this test does not know how to run `{command}`"),
        }
    }
    here.dedup();
    lab.write("readme.yaml", &blocks("yaml").concat());
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_seedbed")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let mut shell = lab.command("sh");
    shell.args(["-ec", &here.join("\n")]).env("PATH", path).env("REHEARSED", rehearsed.join("\n"));
    run(&mut shell, "").ok().says("1 running");
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let pages = [repository(), repository().join("docs")].map(|folder| folder.read_dir().unwrap());
    let pages = pages.into_iter().flatten().map(|entry| entry.unwrap().path());
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    let mut broken = Vec::new();
    for page in pages.filter(|page| page.extension().is_some_and(|it| it == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|it| !it.contains("://"))
        {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            if !target.exists()
                || !(wanted.is_empty() || fs::read_to_string(&target).is_ok_and(has))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
