//! The calls of Talos's API that concern etcd.

use std::fs::File;
use std::io::Read;
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::Node;

/// etcd holds up to 8 GB.
const TRANSFER_WITHIN: Duration = Duration::from_mins(30);
/// Talos tries for this long while etcd calls itself unhealthy.
const CHANGE_WITHIN: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EtcdMember {
    /// Empty until it has started.
    pub hostname: String,
    pub learner: bool,
    /// In hexadecimal.
    pub id: String,
    pub address: Option<Ipv4Addr>,
}

/// Where the service stands on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EtcdState {
    /// Without data it stays here, until it is bootstrapped or let in.
    Preparing,
    /// It has had data in this boot, or has given up waiting for any.
    Started,
    Between,
}

impl Node {
    /// Founds etcd, unless this node already has etcd data. The node cannot know about others.
    pub async fn bootstrap(&self) -> Result<()> {
        match self.call(&["bootstrap"]).run().await {
            Err(error) if error.to_string().contains("etcd data directory is not empty") => Ok(()),
            result => result.map(drop),
        }
    }

    /// Founds etcd from a snapshot. It fails if this node has etcd data.
    pub async fn recover(&self, snapshot: &Path) -> Result<()> {
        let bootstrap = self.call(&["bootstrap"]).arg("--recover-from").arg(snapshot);
        bootstrap.deadline(TRANSFER_WITHIN).run().await.map(drop)
    }

    /// Answers only while this node's etcd has a leader.
    pub async fn etcd_members(&self) -> Result<Vec<EtcdMember>> {
        members(&self.call(&["etcd", "members"]).run().await?)
    }

    pub async fn etcd_state(&self) -> Result<EtcdState> {
        let service = self.call(&["service", "etcd"]).run().await?;
        let state = service.lines().find_map(|line| line.strip_prefix("STATE"));
        Ok(match state.context("Talos gave no state for etcd")?.trim() {
            "Preparing" => EtcdState::Preparing,
            "Running" | "Failed" | "Finished" => EtcdState::Started,
            _ => EtcdState::Between,
        })
    }

    /// Hands etcd's leadership to another member, if this node has it.
    pub async fn forfeit_leadership(&self) -> Result<()> {
        self.call(&["etcd", "forfeit-leadership"]).run().await.map(drop)
    }

    /// Takes this node out of etcd and erases its copy of the data. It joins again if it restarts.
    pub async fn leave_etcd(&self) -> Result<()> {
        self.call(&["etcd", "leave"]).deadline(CHANGE_WITHIN).run().await.map(drop)
    }

    /// Takes out another member, which cannot leave by itself.
    pub async fn remove_member(&self, member: &EtcdMember) -> Result<()> {
        let remove = self.call(&["etcd", "remove-member", &member.id]);
        remove.deadline(CHANGE_WITHIN).run().await.map(drop)
    }

    /// Erases the partition that holds etcd, images and local volumes, and restarts. The config
    /// stays. It does not wait.
    pub async fn wipe_data(&self) -> Result<()> {
        let reset = ["reset", "--graceful=false", "--reboot", "--wait=false"];
        self.call(&reset).arg("--system-labels-to-wipe=EPHEMERAL").run().await.map(drop)
    }

    pub async fn snapshot(&self, file: &Path) -> Result<()> {
        self.call(&["etcd", "snapshot"]).arg(file).deadline(TRANSFER_WITHIN).run().await?;
        verify_snapshot(file)
    }
}

/// etcd ends a snapshot with its hash. Nothing else compares the two before the data is gone.
pub fn verify_snapshot(file: &Path) -> Result<()> {
    const HASH: u64 = 32;
    let mut file = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    let length = file.metadata()?.len();
    ensure!(length > HASH && length % 512 == HASH, "it is not a whole snapshot of etcd");
    let (mut data, mut hash, mut buffer) =
        ((&mut file).take(length - HASH), Sha256::new(), vec![0; 1 << 16]);
    while let count @ 1.. = data.read(&mut buffer)? {
        hash.update(&buffer[..count]);
    }
    let mut stated = Vec::new();
    file.read_to_end(&mut stated)?;
    ensure!(hash.finalize()[..] == stated, "the snapshot of etcd does not match its own hash");
    Ok(())
}

/// A member that has not started has no name and no client address, so its row is shorter.
fn members(table: &str) -> Result<Vec<EtcdMember>> {
    let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let column = rows.next().and_then(|header| header.iter().position(|name| *name == "ID"));
    let column = column.context("etcd listed no members")?;
    let member = |row: Vec<&str>| {
        let [id, name, .., learner] = row.get(column..)? else { return None };
        let peer = row.iter().find_map(|cell| cell.strip_prefix("https://"));
        Some(EtcdMember {
            hostname: if name.contains("://") { "" } else { name }.to_owned(),
            learner: *learner == "true",
            id: (*id).to_owned(),
            address: peer.and_then(|peer| peer.split(':').next()?.parse().ok()),
        })
    };
    Ok(rows.filter_map(member).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_that_has_not_started_is_known_by_its_address() {
        let table = "NODE      ID    HOSTNAME  PEER URLS              CLIENT URLS            LEARNER\n\
                     10.0.0.1  00ab  one       https://10.0.0.1:2380  https://10.0.0.1:2379  false\n\
                     10.0.0.1  00cd            https://10.0.0.2:2380                         true\n";
        let member = |id: &str, name: &str, last, learner| EtcdMember {
            hostname: name.into(),
            learner,
            id: id.into(),
            address: Some([10, 0, 0, last].into()),
        };
        assert_eq!(
            members(table).unwrap(),
            [member("00ab", "one", 1, false), member("00cd", "", 2, true)]
        );
    }

    #[test]
    fn a_snapshot_with_one_wrong_byte_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let verify = |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            verify_snapshot(file.path()).map_err(|error| error.to_string())
        };
        let mut bytes = vec![7; 4096];
        bytes.extend(Sha256::digest(&bytes));
        verify(&bytes).unwrap();
        assert!(verify(&bytes[1..]).unwrap_err().contains("not a whole snapshot"));
        bytes[100] = 8;
        assert!(verify(&bytes).unwrap_err().contains("its own hash"));
    }
}
