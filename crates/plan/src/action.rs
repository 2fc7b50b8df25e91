//! The kinds of step, with their names and how long each takes on real machines.

use std::fmt;

use seedbed_model::{Name, System};

use crate::{Setup, Stage};

/// What a step brings about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Programs,
    Secrets,
    Download(Download),
    /// Examines what the installs depend on.
    Doctor(Ground),
    Render,
    /// Commits and pushes.
    Publish,
    Install {
        machine: Name,
        system: System,
    },
    /// Has a person install the router.
    AdoptRouter,
    /// Keeps the router's config in line with the lab file.
    RouterConfig,
    /// Keeps an installed Talos node's config in line with the lab file.
    Configure {
        node: Name,
    },
    Seed(crate::Seed),
    Tinkerbell(crate::Tinkerbell),
    BootstrapEtcd,
    Kubeconfig(Cluster),
    Chart(Chart),
    Nodes(Cluster),
    /// Publishes before Harvester is given any manifest, since a reinstall voids learned facts.
    RecordInstalls,
    /// Gives Argo CD a cluster's credentials.
    Register(Cluster),
    RootApplication,
    Services(Stage),
    /// Gets Harvester's images imported, and records what Harvester named their classes.
    Images,
    /// Publishes the files that waited for those classes.
    RecordImages,
    /// Ends when a platform node that is a VM runs, votes in etcd and is Ready.
    Join {
        node: Name,
    },
    Setup(Setup),
    /// Tells the Talos Image Factory what to build.
    Schematics,
    Tenancy(crate::Tenancy),
    /// Renders and publishes again, with all that the run has learned.
    Update,
    /// Ends when the cluster runs what the repository says.
    Sync(Cluster),
    Upkeep(crate::Upkeep),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Download {
    Ipxe,
    Probe,
    Vyos,
    Talos,
    Harvester,
    Charts,
}

