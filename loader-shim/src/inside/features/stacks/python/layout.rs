//! CPython 3.13 and 3.14 export nothing that gives a stack without the GIL. But they tell debuggers where
//! their fields lie, in the `_Py_DebugOffsets` at the start of `_PyRuntime`.

use std::ffi::c_int;

use cltrace_schema::format::bytes::word;
use cltrace_schema::format::facts::Symbol;

use super::{MAX_FRAMES, function};
use crate::inside::sys::library;
use crate::inside::sys::memory::{read_bytes, read_word};

/// A frame with this owner or a higher one belongs to the interpreter, and runs no script.
const OWNED_BY_INTERPRETER: u8 = 3;
/// The most characters of a name.
const MAX_LENGTH: u64 = 4096;

/// The offsets of fields in a thread's state, a frame, a code object and a string.
pub struct Layout {
    current_frame: u64,
    previous: u64,
    executable: u64,
    owner: u64,
    filename: u64,
    name: u64,
    state: u64,
    length: u64,
    ascii: u64,
    line_of: unsafe extern "C" fn(u64) -> c_int,
}

impl Layout {
    pub fn find() -> Option<Layout> {
        let runtime = library::symbol(libc::RTLD_DEFAULT, c"_PyRuntime")? as u64;
        let entry = |index: u64| read_word(runtime + 8 * index);
        // Without a GIL, even finding a line can take a lock.
        if entry(0)?.to_le_bytes() != *b"xdebugpy" || entry(2)? != 0 {
            return None;
        }
        // Where the offsets of each of the four begin.
        let (thread, frame, code, string) = match entry(1)? >> 16 {
            0x030d => (19, 28, 34, 67),
            0x030e => (22, 31, 39, 77),
            _ => return None,
        };
        Some(Layout {
            current_frame: entry(thread + 4)?,
            previous: entry(frame + 1)?,
            executable: entry(frame + 2)?,
            owner: entry(frame + 5)?,
            filename: entry(code + 1)?,
            name: entry(code + 2)?,
            state: entry(string + 1)?,
            length: entry(string + 2)?,
            ascii: entry(string + 3)?,
            // SAFETY: the type is that of CPython's header.
            line_of: unsafe { function(c"PyUnstable_InterpreterFrame_GetLine") }?,
        })
    }

    /// # Safety
    /// `thread` is this thread's state.
    pub unsafe fn frames(&self, thread: u64) -> Option<Vec<Symbol>> {
        let (mut frames, mut frame) = (Vec::new(), read_word(thread + self.current_frame)?);
        while frame != 0 && frames.len() < MAX_FRAMES {
            if read_bytes(frame + self.owner, 1)?[0] < OWNED_BY_INTERPRETER {
                // The low bits are a tag.
                let code = read_word(frame + self.executable)? & !3;
                let text = |field| self.string(read_word(code + field)?);
                let (function, file) = (text(self.name)?, text(self.filename));
                // SAFETY: the frame is one of this thread's and runs code. The function only reads.
                frames.push(Symbol { function, file, line: unsafe { (self.line_of)(frame) }.try_into().ok() });
            }
            frame = read_word(frame + self.previous)?;
        }
        Some(frames)
    }

    /// The characters of a compact string follow its header, which is two words longer unless they are ASCII.
    fn string(&self, object: u64) -> Option<String> {
        let state = read_bytes(object + self.state, 1)?[0];
        let (width, is_compact, is_ascii) = (usize::from(state >> 2 & 7), state & 0x20 != 0, state & 0x40 != 0);
        if !is_compact || !matches!(width, 1 | 2 | 4) {
            return None;
        }
        let length = read_word(object + self.length)?.min(MAX_LENGTH) as usize;
        let bytes = read_bytes(object + self.ascii + if is_ascii { 0 } else { 16 }, length * width)?;
        let character = |bytes| char::from_u32(word(bytes) as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        Some(bytes.chunks(width).map(character).collect())
    }
}
