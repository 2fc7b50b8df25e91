//! Why a step stopped, and what to do next.

use std::fmt;

/// A cause, with the cure if the place that failed knows one.
#[derive(Debug)]
pub struct Failure {
    pub cause: anyhow::Error,
    pub next: Option<String>,
}

impl Failure {
    pub fn new(cause: impl fmt::Display, next: impl Into<String>) -> Self {
        Self { cause: anyhow::anyhow!("{cause}"), next: Some(next.into()) }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self { cause: cause.into(), next: None }
    }
}

/// The whole chain of causes, without the cure.
impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#}", self.cause)
    }
}

/// Attaches a cure to an error.
pub trait Advise<T> {
    /// A cure given closer to the cause is kept.
    fn advise(self, next: impl Into<String>) -> Result<T, Failure>;
}

impl<T, E: Into<Failure>> Advise<T> for Result<T, E> {
    fn advise(self, next: impl Into<String>) -> Result<T, Failure> {
        self.map_err(|error| {
            let mut failure: Failure = error.into();
            failure.next.get_or_insert_with(|| next.into());
            failure
        })
    }
}