/// What the doctor examines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ground {
    /// All that is there before the lab is.
    AsFound,
    /// What only the lab's own router provides.
    BehindRouter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cluster {
    Platform,
    Harvester,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Chart {
    Cilium,
    ArgoCd,
}

impl Action {
    /// Its name in `plan`, in events and for `--until`.
    pub fn id(&self) -> String {
        match self {
            Self::Programs => "programs".to_owned(),
            Self::Secrets => "secrets".to_owned(),
            Self::Download(Download::Ipxe) => "download/ipxe".to_owned(),
            Self::Download(Download::Probe) => "download/probe".to_owned(),
            Self::Download(Download::Vyos) => "download/vyos".to_owned(),
            Self::AdoptRouter => "router/adopt".to_owned(),
            Self::RouterConfig => "router/config".to_owned(),
            Self::Download(Download::Talos) => "download/talos".to_owned(),
            Self::Download(Download::Harvester) => "download/harvester".to_owned(),
            Self::Download(Download::Charts) => "download/charts".to_owned(),
            Self::Doctor(Ground::AsFound) => "doctor".to_owned(),
            Self::Doctor(Ground::BehindRouter) => "doctor/network".to_owned(),
            Self::Render => "repository/render".to_owned(),
            Self::Publish => "repository/publish".to_owned(),
            Self::Install { machine, .. } => format!("install/{machine}"),
            Self::Configure { node } => format!("configure/{node}"),
            Self::Seed(stage) => stage.describe().0.to_owned(),
            Self::Tinkerbell(stage) => stage.id(),
            Self::BootstrapEtcd => "platform/etcd".to_owned(),
            Self::Kubeconfig(cluster) => format!("{cluster}/kubeconfig"),
            Self::Chart(Chart::Cilium) => "platform/cilium".to_owned(),
            Self::Chart(Chart::ArgoCd) => "platform/argocd".to_owned(),
            Self::Nodes(cluster) => format!("{cluster}/nodes"),
            Self::Register(cluster) => format!("{cluster}/register"),
            Self::Services(stage) => stage.describe().0.to_owned(),
            Self::RootApplication => "platform/root".to_owned(),
            Self::Images => "harvester/images".to_owned(),
            Self::Setup(setup) => setup.id(),
            Self::Schematics => "download/schematics".to_owned(),
            Self::RecordInstalls => "repository/installs".to_owned(),
            Self::RecordImages => "repository/images".to_owned(),
            Self::Join { node } => format!("join/{node}"),
            Self::Tenancy(step) => step.id(),
            Self::Update => "repository/update".to_owned(),
            Self::Sync(cluster) => format!("{cluster}/sync"),
            Self::Upkeep(step) => step.id(),
        }
    }

    pub fn title(&self) -> String {
        match self {
            Self::Programs => "Fetch the makers' programs".to_owned(),
            Self::Secrets => "Make the lab's secrets".to_owned(),
            Self::Download(Download::Ipxe) => "Download iPXE".to_owned(),
            Self::Download(Download::Probe) => "Download Alpine Linux, for the probe".to_owned(),
            Self::Download(Download::Vyos) => "Download VyOS".to_owned(),
            Self::AdoptRouter => "Have VyOS installed by hand, and adopt it".to_owned(),
            Self::RouterConfig => "Keep the router's config current".to_owned(),
            Self::Download(Download::Talos) => "Download Talos".to_owned(),
            Self::Download(Download::Harvester) => "Download Harvester".to_owned(),
            Self::Download(Download::Charts) => "Download the Cilium and Argo CD charts".to_owned(),
            Self::Doctor(Ground::AsFound) => "Examine this host and the network".to_owned(),
            Self::Doctor(Ground::BehindRouter) => "Examine what the router provides".to_owned(),
            Self::Render => "Render the repository".to_owned(),
            Self::Publish => "Commit and push the repository".to_owned(),
            Self::Install { machine, system } => format!("Install {system} on {machine}"),
            Self::Configure { node } => format!("Keep the config of {node} current"),
            Self::Seed(stage) => stage.describe().1.to_owned(),
            Self::Tinkerbell(stage) => stage.title(),
            Self::BootstrapEtcd => "Bootstrap the platform's etcd".to_owned(),
            Self::Kubeconfig(cluster) => format!("Get {}'s kubeconfig", cluster.title()),
            Self::Chart(Chart::Cilium) => "Install Cilium".to_owned(),
            Self::Chart(Chart::ArgoCd) => "Install Argo CD".to_owned(),
            Self::Nodes(cluster) => format!("Wait for {}'s nodes", cluster.title()),
            Self::Register(cluster) => format!("Register {} with Argo CD", cluster.title()),
            Self::Services(stage) => stage.describe().1.to_owned(),
            Self::RootApplication => "Point Argo CD at the repository".to_owned(),
            Self::Images => "Import images and learn their storage classes".to_owned(),
            Self::Setup(setup) => setup.title(),
            Self::Schematics => "Send the Image Factory its schematics".to_owned(),
            Self::RecordInstalls => "Record Harvester's installs in the repository".to_owned(),
            Self::RecordImages => "Record the images' classes in the repository".to_owned(),
            Self::Join { node } => format!("Start {node} and join it to the platform"),
            Self::Tenancy(step) => step.title(),
            Self::Update => "Record what was learned in the repository".to_owned(),
            Self::Sync(cluster) => format!("Sync {} with the repository", cluster.title()),
            Self::Upkeep(step) => step.title(),
        }
    }

    /// An estimate for real machines and a home connection. None of these has been measured.
    pub fn minutes(&self) -> u32 {
        match self {
            Self::Doctor(_)
            | Self::Render
            | Self::Schematics
            | Self::Download(Download::Ipxe | Download::Charts)
            | Self::RouterConfig
            | Self::Configure { .. }
            | Self::Nodes(Cluster::Platform) => 0,
            Self::Programs
            | Self::Download(Download::Probe | Download::Talos | Download::Vyos)
            | Self::Publish
            | Self::RecordInstalls
            | Self::Update
            | Self::Kubeconfig(Cluster::Platform)
            | Self::Register(Cluster::Platform)
            | Self::RootApplication
            | Self::Sync(Cluster::Platform) => 1,
            Self::Secrets
            | Self::BootstrapEtcd
            | Self::Chart(Chart::Cilium)
            | Self::Nodes(Cluster::Harvester) => 2,
            Self::Chart(Chart::ArgoCd) | Self::Images => 3,
            Self::RecordImages
            | Self::Register(Cluster::Harvester)
            | Self::Sync(Cluster::Harvester) => 5,
            Self::Join { .. } | Self::Download(Download::Harvester) => 10,
            Self::Install { system: System::Talos, .. } => 7,
            Self::Install { system: System::Vyos, .. } | Self::AdoptRouter => 6,
            Self::Services(stage) => stage.describe().2,
            Self::Setup(setup) => setup.minutes(),
            Self::Seed(stage) => stage.describe().2,
            Self::Tinkerbell(stage) => stage.minutes(),
            Self::Tenancy(step) => step.minutes(),
            Self::Upkeep(step) => step.minutes(),
            // Harvester's first boot starts Kubernetes and all of its charts.
            Self::Kubeconfig(Cluster::Harvester) => 28,
            Self::Install { system: System::Harvester, .. } => 60,
        }
    }
}

impl Cluster {
    pub fn title(self) -> &'static str {
        match self {
            Self::Platform => "the platform",
            Self::Harvester => "Harvester",
        }
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Platform => "platform",
            Self::Harvester => "harvester",
        })
    }
}
