//! The design rules that a lab must keep.
