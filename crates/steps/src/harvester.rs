//! The steps that install Harvester and put the lab's networks, images and VMs on it.

mod install;
mod login;
mod workloads;

pub(crate) use install::Install;
pub(crate) use login::Login;
pub(crate) use workloads::{Images, Sync};
