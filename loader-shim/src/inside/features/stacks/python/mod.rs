//! The Python frames of the calling thread. The GIL is never taken.

mod layout;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::OnceLock;

use cltrace_schema::format::facts::Symbol;
use layout::Layout;

use super::Effort;
use crate::inside::sys::isolated_thread::IsolatedThread;
use crate::inside::sys::library;
use crate::inside::sys::signals::SignalsBlocked;

const MAX_FRAMES: usize = 64;

type Object = *mut c_void;

/// What CPython 3.9 and later export.
struct Python {
    is_initialized: unsafe extern "C" fn() -> c_int,
    this_thread: unsafe extern "C" fn() -> Object,
    /// The state that holds the GIL. `PyGILState_Check` always says yes once a subinterpreter has existed.
    running_thread: unsafe extern "C" fn() -> Object,
    top_frame: unsafe extern "C" fn(Object) -> Object,
    frame_back: unsafe extern "C" fn(Object) -> Object,
    frame_code: unsafe extern "C" fn(Object) -> Object,
    frame_line: unsafe extern "C" fn(Object) -> c_int,
    attribute: unsafe extern "C" fn(Object, *const c_char) -> Object,
    utf8: unsafe extern "C" fn(Object) -> *const c_char,
    release: unsafe extern "C" fn(Object),
    take_error: unsafe extern "C" fn(*mut Object, *mut Object, *mut Object),
    restore_error: unsafe extern "C" fn(Object, Object, Object),
    /// What `faulthandler` prints a stack with. It allocates nothing and needs no GIL.
    dump: Option<unsafe extern "C" fn(c_int, usize)>,
    /// With it, nothing above is needed.
    layout: Option<Layout>,
}

/// The calling thread, as the interpreter knows it.
pub struct PythonThread {
    python: &'static Python,
    state: Object,
}

impl PythonThread {
    #[inline]
    pub fn current() -> Option<PythonThread> {
        static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
        if PYTHON.get().is_none() {
            // Not `get_or_init`: a thread that holds the dynamic linker's lock must not wait for one that wants it.
            let _blocked = SignalsBlocked::new();
            let _ = PYTHON.set(Python::find());
        }
        let python = PYTHON.get()?.as_ref()?;
        // SAFETY: neither call needs the GIL.
        let state = unsafe { ((python.is_initialized)() != 0).then(|| (python.this_thread)()) }?;
        (!state.is_null()).then_some(PythonThread { python, state })
    }

    /// A hash that is the same whenever [`PythonThread::frames`] are, and is far quicker to get.
    ///
    /// # Safety
    /// This is no signal handler, which might have interrupted the interpreter in the middle of changing its frames.
    pub unsafe fn fingerprint(&self) -> Option<u64> {
        // SAFETY: the caller's promise, and the state is this thread's.
        unsafe { self.python.layout.as_ref()?.fingerprint(self.state as u64) }
    }

    /// `None` unless Python code made the call.
    pub fn frames(&self, effort: Effort) -> Option<Vec<Symbol>> {
        let &PythonThread { python, state } = self;
        // SAFETY: the state is this thread's. Even without the GIL, its frames cannot change while it is here.
        let frames = unsafe {
            match &python.layout {
                Some(layout) => layout.frames(state as u64)?,
                None if effort == Effort::Cheap => return None,
                // A signal may have interrupted the interpreter at any point, so a handler must make no object.
                None if (python.running_thread)() == state && !SignalsBlocked::new().may_be_in_handler() => {
                    python.walk(state)
                }
                None => python.read_dump(state)?,
            }
        };
        (!frames.is_empty()).then_some(frames)
    }
}

/// # Safety
/// `F` is the function's type.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    library::symbol(libc::RTLD_DEFAULT, name).map(|address| unsafe { std::mem::transmute_copy(&address) })
}

