//! The platform's services and the way in.
