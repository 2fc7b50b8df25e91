//! Argo CD's folder: where things go, in what order, and what can never be deleted.

mod compose;
mod health;
mod names;
mod references;
mod rollout;

use rollout::{Argo, Rollout, files, is_argo, items, text};
use seedbed_testkit::need;
use serde_json::Value;

use crate::support::api_server::ApiServer;
use crate::support::{Rendered, edited, example};

/// The homelab, with folders such as a user might add. Cluster `later` has no Secret yet.
fn with_own_folders(argo: &Argo) -> Rollout {
    let mut files = files(&Rendered::built(&example("homelab")));
    for (path, name, wave) in [
        ("clusters/007/cluster.yaml", "own-cluster", 0),
        ("clusters/007/core.yaml", "own-core", 1),
        ("clusters/007/apps/web/deep/page.yaml", "own-web", -9),
        ("clusters/007/apps/My \"App\" {{ v1.2/it.yaml", "own-awkward", 0),
        ("clusters/later/apps/web/page.yaml", "own-later", 0),
        ("clusters/platform/apps/web/page.yaml", "own-platform", -9),
        ("clusters/harvester/apps/web/page.yaml", "own-harvester", 0),
    ] {
        let metadata = format!(
            "{{ name: {name}, annotations: {{ argocd.argoproj.io/sync-wave: '{wave}' }} }}"
        );
        files.insert(
            path.into(),
            format!("{{ apiVersion: v1, kind: ConfigMap, metadata: {metadata} }}"),
        );
    }
    argo.roll_out(&files, &["platform", "harvester", "media", "dev", "007"])
}

#[test]
fn folders_written_by_hand_reach_the_right_cluster_once() {
    let rollout = with_own_folders(&need!(Argo::new()));
    let own = rollout.objects.iter().filter_map(|placed| {
        let name = text(&placed.object["metadata"]["name"]).strip_prefix("own-")?;
        Some(format!("{name} on {} in {}", placed.cluster, placed.namespace))
    });
    let mut own: Vec<_> = own.collect();
    own.sort();
    assert_eq!(
        own,
        [
            "awkward on 007 in my--app-----v1-2",
            "cluster on platform in default",
            "core on platform in default",
            "harvester on harvester in default",
            "platform on platform in web",
            "web on 007 in web",
        ]
    );
    let project = |name: &str| {
        let application = rollout.applications().find(|it| it["metadata"]["name"] == name);
        text(&application.unwrap()["spec"]["project"])
    };
    assert_eq!(
        ["007.web", "platform.web", "cluster-007"].map(project),
        ["tenants", "platform", "platform"]
    );
}

#[test]
fn the_api_server_takes_what_the_sets_make() {
    let (argo, server) = (need!(Argo::new()), need!(ApiServer::shared()));
    let made = with_own_folders(&argo).objects.into_iter().map(|placed| placed.object);
    let made: Vec<_> =
        made.filter(|it| is_argo(it, "Application") || is_argo(it, "ApplicationSet")).collect();
    assert!(made.iter().any(|set| set["metadata"]["name"] == "007-apps"));
    server.judge(&made).unwrap();
}

#[test]
fn each_link_of_the_chain_waits_for_the_last_and_harvester_for_none() {
    let rollout = with_own_folders(&need!(Argo::new()));
    let find = |(kind, name)| rollout.objects.iter().find(|it| it.is(kind, name)).expect(name);
    let shared = [
        ("AppProject", "platform"),
        ("Chart", "cilium"),
        ("Chart", "crossplane"),
        ("Provider", "provider-helm"),
        ("ClusterProviderConfig", "platform"),
        ("CompositeResourceDefinition", "coreservices.platform.seedbed.dev"),
    ];
    let platform = [
        ("CoreServices", "platform"),
        ("PlatformServices", "platform"),
        ("ConfigMap", "own-platform"),
    ];
    let tenant = ["own-cluster", "own-core", "own-web"].map(|name| ("ConfigMap", name));
    let harvester = find(("ConfigMap", "own-harvester"));
    for ending in [platform, tenant] {
        let chain: Vec<_> = shared.into_iter().chain(ending).collect();
        for pair in chain.windows(2) {
            let (earlier, later) = (find(pair[0]), find(pair[1]));
            assert!(earlier.precedes(later) && !later.precedes(earlier), "{pair:?}");
            assert!(!later.precedes(harvester) && !harvester.precedes(later), "{pair:?}");
        }
    }
    // Cluster API is one of the platform's apps, and no tenant can be ready without it.
    assert!(!find(tenant[0]).precedes(find(platform[2])));
}

#[test]
fn no_change_to_git_deletes_a_vm_a_volume_or_a_cluster() {
    let rollout = with_own_folders(&need!(Argo::new()));
    let mut pruning = Vec::new();
    for application in rollout.applications() {
        let policy = &application["spec"]["syncPolicy"];
        assert!(application["metadata"]["finalizers"].is_null());
        assert!(items(&policy["syncOptions"]).contains(&"Delete=false".into()));
        pruning.extend(
            (policy["automated"]["prune"] == true).then(|| text(&application["metadata"]["name"])),
        );
    }
    pruning.sort_unstable();
    assert_eq!(pruning, ["argocd", "cilium", "crossplane", "root"]);
    for set in rollout.objects.iter().filter(|it| is_argo(&it.object, "ApplicationSet")) {
        assert_eq!(set.object["spec"]["syncPolicy"]["preserveResourcesOnDeletion"], true);
    }
}

#[test]
fn no_ignored_field_is_one_that_the_lab_file_sets() {
    let application =
        Rendered::built(&example("homelab")).documents("argocd/applications/harvester.yaml");
    let rules = items(&application[0]["spec"]["ignoreDifferences"]);
    let mut judged = 0;
    for lab in ["homelab", "passthrough"] {
        for (path, object) in Rendered::built(&example(lab)).manifests() {
            let rules = rules.iter().filter(|rule| rule["kind"] == object["kind"]);
            // What a claim has once been given, it can never change.
            let rules = rules.filter(|rule| rule["kind"] != "PersistentVolumeClaim");
            for pointer in rules.flat_map(|rule| items(&rule["jsonPointers"])) {
                assert_eq!(object.pointer(text(pointer)), None::<&Value>, "{path}: {pointer}");
                judged += 1;
            }
        }
    }
    assert!(judged > 10);
}

#[test]
fn argo_cd_takes_over_the_very_charts_that_the_workstation_installs() {
    let pinned = "platform:\n  charts:\n    cilium: { version: 1.19.1 }\n";
    let rendered = Rendered::fresh(&edited("minimal", &[("platform:\n", pinned)]));
    for release in
        [seedbed_render::charts::cilium, seedbed_render::charts::argocd].map(|it| it(&rendered.lab))
    {
        let application = rendered.documents(&format!("argocd/applications/{}.yaml", release.name));
        let (spec, chart) = (&application[0]["spec"], &application[0]["spec"]["sources"][0]);
        let archive = format!("/{}-{}.tgz", text(&chart["chart"]), text(&chart["targetRevision"]));
        assert!(release.archive.ends_with(&archive), "{archive}");
        assert_eq!(chart["helm"]["releaseName"], release.name);
        assert_eq!(chart["helm"]["valueFiles"][0], format!("$lab/{}", release.values));
        assert_eq!(spec["destination"]["namespace"], release.namespace);
    }
}
