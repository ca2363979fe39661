//! The Redis scripts of tower-ratelimit, as constants.
