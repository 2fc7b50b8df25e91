//! A practice lab in private network namespaces.
