//! Hands output to another thread in large pieces, so that compressing and writing it cost no time here.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};

/// A file system takes aligned writes of this size in a third less time than others.
const PIECE: usize = 1 << 18;
/// This many pieces tide over the time in which one of three threads has no core.
const WAITING: usize = 16;

pub struct Pipe {
    pub buffer: Vec<u8>,
    full: SyncSender<Vec<u8>>,
    emptied: Receiver<Vec<u8>>,
}

impl Pipe {
    /// Runs `produce` with a pipe that leads to `out`. If writing fails, that is the error.
    pub fn run<T>(
        mut out: impl Write + Send,
        produce: impl FnOnce(&mut Pipe) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        Pipe::run_into(
            |pieces| pieces.iter().try_for_each(|piece| out.write_all(piece)).and_then(|()| out.flush()),
            produce,
        )
    }

    /// Likewise, and `consume` is given all the pieces that wait.
    pub fn run_into<T>(
        mut consume: impl FnMut(&[Vec<u8>]) -> io::Result<()> + Send,
        produce: impl FnOnce(&mut Pipe) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let ((full, pieces), (back, emptied)) = (sync_channel::<Vec<u8>>(WAITING), channel());
        std::thread::scope(|scope| {
            let writer = scope.spawn(move || {
                pieces.iter().try_for_each(|first| {
                    let waiting: Vec<_> = std::iter::once(first).chain(pieces.try_iter().take(WAITING)).collect();
                    consume(&waiting).map(|()| waiting.into_iter().for_each(|piece| _ = back.send(piece)))
                })
            });
            let mut pipe = Pipe { buffer: Vec::new(), full, emptied };
            let produced = produce(&mut pipe).and_then(|value| Ok(pipe.flush().map(|()| value)?));
            drop(pipe);
            writer.join().expect("the writer does not panic")?;
            produced
        })
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.buffer.len() >= PIECE
    }

    /// Passes on the whole pieces in the buffer, wherever they end.
    #[inline(always)]
    pub fn pass_on(&mut self) -> io::Result<()> {
        if self.is_full() { self.send(self.buffer.len() / PIECE * PIECE) } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() { Ok(()) } else { self.send(self.buffer.len()) }
    }

    fn send(&mut self, count: usize) -> io::Result<()> {
        let mut next = self.emptied.try_recv().unwrap_or_default();
        next.clear();
        next.extend(self.buffer.drain(count..));
        self.full.send(std::mem::replace(&mut self.buffer, next)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}
