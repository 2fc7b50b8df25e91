//! Decides which steps a lab needs and what each waits for.

use seedbed_model::{Lab, PhysicalNode, Platform, RouterInstall, System};

use crate::Cluster::{Harvester, Platform as Hub};
use crate::{Action, Chart, Download, Erasure, Ground, Setup, Step, Upkeep};

pub(crate) fn steps(lab: &Lab) -> Vec<Step> {
    let mut graph = Graph::default();
    graph.add(Action::Programs, []);
    graph.add(Action::Secrets, [Action::Programs]);
    // The lab's public SSH key is made with its secrets and rendered into files.
    graph.add(Action::Render, [Action::Secrets]);

    let nodes = lab.physical_nodes();
    let boots_router = lab.router.iter().any(|router| *router.install == RouterInstall::Netboot);
    if !nodes.is_empty() || lab.router.is_some() {
        graph.add(Action::Doctor(Ground::AsFound), [Action::Secrets]);
    }
    if !nodes.is_empty() || boots_router {
        graph.add(Action::Download(Download::Ipxe), []);
        graph.add(Action::Download(Download::Probe), []);
    }
    if let Some(node) = lab.router_node() {
        graph.router(node, boots_router);
    }
    if lab.git.is_some() {
        // The way to the remote may be through the lab's router.
        let router = lab.router.as_ref().map(|_| Action::RouterConfig);
        let mut before: Vec<_> = [Action::Render].into_iter().chain(router).collect();
        // Harvester soon gives up on an image whose schematic the Factory has not seen.
        if lab.platform.is_some() {
            graph.add(Action::Schematics, before.clone());
            before.push(Action::Schematics);
        }
        graph.add(Action::Publish, before);
    }
    if let Some(platform) = &lab.platform {
        graph.add(Action::Download(Download::Talos), []);
        graph.add(Action::Download(Download::Charts), []);
        graph.installs(&nodes, System::Talos, Download::Talos);
        graph.platform(platform);
        graph.steps.extend(crate::services::foundation(lab));
    }
    if let Some(harvester) = &lab.harvester {
        graph.add(Action::Download(Download::Harvester), []);
        graph.harvester(harvester, &nodes);
    }
    graph.guests(lab);
    graph.seed(lab);
    graph.tinkerbell(lab);

    // Every step that can write to the lock comes before the last commit.
    graph.add(Action::Update, graph.ends());
    if let Some(platform) = &lab.platform {
        graph.steps.extend(crate::services::remainder(platform, &graph.steps));
        let services = graph.steps.iter().rfind(|step| step.is_for_services());
        let services = services.map(|step| step.action.clone());
        graph.add(Action::Sync(Hub), [Action::Update].into_iter().chain(services));
    }
    if lab.harvester.is_some() {
        graph.add(Action::Sync(Harvester), [Action::Update]);
        // The platform may be what restarts, so nothing else is left waiting on it.
        let hub = lab.platform.as_ref().map(|_| Action::Sync(Hub));
        graph
            .add(Action::Upkeep(Upkeep::Restart), hub.into_iter().chain([Action::Sync(Harvester)]));
    }
    if lab.harvester.as_ref().is_some_and(|harvester| *harvester.terraform) {
        graph.add(Action::Setup(Setup::Terraform), [Action::Sync(Harvester)]);
    }
    crate::guests::add_tenants(lab, &mut graph.steps);
    graph.tinkerbell_ready(lab);
    graph.sorted()
}

#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) steps: Vec<Step>,
}

impl Graph {
    fn router(&mut self, node: PhysicalNode<'_>, from_network: bool) {
        let installed = if from_network {
            self.add(Action::Download(Download::Vyos), []);
            self.installs(&[node], System::Vyos, Download::Vyos)
        } else {
            self.add(Action::AdoptRouter, [Action::Render, self.doctor()]);
            vec![Action::AdoptRouter]
        };
        self.add(Action::RouterConfig, installed);
        self.add(Action::Doctor(Ground::BehindRouter), [Action::RouterConfig]);
    }

    /// The last examination so far, which every machine's boot waits for.
    fn doctor(&self) -> Action {
        let behind_router = Action::Doctor(Ground::BehindRouter);
        if self.has(&behind_router) { behind_router } else { Action::Doctor(Ground::AsFound) }
    }

