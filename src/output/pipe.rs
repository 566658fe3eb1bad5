//! Writes or compresses output on a second thread, while the first goes on producing it.

use std::io::{self, Write};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};

use crate::output::threads::both;

const BUFFER_BYTES: usize = 1 << 18;
/// The producer waits when this many buffers are still to be written.
const MAX_WAITING: usize = 8;

pub struct Pipe {
    /// Output is appended to this.
    pub buffer: Vec<u8>,
    sender: Sender<Vec<u8>>,
    /// Buffers come back empty once they are written, so that their memory is used again.
    emptied: Receiver<Vec<u8>>,
}

impl Pipe {
    /// Call this between lines or events. A traced program may be writing to the same terminal, and its text must
    /// not land inside a line.
    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        // The other core has read that memory. One large copy into it is faster than many small writes.
        let mut full = self.emptied.try_recv().unwrap_or_default();
        full.append(&mut self.buffer);
        self.sender.send(full).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// Runs `produce` with a pipe that leads to `out`. If writing to `out` fails, that is the error.
pub fn run(mut out: impl Write + Send, produce: impl FnOnce(&mut Pipe) -> Result<()>) -> Result<()> {
    let (sender, buffers) = crossbeam_channel::bounded::<Vec<u8>>(MAX_WAITING);
    let (give_back, emptied) = crossbeam_channel::unbounded();
    let produce_all = || {
        let mut pipe = Pipe { buffer: Vec::new(), sender, emptied };
        produce(&mut pipe)?;
        anyhow::Ok(pipe.flush()?)
    };
    let write_all = move || {
        for mut buffer in buffers {
            out.write_all(&buffer)?;
            buffer.clear();
            let _ = give_back.send(buffer);
        }
        Ok(out.flush()?)
    };
    let (produced, ()) = both(|| Ok(produce_all()), write_all)?;
    produced
}
