//! Talos's patches, judged by talosctl.

use std::path::PathBuf;
use std::process::Command;

use seedbed_model::Role;
use seedbed_render::talos::{Schematic, patches, seed_patches};
use seedbed_testkit::{Lack, fetched, need};
use serde_json::{Value, json};

use super::{everything, text};
use crate::support::{EXAMPLES, Rendered, documents, edited, example, run};

struct Talosctl {
    program: PathBuf,
    secrets: String,
}

impl Talosctl {
    fn new() -> Result<Self, Lack> {
        let program = fetched("talosctl")?;
        let secrets = run(Command::new(&program).args(["gen", "secrets", "--output-file=-"]), "");
        Ok(Self { program, secrets: secrets.expect("talosctl makes secrets") })
    }

    /// The documents of a config that has passed `validate --strict`.
    fn config(
        &self,
        rendered: &Rendered,
        role: Role,
        patches: &[String],
    ) -> Result<Vec<Value>, String> {
        let platform = rendered.lab.platform.as_ref().expect("the lab has a platform");
        let folder = tempfile::tempdir().expect("a temporary folder");
        let mut generate = Command::new(&self.program);
        generate.args(["gen", "config", "lab", "https://192.0.2.1:6443", "--output=-"]);
        generate.args(["--with-secrets=/dev/stdin", "--with-docs=false", "--with-examples=false"]);
        generate
            .args(["--output-types", if role == Role::Worker { "worker" } else { "controlplane" }]);
        generate.arg(format!("--talos-version=v{}", platform.talos));
        for (index, patch) in patches.iter().enumerate() {
            let path = folder.path().join(index.to_string());
            std::fs::write(&path, rendered.text(patch)).expect("the patch is written");
            generate.arg(format!("--config-patch-{role}=@{}", path.display()));
        }
        let config = run(&mut generate, &self.secrets)?;
        let mode =
            if config.contains("nocloud-installer") { "--mode=cloud" } else { "--mode=metal" };
        let validate = ["validate", "--strict", mode, "--config=/dev/stdin"];
        run(Command::new(&self.program).args(validate), &config)?;
        Ok(documents(&config))
    }

    fn node(&self, rendered: &Rendered, name: &str) -> Result<Vec<Value>, String> {
        let platform = rendered.lab.platform.as_ref().expect("the lab has a platform");
        let node = platform.nodes.named(name).expect("the node exists");
        self.config(rendered, *node.role, &patches(platform, node))
    }
}

fn of_kind<'a>(config: &'a [Value], kind: &str) -> &'a Value {
    config.iter().find(|document| document["kind"] == kind).unwrap_or(&Value::Null)
}

#[test]
fn every_config_of_every_lab_is_valid() {
    let talosctl = need!(Talosctl::new());
    let mut checked = 0;
    for lab in EXAMPLES.into_iter().map(example).chain([everything()]) {
        let rendered = Rendered::fresh(&lab);
        for node in rendered.lab.platform.iter().flat_map(|platform| &platform.nodes) {
            let config = talosctl.node(&rendered, node.name.as_str()).unwrap();
            assert_eq!(of_kind(&config, "HostnameConfig")["hostname"], node.name.as_str());
            checked += 1;
        }
    }
    assert_eq!(checked, 8);
}

#[test]
fn a_machine_tags_its_frames_and_a_vm_does_not() {
    let (talosctl, rendered) = (need!(Talosctl::new()), Rendered::fresh(&example("homelab")));
    let machine = talosctl.node(&rendered, "platform-cp-1").unwrap();
    assert_eq!(of_kind(&machine, "VLANConfig")["vlanID"], 30);
    assert_eq!(of_kind(&machine, "Layer2VIPConfig")["link"], "net0.30");
    assert_eq!(of_kind(&machine, "UserVolumeConfig")["name"], "local-path");
    assert_eq!(
        machine[0]["machine"]["features"]["kubernetesTalosAPIAccess"]["allowedRoles"],
        json!(["os:etcd:backup"])
    );
    let vm = talosctl.node(&rendered, "platform-cp-2").unwrap();
    assert!(of_kind(&vm, "VLANConfig").is_null());
    assert_eq!(of_kind(&vm, "LinkConfig")["addresses"][0]["address"], "10.10.30.11/24");
    assert_eq!(of_kind(&vm, "Layer2VIPConfig")["link"], "net0");
}

