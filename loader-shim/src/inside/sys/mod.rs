//! Ways to use the system that the program cannot notice.

pub mod arch;
pub mod cached;
pub mod clock;
pub mod fork;
pub mod handlers;
mod heap;
pub mod isolated_thread;
mod leak;
pub mod library;
pub mod loaded;
pub mod lock;
pub mod memory;
pub mod message;
pub mod next_symbol;
pub mod pending_error;
pub mod per_process;
pub mod protection;
pub mod signals;
pub mod stubs;
pub mod thread;
pub mod truncation;

pub use leak::leak;

/// Runs once, before anything else here is used.
pub fn prepare() {
    // This library has its own copy of `std`, so the program's hook is not touched.
    std::panic::set_hook(Box::new(pending_error::remember_panic));
    library::prepare();
    clock::prepare();
    message::prepare();
    thread::watch_end();
}
