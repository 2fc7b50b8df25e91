//! The lab file and the lock file as resolved, typed values.
//!
//! [`read`] turns text into a [`Lab`] in which every name refers to something and every default is
//! filled in. Whether the design is sound is for the rules to say.

mod lab;
mod lock;
mod read;
mod value;

pub use lab::*;
pub use lock::{
    Built, Custody, HarvesterFacts, ImageFacts, Install, Installing, Lock, LockError, Member,
    PciFacts, RouterFacts, System,
};
pub use read::{Free, Item, Named, Ref, read, schema};
pub use seedbed_source::{At, Span};
pub use value::*;
