//! The stand-ins without Seedbed: dnsmasq boots them, and talosctl, helm, kubectl and curl judge.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use seedbed_drivers::{Program, Programs, Settings};
use seedbed_source::Sources;
use seedbed_testkit::{Lack, isolated, need, program};

use crate::kubernetes::definitions::Definitions;
use crate::net::Host;
use crate::site::Site;
use crate::supplies::Supplies;
use crate::workstation::Workstation;
use crate::world::World;

#[test]
fn talos_nodes_form_a_cluster_in_which_argo_cd_syncs() {
    perform(include_str!("platform.sh"));
}

#[test]
fn harvester_installs_and_refuses_what_upstream_does() {
    perform(include_str!("harvester.sh"));
}

#[test]
fn no_connection_takes_the_port_of_a_played_server() {
    isolated(|| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let host = Host::new().await.unwrap();
            for _ in 0..100 {
                let any = host.tcp(Ipv4Addr::LOCALHOST, 0).unwrap();
                assert!(any.local_addr().unwrap().port() > 50000);
            }
        });
    });
}

/// Runs a script on the workstation of a practice lab.
fn perform(script: &str) {
    for name in ["bash", "curl", "dnsmasq", "git", "busybox", "openssl"] {
        need!(program(name));
    }
    let settings = Settings { offline: true, ..Settings::from_environment().unwrap() };
    let fetched = |program: Program| {
        let found = Programs::new(&settings).find(program);
        Ok((program, found.ok_or(Lack(format!("the fetched {}", program.name())))?))
    };
    let programs = need!(Program::ALL.into_iter().map(fetched).collect());
    let dnsmasq = need!(program("dnsmasq"));
    isolated(|| {
        let scratch = tempfile::tempdir().unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let definitions = runtime.block_on(Definitions::download(&settings));
        let shared = settings.programs.clone();
        let supplies = Supplies {
            seedbed: "/bin/false".into(),
            shared,
            programs,
            definitions,
            upstream: None,
        };
        runtime.block_on(run(supplies, scratch.path(), &dnsmasq, script));
        runtime.shutdown_background();
    });
}

async fn run(supplies: Supplies, scratch: &Path, dnsmasq: &Path, script: &str) {
    let lab = seedbed_model::read(
        &mut Sources::default(),
        "lab.yaml",
        include_str!("lab.yaml"),
        &mut Vec::new(),
    );
    let world = World::build(Site::new(&lab.unwrap()).unwrap(), supplies, scratch).await.unwrap();
    let folder = scratch.join("lab");
    fs::create_dir_all(folder.join(".seedbed")).unwrap();
    let secrets = world.rack(&folder).await.unwrap();
    let workstation = Workstation::new(&world, folder).await.unwrap();
    let mut bash = workstation.command("bash");
    bash.args(["-c", &[include_str!("prelude.sh"), script].concat()]).env("DNSMASQ", dnsmasq);
    bash.env("BMC_LOGIN", &secrets["bmcLogin.first"]).env("GIT_LOGIN", &secrets["gitCredential"]);
    let status = bash.status().await.unwrap();
    let consoles: Vec<_> = world.record.lines().iter().map(ToString::to_string).collect();
    assert!(status.success(), "{}", consoles.join("\n"));

    let report = world.record.report();
    let total = |heading: &str, count: &str| -> u64 {
        report[heading].as_object().unwrap().values().map(|it| it[count].as_u64().unwrap()).sum()
    };
    assert_eq!((total("machines", "installs"), total("clusters", "bootstraps")), (2, 1));
}
