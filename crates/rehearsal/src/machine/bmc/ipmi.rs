//! The chassis commands of IPMI 2.0, from chapter 28 of its specification.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::machine::{BootOverride, Lasts, Machine};
use crate::record::locked;

const FLAGS_LAST: Duration = Duration::from_mins(1);

// Completion codes.
pub(super) const INVALID_COMMAND: u8 = 0xc1;
const INVALID_DATA: u8 = 0xcc;
const INSUFFICIENT_PRIVILEGE: u8 = 0xd4;
const NOT_IN_THIS_STATE: u8 = 0xd5;

pub(super) const OPERATOR: u8 = 3;

pub(super) struct Chassis {
    pub(super) machine: Arc<Machine>,
    pub(super) password: String,
    /// Valid only for a start by Chassis Control within a minute.
    flags: Mutex<Option<(Instant, BootOverride)>>,
}

impl Chassis {
    pub(super) fn new(machine: Arc<Machine>, password: &str) -> Self {
        Self { machine, password: password.to_owned(), flags: Mutex::default() }
    }

    /// `request` is the network function, the command and its data. A refusal is a completion code.
    pub(super) fn execute(&self, privilege: u8, request: &[u8]) -> Result<Vec<u8>, u8> {
        match *request {
            [0x00, 0x01] => return Ok(vec![self.machine.is_on().into(), 0, 0]),
            [0x00, 0x02 | 0x08, ..] if privilege < OPERATOR => return Err(INSUFFICIENT_PRIVILEGE),
            [0x00, 0x02, control] => self.control(control)?,
            [0x00, 0x08, 0x05, how, device, _, _, _] => {
                let chosen = BootOverride {
                    network: (device >> 2) & 0x0f == 1,
                    lasts: if how & 0x40 == 0 { Lasts::Once } else { Lasts::Continuous },
                    legacy: how & 0x20 == 0,
                };
                *locked(&self.flags) = (how & 0x80 != 0).then(|| (Instant::now(), chosen));
            }
            [0x00, 0x01 | 0x02 | 0x08, ..] => return Err(INVALID_DATA),
            _ => return Err(INVALID_COMMAND),
        }
        Ok(Vec::new())
    }

    fn control(&self, control: u8) -> Result<(), u8> {
        let machine = &self.machine;
        let what = match (control, machine.is_on()) {
            (0, _) => {
                machine.console.say("IPMI: power down");
                machine.switch_off();
                return Ok(());
            }
            (1, true) => return Ok(()),
            (1, false) => "power up",
            (2, true) => "power cycle",
            (3, true) => "hard reset",
            (2 | 3, false) => return Err(NOT_IN_THIS_STATE),
            _ => return Err(INVALID_DATA),
        };
        let flags = locked(&self.flags).take().filter(|(set, _)| set.elapsed() < FLAGS_LAST);
        let how = flags.filter(|(_, chosen)| chosen.network).map_or("", |_| ", to PXE");
        machine.console.say(format_args!("IPMI: {what}{how}"));
        if let Some((_, chosen)) = flags {
            *locked(&machine.boot_override) = chosen;
        }
        machine.restart();
        Ok(())
    }
}
