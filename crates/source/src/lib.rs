//! YAML with source positions, and diagnostics that point into it.
