//! Runs a graph of steps that observe, then act. It knows nothing of labs.
//!
//! A step asks the real system whether its outcome holds and acts only if not, so starting,
//! resuming, repeating and applying a change are one code path.

mod event;
mod failure;
mod progress;
mod run;

pub use event::{Event, Happening, Outcome};
pub use failure::{Advise, Failure};
pub use progress::{Progress, Seen};
pub use run::{Step, Task, run};
