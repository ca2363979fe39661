//! The layer as clients meet it: in process, behind real servers, and as a fleet of demos.

#[macro_use]
mod app;

mod addresses;
mod attributes;
mod charges;
mod demo;
mod fleet;
mod grpc;
mod options;
mod properties;
mod responses;
mod routes;
mod service;
#[path = "../../examples/demo/shop.rs"]
mod shop;
mod streams;
