//! The lab as far as the sources have told of it.

mod machine;
mod network;

pub(crate) use machine::{Machine, Nic, Role};
pub(crate) use network::Network;
use secrecy::SecretString;
use seedbed_model::{Lock, Mac, Name};
use serde_json::Value;

use crate::{Credential, Note, Refusal};

#[derive(Clone, Default)]
pub(crate) struct Draft {
    pub(crate) name: Option<Name>,
    pub(crate) ssh_keys: Vec<Value>,
    pub(crate) networks: Vec<Network>,
    pub(crate) machines: Vec<Machine>,
    /// Its section of the lab file, but for its network, which may yet be given another name.
    pub(crate) platform: Option<Value>,
    pub(crate) harvester: Option<Value>,
    pub(crate) backup: Option<Value>,
    pub(crate) lock: Lock,
    pub(crate) credentials: Vec<(Credential, SecretString)>,
    pub(crate) left_out: Vec<Note>,
    pub(crate) cautions: Vec<Note>,
}

impl Draft {
    pub(crate) fn named(name: &str) -> Self {
        let name = name.to_ascii_lowercase().replace([' ', '_'], "-");
        Self { name: name.parse().ok(), ..Self::default() }
    }

    pub(crate) fn leave_out(&mut self, subject: impl Into<String>, reason: impl Into<String>) {
        self.left_out.push(Note { subject: subject.into(), message: reason.into() });
    }

    pub(crate) fn caution(&mut self, subject: impl Into<String>, message: impl Into<String>) {
        self.cautions.push(Note { subject: subject.into(), message: message.into() });
    }

    /// The machine of a cluster's node: one that is known by MAC or by name, or else a new one.
    pub(crate) fn enlist(
        &mut self,
        name: &Name,
        macs: &[Mac],
        role: Role,
    ) -> Result<&mut Machine, Refusal> {
        let by_mac = self.machines.iter().position(|it| macs.iter().any(|mac| it.has(*mac)));
        let by_name = (self.machines.iter())
            .position(|it| it.name.as_str().eq_ignore_ascii_case(name.as_str()));
        if let Some(other) = by_mac.filter(|_| by_name.is_some() && by_name != by_mac) {
            let other = &self.machines[other].name;
            return Err(Refusal(format!(
                "the {} node {name} has the MAC of {other}, and another machine has its name",
                role.system
            )));
        }
        let index = by_mac.or(by_name).unwrap_or_else(|| {
            self.machines.push(Machine::named(name.clone()));
            self.machines.len() - 1
        });
        let machine = &mut self.machines[index];
        if let Some(first) = &machine.role {
            return Err(Refusal(format!(
                "the {} node {} and the {} node {name} have the same {}; a machine can be only one",
                first.system,
                machine.name,
                role.system,
                if by_mac.is_some() { "MAC" } else { "name" }
            )));
        }
        if machine.name != *name {
            let message = format!("it is the {} node {name}, and has that name", role.system);
            self.cautions.push(Note { subject: format!("machine {}", machine.name), message });
            machine.name = name.clone();
        }
        machine.role = Some(role);
        Ok(machine)
    }
}
