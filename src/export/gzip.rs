//! Compresses on all cores. The result is a single gzip member, since some readers stop after the first.

use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use rayon::prelude::*;

/// Deflate, with no name and no time, from Unix.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
/// An empty deflate block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];
/// One thread compresses this much at a time.
const CHUNK_BYTES: usize = 1 << 18;
const BATCH_BYTES: usize = 16 * CHUNK_BYTES;

pub struct ParallelGzip<W> {
    out: W,
    batch: Vec<u8>,
    crc: Crc,
}

impl<W: Write> ParallelGzip<W> {
    pub fn begin(mut out: W) -> io::Result<ParallelGzip<W>> {
        out.write_all(&HEADER)?;
        Ok(ParallelGzip { out, batch: Vec::new(), crc: Crc::new() })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.out.write_all(&[&LAST_BLOCK[..], &self.crc.sum().to_le_bytes(), &self.crc.amount().to_le_bytes()].concat())
    }
}

impl<W: Write> Write for ParallelGzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.batch.len() + bytes.len() > BATCH_BYTES {
            self.flush()?;
        }
        self.batch.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        let compressed: Vec<_> = self.batch.par_chunks(CHUNK_BYTES).map(deflate).collect::<io::Result<_>>()?;
        self.crc.update(&self.batch);
        self.batch.clear();
        compressed.iter().try_for_each(|blocks| self.out.write_all(blocks))
    }
}

/// Flushing ends the blocks at a whole byte and marks none as the last, so that those of other chunks can follow.
fn deflate(chunk: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(chunk)?;
    encoder.flush_finish()
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn the_chunks_make_one_member() {
        for words in [0, 1, 600_000u64] {
            // The second half does not compress.
            let word = |at: u64| if at < words / 2 { at } else { xxhash_rust::xxh3::xxh3_64(&at.to_le_bytes()) };
            let plain: Vec<_> = (0..words).flat_map(|at| word(at).to_le_bytes()).collect();
            let (mut packed, mut unpacked) = (Vec::new(), Vec::new());
            let mut gzip = ParallelGzip::begin(&mut packed).unwrap();
            plain.chunks(100_000).for_each(|part| gzip.write_all(part).unwrap());
            gzip.finish().unwrap();
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == plain, "{words}");
        }
    }
}
