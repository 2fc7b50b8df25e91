//! Clients for the programs and APIs that a lab is built with.
