//! `seedbed kubeconfig`.

use std::process::ExitCode;

use anyhow::Result;
use secrecy::ExposeSecret;
use seedbed_plan::Cluster;
use seedbed_steps::Site;

use super::{WrongUsage, block_on};
use crate::Global;
use crate::output::{self, Format};
use crate::project::Project;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// `platform` or `harvester`
    cluster: String,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.open()?;
    let clusters = [
        lab.platform.as_ref().map(|_| Cluster::Platform),
        lab.harvester.as_ref().map(|_| Cluster::Harvester),
    ];
    let clusters = || clusters.into_iter().flatten();
    let cluster =
        clusters().find(|cluster| cluster.to_string() == arguments.cluster).ok_or_else(|| {
            let names: Vec<_> = clusters().map(|cluster| cluster.to_string()).collect();
            WrongUsage::unknown("cluster", &arguments.cluster, &names)
        })?;
    let kubeconfig = block_on(Site::new(lab, folder, global.settings()?)?.kubeconfig(cluster))?;
    match global.format {
        Format::Text => output::result(kubeconfig.expose_secret().trim_end()),
        Format::Json => seedbed_drivers::kubernetes::parse(kubeconfig.expose_secret())?
            .iter()
            .for_each(output::json),
    }
    Ok(ExitCode::SUCCESS)
}
