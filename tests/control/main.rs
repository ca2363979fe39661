//! Live control of a fleet, on real Redis. How long things take is for `benches/` to say.

mod coordination;
mod demo;
mod outage;
mod recovery;
mod spread;
mod support;
