//! Reads CPython's frames straight from its structures, which needs no GIL and makes no object.
//!
//! From 3.13 on, CPython tells debuggers where its fields lie, in the `_Py_DebugOffsets` at the start of `_PyRuntime`.
//! The offsets for 3.9 to 3.12 are those of their headers.

use std::ffi::{CStr, c_char, c_int};
use std::hash::Hasher;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::format::bytes::word;
use cltrace_schema::format::facts::Symbol;
use rustc_hash::FxHasher;

use super::{MAX_FRAMES, function};
use crate::inside::sys::library;
use crate::inside::sys::memory::{read_bytes, read_word};

/// A frame with this owner or a higher one belongs to the interpreter, and runs no script.
const OWNED_BY_INTERPRETER: u8 = 3;
/// The most characters of a name.
const MAX_LENGTH: u64 = 4096;
/// Where the instructions of a code object begin in 3.11.
const INSTRUCTIONS_3_11: u64 = 184;

/// The offsets of fields in a thread's state, a frame, a code object and a string.
pub struct Layout {
    /// The pointers to follow from a thread's state to its innermost frame.
    to_frame: Vec<u64>,
    frame: FrameLayout,
    filename: u64,
    name: u64,
    string: StringLayout,
    lines: Lines,
    /// A frame with valid names has been read, through the kernel. So the offsets fit this build of CPython.
    is_confirmed: AtomicBool,
}

struct FrameLayout {
    previous: u64,
    code: u64,
    /// The index or the address of the current instruction. Its low 32 bits tell instructions apart.
    instruction: u64,
    owner: Option<u64>,
}

struct StringLayout {
    state: u64,
    length: u64,
    /// Where the characters of a compact string begin, if they are ASCII and otherwise.
    ascii: u64,
    wide: u64,
}

/// CPython's functions that find a line. They only read.
enum Lines {
    OfFrame(unsafe extern "C" fn(u64) -> c_int),
    OfInstruction(unsafe extern "C" fn(u64, c_int) -> c_int),
}

impl Layout {
    pub fn find() -> Option<Layout> {
        // SAFETY: the types are those of CPython's headers, and its version is a static C string.
        let (version, of_frame, of_object, of_instruction) = unsafe {
            let version: unsafe extern "C" fn() -> *const c_char = function(c"Py_GetVersion")?;
            (
                CStr::from_ptr(version()).to_str().ok()?,
                function(c"PyUnstable_InterpreterFrame_GetLine").map(Lines::OfFrame),
                function(c"PyFrame_GetLineNumber").map(Lines::OfFrame),
                function(c"PyCode_Addr2Line").map(Lines::OfInstruction),
            )
        };
        let frame = |previous, code, instruction, owner| FrameLayout { previous, code, instruction, owner };
        let string = |ascii, wide| StringLayout { state: 32, length: 16, ascii, wide };
        let (to_frame, frame, [filename, name], string, lines) = match version.strip_prefix("3.")?.split('.').next()? {
            "9" => (vec![24], frame(24, 32, 104, None), [104, 112], string(48, 72), of_object?),
            "10" => (vec![24], frame(24, 32, 96, None), [104, 112], string(48, 72), of_object?),
            "11" => (vec![56, 8], frame(48, 32, 56, None), [112, 120], string(48, 72), of_instruction?),
            "12" => (vec![56, 0], frame(8, 0, 56, Some(70)), [112, 120], string(40, 56), of_frame?),
            _ => return Layout::from_debug_offsets(of_frame?),
        };
        Some(Layout { to_frame, frame, filename, name, string, lines, is_confirmed: false.into() })
    }

    fn from_debug_offsets(lines: Lines) -> Option<Layout> {
        let runtime = library::symbol(libc::RTLD_DEFAULT, c"_PyRuntime")? as u64;
        let entry = |index: u64| read_word(runtime + 8 * index);
        // In a build without the GIL, even finding a line can take a lock.
        if entry(0)?.to_le_bytes() != *b"xdebugpy" || entry(2)? != 0 {
            return None;
        }
        // Where the offsets of each of the four begin. They may move until a version's first final release.
        let (thread, frame, code, string) = match (entry(1)? >> 16, entry(1)? & 0xf0) {
            (0x030d, 0xf0) => (19, 28, 34, 67),
            (0x030e, 0xf0) => (22, 31, 39, 77),
            (0x030f, 0xf0) => (22, 39, 47, 89),
            _ => return None,
        };
        let ascii = entry(string + 3)?;
        Some(Layout {
            to_frame: vec![entry(thread + 4)?],
            frame: FrameLayout {
                previous: entry(frame + 1)?,
                code: entry(frame + 2)?,
                instruction: entry(frame + 3)?,
                owner: Some(entry(frame + 5)?),
            },
            filename: entry(code + 1)?,
            name: entry(code + 2)?,
            string: StringLayout { state: entry(string + 1)?, length: entry(string + 2)?, ascii, wide: ascii + 16 },
            lines,
            is_confirmed: false.into(),
        })
    }