impl Python {
    fn find() -> Option<Python> {
        // SAFETY: the types are those of CPython's headers.
        unsafe {
            Some(Python {
                is_initialized: function(c"Py_IsInitialized")?,
                this_thread: function(c"PyGILState_GetThisThreadState")?,
                running_thread: function(c"PyThreadState_GetUnchecked")
                    .or_else(|| function(c"_PyThreadState_UncheckedGet"))?,
                top_frame: function(c"PyThreadState_GetFrame")?,
                frame_back: function(c"PyFrame_GetBack")?,
                frame_code: function(c"PyFrame_GetCode")?,
                frame_line: function(c"PyFrame_GetLineNumber")?,
                attribute: function(c"PyObject_GetAttrString")?,
                utf8: function(c"PyUnicode_AsUTF8")?,
                release: function(c"Py_DecRef")?,
                take_error: function(c"PyErr_Fetch")?,
                restore_error: function(c"PyErr_Restore")?,
                dump: function(c"PyUnstable_DumpTraceback").or_else(|| function(c"_Py_DumpTraceback")),
                layout: Layout::find(),
            })
        }
    }

    /// # Safety
    /// `thread` is this thread's state, and it holds the GIL.
    unsafe fn walk(&self, thread: Object) -> Vec<Symbol> {
        let (mut frames, [mut kind, mut value, mut traceback]) = (Vec::new(), [std::ptr::null_mut(); 3]);
        // SAFETY: the caller's promise. Each new reference is released, and a pending exception is put back.
        unsafe {
            (self.take_error)(&mut kind, &mut value, &mut traceback);
            let mut frame = (self.top_frame)(thread);
            while !frame.is_null() && frames.len() < MAX_FRAMES {
                let code = (self.frame_code)(frame);
                let text = |name: &CStr| {
                    let object = Some((self.attribute)(code, name.as_ptr())).filter(|object| !object.is_null())?;
                    let text = Some((self.utf8)(object))
                        .filter(|text| !text.is_null())
                        .map(|text| CStr::from_ptr(text).to_string_lossy().into_owned());
                    (self.release)(object);
                    text
                };
                let line = (self.frame_line)(frame).try_into().ok();
                frames.push(Symbol {
                    function: text(c"co_name").unwrap_or_default(),
                    file: text(c"co_filename"),
                    line,
                });
                (self.release)(code);
                let back = (self.frame_back)(frame);
                (self.release)(std::mem::replace(&mut frame, back));
            }
            (self.release)(frame);
            (self.restore_error)(kind, value, traceback);
        }
        frames
    }

    /// # Safety
    /// `thread` is this thread's state.
    unsafe fn read_dump(&self, thread: Object) -> Option<Vec<Symbol>> {
        let (dump, thread) = (self.dump?, thread as usize);
        let text = IsolatedThread::run(&SignalsBlocked::new(), move || {
            // SAFETY: the descriptor is new, and the thread whose frames are read is waiting for this.
            let mut file = unsafe {
                // glibc has a function for it only since 2.27.
                let descriptor = libc::syscall(libc::SYS_memfd_create, c"cltrace".as_ptr(), libc::MFD_CLOEXEC) as c_int;
                let file = File::from_raw_fd(Some(descriptor).filter(|descriptor| *descriptor >= 0)?);
                dump(file.as_raw_fd(), thread);
                file
            };
            let mut text = String::new();
            file.rewind().and_then(|()| file.read_to_string(&mut text)).ok().map(|_| text)
        })?;
        let frame = |line: &str| {
            let (file, rest) = line.strip_prefix("  File \"")?.rsplit_once("\", line ")?;
            let (number, function) = rest.split_once(" in ")?;
            Some(Symbol { function: unescaped(function), file: Some(unescaped(file)), line: number.parse().ok() })
        };
        Some(text.lines().filter_map(frame).take(MAX_FRAMES).collect())
    }
}

/// A dump has `\xe4`, `\u5b8c` or `\U0001f600` for what is not ASCII.
fn unescaped(text: &str) -> String {
    let mut parts = text.split('\\');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |mut plain, part| {
        let escape = [("x", 2), ("u", 4), ("U", 8)].into_iter().find_map(|(mark, digits)| {
            let (code, rest) = part.strip_prefix(mark)?.split_at_checked(digits)?;
            Some((char::from_u32(u32::from_str_radix(code, 16).ok()?)?, rest))
        });
        let (character, rest) = escape.unwrap_or(('\\', part));
        plain.push(character);
        plain + rest
    })
}
