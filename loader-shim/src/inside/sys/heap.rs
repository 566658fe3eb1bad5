//! The shim's memory. It comes from the program's `malloc`. A reserve takes over when that has none, and in a signal
//! handler that has interrupted the shim's own call to `malloc`, which is not re-entrant.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;
use std::sync::{Mutex, PoisonError};

use linked_list_allocator::Heap;

use super::pending_error;
use super::pending_error::PendingError;
use super::signals::SignalsBlocked;
use super::thread::Thread;
use crate::ranges::Ranges;

/// Its pages cost nothing until they are used.
const RESERVE_SIZE: usize = 8 << 20;
/// Hash tables ask for this alignment, and keep only a pointer into the middle of their blocks.
const TABLE_ALIGNMENT: usize = 16;

struct Reserve(UnsafeCell<[u8; RESERVE_SIZE]>);
// SAFETY: only the heap behind the lock hands out its bytes.
unsafe impl Sync for Reserve {}

static RESERVE: Reserve = Reserve(UnsafeCell::new([0; RESERVE_SIZE]));
static RESERVE_HEAP: Mutex<Heap> = Mutex::new(Heap::empty());
/// Valgrind calls a block possibly lost unless something points to its start.
static TABLES: Ranges = Ranges::new();

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn is_in_reserve(block: *mut u8) -> bool {
    (block as usize).wrapping_sub(RESERVE.0.get() as usize) < RESERVE_SIZE
}

/// `None` in a signal handler that has interrupted another such call.
#[inline]
fn call_malloc<T>(call: impl FnOnce() -> T) -> Option<T> {
    let is_in_malloc = &Thread::current().is_in_malloc;
    if is_in_malloc.replace(true) {
        return None;
    }
    compiler_fence(SeqCst);
    let result = call();
    compiler_fence(SeqCst);
    is_in_malloc.set(false);
    Some(result)
}

/// The recording goes on while half is left, so that the trace has the call that failed for lack of memory.
#[cold]
fn from_reserve(layout: Layout) -> *mut u8 {
    let _blocked = SignalsBlocked::new();
    let mut heap = RESERVE_HEAP.lock().unwrap_or_else(PoisonError::into_inner);
    if heap.size() == 0 {
        // SAFETY: the reserve is static, and this happens once.
        unsafe { heap.init(RESERVE.0.get().cast(), RESERVE_SIZE) };
    }
    let block = heap.allocate_first_fit(layout).map_or(ptr::null_mut(), NonNull::as_ptr);
    if heap.used() > RESERVE_SIZE / 2 {
        pending_error::raise(PendingError::OutOfMemory);
    }
    block
}

// SAFETY: each block comes from the system's allocator or from the reserve, and its address says which.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let block = call_malloc(|| unsafe { System.alloc(layout) }).unwrap_or(ptr::null_mut());
        if block.is_null() {
            return from_reserve(layout);
        }
        if layout.align() >= TABLE_ALIGNMENT {
            TABLES.insert(block as usize..block as usize + layout.size());
        }
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if is_in_reserve(block) {
            let _blocked = SignalsBlocked::new();
            let mut heap = RESERVE_HEAP.lock().unwrap_or_else(PoisonError::into_inner);
            // SAFETY: the caller's promise, and the reserve's heap gave the block.
            return unsafe { heap.deallocate(NonNull::new_unchecked(block), layout) };
        }
        if layout.align() >= TABLE_ALIGNMENT {
            TABLES.remove(block as usize);
        }
        // SAFETY: the caller's promise, and the system gave the block. Where it cannot be freed now, it leaks.
        call_malloc(|| unsafe { System.dealloc(block, layout) });
    }
}
