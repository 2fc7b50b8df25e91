//! The probe's own script, on a real kernel, booted from the network.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use seedbed_drivers::{Downloads, Settings, ipxe};
use seedbed_engine::Progress;
use seedbed_folder::Folder;
use seedbed_model::System;
use seedbed_source::Sources;
use seedbed_steps::{Gate, Site};
use seedbed_testkit::{isolated, need};
use serde_json::{Value, json};

use super::guest::{self, DISKS};
use crate::support::Lab;

const ALPINE: &str = "https://dl-cdn.alpinelinux.org/alpine/v3.24/releases/x86_64/netboot-3.24.1";
const LAB: &str = "version: 1\nname: lab\nnetworks: { lan: { subnet: 10.0.0.0/24 } }\n\
                   boot: { network: lan, address: 10.0.0.2 } # here\n";
const NVME: &str = "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_SN1";

#[test]
fn it_reports_a_machine_writes_nothing_and_keeps_the_installer_unarmed() {
    let package = need!(guest::package());
    isolated(|| {
        let (lab, folder) = (Lab::with(LAB), tempfile::tempdir().unwrap());
        let folder = folder.path();
        guest::prepare(&package, folder);
        let settings = fill_cache(&lab, folder);
        let disks = || DISKS.map(|disk| fs::read(folder.join(disk)).unwrap());
        let before = disks();

        assert_hardware(&discover(&lab, folder));
        assert!(lab.read("lab.yaml").starts_with(LAB));

        assert_eq!(gate(&lab, &settings, folder), Ok("installed"));
        lab.edit("lab.yaml", "size: 32Mi", "size: 500GB");
        let refusal = gate(&lab, &settings, folder).unwrap_err();
        let start =
            format!("machine-000001 has no disk {NVME} of 500GB; it has /dev/nvme0n1 of 32Mi");
        assert!(refusal.starts_with(&start), "{refusal}");

        assert!(!lab.root.join(".seedbed/journal.json").exists(), "no install was begun");
        assert!(disks() == before, "a disk was written");
    });
}

fn fill_cache(lab: &Lab, folder: &Path) -> Settings {
    let settings = Settings::from_environment().expect("there are settings");
    let settings = Settings { cache: lab.beside("cache"), offline: true, ..settings };
    let alpine =
        ["vmlinuz-lts", "initramfs-lts", "modloop-lts"].map(|name| format!("{ALPINE}/{name}"));
    let mut lock = "version: 1\ndownloads:\n".to_owned();
    for url in alpine.iter().map(String::as_str).chain([ipxe::ARCHIVE]) {
        let (name, cached) =
            (url.rsplit('/').next().expect("a name"), Downloads::new(&settings).path(url));
        fs::create_dir_all(cached.parent().expect("a folder")).expect("it is made");
        fs::copy(folder.join(name), &cached).expect("it is copied");
        let hash = lab.output("sha256sum", &[&cached.to_string_lossy()]);
        lock.extend(["  ", url, ": \"", &hash[..64], "\"\n"]);
    }
    lab.write("lab.lock", &lock);
    settings
}

fn console(folder: &Path) -> String {
    String::from_utf8_lossy(&fs::read(folder.join("console")).unwrap_or_default())
        .replace('\x1b', "")
}

fn discover(lab: &Lab, folder: &Path) -> Value {
    let mut command =
        lab.seedbed_command("discover --yes --add --count 1 --timeout 400 --format json");
    let mut search =
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("it starts");
    let mut notes =
        std::io::BufRead::lines(std::io::BufReader::new(search.stderr.take().expect("piped")));
    assert!(notes.any(|line| line.is_ok_and(|line| line.starts_with("Boot the machines"))));
    let mut qemu = guest::switch_on(folder);
    let notes: Vec<_> = notes.map_while(Result::ok).collect();
    let ended = search.wait_with_output().expect("it ends");
    assert!(ended.status.success(), "{notes:#?}\n{}", console(folder));
    qemu.wait().expect("the probe restarts the machine");
    serde_json::from_slice(&ended.stdout).expect("it prints JSON")
}

