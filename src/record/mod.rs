//! Runs a program with the shim loaded, and completes its trace afterwards.

pub mod child;
pub mod compact;
pub mod diagnose;
pub mod environment;
pub mod finish;
pub mod library;
pub mod output;
pub mod session;
pub mod signals;
pub mod spool;
mod tree;
