//! What a person at a terminal gets: questions, colours, help, and a bundle to ask for help with.

use std::process::Stdio;

use seedbed_testkit::{fetched, need, program};

use crate::support::{Lab, Ran, run};

/// Runs `seedbed` on a terminal of its own, and types the input there.
fn on_terminal(lab: &Lab, before: &str, arguments: &str, input: &str) -> Ran {
    let mut script = lab.command("script");
    script.args([
        "--quiet",
        "--return",
        "--command",
        &format!("{before} \"$SEEDBED\" {arguments}"),
        "/dev/null",
    ]);
    script
        .env("SEEDBED", env!("CARGO_BIN_EXE_seedbed"))
        .env("TERM", "xterm")
        .env_remove("NO_COLOR");
    run(script.env("SHELL", "/bin/sh"), input)
}

#[test]
fn init_asks_until_the_answers_make_a_lab_that_passes_check() {
    need!(program("script"));
    let lab = Lab::example("minimal");
    on_terminal(&lab, "", "init plain", &"\n".repeat(8)).ok();
    let answers = "no\n10.9.0.7/24\n\nmaybe\nn\n10.8.0.5\n10.9.0.1\n\n3\n\n\
                   \n\n\n\n10.9.0.11\n\n\ngit@git.example.com:ops/lab.git\n";
    on_terminal(&lab, "", "init full", answers)
        .ok()
        .says("write yes or no")
        .says("an address in 10.9.0.0/24")
        .says("Once more");
    assert!(lab.read("full/lab.yaml").contains("node-3: { address: 10.9.0.15 }"));
    for folder in ["plain", "full"] {
        lab.seedbed(&format!("-C {folder} render")).ok();
        let workflow = lab.read(&format!("{folder}/.github/workflows/seedbed.yaml"));
        let commands: Vec<_> =
            workflow.lines().filter_map(|line| line.split_once("run: seedbed ")).collect();
        assert_eq!(commands.len(), 2);
        for (_, command) in commands {
            lab.seedbed(&format!("-C {folder} {command}")).ok();
        }
    }
}

#[test]
fn no_color_takes_every_colour_away() {
    need!(program("script"));
    let lab = Lab::with("version: 1\nname: [\n");
    for arguments in ["check", "--help", "plan"] {
        assert!(on_terminal(&lab, "", arguments, "").stdout.contains('\u{1b}'), "{arguments}");
        assert!(
            !on_terminal(&lab, "NO_COLOR=1", arguments, "").stdout.contains('\u{1b}'),
            "{arguments}"
        );
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_status() {
    let lab = Lab::example("homelab");
    for arguments in ["--help", "plan", "check", "schema", "explain", "completions zsh", "man"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = lab.seedbed_command(arguments);
        let status =
            command.stdout(Stdio::from(writer.try_clone().unwrap())).stderr(writer).status();
        assert_eq!(status.unwrap().code(), Some(0), "{arguments}");
    }
}

#[test]
fn quiet_and_verbose_change_only_what_is_said_beside_the_results() {
    need!(fetched("age-keygen").and(fetched("sops")));
    let lab = Lab::example("homelab");
    let (usual, quiet) = (lab.seedbed("plan").ok(), lab.seedbed("plan --quiet").ok());
    assert!(
        usual.stdout == quiet.stdout && usual.stderr.contains("warning") && quiet.stderr.is_empty()
    );
    let steps = |level: &str| lab.seedbed(&format!("fetch {level}")).exits(1).stderr;
    assert!(steps("-q").lines().all(|line| line.starts_with("FAILED")));
    assert!(steps("-v").contains("observe ") && !steps("").contains("observe "));
    let said = run(&mut lab.seedbed_command("-vv secrets set gitCredential"), "me:hunter2")
        .ok()
        .says("sops set");
    assert!(!said.stderr.contains("hunter2"));
}

#[test]
fn bash_completes_and_each_command_has_a_manual_page() {
    need!(program("bash"));
    let lab = Lab::example("minimal");
    let ask =
        "COMP_WORDS=(seedbed up --rem); COMP_CWORD=2; _seedbed seedbed --rem up; echo $COMPREPLY";
    let script = lab.seedbed("completions bash").ok().stdout;
    assert_eq!(
        run(&mut lab.command("bash"), &format!("{script}\n{ask}")).ok().stdout,
        "--remove\n"
    );
    lab.seedbed("man").ok().says(".TH seedbed 1");
    lab.seedbed("man pages").ok();
    assert!(
        lab.read("pages/seedbed-secrets-rotate.1").contains("seedbed secrets rotate routerApiKey")
    );
}

#[test]
fn a_support_bundle_holds_no_secret_even_of_a_lab_with_errors() {
    need!(fetched("age-keygen").and(fetched("sops")).and(program("tar")));
    let lab = Lab::example("minimal");
    lab.set_secret("bmcLogin.hci", "root:correct horse").ok();
    lab.write(".seedbed/events.jsonl", "{\"cause\":\"the BMC said correct horse\"}\n");
    lab.write(".seedbed/credentials/platform.kubeconfig", "battery");
    lab.write(".seedbed/probes/hci.json", "{}");
    lab.write("lab.yaml", &(lab.read("lab.yaml") + "      cloudInit:\n        password: staple\n"));
    let bundle = |name: &str| {
        lab.seedbed(&format!("support-bundle {name}")).ok().says("probes/hci.json");
        let text = lab.output("tar", &["--extract", "--to-stdout", "--file", name]);
        assert!(
            !["battery", "staple", "ENC["].iter().any(|secret| text.contains(secret)),
            "{text}"
        );
        text
    };
    assert!(bundle("one.tgz").contains("the BMC said ••••"));
    lab.seedbed("support-bundle one.tgz").exits(1).says("already exists");
    lab.edit("lab.yaml", "password: staple", "password: staple\n      cpus: 2");
    assert!(bundle("two.tgz").contains("`cpus`"));
}
