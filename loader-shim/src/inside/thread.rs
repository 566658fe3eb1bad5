//! What the shim keeps for each thread.
//!
//! It has no destructor: Rust's thread-locals that have one are already dead in `atexit` handlers,
//! where programs release their objects. A pthread key gives the writer back instead.

use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use super::sys::errand::Errand;
use super::sys::guard::Quiet;
use super::write::writer::Writer;

/// The kernel keeps more than this free below the top of the main thread's stack.
const MAX_KNOWN_STACK: usize = 64 << 20;

/// Says which call is on its way from an outer wrapper down to the layer, so that it is recorded
/// once. The layer takes the token, so calls from the driver's callbacks are recorded again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Token(u32);

impl Token {
    pub const NONE: Token = Token(0);

    pub const fn of_slot(slot: usize) -> Token {
        Token(slot as u32 + 1)
    }
}

pub struct Thread {
    /// Empty while it is in use.
    writer: Cell<Option<NonNull<Writer>>>,
    /// It has a writer, in use or not.
    pub has_writer: Cell<bool>,
    /// For the calls of a signal handler that has interrupted a use of the first.
    second_writer: Cell<Option<NonNull<Writer>>>,
    /// It holds a [`super::sys::lock::Lock`], or is taking one.
    pub is_locking: Cell<bool>,
    /// The shim has called `malloc` or `free`, which has not returned yet.
    pub is_in_malloc: Cell<bool>,
    /// The pid of its process while it forks, and otherwise 0.
    pub forking_pid: Cell<u32>,
    /// Counts the uses of the writer. A call whose entry was the last use can simply add its exit.
    pub uses: Cell<u64>,
    pub token: Cell<Token>,
    stack: Cell<Option<(usize, usize)>>,
}

impl Thread {
    #[inline(always)]
    pub fn current() -> &'static Thread {
        thread_local! {
            static THREAD: Thread = const {
                Thread {
                    writer: Cell::new(None),
                    has_writer: Cell::new(false),
                    second_writer: Cell::new(None),
                    is_locking: Cell::new(false),
                    is_in_malloc: Cell::new(false),
                    forking_pid: Cell::new(0),
                    uses: Cell::new(0),
                    token: Cell::new(Token::NONE),
                    stack: Cell::new(None),
                }
            };
        }
        // SAFETY: the value has no destructor, so it lasts as long as the thread. It is not `Sync`, so no other
        // thread can be given the reference.
        unsafe { &*THREAD.with(std::ptr::from_ref) }
    }

    #[inline(always)]
    pub fn take_writer(&self) -> Option<&'static mut Writer> {
        let writer = self.writer.take();
        compiler_fence(SeqCst);
        // SAFETY: the pointer was made from such a reference, and the cell no longer holds it.
        writer.map(|mut writer| unsafe { writer.as_mut() })
    }

    #[inline(always)]
    pub fn put_writer(&self, writer: &'static mut Writer) {
        self.uses.set(self.uses.get() + 1);
        compiler_fence(SeqCst);
        self.writer.set(Some(writer.into()));
    }

    /// `_quiet` keeps further handlers away until it is put back.
    pub fn take_second_writer(&self, _quiet: &Quiet) -> Option<&'static mut Writer> {
        // SAFETY: as in `take_writer`.
        self.second_writer.take().map(|mut writer| unsafe { writer.as_mut() })
    }

    pub fn put_second_writer(&self, writer: &'static mut Writer) {
        self.uses.set(self.uses.get() + 1);
        self.second_writer.set(Some(writer.into()));
    }

    /// Takes its writers away for good.
    pub fn give_up_writers(&self, quiet: &Quiet) -> impl Iterator<Item = &'static mut Writer> {
        self.has_writer.set(false);
        self.take_writer().into_iter().chain(self.take_second_writer(quiet))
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
        let quiet = Quiet::new();
        // SAFETY: `pthread_self` has no preconditions.
        let thread = unsafe { libc::pthread_self() };
        // For the main thread, glibc opens a file.
        let bounds = Errand::run(&quiet, move || {
            let (mut attributes, mut low, mut size) = (std::mem::MaybeUninit::uninit(), std::ptr::null_mut(), 0);
            // SAFETY: the thread is waiting for this errand, and the attributes are used only once filled.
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
