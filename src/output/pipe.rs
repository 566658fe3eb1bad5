//! Writes or compresses output on a second thread, while the first goes on producing it.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use crossbeam_channel::Sender;

use crate::threads::both;

const BUFFER_BYTES: usize = 1 << 18;
/// The producer waits when this many buffers are still to be written.
const MAX_WAITING: usize = 8;

pub type Pipe = BufWriter<ChannelWriter>;

pub struct ChannelWriter(Sender<Vec<u8>>);

impl Write for ChannelWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes.to_vec()).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `produce` with a pipe that leads to `out`. If writing to `out` fails, that is the error.
pub fn run(mut out: impl Write + Send, produce: impl FnOnce(&mut Pipe) -> Result<()>) -> Result<()> {
    let (sender, buffers) = crossbeam_channel::bounded(MAX_WAITING);
    let produce_all = || {
        let mut pipe = BufWriter::with_capacity(BUFFER_BYTES, ChannelWriter(sender));
        produce(&mut pipe)?;
        anyhow::Ok(pipe.flush()?)
    };
    let write_all = move || {
        for buffer in buffers {
            out.write_all(&buffer)?;
        }
        Ok(out.flush()?)
    };
    let (produced, ()) = both(|| Ok(produce_all()), write_all)?;
    produced
}
