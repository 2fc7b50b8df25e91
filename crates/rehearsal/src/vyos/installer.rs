//! The live system, from the kernel's arguments to the end of `install image`.
//!
//! The script that systemd would run is not run, since it erases a disk. Its settings are read, and
//! its answers meet the questions of `src/op_mode/image_installer.py`, in upstream's order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::config::Config;
use super::{Install, image};
use crate::machine::dhcp::{self, Client};
use crate::machine::{CommandLine, Disk, Exit, Layout, Machine, Port};
use crate::net::http::{self, Trust};

const SMALLEST_DISK: u64 = 2 << 30;
const COPYING: Duration = Duration::from_secs(1);

pub(crate) async fn install(
    machine: &Arc<Machine>,
    release: &str,
    words: &[String],
) -> Result<Exit> {
    let arguments = CommandLine::new(words);
    ensure!(arguments.get("boot") == Some("live"), "No root device specified");
    // Without BOOTIF, live-boot takes the first NIC with a link that gets a lease.
    let mac = arguments.get("BOOTIF").and_then(|it| it.strip_prefix("01-"));
    let nic = mac.and_then(|mac| machine.hardware.nic_with_mac(mac)).unwrap_or_default();
    let lease = dhcp::lease(machine, Port::untagged(nic), Client::System).await?;
    machine.ports.connect(&lease.addressing).await?;
    let medium = arguments.get("fetch").filter(|url| url.rsplit('.').next() == Some("iso"));
    let unfound = "Unable to find a live file system on the network";
    let medium = http::download(medium.context(unfound)?).await.context(unfound)?;
    ensure!(medium == image::iso(release), unfound);

    let script = Script::read(&String::from_utf8(fetch_script(&words.join(" ")).await?)?);
    script.report("started", "").await;
    if let Err(error) = install_image(machine, &script).await {
        script.report("failed", &error.to_string()).await;
        return Err(error);
    }
    machine.console.say("The image installed successfully; please reboot now.");
    script.report("succeeded", "").await;
    let reboots = arguments.get("systemd.run_success_action") == Some("reboot");
    Ok(if reboots { Exit::Reboot } else { Exit::PowerOff })
}

/// Follows the commands of `systemd.run`: one that downloads a file, and one that runs it.
async fn fetch_script(line: &str) -> Result<Vec<u8>> {
    let commands = line.split("systemd.run=\"").skip(1).filter_map(|rest| rest.split('"').next());
    let commands: Vec<Vec<_>> = commands.map(|command| command.split(' ').collect()).collect();
    if let [first, second] = &commands[..]
        && let ["/usr/bin/curl", .., "-o", written, url] = first[..]
        && second[..] == ["/bin/bash", written]
    {
        return http::download(url).await;
    }
    bail!("the live system waits at its login prompt")
}

async fn install_image(machine: &Machine, script: &Script) -> Result<()> {
    let yes = |question: &str, usual: bool| match script.answer(question)? {
        "" => Ok(usual),
        "y" | "ye" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => bail!("Please respond with yes/y or no/n"),
    };
    let left = "Exiting from VyOS installation";
    ensure!(yes("Would you like to continue?", false)?, left);
    script.answer("What would you like to name this image?")?;
    let password = script.answer("Please enter a password for the \"vyos\" user:")?;
    let again = script.answer("Please confirm password for the \"vyos\" user:")?;
    ensure!(!password.is_empty() && password == again, "The entered values did not match.");
    let console = script.answer("What console should be used by default? (K: KVM, S: Serial)?")?;
    ensure!(matches!(console, "" | "K" | "S"), "Invalid value, try again.");

    let disks: Vec<_> =
        machine.hardware.disks.iter().filter(|it| it.size >= SMALLEST_DISK).collect();
    let first = disks.first().context("No suitable disk was found.")?;
    let mirrors = disks.len() > 1 && yes("Would you like to configure RAID-1 mirroring?", true)?;
    ensure!(!mirrors, "RAID-1 is not played; it would erase two disks");
    let disk = match script.answer("Which one should be used for installation?")? {
        "" => &first.device,
        "DISK" => {
            let drive = machine.hardware.drive(script.setting("disk"))?;
            ensure!(
                drive.size.abs_diff(script.setting("bytes").parse()?) < 512,
                "it is another disk"
            );
            &drive.device
        }
        other => other,
    };
    ensure!(disks.iter().any(|it| it.device == disk), "Invalid value, try again.");
    ensure!(yes("Installation will delete all data on the drive. Continue?", false)?, left);
    let kept = match machine.disk() {
        Disk::Vyos(old) if yes("Would you like to copy data to the new image?", true)? => Some(old),
        _ => None,
    };
    ensure!(
        yes("Would you like to use all the free space on the drive?", true)?,
        "no size is given"
    );

    machine.console.say("Creating partition table...");
    machine.erase(Disk::Unfinished)?;
    machine.partition(disk, Layout::Vyos)?;
    let fails = machine.world.faults.once(&format!("install-fails.{}", machine.hardware.name));
    ensure!(!fails, "[Errno 5] Input/output error");
    let install = match kept {
        Some(old) => old,
        None => Install::new(match script.answer("Which file would you like as boot config?")? {
            "" | "1" => Config::load(script.setting("config"))?,
            _ => Config::default(),
        }),
    };
    tokio::time::sleep(COPYING).await;
    machine.finish_install(Disk::Vyos(install));
    Ok(())
}

/// The `name='value'` lines at the head of a shell script.
struct Script(BTreeMap<String, String>);

impl Script {
    fn read(text: &str) -> Self {
        let text = text.replace(r"'\''", "\0");
        let (mut settings, mut rest) = (BTreeMap::new(), text.as_str());
        while let Some((name, tail)) = rest.split_once("='")
            && name.chars().all(|letter| letter.is_ascii_lowercase())
            && let Some((value, tail)) = tail.split_once("'\n")
        {
            settings.insert(name.to_owned(), value.replace('\0', "'"));
            rest = tail;
        }
        Self(settings)
    }

    fn setting(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn answer(&self, question: &str) -> Result<&str> {
        let mut answers = self.setting("answers").lines().filter_map(|line| line.split_once('\t'));
        let found = answers.find(|(part, _)| question.contains(part));
        Ok(found.with_context(|| format!("nobody answers: {question}"))?.1)
    }

    async fn report(&self, what: &str, body: &str) {
        if let Ok(client) = http::client(Trust::Only(""), None) {
            let request = client.post(self.setting(what)).body(body.to_owned());
            let _ = request.timeout(Duration::from_secs(10)).send().await;
        }
    }
}
