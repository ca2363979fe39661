//! The algorithms, on both stores.

mod differential;
mod scenarios;
