//! What Argo CD is told to do.
