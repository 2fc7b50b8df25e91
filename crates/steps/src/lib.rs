//! What each step of a plan observes and does.
