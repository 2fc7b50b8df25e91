//! The `seedbed` program, run as a user runs it.

mod guards;
mod offline;
mod rehearsal;
mod secrets;
mod support;
mod up;
