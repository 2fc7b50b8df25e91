//! The probe: its real script under QEMU, and the gate and `discover` in the practice lab.

mod guest;
mod played;
mod real;
