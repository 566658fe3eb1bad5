//! The Rust side of the viewer. A trace is read once into an [`index`] of small spans, which answers
//! every pan and zoom. A call's [`details`] come from reading again from the nearest resume point.
//! The [`server`] gives the answers to the page as it asks, and a [`snapshot`] holds them in one file.

mod commands;
mod details;
mod history;
mod index;
mod lanes;
mod list;
pub mod overview;
mod page;
mod queries;
pub mod server;
pub mod snapshot;
mod stacks;
mod summary;
mod tags;
mod totals;
mod uses;
