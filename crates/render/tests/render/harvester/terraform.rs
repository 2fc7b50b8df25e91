//! The Terraform folder.

use std::process::Command;

use seedbed_testkit::{need, program};

use super::everything;
use crate::support::{Rendered, edited, example, run};

const FOLDER: &str = "infrastructure/terraform";

#[test]
fn tofu_finds_nothing_to_format() {
    let tofu = need!(program("tofu"));
    let check = |text: &str| run(Command::new(&tofu).args(["fmt", "-check", "-"]), text);
    let awkward =
        edited("passthrough", &[("  images:\n", "  images:\n    1.for_each-null: { file: a }\n")]);
    let no_images = example("passthrough").split("  images:").next().unwrap().to_owned();
    for lab in [example("passthrough"), everything(), awkward, no_images] {
        let rendered = Rendered::fresh(&lab);
        let files = rendered.repository.under(FOLDER);
        let files: Vec<_> = files.filter(|(path, _)| path.strip_suffix(".tf").is_some()).collect();
        assert_eq!(files.len(), 2);
        for (path, text) in files {
            assert!(check(text).is_ok() && !text.contains('@'), "{path}:\n{text}");
            assert!(check(&text.replace(" = ", "  = ")).is_err());
        }
    }
}

#[test]
fn it_names_the_labs_networks_and_images_and_its_own_kubeconfig() {
    let rendered = Rendered::fresh(&example("passthrough"));
    let data = rendered.text(&format!("{FOLDER}/lab.tf"));
    assert!(data.contains(r#"toset(["mgmt"])"#), "{data}");
    assert!(data.contains(r#"toset(["truenas", "windows-server-2022"])"#), "{data}");
    let provider = rendered.text(&format!("{FOLDER}/provider.tf"));
    assert!(provider.contains("/../../.seedbed/credentials/terraform.kubeconfig\""), "{provider}");
}

#[test]
fn there_is_no_folder_or_account_unless_asked_for() {
    let rendered = Rendered::fresh(&example("minimal"));
    assert!(!rendered.repository.files.keys().any(|path| path.contains("terraform")));
}
