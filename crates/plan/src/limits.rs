//! The parts of a lab file that no step carries out.

use seedbed_model::Lab;

/// What `up` cannot build for this lab. It refuses to start, so that no lab is left half made.
pub fn unsupported(lab: &Lab) -> Vec<&'static str> {
    let platform = lab.platform.as_deref();
    let mut platform_nodes = platform.iter().flat_map(|platform| &platform.nodes);
    [
        (
            lab.boot.seed.is_some() && platform.is_some_and(|platform| platform.vip.is_none()),
            "a seed (`boot.seed`) without a `platform.vip`, by which the API would move on from it",
        ),
        (
            lab.router.is_none() && platform_nodes.any(|node| {
                node.host.vm().is_some_and(|vm| *vm.install == seedbed_model::VmInstall::Netboot)
            }),
            "platform VMs that boot from the network (`install: netboot`) without a `router` to reserve their addresses",
        ),
    ]
    .into_iter()
    .filter_map(|(used, part)| used.then_some(part))
    .collect()
}
