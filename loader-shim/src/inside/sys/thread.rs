//! What the shim knows of the calling thread, and what it does when the thread ends.
//!
//! No thread-local of the shim has a destructor: Rust's thread-locals that have one are already dead in `atexit`
//! handlers, where programs release their objects. [`at_end`] takes their place.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::LazyLock;

use super::isolated_thread::{self, IsolatedThread};
use super::signals::SignalsBlocked;

/// The kernel keeps more than this free below the top of the main thread's stack.
const MAX_KNOWN_STACK: usize = 64 << 20;
/// glibc stores the values of higher keys in memory from `malloc`.
const LAST_INLINE_KEY: libc::pthread_key_t = 31;
const MAX_END_HANDLERS: usize = 8;

type EndHandler = Cell<Option<fn()>>;

pub struct Thread {
    /// It holds a [`super::lock::Lock`], or is taking one.
    pub is_locking: Cell<bool>,
    /// The shim has called `malloc` or `free`, which has not returned yet.
    pub is_in_malloc: Cell<bool>,
    /// The pid of its process while it forks, and otherwise 0.
    pub forking_pid: Cell<u32>,
    stack: Cell<Option<(usize, usize)>>,
    end_handlers: [EndHandler; MAX_END_HANDLERS],
}

impl Thread {
    #[inline]
    pub fn current() -> &'static Thread {
        thread_local! {
            static THREAD: Thread = const {
                Thread {
                    is_locking: Cell::new(false),
                    is_in_malloc: Cell::new(false),
                    forking_pid: Cell::new(0),
                    stack: Cell::new(None),
                    end_handlers: [const { Cell::new(None) }; MAX_END_HANDLERS],
                }
            };
        }
        // SAFETY: the value has no destructor, so it lasts as long as the thread. It is not `Sync`, so no other
        // thread can be given the reference.
        unsafe { &*THREAD.with(std::ptr::from_ref) }
    }

    /// The memory from the caller's frame to the top of the thread's stack, all of which is readable.
    /// It is empty on a stack of the program's own making.
    #[inline]
    pub fn live_stack(&self) -> Range<usize> {
        let (low, high) = self.stack.get().unwrap_or_else(|| self.find_stack());
        let here = &raw const low as usize;
        if (low..high).contains(&here) { here..high } else { 0..0 }
    }

    #[cold]
    fn find_stack(&self) -> (usize, usize) {
        let blocked = SignalsBlocked::new();
        // SAFETY: `pthread_self` has no preconditions.
        let thread = unsafe { libc::pthread_self() };
        // For the main thread, glibc opens a file.
        let bounds = IsolatedThread::run(&blocked, move || {
            let (mut attributes, mut low, mut size) = (std::mem::MaybeUninit::uninit(), std::ptr::null_mut(), 0);
            // SAFETY: the thread is waiting for this job, and the attributes are used only once filled.
            unsafe {
                if libc::pthread_getattr_np(thread, attributes.as_mut_ptr()) == 0 {
                    libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
                    libc::pthread_attr_destroy(attributes.as_mut_ptr());
                }
            }
            // Under `ulimit -s unlimited`, the main thread's range reaches down to the heap, where fibers' stacks lie.
            (low as usize + size.saturating_sub(MAX_KNOWN_STACK), low as usize + size)
        });
        self.stack.set(Some(bounds));
        bounds
    }
}

/// The C library of a `dlmopen` namespace gives out keys from 0 again, for the same slots of each thread. A driver
/// there would take this key's value for its own, so the key is a high one. If none is free it is invalid, which is
/// harmless.
static END_KEY: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    let (mut key, mut lower) = (libc::pthread_key_t::MAX, Vec::new());
    // SAFETY: `key` is writable, and the keys that are deleted were made here and never used.
    unsafe {
        while libc::pthread_key_create(&mut key, Some(on_end)) == 0 && key < LAST_INLINE_KEY {
            lower.push(std::mem::replace(&mut key, libc::pthread_key_t::MAX));
        }
        lower.into_iter().for_each(|key| _ = libc::pthread_key_delete(key));
    }
    key
});

/// Runs `handler` once when this thread ends, however often it is passed.
pub fn at_end(handler: fn()) {
    let fits = |entry: &&EndHandler| entry.get().is_none_or(|known| std::ptr::fn_addr_eq(known, handler));
    Thread::current().end_handlers.iter().find(fits).expect("the shim has few such handlers").set(Some(handler));
    watch_end();
}

pub fn watch_end() {
    // SAFETY: the value is never dereferenced.
    unsafe { libc::pthread_setspecific(*END_KEY, std::ptr::dangling()) };
}

/// A later destructor that calls OpenCL registers handlers again, and glibc then runs this once more.
extern "C" fn on_end(_: *mut c_void) {
    if crate::machine::thread_id() as u32 == std::process::id() {
        isolated_thread::main_has_ended();
    }
    Thread::current().end_handlers.iter().filter_map(Cell::take).for_each(|handler| handler());
}
