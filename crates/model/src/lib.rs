//! The lab file and the lock file as resolved, typed values.
