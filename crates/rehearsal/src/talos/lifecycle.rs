//! The calls of Talos's API that end a boot: an upgrade, a reset and a shutdown.

use std::fs;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use prost::Message;
use tonic::Status;

use super::api::{Answer, unknown};
use super::etcd::Etcd;
use super::{Ending, Install, Node, grpc, pull_installer};
use crate::json::Lenient;
use crate::machine::{Disk, Exit};
use crate::record::locked;

impl Node {
    /// A second sequence is accepted like the first, and then fails in the node's log.
    pub(super) fn begin(&self, ending: Ending) {
        self.ending
            .send_if_modified(|running| running.is_none() && running.replace(ending).is_none());
    }

    /// Runs once every service has stopped.
    pub(super) fn end(&self, install: &Install, ending: Ending) -> Result<Exit> {
        let machine = &self.machine;
        match ending {
            Ending::Reboot => {}
            Ending::Shutdown => return Ok(Exit::PowerOff),
            Ending::Empty => {
                *locked(&install.membership) = None;
                fs::remove_dir_all(machine.files())?;
                fs::create_dir_all(machine.files())?;
                fs::write(machine.files().join(super::WAS_RESET), "")?;
                machine.console.say("EPHEMERAL is wiped");
            }
            Ending::Upgrade(_)
                if machine
                    .world
                    .faults
                    .once(&format!("upgrade-fails.{}", machine.hardware.name)) =>
            {
                machine.console.say("upgrade failed; booting the previous release");
            }
            Ending::Upgrade(release) => *locked(&install.release) = release,
        }
        Ok(Exit::Kexec)
    }

    pub(super) async fn upgrade(&self, request: grpc::UpgradeRequest) -> Answer {
        let image = &request.image;
        let check = async {
            let release = pull_installer(&self.machine, image).await;
            let release =
                release.with_context(|| format!("error validating installer image {image:?}"))?;
            if self.config().is_control_plane() && !request.force {
                self.etcd_can_spare_it().await.context("error validating etcd for upgrade")?;
            }
            anyhow::Ok(release)
        };
        let release = check.await.map_err(|error| unknown(&error))?;
        self.machine.console.say(format_args!("upgrade request received: {image}"));
        self.begin(Ending::Upgrade(release));
        Ok(grpc::Upgrade { ack: "Upgrade request received".into() }.encode_to_vec())
    }

    /// `ValidateForUpgrade` in `internal/pkg/etcd`.
    async fn etcd_can_spare_it(&self) -> Result<()> {
        let etcd = Etcd::new(&self.config())?;
        let members = etcd.members(Ipv4Addr::LOCALHOST).await?;
        ensure!(
            members.len() != 2,
            "etcd member count(2) is insufficient to maintain quorum if upgrade commences"
        );
        for member in &members {
            let address = member
                .text("/clientURLs/0")
                .trim_start_matches("https://")
                .trim_end_matches(":2379");
            let healthy = async { etcd.has_leader(address.parse()?).await };
            healthy.await.with_context(|| {
                format!("etcd member {} is not healthy; all members must be healthy to perform an upgrade", member["name"])
            })?;
        }
        Ok(())
    }

    /// Without `graceful`, a member goes on being counted by the others.
    pub(super) fn reset(&self, install: &Install, request: &grpc::ResetRequest) -> Answer {
        let labels: Vec<_> = request.partitions.iter().map(|it| it.label.as_str()).collect();
        match (request.graceful, request.reboot, &labels[..]) {
            (false, true, ["EPHEMERAL"]) => self.begin(Ending::Empty),
            (false, false, []) => {
                if locked(&install.membership).is_some() {
                    let name = &self.machine.hardware.name;
                    self.machine
                        .world
                        .record
                        .count_fault(&format!("{name} was wiped while in etcd"));
                }
                self.machine.erase(Disk::Blank).map_err(|error| unknown(&error))?;
                self.machine.console.say("reset request received; the system disk is wiped");
                self.begin(Ending::Shutdown);
            }
            _ => return Err(Status::unimplemented("this kind of reset is not played")),
        }
        Ok(Vec::new())
    }
}
