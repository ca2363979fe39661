//! Whole fleets on a paused clock: the promises, with the store healthy and with it failing.

#![cfg(test)]

mod failure;
mod fleet;
mod promises;
mod store;
