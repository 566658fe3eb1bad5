//! Shows in the trace, at every moment, whether a thread is in one of the tracer's slow paths. Those read the
//! program's memory and call the driver, so a crash there may be no fault of the program's.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::format::block::Content;
use cltrace_schema::format::facts::Fact;
use cltrace_schema::format::{ProcessId, record};

use super::recording::Recording;
use super::stream::Stream;
use super::thread::ThreadWriters;
use crate::inside::sys::leak;
use crate::inside::sys::signals::SignalsBlocked;

/// Each flag has a cache line to itself, and they all fit in one page.
const FLAGS: usize = 59;
const SPACING: usize = 64;
/// It has one block, which stays live.
const STREAM: u32 = u32::MAX;

#[derive(Default)]
pub struct Activity(OnceLock<&'static [AtomicU8]>);

/// Puts a flag back as it was.
pub struct Busy(Option<(&'static AtomicU8, u8)>);

impl Activity {
    /// Stores the fact whose bytes are the flags.
    pub fn start(&self, blocked: &SignalsBlocked, recording: &'static Recording, id: ProcessId) {
        let (stream, size) = (leak(Stream::new(Content::Facts, id, STREAM)), FLAGS * SPACING);
        let record = record::encode(&Fact::Busy { flags: vec![0; size] });
        if stream.advance(blocked, recording, record.len(), recording.clock.now()).is_ok() {
            stream.append(|out| out.bytes(&record));
            // SAFETY: the flags are the record's last bytes. The stream is leaked, and writes nothing more.
            let _ = self.0.set(unsafe { std::slice::from_raw_parts(stream.end().sub(size).cast(), size) });
        }
    }

    /// Threads that share a flag may clear each other's, which only loses the hint.
    #[inline]
    pub fn mark(&self) -> Busy {
        let index = (std::ptr::from_ref(ThreadWriters::current()) as usize >> 12) % FLAGS * SPACING;
        Busy(self.0.get().map(|flags| {
            let before = flags[index].load(Relaxed);
            if before == 0 {
                flags[index].store(1, Relaxed);
            }
            (&flags[index], before)
        }))
    }
}

impl Drop for Busy {
    /// Only the outermost path writes, so that no thread can leave another's flag set.
    #[inline]
    fn drop(&mut self) {
        if let Some((flag, 0)) = self.0 {
            flag.store(0, Relaxed);
        }
    }
}
