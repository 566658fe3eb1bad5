//! What the shim does besides recording calls. Each feature owns its state, in a `PerProcess` or in a thread-local, and
//! joins a call as a [`Hook`]. A row of the API table names the hooks that it always has. The features in `optional`
//! choose their rows at run time.

mod data;
mod debugger;
pub mod endings;
pub mod evidence;
mod faults;
mod hook;
pub mod markers;
pub mod optional;
mod overrides;
pub mod sanitize;
pub mod stacks;
pub mod timing;
mod waits;
mod windows;

pub use hook::Hook;
use hook::OptionalHook;
