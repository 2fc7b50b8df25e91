//! A lab as a graph of steps.
