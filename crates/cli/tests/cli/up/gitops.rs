//! Once `up` has handed over, git is in charge: of the two charts, and of folders written by hand.

use seedbed_testkit::need;

use super::{UP, assert_built_once, upstream};
use crate::support::Lab;

#[test]
fn git_changes_the_charts_and_adds_and_drops_an_app() {
    let upstream = need!(upstream());
    let lab = Lab::example("minimal");
    let values =
        "  charts:\n    argo-cd: { values: { configs: { cm: { ui.bannercontent: hello } } } }\n";
    lab.edit("lab.yaml", "platform:\n", &format!("platform:\n{values}"));
    assert_built_once(lab.rehearse(Some(&upstream), |lab| {
        let get = |what: &str| {
            lab.kubectl("platform", &format!("get {what}").split(' ').collect::<Vec<_>>())
        };
        let commit = || {
            lab.output("git", &["add", "clusters"]);
            lab.output("git", &["commit", "--quiet", "--message", "Change an app of my own"]);
        };
        lab.seedbed(UP).ok();
        assert!(get("-n argocd configmap argocd-cm -o jsonpath={.data}").contains("hello"));

        // The workstation applied this value first. Argo CD must still be able to remove it.
        lab.edit("lab.yaml", values, "");
        let file = "clusters/platform/apps/My_App/settings.yaml";
        lab.write(
            file,
            "{ apiVersion: v1, kind: ConfigMap, metadata: { name: own }, data: { a: b } }",
        );
        commit();
        let changed = lab.seedbed(UP).ok().changed();
        assert!(!changed.iter().any(|step| step == "platform/argocd"), "{changed:?}");
        assert!(!get("-n argocd configmap argocd-cm -o jsonpath={.data}").contains("hello"));
        assert_eq!(get("-n my-app configmap own -o jsonpath={.data.a}"), "b");
        lab.seedbed("status").ok().says("6 synced and healthy");
        assert_eq!(lab.seedbed(UP).ok().changed(), [""; 0]);

        std::fs::remove_file(lab.root.join(file)).unwrap();
        commit();
        lab.seedbed(UP).ok();
        lab.seedbed("status").ok().says("4 synced and healthy");
        assert_eq!(get("-n my-app configmap own -o jsonpath={.data.a}"), "b");
    }));
}
