//! The rehearsal can fail: each fault stops `up` with its cause, and mending it lets `up` finish.

use std::os::unix::fs::PermissionsExt;

use seedbed_testkit::{need, program};

use super::{UP, assert_built_once, upstream};
use crate::support::{Lab, practice_lab};

const OWN_FILE: &str = "clusters/harvester/config/own.yaml";

#[test]
fn gitops_faults_stop_up_with_their_cause() {
    let upstream = need!(upstream());
    assert_built_once(Lab::example("minimal").rehearse(Some(&upstream), |lab| {
        lab.seedbed("up --yes --until repository/publish").ok();
        wrong_credential_in_the_cluster_secret(lab);
        unpushed_commit(lab);
        unknown_field(lab);
        lab.seedbed("status").ok();
    }));
}

#[test]
fn trouble_with_the_remote_or_the_disk_stops_up_until_it_is_mended() {
    const PUBLISH: &str = "up --yes --format json --until repository/publish";
    const URL: &str = "https://git.example.com/ops/lab.git";
    need!(practice_lab().and(program("mount")));
    Lab::example("minimal").rehearse(None, |lab| {
        let git = |words: &str| lab.output("git", &words.split(' ').collect::<Vec<_>>());
        let remote = git(&format!("ls-remote --get-url {URL}"));
        let hook = format!("{}/hooks/pre-receive", remote.trim());
        lab.write(&hook, "#!/bin/sh\necho the branch is protected\nexit 1\n");
        std::fs::set_permissions(&hook, std::fs::Permissions::from_mode(0o755)).unwrap();
        let cause = lab.seedbed(PUBLISH).failure_of("repository/publish");
        assert!(cause.contains("the branch is protected"), "{cause}");
        std::fs::remove_file(hook).unwrap();
        lab.seedbed(PUBLISH).ok();

        git(&format!("clone --quiet --branch main {URL} ../other"));
        git("-C ../other commit --quiet --allow-empty --message theirs");
        git("-C ../other push --quiet");
        lab.edit("lab.yaml", "      cpu: 2", "      cpu: 3");
        lab.seedbed(PUBLISH).exits(1).says("has moved ahead").says("git pull --rebase");
        git(&format!("pull --quiet --rebase {URL} main"));
        lab.seedbed(PUBLISH).ok();

        lab.edit("lab.yaml", "      cpu: 3", "      cpu: 4");
        lab.edit("lab.yaml", "[pool.ntp.org]", "[time.example.com]");
        let fill = "mkdir ../small && mount -t tmpfs -o size=4m small ../small && \
                    cp -a . ../small/lab && ! cp /dev/zero ../small/filler";
        lab.output("sh", &["-c", fill]);
        lab.seedbed(&format!("-C ../small/lab {PUBLISH}")).exits(1).says("No space left on device");
        for kept in ["lab.lock", "secrets.sops.yaml"] {
            assert_eq!(lab.read(&format!("../small/lab/{kept}")), lab.read(kept));
        }
        std::fs::remove_file(lab.root.join("../small/filler")).unwrap();
        lab.seedbed(&format!("-C ../small/lab {PUBLISH}")).ok();
        lab.seedbed("-C ../small/lab render --check").ok();
    });
}

/// `up` mends this Secret when it sees it, so a hook spoils it afterwards, during the last push.
fn wrong_credential_in_the_cluster_secret(lab: &Lab) {
    const SPOIL: &str = r#"#!/bin/sh
        test -e clusters/harvester/vms/standalone/sandbox.yaml || exit 0
        export KUBECONFIG=.seedbed/credentials/platform.kubeconfig
        config=$(kubectl -n argocd get secret harvester -o jsonpath='{.data.config}' |
            base64 -d | sed 's/"bearerToken":"/&wrong/' | base64 -w0)
        kubectl -n argocd patch secret harvester -p "{\"data\":{\"config\":\"$config\"}}"
    "#;
    let hook = lab.root.join(".git/hooks/pre-push");
    lab.write(".git/hooks/pre-push", SPOIL);
    std::fs::set_permissions(&hook, std::fs::Permissions::from_mode(0o755))
        .expect("the hook exists");

    let cause = lab.seedbed(UP).failure_of("harvester/sync");
    assert!(cause.contains("credentials") || cause.contains("authenticate"), "{cause}");
    lab.seedbed("status").exits(1).says("the credential in Argo CD's cluster Secret does not work");
    std::fs::remove_file(hook).expect("the hook exists");
    assert!(lab.seedbed(UP).ok().changed().iter().any(|step| step == "harvester/register"));
}

/// Git reports a good push, to somewhere that Argo CD does not read.
fn unpushed_commit(lab: &Lab) {
    let elsewhere = tempfile::tempdir().expect("a temporary folder");
    let path = elsewhere.path().to_string_lossy();
    lab.output("git", &["init", "--quiet", "--bare", &path]);
    let setting = format!("url.{path}.pushInsteadOf");
    lab.output("git", &["config", &setting, "https://git.example.com/ops/lab.git"]);
    lab.edit("lab.yaml", "      cpu: 2", "      cpu: 3");

    let cause = lab.seedbed(UP).failure_of("repository/publish");
    assert!(cause.contains("is not pushed to branch main"), "{cause}");
    lab.seedbed("status").exits(1).says("is not pushed");
    let cores = || {
        lab.kubectl(
            "harvester",
            &["get", "virtualmachine", "sandbox", "-o", "jsonpath={..cpu.cores}"],
        )
    };
    assert_eq!(cores(), "2");
    lab.output("git", &["config", "--unset", &setting]);
    lab.seedbed(UP).ok();
    assert_eq!(cores(), "3");
}

/// In a kind that `check` does not know, so that it is the API server that refuses it.
fn unknown_field(lab: &Lab) {
    let commit = |manifest: &str| lab.commit(&[(OWN_FILE, manifest)]);
    let config_map =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: own, namespace: default }\n";
    commit(&format!("{config_map}dataa: {{ a: b }}\n"));
    let cause = lab.seedbed(UP).failure_of("harvester/sync");
    assert!(cause.contains("dataa"), "{cause}");
    lab.seedbed("status").exits(1).says("dataa");
    commit(&format!("{config_map}data: {{ a: b }}\n"));
    lab.seedbed(UP).ok();
}
