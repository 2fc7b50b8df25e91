//! Turns one lab.yaml and a few blank machines into a running private cloud.

fn main() {}
