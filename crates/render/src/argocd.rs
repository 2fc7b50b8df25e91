//! What Argo CD is told to do. The root Application syncs this folder, itself included.

mod application;
mod clusters;
mod drift;
mod settings;

use application::Application;
use seedbed_model::{Chart, Git, Lab};
use serde_json::{Value, json};
pub(crate) use settings::add_settings;

use crate::manifest::Manifest;
use crate::{Repository, charts, crossplane, harvester};

pub const NAMESPACE: &str = "argocd";
/// The name under which the platform is registered, and of its project.
pub const PLATFORM: &str = "platform";
/// The name under which Harvester is registered, and of its project and its Application.
pub const HARVESTER: &str = "harvester";
/// The label that names the cluster in each cluster Secret.
pub const CLUSTER_LABEL: &str = "seedbed.dev/cluster";
/// The name of the root Application.
pub const ROOT: &str = "root";
/// The files that are applied by hand, in order, to set the rest going.
pub const FIRST_FILES: [&str; 2] = ["argocd/projects/platform.yaml", "argocd/root.yaml"];

const API_VERSION: &str = "argoproj.io/v1alpha1";
/// The project of every cluster but the platform and Harvester.
const TENANTS: &str = "tenants";

/// The order in which the root makes things. All of it comes before wave 0, so a hand-written
/// Application that names no wave holds none of it up.
#[derive(Clone, Copy)]
enum Wave {
    Projects = -5,
    Foundation,
    Crossplane,
    Providers,
    Packages,
    Clusters,
}

pub(crate) fn render(lab: &Lab, repository: &mut Repository) {
    let Some(git) = &lab.git else { return };
    let mut charts = vec![
        (Chart::Cilium, "cilium", Wave::Foundation),
        (Chart::ArgoCd, "argocd", Wave::Foundation),
    ];
    if lab.uses_crossplane() {
        charts.push((Chart::Crossplane, "crossplane", Wave::Crossplane));
        crossplane(git, repository);
    }
    for &(chart, name, wave) in &charts {
        let application = Application::chart(git, name, &charts::source(lab, chart));
        repository.add_yaml(
            format!("argocd/applications/{name}.yaml"),
            "Keeps a chart at its version, with the values in infrastructure/charts/.",
            [application.ignoring(drift::of_chart(chart)).manifest(wave)],
        );
    }
    let sources = charts.iter().map(|&(chart, ..)| charts::source(lab, chart).repository);
    projects(git, &sources.collect::<Vec<_>>(), repository);
    root(git, repository);
    clusters::render(git, repository);
    if lab.harvester.is_some() {
        harvester(git, repository);
    }
}

fn root(git: &Git, repository: &mut Repository) {
    let directory = json!({ "recurse": true, "exclude": format!("{}/*", clusters::APPS_BASE) });
    let root = Application::folder(git, ROOT, "argocd", &directory).on(PLATFORM, NAMESPACE);
    repository.add_yaml(
        FIRST_FILES[1],
        "Syncs this folder, wave by wave. Removing an Application from it removes that\n\
         Application, and nothing that it made.",
        [root.pruning().unawaited(Wave::Foundation)],
    );
}

fn projects(git: &Git, charts: &[&str], repository: &mut Repository) {
    repository.add_yaml(
        FIRST_FILES[0],
        "What may be deployed to the platform, and from where.",
        [project(git, PLATFORM, &[PLATFORM], charts)],
    );
    repository.add_yaml(
        format!("argocd/projects/{TENANTS}.yaml"),
        "A tenant's apps may go to any cluster but the two that the lab stands on.",
        [project(git, TENANTS, &[&format!("!{PLATFORM}"), &format!("!{HARVESTER}")], &[])],
    );
}

fn crossplane(git: &Git, repository: &mut Repository) {
    let application = |name, path, directory: Value| {
        Application::folder(git, name, path, &directory).on(PLATFORM, crossplane::NAMESPACE)
    };
    repository.add_yaml(
        "argocd/applications/providers.yaml",
        "Syncs Crossplane's providers and functions, once Crossplane runs.",
        [application("providers", crossplane::FOLDER, json!({ "recurse": true }))
            .manifest(Wave::Providers)],
    );
    let directory = json!({ "recurse": true, "exclude": "*/crossplane.yaml" });
    repository.add_yaml(
        "argocd/applications/packages.yaml",
        "Syncs the kinds that the files in clusters/ are written in, once the providers run.",
        [application("packages", "packages", directory).manifest(Wave::Packages)],
    );
}

fn harvester(git: &Git, repository: &mut Repository) {
    repository.add_yaml(
        format!("argocd/projects/{HARVESTER}.yaml"),
        "What may be deployed to Harvester, and from where.",
        [project(git, HARVESTER, &[HARVESTER], &[])],
    );
    let application =
        Application::folder(git, HARVESTER, harvester::FOLDER, &json!({ "recurse": true }));
    repository.add_yaml(
        format!("argocd/applications/{HARVESTER}.yaml"),
        "Syncs Harvester's networks, storage, images and VMs. It neither waits for the platform's\n\
         services nor holds them up.",
        [application
            .on(HARVESTER, harvester::NAMESPACE)
            .ignoring(drift::of_harvester())
            .option(drift::KEEP_LIVE_VALUES)
            .unawaited(Wave::Foundation)],
    );
}

fn project(git: &Git, name: &str, clusters: &[&str], charts: &[&str]) -> Manifest {
    let destinations = clusters.iter().map(|name| json!({ "name": name, "namespace": "*" }));
    let project = Manifest::new(API_VERSION, "AppProject", name).namespace(NAMESPACE);
    project.wave(Wave::Projects as i8).spec(json!({
        "sourceRepos": ([&[git.url.as_str()], charts].concat()),
        "destinations": destinations.collect::<Vec<_>>(),
        "clusterResourceWhitelist": [{ "group": "*", "kind": "*" }],
    }))
}