    fn platform(&mut self, platform: &Platform) {
        let mut configured = Vec::new();
        for node in &platform.nodes {
            let Some(machine) = node.host.machine() else { continue };
            let install =
                Action::Install { machine: machine.name.value.clone(), system: System::Talos };
            let configure = Action::Configure { node: node.name.value.clone() };
            // One at a time, because a change may restart the node.
            self.add(configure.clone(), [install].into_iter().chain(configured.last().cloned()));
            configured.push(configure);
        }
        let founder =
            platform.founder().map(|node| Action::Configure { node: node.name.value.clone() });
        self.add(Action::BootstrapEtcd, founder);
        self.add(Action::Kubeconfig(Hub), [Action::BootstrapEtcd]);
        self.add(
            Action::Chart(Chart::Cilium),
            [Action::Kubeconfig(Hub), Action::Download(Download::Charts)],
        );
        self.add(
            Action::Nodes(Hub),
            configured.pop().into_iter().chain([Action::Chart(Chart::Cilium)]),
        );
        self.add(Action::Chart(Chart::ArgoCd), [Action::Nodes(Hub)]);
        self.add(Action::Register(Hub), [Action::Chart(Chart::ArgoCd)]);
        self.add(Action::RootApplication, [Action::Register(Hub), Action::Publish]);
    }

    fn harvester(&mut self, harvester: &seedbed_model::Harvester, nodes: &[PhysicalNode<'_>]) {
        // A joining node keeps trying the VIP, so all of them install at once.
        let installs = self.installs(nodes, System::Harvester, Download::Harvester);
        self.add(Action::Kubeconfig(Harvester), installs.first().cloned());
        self.add(
            Action::Nodes(Harvester),
            installs.iter().skip(1).cloned().chain([Action::Kubeconfig(Harvester)]),
        );
        let published = self.has(&Action::Publish).then_some(Action::Publish);
        self.add(Action::RecordInstalls, installs.into_iter().chain(published));
        let mut ready = vec![Action::Nodes(Harvester), Action::RecordInstalls];
        for survey in Setup::surveys(harvester) {
            self.add(Action::Setup(survey), ready.clone());
        }
        if self.has(&Action::RootApplication) {
            self.add(
                Action::Register(Harvester),
                ready.into_iter().chain([Action::Chart(Chart::ArgoCd)]),
            );
            ready = vec![Action::Register(Harvester), Action::RootApplication];
        }
        if harvester.storage_network.is_some() {
            self.add(Action::Setup(Setup::StorageNetwork), ready);
            ready = vec![Action::Setup(Setup::StorageNetwork)];
        }
        for upload in Setup::uploads(harvester) {
            self.add(Action::Setup(upload), ready.clone());
        }
        self.add(Action::Images, ready);
    }

    pub(crate) fn has(&self, action: &Action) -> bool {
        self.steps.iter().any(|step| step.action == *action)
    }

    fn installs(
        &mut self,
        nodes: &[PhysicalNode<'_>],
        system: System,
        files: Download,
    ) -> Vec<Action> {
        let mut installs = Vec::new();
        for PhysicalNode { machine, .. } in nodes.iter().filter(|node| node.system == system) {
            let data = machine.data_disk().filter(|_| system == System::Harvester);
            let erases = std::iter::once(&*machine.system_disk).chain(data).map(|disk| Erasure {
                machine: machine.name.to_string(),
                disk: disk.path.to_string(),
                size: disk.size.to_string(),
            });
            let action = Action::Install { machine: machine.name.value.clone(), system };
            let after = vec![
                Action::Render,
                self.doctor(),
                Action::Download(Download::Ipxe),
                Action::Download(Download::Probe),
                Action::Download(files),
            ];
            self.steps.push(Step { action: action.clone(), after, erases: erases.collect() });
            installs.push(action);
        }
        installs
    }

    /// The steps that nothing waits for yet. Those for services learn nothing, and are left out.
    fn ends(&self) -> Vec<Action> {
        let steps = || self.steps.iter().filter(|step| !step.is_for_services());
        let awaited: std::collections::HashSet<_> = steps().flat_map(|step| &step.after).collect();
        let actions = steps().map(|step| &step.action);
        actions.filter(|action| !awaited.contains(action)).cloned().collect()
    }

    pub(crate) fn add(&mut self, action: Action, after: impl IntoIterator<Item = Action>) {
        self.steps.push(Step { action, after: after.into_iter().collect(), erases: Vec::new() });
    }
}
