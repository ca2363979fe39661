//! A client and a demo process for tests.
