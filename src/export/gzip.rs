//! Writes one gzip member, whose pieces are compressed on all cores.

use std::cell::RefCell;
use std::io::{self, Write};

use flate2::{Compress, Compression, Crc, FlushCompress};
use rayon::prelude::*;

use crate::output::pipe::Pipe;

/// Deflate, with no name and no time, from Unix.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
/// An empty block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

pub fn write(mut out: impl Write + Send, produce: impl FnOnce(&mut Pipe) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut whole = Crc::new();
    out.write_all(&HEADER)?;
    let consume = |pieces: &[Vec<u8>]| {
        let packed: io::Result<Vec<_>> = pieces.par_iter().map(|piece| pack(piece)).collect();
        packed?.into_iter().try_for_each(|(blocks, crc)| {
            whole.combine(&crc);
            out.write_all(&blocks)
        })
    };
    Pipe::run_into(consume, produce)?;
    Ok(out.write_all(&[&LAST_BLOCK[..], &whole.sum().to_le_bytes(), &whole.amount().to_le_bytes()].concat())?)
}

/// Blocks that end at a whole byte, so that others can follow.
fn pack(piece: &[u8]) -> io::Result<(Vec<u8>, Crc)> {
    thread_local!(static DEFLATE: RefCell<Compress> = Compress::new(Compression::fast(), false).into());
    // No byte takes more than nine bits.
    let (mut blocks, mut crc) = (Vec::with_capacity(piece.len() + piece.len() / 4 + 64), Crc::new());
    crc.update(piece);
    DEFLATE.with_borrow_mut(|deflate| {
        deflate.reset();
        deflate.compress_vec(piece, &mut blocks, FlushCompress::Sync)
    })?;
    assert!(blocks.len() < blocks.capacity(), "the room was too small");
    Ok((blocks, crc))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn the_pieces_make_one_member() {
        for words in [0, 1, 400_000u64] {
            let (mut packed, mut unpacked, mut plain) = (Vec::new(), Vec::new(), Vec::new());
            write(&mut packed, |pipe| {
                (0..words).try_for_each(|word| {
                    // The second half does not compress at all.
                    let bytes = if word < words / 2 {
                        word
                    } else {
                        xxhash_rust::xxh3::xxh3_64(&word.to_le_bytes()) | 0xc0c0_c0c0_c0c0_c0c0
                    };
                    plain.extend(bytes.to_le_bytes());
                    pipe.buffer.extend(bytes.to_le_bytes());
                    Ok(pipe.pass_on()?)
                })
            })
            .unwrap();
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == plain, "{words}");
        }
    }
}
