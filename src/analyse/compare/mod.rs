//! Compares what runs did: two runs with each other, or one with a baseline. A check that raises false alarms
//! gets switched off, so what differs between two runs of one program is left out, and `diff` says so.

mod align;
pub mod baseline;
pub mod behaviour;
mod bytes;
pub mod callers;
pub mod check;
mod code;
pub mod diff;
pub mod explain;
mod identity;
mod ignored;
mod memory;
mod observer;
mod omissions;
mod polling;
pub mod results;
mod sequence;
mod signature;
mod threads;
mod totals;

pub use ignored::Ignored;
pub use observer::Observer;
pub use sequence::Adjustments;
