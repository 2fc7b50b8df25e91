//! The rules and `impact`, tried on whole lab files.

#![cfg(test)]

mod examples;
mod impact;
mod labs;
mod mistakes;
mod mutations;
mod scale;
