//! No disk is erased without consent, or twice, or on the wrong machine.

use seedbed_testkit::need;
use serde_json::json;

use super::UP;
use crate::support::{Lab, practice_lab};

#[test]
fn nothing_is_erased_without_consent_the_right_disk_and_the_right_login() {
    need!(practice_lab());
    let report =
        Lab::example("minimal").rehearse(None, |lab| {
            lab.seedbed("up")
                .exits(1)
                .says("/dev/nvme0n1 (500GB) of brain")
                .says("/dev/nvme0n1 (1TB) of hci")
                .says("pass --yes");
            lab.edit("lab.yaml", "size: 500GB", "size: 2TB");
            lab.set_secret("bmcLogin.hci", "root:wrong").ok();
            let stopped = lab.seedbed(UP);
            assert!(stopped.failure_of("doctor").contains("the BMC refused the login"));
            assert!(
                stopped.changed().iter().any(|step| step == "repository/publish"),
                "independent steps carry on"
            );
            let stopped = lab.seedbed(&format!("{UP} --waive bmc/hci"));
            assert!(stopped.failure_of("install/brain").starts_with(
                "brain has no disk /dev/nvme0n1 of 2TB; it has /dev/nvme0n1 of 500GB"
            ));
            assert_eq!(stopped.failure_of("install/hci"), "the BMC refused the login");
        });
    if let Some(report) = report {
        assert_eq!(
            report["machines"],
            json!({ "brain": { "installs": 0 }, "hci": { "installs": 0 } })
        );
    }
}

#[test]
fn an_installed_machine_is_installed_again_only_by_name() {
    need!(practice_lab());
    let report = Lab::example("minimal").rehearse(None, |lab| {
        lab.seedbed(UP).ok();

        // With every record gone, the machines themselves show that they are installed.
        std::fs::remove_file(lab.root.join("lab.lock")).unwrap();
        std::fs::remove_dir_all(lab.root.join(".seedbed")).unwrap();
        let changed = lab.seedbed(UP).ok().changed();
        assert!(!changed.iter().any(|step| step.starts_with("install/")), "{changed:?}");

        let secrets = lab.read("secrets.sops.yaml");
        lab.output("sops", &["unset", "secrets.sops.yaml", r#"["talosSecrets"]"#]);
        assert!(
            lab.seedbed(UP)
                .failure_of("secrets")
                .contains("brain was installed with `talosSecrets`")
        );
        lab.write("secrets.sops.yaml", &secrets);

        // A reinstall that never reaches its machine forgets nothing.
        let records = || lab.read("lab.lock").split_once("\ninstalls:").unwrap().1.to_owned();
        let before = records();
        lab.set_secret("bmcLogin.hci", "root:wrong").ok();
        lab.seedbed(&format!("{UP} --reinstall hci --waive bmc/hci")).failure_of("install/hci");
        assert_eq!(records(), before);
        lab.write("secrets.sops.yaml", &secrets);

        lab.edit("lab.yaml", "/dev/nvme0n1, size: 500GB", "/dev/sda, size: 500GB");
        lab.seedbed("up --reinstall brain").exits(1).says("also erases /dev/nvme0n1 of brain");
        lab.edit("lab.yaml", "/dev/sda", "/dev/nvme0n1");

        lab.seedbed("up --yes --reinstall brain --reinstall hci")
            .ok()
            .says("This erases /dev/nvme0n1 (1TB) of hci");
        lab.seedbed("status").ok();
    });
    if let Some(report) = report {
        assert_eq!(
            report["machines"],
            json!({ "brain": { "installs": 2 }, "hci": { "installs": 2 } })
        );
        assert_eq!(report["clusters"]["platform"]["bootstraps"], 2);
    }
}