#[test]
fn the_users_patches_have_the_last_word() {
    let (talosctl, rendered) = (need!(Talosctl::new()), Rendered::fresh(&everything()));
    let worker = talosctl.node(&rendered, "platform-worker").unwrap();
    let machine = &worker[0]["machine"];
    assert_eq!(machine["sysctls"]["vm.swappiness"], "1");
    assert_eq!(machine["nodeLabels"]["tier"], "no");
    assert_eq!(machine["kubelet"]["extraArgs"]["max-pods"], "200");
    assert!(text(&machine["install"]["image"]).contains("/metal-installer/"));
    assert!(of_kind(&worker, "Layer2VIPConfig").is_null());
    let first = talosctl.node(&rendered, "platform-cp-1").unwrap();
    assert_eq!(first[0]["machine"]["sysctls"]["vm.swappiness"], "10");
    assert_ne!(first[0]["cluster"]["allowSchedulingOnControlPlanes"], true);
    assert_eq!(of_kind(&first, "ExtensionServiceConfig")["environment"], json!(["UPS=a b"]));
}

#[test]
fn the_seed_is_a_control_plane_node_that_can_hold_the_vip() {
    let (talosctl, rendered) = (need!(Talosctl::new()), Rendered::fresh(&everything()));
    let patches = seed_patches(rendered.lab.platform.as_ref().unwrap());
    let seed = talosctl.config(&rendered, Role::ControlPlane, &patches).unwrap();
    assert_eq!(of_kind(&seed, "VLANConfig")["addresses"][0]["address"], "10.10.30.9/24");
    assert_eq!(of_kind(&seed, "Layer2VIPConfig")["name"], "10.10.30.5");
}

#[test]
fn talosctl_refuses_a_bad_patch() {
    let lab = edited(
        "minimal",
        &[("platform:\n", "platform:\n  patches: [{ machine: { sysctl: {} } }]\n")],
    );
    let refusal = need!(Talosctl::new()).node(&Rendered::fresh(&lab), "platform-cp-1").unwrap_err();
    assert!(refusal.contains("sysctl"), "{refusal}");
}

#[test]
fn schematics_have_the_ids_that_the_factory_gives() {
    let id = |extensions: &str| {
        let lab = edited(
            "minimal",
            &[("platform:\n", &format!("platform:\n  extensions: [{extensions}]\n"))],
        );
        Schematic::metal(Rendered::fresh(&lab).lab.platform.as_ref().expect("it has one")).id()
    };
    assert_eq!(id(""), "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba");
    assert_eq!(
        id("siderolabs/qemu-guest-agent"),
        "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515"
    );
    assert_eq!(
        id("siderolabs/util-linux-tools, siderolabs/iscsi-tools, siderolabs/iscsi-tools"),
        "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245"
    );
}

#[test]
fn whatever_is_asked_of_the_factory_has_its_schematic_in_the_repository() {
    let rendered = Rendered::built(&everything());
    let schematics = rendered.repository.under("infrastructure/talos/schematics");
    let known: Vec<_> = schematics
        .map(|(_, file)| Schematic { text: file.split_once('\n').unwrap().1.to_owned() }.id())
        .collect();
    let files = rendered.repository.files.values();
    let addresses = files.flat_map(|file| file.text.split("factory.talos.dev/").skip(1));
    let ids = addresses.filter_map(|address| address.split('/').nth(1)?.get(..64));
    let ids: Vec<_> = ids.filter(|id| id.bytes().all(|digit| digit.is_ascii_hexdigit())).collect();
    assert!(ids.len() >= 7 && ids.iter().all(|id| known.iter().any(|it| it == id)), "{ids:?}");
}
