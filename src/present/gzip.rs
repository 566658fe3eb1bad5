//! Writes one gzip member, whose pieces are compressed on all cores.

use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use rayon::prelude::*;

use super::pipe::Pipe;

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
    let (mut encoder, mut crc) = (DeflateEncoder::new(Vec::new(), Compression::fast()), Crc::new());
    crc.update(piece);
    encoder.write_all(piece)?;
    Ok((encoder.flush_finish()?, crc))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn the_pieces_make_one_member() {
        for lines in [0, 1, 400_000] {
            let (mut packed, mut unpacked, mut plain) = (Vec::new(), Vec::new(), Vec::new());
            write(&mut packed, |pipe| {
                (0..lines).try_for_each(|line: u64| {
                    writeln!(plain, "{}", line * line)?;
                    writeln!(pipe.buffer, "{}", line * line)?;
                    Ok(pipe.pass_on()?)
                })
            })
            .unwrap();
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == plain, "{lines}");
        }
    }
}
