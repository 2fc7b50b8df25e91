//! The `seedbed` program, run as a user runs it.

mod checking;
mod day_two;
mod doctor;
mod fetch;
mod guards;
mod import;
mod offline;
mod power;
mod probe;
mod readme;
mod rehearsal;
mod secrets;
mod serve;
mod show;
mod support;
mod terminal;
mod ui;
mod up;
