//! The data that `--replayable` stores: where it lies in the trace, and how it lay in the program's memory.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::cl::{
    CL_MEM_OBJECT_IMAGE1D_ARRAY, CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE2D_ARRAY, CL_MEM_OBJECT_IMAGE3D,
};

/// Data is cut into pieces of this size, and equal pieces are stored once.
pub const PIECE_SIZE: usize = 256 << 10;

/// Some bytes of a block of data, which belongs to the process of the note that lists the piece.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Piece {
    pub stream: u32,
    pub sequence: u32,
    pub offset: u32,
    pub len: u32,
}

/// The bytes of a transfer, as rows that may have gaps between them. The gaps are never stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rows {
    /// The bytes in a row, the rows in a slice, and the slices.
    pub extent: [u64; 3],
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

impl Rows {
    pub fn contiguous(size: u64) -> Rows {
        Rows::new([size, 1, 1], 0, 0)
    }

    /// As in OpenCL, a pitch of 0 means that there is no gap.
    pub fn new(extent: [u64; 3], row_pitch: u64, slice_pitch: u64) -> Rows {
        let row_pitch = if row_pitch == 0 { extent[0] } else { row_pitch };
        let slice_pitch = if slice_pitch == 0 { row_pitch.saturating_mul(extent[1]) } else { slice_pitch };
        Rows { extent, row_pitch, slice_pitch }
    }

    /// A region of an image of this `cl_mem_object_type`, whose pixels have `pixel` bytes.
    pub fn of_image(kind: u32, pixel: u64, [width, height, depth]: [u64; 3], row_pitch: u64, slice_pitch: u64) -> Rows {
        let row = width.saturating_mul(pixel);
        match kind {
            CL_MEM_OBJECT_IMAGE1D_ARRAY => Rows::new([row, 1, height], row_pitch, slice_pitch),
            CL_MEM_OBJECT_IMAGE2D_ARRAY | CL_MEM_OBJECT_IMAGE3D => {
                Rows::new([row, height, depth], row_pitch, slice_pitch)
            }
            CL_MEM_OBJECT_IMAGE2D => Rows::new([row, height, 1], row_pitch, 0),
            _ => Rows::contiguous(row),
        }
    }

    /// The bytes without the gaps.
    pub fn size(&self) -> u64 {
        self.extent.into_iter().fold(1, u64::saturating_mul)
    }

    /// Where a byte of a row of a slice lies.
    pub fn offset_of(&self, [byte, row, slice]: [u64; 3]) -> u64 {
        byte.saturating_add(row.saturating_mul(self.row_pitch)).saturating_add(slice.saturating_mul(self.slice_pitch))
    }

    /// The distance from the first byte to the end of the last.
    pub fn span(&self) -> u64 {
        match self.extent {
            [bytes @ (1..), rows @ (1..), slices @ (1..)] => self.offset_of([bytes, rows - 1, slices - 1]),
            _ => 0,
        }
    }

    /// The offsets of each row's bytes, or of all of them where there is no gap.
    pub fn runs(self) -> impl Iterator<Item = Range<u64>> {
        let [bytes, rows, slices] = if self.span() == self.size() { [self.size(), 1, 1] } else { self.extent };
        let starts = (0..slices).flat_map(move |slice| (0..rows).map(move |row| self.offset_of([0, row, slice])));
        starts.map(move |start| start..start.saturating_add(bytes))
    }
}

/// The pattern with which to clear new memory of this size. Drivers fill faster with a wide one.
pub fn zero_pattern(size: u64) -> &'static [u8] {
    &[0; 16][..1 << size.trailing_zeros().min(4)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_left_out() {
        let rows = Rows::new([2, 2, 2], 4, 10);
        assert_eq!((rows.size(), rows.span()), (8, 16));
        assert_eq!(Vec::from_iter(rows.runs()), [0..2, 4..6, 10..12, 14..16]);
        assert_eq!(Rows::new([2, 2, 2], 0, 0).runs().count(), 1);
    }

    #[test]
    fn the_images_of_a_one_dimensional_array_are_slices() {
        let rows = Rows::of_image(CL_MEM_OBJECT_IMAGE1D_ARRAY, 4, [2, 2, 1], 0, 32);
        assert_eq!(Vec::from_iter(rows.runs()), [0..8, 32..40]);
    }
}
