//! Runs a graph of steps that observe, then act.
