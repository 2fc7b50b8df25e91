//! The record of an install under way, which is what tells our half-written disk from an install.
//!
//! The journal holds it. The lock holds a copy without the token, in case `.seedbed/` is deleted.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use seedbed_drivers::keys;
use seedbed_folder::Attempt;
use seedbed_model::{Installing, Machine, PhysicalNode};
use seedbed_netboot::Token;

use crate::Site;

/// The lock is committed, and an old checkout must not pass a finished install off as half-written.
const COPY_LASTS: Duration = Duration::from_hours(24);

impl Site {
    pub(crate) fn attempt(&self, node: &PhysicalNode<'_>) -> Result<Option<Attempt>> {
        self.attempt_on(node.machine)
    }

    pub(crate) fn attempt_on(&self, machine: &Machine) -> Result<Option<Attempt>> {
        let mac = *machine.boot_nic.mac;
        let copy = self.recent_copy(machine);
        let restored = copy.map(|Installing { disk, handed_over, .. }| Attempt {
            token: keys::token(),
            disk,
            handed_over,
        });
        Ok(self.folder.state().read_journal()?.installs.remove(&mac).or(restored))
    }

    /// Whether the gate has cleared the system disk that the lab file now names.
    pub(crate) fn has_begun(&self, machine: &Machine) -> Result<bool> {
        let path = machine.system_disk.path.as_str();
        Ok(self.attempt_on(machine)?.is_some_and(|attempt| attempt.disk == path))
    }

    /// Whether an install on that disk can be taken for our own unfinished one. An old journal
    /// does not show that: another workstation may have finished it since.
    pub(crate) fn may_resume(&self, machine: &Machine) -> Result<bool> {
        Ok(self.recent_copy(machine).is_some() && self.has_begun(machine)?)
    }

    /// Writes down the intent to erase a machine. Only the gate may.
    pub(crate) fn begin_attempt(&self, machine: &Machine) -> Result<Token> {
        let (token, disk) = (keys::token(), machine.system_disk.path.to_string());
        self.keep(machine, Some(Attempt { token: token.clone(), disk, handed_over: false }))?;
        Ok(Token::new(&token)?)
    }

    /// The machine has all that it needs, and must not be restarted.
    pub(crate) fn hand_over(&self, node: &PhysicalNode<'_>) -> Result<()> {
        let attempt = self.attempt(node)?;
        self.keep(node.machine, attempt.map(|attempt| Attempt { handed_over: true, ..attempt }))
    }

    /// The installer gave up. The next run starts it again, over whatever it wrote.
    pub(crate) fn fail_attempt(&self, node: &PhysicalNode<'_>) -> Result<()> {
        let attempt = self.attempt(node)?;
        self.keep(node.machine, attempt.map(|attempt| Attempt { handed_over: false, ..attempt }))
    }

    pub(crate) fn end_attempt(&self, node: &PhysicalNode<'_>) -> Result<()> {
        self.keep(node.machine, None)
    }

    fn recent_copy(&self, machine: &Machine) -> Option<Installing> {
        let copy = self.lock().installing.get(&*machine.boot_nic.mac).cloned();
        copy.filter(|copy| now().abs_diff(copy.since) < COPY_LASTS.as_secs())
    }

    fn keep(&self, machine: &Machine, attempt: Option<Attempt>) -> Result<()> {
        let mac = *machine.boot_nic.mac;
        if let Some(Attempt { disk, handed_over, .. }) = attempt.clone() {
            let copy = Installing { disk, handed_over, since: now() };
            self.record(|lock| _ = lock.installing.insert(mac, copy))?;
        } else if self.lock().installing.contains_key(&mac) {
            self.record(|lock| _ = lock.installing.remove(&mac))?;
        }
        self.folder.state().update_journal(|journal| match attempt {
            Some(attempt) => _ = journal.installs.insert(mac, attempt),
            None => _ = journal.installs.remove(&mac),
        })
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
