//! The router, the switch sheet and the README.
