//! `seedbed kubeconfig`.

use std::process::ExitCode;

use anyhow::Result;
use secrecy::ExposeSecret;
use seedbed_plan::Cluster;
use seedbed_render::tenants::cluster_file;
use seedbed_steps::Site;

use super::{WrongUsage, block_on};
use crate::Global;
use crate::output::{self, Format};
use crate::project::Project;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// `platform`, `harvester` or the name of a tenant
    cluster: String,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.open()?;
    let clusters = [
        lab.platform.as_ref().map(|_| Cluster::Platform),
        lab.harvester.as_ref().map(|_| Cluster::Harvester),
    ];
    let clusters = || clusters.into_iter().flatten();
    let tenants = lab.tenants.iter().map(|tenant| tenant.name.to_string());
    let names: Vec<_> = clusters().map(|cluster| cluster.to_string()).chain(tenants).collect();
    let name = &arguments.cluster;
    let cluster = clusters().find(|cluster| cluster.to_string() == *name);
    // A tenant may have been written by hand, and then only its folder tells of it.
    let is_by_hand = !lab.tenants.is_empty() && folder.root().join(cluster_file(name)).exists();
    if !names.contains(name) && !is_by_hand {
        return Err(WrongUsage::unknown("cluster", name, &names).into());
    }
    let site = Site::new(lab, folder, global.settings()?)?;
    let kubeconfig = match cluster {
        Some(cluster) => block_on(site.kubeconfig(cluster))?,
        None => block_on(site.tenant_kubeconfig(name))?,
    };
    match global.format {
        Format::Text => output::result(kubeconfig.expose_secret().trim_end()),
        Format::Json => seedbed_drivers::kubernetes::parse(kubeconfig.expose_secret())?
            .iter()
            .for_each(output::json),
    }
    Ok(ExitCode::SUCCESS)
}
