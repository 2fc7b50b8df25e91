//! Sources in, and a lab file and its lists out.

mod hardware;
mod harvester;
mod samples;
mod support;
mod talconfig;
