//! The router's backups and secrets.

use seedbed_testkit::need;
use serde_json::Value;

use super::{assert_plans, interrupt, listens, plan};
use crate::support::{Lab, practice_lab, run};
use crate::up::UP;
use crate::up::interruption::{kill, start};

fn secret(lab: &Lab, name: &str) -> String {
    lab.output("sops", &["decrypt", "--extract", &format!("[\"{name}\"]"), "secrets.sops.yaml"])
}

/// It sends no events, so it is killed once it has something in clear.
fn kill_a_backup(lab: &Lab) {
    let desk = lab.root.join(".seedbed/backup");
    let is_killed = (0..20).any(|_| {
        let (mut backup, _output) = start(lab, "backup");
        while !desk.join("router").exists() {
            if backup.try_wait().expect("it is ours").is_some() {
                return false;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        kill(backup);
        desk.exists()
    });
    assert!(is_killed, "every backup ended first");
}

#[test]
fn backed_up_restored_rotated_and_switched_off_and_on() {
    need!(practice_lab());
    Lab::with(&format!(
        "{}backup: {{ nfs: '10.10.20.2:/lab', retain: 3 }}\n",
        include_str!("../up/router.yaml")
    ))
    .rehearse(None, |lab| {
        lab.seedbed("backup").exits(1).says("not built yet");
        lab.seedbed(UP).ok();
        let backup = || {
            std::thread::sleep(std::time::Duration::from_secs(1));
            lab.seedbed("backup --format json").ok().json()
        };
        let (first, _, _, last) = (backup(), backup(), backup(), backup());
        assert_eq!(last["removed"], Value::from(vec![first["file"].clone()]));
        kill_a_backup(lab);
        let last = backup();
        assert!(!lab.root.join(".seedbed/backup").exists());
        assert_eq!(
            lab.root.join("backups").read_dir().unwrap().count(),
            4,
            "three, and .gitignore"
        );
        let file = last["file"].as_str().unwrap();
        let (mut bytes, key) = (std::fs::read(file).unwrap(), secret(lab, "routerApiKey"));
        assert!(!String::from_utf8_lossy(&bytes).contains(&key));
        *bytes.last_mut().unwrap() ^= 1;
        std::fs::write(lab.root.join("damaged"), bytes).unwrap();
        lab.seedbed("restore --yes damaged").exits(1).says("is damaged");
        lab.seedbed("restore --yes --only etcd").exits(1).says("the lab has no etcd");

        let before = lab.read("lab.yaml");
        lab.edit("lab.yaml", "10.10.10.250", "10.10.10.240");
        assert_eq!(plan(lab, ""), "change router: new service dhcp-server");
        lab.seedbed(UP).ok();
        interrupt(lab, "restore --yes", &["to answer after the change"]);
        lab.seedbed("restore --yes").ok();
        lab.seedbed("status").exits(1).says("not the lab file's");
        lab.write("lab.yaml", &before);
        lab.seedbed(UP).ok();

        lab.seedbed("secrets rotate sshPrivateKey").exits(1).says("backups are encrypted to it");
        lab.seedbed("secrets rotate").ok();
        assert_plans(lab, "", &["change secret/routerApiKey", "change secret/routerCertificate"]);
        interrupt(lab, "up", &["router/config", "to answer after the change"]);
        lab.seedbed(UP).ok();
        assert!(
            secret(lab, "routerApiKey") != key
                && !lab.read("secrets.sops.yaml").contains(".former")
        );
        assert!(
            lab.seedbed("restore --yes --format json")
                .failure_of("restore/router")
                .contains("rotated")
        );

        lab.seedbed("shutdown --yes").ok();
        assert!(!listens("10.10.20.1:443"));
        let partial = lab.seedbed("backup --format json").exits(1).json();
        assert!(
            partial["file"].is_null() && partial["removed"] == Value::from(Vec::<Value>::new())
        );
        lab.seedbed("start").ok();

        // Another workstation, with a key of its own.
        let other = lab.root.join(".seedbed/other.key");
        run(lab.command("age-keygen").arg("--output").arg(&other), "").ok();
        let status = || run(lab.seedbed_command("status").env("SOPS_AGE_KEY_FILE", &other), "");
        let recipient = run(lab.command("age-keygen").arg("-y").arg(&other), "").ok().stdout;
        status().exits(1).says("cannot open");
        lab.seedbed(&format!("secrets add-recipient {recipient}")).ok();
        status().ok();
        assert!(lab.read(".sops.yaml").contains(recipient.trim()));
        lab.seedbed(&format!("secrets remove-recipient {recipient}")).ok();
        status().exits(1).says("cannot open");
        assert!(!lab.read(".sops.yaml").contains(recipient.trim()));
    });
}