fn assert_hardware(found: &Value) {
    let hardware = &found["machines"][0]["hardware"];
    let facts = ["firmware", "cpu", "vendor", "uuid"].map(|key| &hardware[key]);
    assert_eq!(json!(facts), json!(["bios", 1, "QEMU", "11111111-2222-3333-4444-555555555555"]));
    assert!((250 << 20..=256 << 20).contains(&hardware["memory"].as_u64().unwrap_or_default()));
    let items = |key: &str| hardware[key].as_array().into_iter().flatten();
    let nics: Vec<_> = items("nics").map(|nic| [&nic["name"], &nic["mac"]]).collect();
    assert_eq!(
        json!(nics),
        json!([["enp0s2", "02:00:00:00:00:01"], ["enp0s3", "02:00:00:00:00:02"]])
    );

    let disk = |link: &str| {
        let found =
            items("disks").find(|disk| disk["links"][0] == format!("/dev/disk/by-id/{link}"));
        found.unwrap_or_else(|| panic!("no {link} in {hardware:#}"))
    };
    let nvme = disk("nvme-QEMU_NVMe_Ctrl_SN1");
    assert_eq!((&nvme["bytes"], &nvme["pci"]), (&json!(32 << 20), &json!("0000:00:04.0")));
    assert_eq!(nvme["partitions"][1]["name"], "META");
    assert_eq!(nvme["partitions"][2]["name"], "a!b;$(c)");
    let ata = disk("ata-QEMU_HARDDISK_SN2");
    assert_eq!(ata["links"][1], "/dev/disk/by-path/pci-0000:00:05.0-ata-1.0");
    assert_eq!(ata["links"][2], "/dev/disk/by-id/wwn-0x5000c50000000002");
    assert_eq!(ata["partitions"][2], json!({ "number": 3, "name": "", "label": "persistence" }));
    assert_eq!(disk("scsi-0QEMU_QEMU_HARDDISK_SN3")["partitions"], json!([]));
    assert_eq!(disk("virtio-SN4")["label"], "HARV_LH_DEFAULT");
    assert!(items("disks").count() == 4 && items("disks").all(|disk| disk["readable"] == true));

    let device =
        |address: &str| items("pci").find(|it| it["address"] == address).expect("it is listed");
    let (controller, port) = (device("0000:00:04.0"), device("0000:00:02.0"));
    assert_eq!((&controller["id"], &controller["class"]), (&json!("1b36:0010"), &json!("010802")));
    assert!(controller["iommuGroup"].is_u64() && controller["iommuGroup"] != port["iommuGroup"]);
}

/// What the gate says to installing Talos, with consent.
fn gate(lab: &Lab, settings: &Settings, folder: &Path) -> Result<&'static str, String> {
    let model =
        seedbed_model::read(&mut Sources::default(), "", &lab.read("lab.yaml"), &mut Vec::new());
    let root = Folder::at(&lab.root).expect("it is a lab folder");
    let mut site =
        Site::new(model.expect("it is a lab"), root, settings.clone()).expect("it opens");
    site.consent("machine-000001");
    let qemu = std::cell::OnceCell::new();
    // The first event is the request to switch the machine on.
    let attend = |_| _ = qemu.get_or_init(|| guest::switch_on(folder));
    let progress = Progress::new("install", &attend);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let verdict = runtime.block_on(async {
        let gate = site.gate(&site.lab.machines[0], System::Talos, &progress);
        let gate = tokio::time::timeout(std::time::Duration::from_secs(400), gate).await;
        match gate.unwrap_or_else(|_| panic!("no report:\n{}", console(folder))) {
            Ok(Gate::Cleared(_)) => Ok("cleared"),
            Ok(Gate::Installed) => Ok("installed"),
            Err(failure) => Err(failure.to_string()),
        }
    });
    qemu.into_inner().expect("it was asked for").wait().expect("the probe restarts the machine");
    verdict
}
