//! The `ratelimit` binary, run as its users run it.
