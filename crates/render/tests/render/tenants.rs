//! Crossplane, tenant clusters and Tinkerbell.

mod clusters;
mod compose;
mod definitions;
mod metal;
mod nodes;