    /// The address of each frame that runs a script and of its code, innermost first. It ends where `read` fails.
    #[inline]
    fn script_frames(&self, thread: u64, read: impl Fn(u64) -> Option<u64> + Copy) -> impl Iterator<Item = (u64, u64)> {
        let follow = move |object: u64, field: u64| read(object + field).filter(|pointer| *pointer != 0);
        let innermost = self.to_frame.iter().try_fold(thread, |object, field| follow(object, *field));
        let runs_script = move |frame: &u64| {
            let owner = |field: u64| read(frame + field / 8 * 8).map(|word| word.to_le_bytes()[field as usize % 8]);
            self.frame.owner.is_none_or(|field| owner(field).is_some_and(|owner| owner < OWNED_BY_INTERPRETER))
        };
        std::iter::successors(innermost, move |frame| follow(*frame, self.frame.previous))
            .take(2 * MAX_FRAMES)
            .filter(runs_script)
            // The low bits are a tag.
            .map_while(move |frame| Some((frame, follow(frame, self.frame.code)? & !3)))
            .take(MAX_FRAMES)
    }

    /// `None` until [`Layout::frames`] has confirmed the offsets.
    ///
    /// # Safety
    /// `thread` is this thread's state, and the interpreter is not in the middle of changing its frames.
    pub unsafe fn fingerprint(&self, thread: u64) -> Option<u64> {
        if !self.is_confirmed.load(Relaxed) {
            return None;
        }
        // SAFETY: the caller's promise. Each address is that of a field in a live frame or in its code.
        let read = |address: u64| unsafe { (address as *const u64).read() };
        let mut hasher = FxHasher::default();
        for (frame, code) in self.script_frames(thread, |address| Some(read(address))) {
            // Other code may come to lie at the same address, but hardly with the same names.
            let instruction = read(frame + self.frame.instruction) as u32;
            for word in [code, instruction.into(), read(code + self.filename), read(code + self.name)] {
                hasher.write_u64(word);
            }
        }
        Some(hasher.finish())
    }

    /// The kernel makes each read, so this is safe in any state of the interpreter.
    ///
    /// # Safety
    /// `thread` is this thread's state.
    pub unsafe fn frames(&self, thread: u64) -> Option<Vec<Symbol>> {
        let symbol = |(frame, code): (u64, u64)| {
            let text = |field| self.string.read(read_word(code + field)?);
            let (function, file) = (text(self.name)?, text(self.filename)?);
            self.is_confirmed.store(true, Relaxed);
            // SAFETY: the frame is one of this thread's, and its code is valid.
            let line = unsafe {
                match self.lines {
                    Lines::OfFrame(line_of) => line_of(frame),
                    Lines::OfInstruction(line_of) => {
                        let address = read_word(frame + self.frame.instruction)?;
                        line_of(code, address.wrapping_sub(code + INSTRUCTIONS_3_11) as c_int)
                    }
                }
            };
            Some(Symbol { function, file: Some(file), line: line.try_into().ok() })
        };
        self.script_frames(thread, read_word).map(symbol).collect()
    }
}

impl StringLayout {
    fn read(&self, object: u64) -> Option<String> {
        let state = read_bytes(object + self.state, 1)?[0];
        let (width, is_compact, is_ascii) = (usize::from(state >> 2 & 7), state & 0x20 != 0, state & 0x40 != 0);
        if !is_compact || !matches!(width, 1 | 2 | 4) {
            return None;
        }
        let length = read_word(object + self.length)?.min(MAX_LENGTH) as usize;
        let bytes = read_bytes(object + if is_ascii { self.ascii } else { self.wide }, length * width)?;
        let character = |bytes| char::from_u32(word(bytes) as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        Some(bytes.chunks(width).map(character).collect())
    }
}
