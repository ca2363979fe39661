//! What format 1 stores still opens, and what a newer format stores is left alone.
//!
//! `format-1/` holds a policy file, and all that Redis held after [`activity::run`] on it. Once a
//! format is released, its folder never changes: a test here that fails means lost data.

mod activity;
mod dump;
mod newer;
mod opens;
