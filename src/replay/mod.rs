//! Runs what a trace holds, without its program.
//!
//! [`translate`] turns the calls into [`op::Instruction`]s, and a [`player::Player`] makes them on a device. [`whole`]
//! does that for a run. [`slice`] keeps only what some calls depend on, for [`launch`] to run or [`repro`] to print.

pub mod adapt;
mod against;
mod calls;
mod capture;
pub mod child;
pub mod choose;
mod compare;
mod data;
pub mod device;
pub mod launch;
mod oclgrind;
mod op;
pub mod outcome;
mod player;
mod preflight;
mod registry;
pub mod repro;
pub mod show;
mod slice;
pub mod suite;
mod translate;
pub mod whole;
mod window;

pub use translate::is_replayable;
