//! Tinkerbell on the platform, with the machines that it knows and how to install each.

mod key;
mod seed;
mod server;

use seedbed_model::{
    Chart, Lab, Loader, Lock, Mac, NodeHost, Platform, Service, Size, System, VmInstall,
};
use serde_json::{Value, json};

pub use self::key::Key;
pub use self::seed::{SEED, SEED_APPLICATION};
pub use self::server::{ARMED, FILES_PORT, HTTP_PORT, SERVERS};
use self::server::{Download, Server};
use crate::crossplane::{CHILDREN, Composite, INFRASTRUCTURE};
use crate::manifest::Manifest;
use crate::services::{self, PodSecurity};
use crate::talos::Schematic;
use crate::{Repository, harvester};

const FOLDER: &str = "clusters/platform/apps/tinkerbell";
pub const NAMESPACE: &str = "tinkerbell";
/// That of the `Hardware` and `Workflow` kinds which the files are written in.
pub const API_VERSION: &str = INFRASTRUCTURE.api_version;
/// The Application that syncs them.
pub const APPLICATION: &str = "platform.tinkerbell";
const HOOK: &str =
    "https://github.com/tinkerbell/hook/releases/download/v0.11.1/hook_latest-lts-x86_64.tar.gz";

const HARDWARE: Composite = Composite {
    kind: "Hardware",
    plural: "hardware",
    schema: include_str!("metal/hardware.schema.yaml"),
    columns: &[("MAC", ".spec.mac"), ("Disk", ".spec.disk.path")],
    templates: &[CHILDREN, include_str!("metal/hardware.tmpl")],
};

const WORKFLOW: Composite = Composite {
    kind: "Workflow",
    plural: "workflows",
    schema: include_str!("metal/workflow.schema.yaml"),
    columns: &[("State", ".status.state")],
    templates: &[CHILDREN, include_str!("metal/workflow.tmpl")],
};

/// A machine or VM that can be installed over the network.
pub struct Known<'a> {
    pub name: &'a str,
    pub mac: Mac,
    pub installed: bool,
    /// Whether a workstation boots it for now.
    pub held: bool,
}

/// One of them, and how to install it.
struct Target<'a> {
    machine: Known<'a>,
    disk: &'a str,
    size: Size,
    loader: Loader,
    /// The disk image to write. Without one, Harvester's installer is started.
    image: Option<Download>,
}

pub(crate) fn render(lab: &Lab, lock: &Lock, platform: &Platform, repository: &mut Repository) {
    if lab.uses_crossplane() {
        INFRASTRUCTURE.add(&HARDWARE, repository);
        INFRASTRUCTURE.add(&WORKFLOW, repository);
    }
    seed::render(lab, lock, platform, repository);
    let Some(founder) = platform.founder().filter(|_| platform.runs(Service::Tinkerbell)) else {
        return;
    };
    let server = Server { node: founder.name.as_str(), address: *founder.address };
    let targets = targets(lab, lock, platform);
    let values = server.values(platform);
    repository.add_yaml(
        format!("{FOLDER}/tinkerbell.yaml"),
        "Tinkerbell, as a DHCP proxy on the first node's untagged link. It hands out no addresses.",
        [services::application(lab, Chart::Tinkerbell, PodSecurity::Privileged, 0, values)],
    );
    let images = targets.iter().filter_map(|target| target.image.clone());
    let hook = Download { path: "hook.tar.gz".to_owned(), url: HOOK.to_owned() };
    repository.add_yaml(
        format!("{FOLDER}/files.yaml"),
        "Serves HookOS, Talos's disk images, and the config of each machine while it is armed.",
        server.nginx(lock, images.chain([hook]).collect()).map(|manifest| manifest.wave(1)),
    );
    for target in &targets {
        repository.add_yaml(
            format!("{FOLDER}/hardware/{}.yaml", target.machine.name),
            "A machine that Tinkerbell knows. It is refused network boot unless it is armed.",
            [hardware(target)],
        );
        repository.add_yaml(
            format!("{FOLDER}/workflows/{}.yaml", target.machine.name),
            "How a machine is installed. Nothing in git can start it.",
            [workflow(lab, &server, target)],
        );
    }
}

/// All that the platform's Tinkerbell is given.
pub fn machines<'a>(lab: &'a Lab, lock: &Lock) -> Vec<Known<'a>> {
    let targets = lab.platform.iter().flat_map(|platform| targets(lab, lock, platform));
    targets.map(|target| target.machine).collect()
}

fn targets<'a>(lab: &'a Lab, lock: &Lock, platform: &'a Platform) -> Vec<Target<'a>> {
    let image =
        |schematic: Schematic| Download::talos(&schematic, *platform.talos, "metal-amd64.raw.xz");
    let (metal, vm) = (image(Schematic::metal(platform)), image(Schematic::vm(platform)));
    let physical = lab.physical_nodes().into_iter().map(|node| Target {
        machine: Known {
            name: node.machine.name.as_str(),
            mac: *node.machine.boot_nic.mac,
            installed: lock.install_on(node.machine).is_some(),
            held: lock.holds(node.machine),
        },
        disk: node.machine.system_disk.path.as_str(),
        size: *node.machine.system_disk.size,
        loader: *node.machine.loader,
        image: (node.system == System::Talos).then(|| metal.clone()),
    });
    let netbooted = platform.nodes.iter().filter_map(|node| match &node.host {
        NodeHost::Vm(host) if *host.install == VmInstall::Netboot => Some(Target {
            machine: Known {
                name: node.name.as_str(),
                mac: lock.node_boot_mac(node.name.as_str())?,
                installed: lock.installs.contains_key(node.name.as_str()),
                held: false,
            },
            disk: "/dev/vda",
            size: *host.disk,
            loader: Loader::Snponly,
            image: Some(vm.clone()),
        }),
        _ => None,
    });
    physical.chain(netbooted).collect()
}

fn hardware(target: &Target<'_>) -> Manifest {
    Manifest::new(INFRASTRUCTURE.api_version, HARDWARE.kind, target.machine.name).wave(1).spec(
        json!({
            "mac": target.machine.mac,
            "disk": { "path": target.disk, "bytes": target.size.bytes() },
            "held": target.machine.held,
            "loader": target.loader.to_string(),
        }),
    )
}

fn workflow(lab: &Lab, server: &Server<'_>, target: &Target<'_>) -> Manifest {
    let installer = lab.harvester.as_ref().filter(|_| target.image.is_none()).map(|cluster| {
        let file = |file| Value::from(harvester::release_file(*cluster.version, file));
        json!({
            "kernel": file("vmlinuz-amd64"),
            "initrd": file("initrd-amd64"),
            "rootfs": file("rootfs-amd64.squashfs"),
            "configs": server.url(server::CONFIGS),
        })
    });
    Manifest::new(INFRASTRUCTURE.api_version, WORKFLOW.kind, target.machine.name).wave(2).spec(
        json!({
            "installed": target.machine.installed,
            "image": target.image.as_ref().map(|image| server.url(&image.path)),
            "harvester": installer,
        }),
    )
}
