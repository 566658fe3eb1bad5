//! The program's memory that a transfer uses, and how its contents get into the trace.

use std::borrow::Cow;

use cltrace_schema::format::calls::Cell;
use cltrace_schema::format::data::{PIECE_SIZE, Piece, Rows};
use zerocopy::IntoBytes;

use crate::inside::api::Plan;
use crate::inside::sys::memory::{kernel_copies, read_bytes};
use crate::inside::write::data::store_piece;
use crate::inside::write::notes;

#[derive(Clone, Copy)]
pub struct HostRegion {
    /// That of the first byte.
    pub address: u64,
    pub rows: Rows,
}

/// A region's contents, which are in the trace and which no note refers to yet.
pub struct Stored {
    address: u64,
    pieces: Vec<Piece>,
}

impl HostRegion {
    pub fn contiguous(address: u64, size: u64) -> HostRegion {
        HostRegion { address, rows: Rows::contiguous(size) }
    }

    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.rows.span())
    }

    /// # Safety
    /// The region is readable.
    pub unsafe fn store(&self) -> Option<Stored> {
        // SAFETY: the caller's promise.
        self.store_with(|address, len| Some(unsafe { std::slice::from_raw_parts(address as *const u8, len) }.into()))
    }

    /// For memory that the program may have freed. `None` if it is gone.
    ///
    /// # Safety
    /// The driver has accepted the region. That is relied on only where a sandbox forbids a checked copy.
    pub unsafe fn store_if_readable(&self) -> Option<Stored> {
        let stored = self.store_with(|address, len| read_bytes(address, len).map(Cow::Owned));
        // SAFETY: the caller's promise.
        if stored.is_some() || kernel_copies() { stored } else { unsafe { self.store() } }
    }

    fn store_with<'a>(&self, read: impl Fn(u64, usize) -> Option<Cow<'a, [u8]>>) -> Option<Stored> {
        let (mut pieces, mut gathered) = (Vec::new(), Vec::new());
        let mut left = self.rows.size();
        for mut run in self.rows.runs() {
            while !run.is_empty() {
                let len = (run.end - run.start).min((PIECE_SIZE - gathered.len()) as u64);
                let bytes = read(self.address.checked_add(run.start)?, len as usize)?;
                (run.start, left) = (run.start + len, left - len);
                if gathered.len() + bytes.len() < PIECE_SIZE && left > 0 {
                    gathered.extend_from_slice(&bytes);
                } else if gathered.is_empty() {
                    pieces.push(store_piece(&bytes)?);
                } else {
                    gathered.extend_from_slice(&bytes);
                    pieces.push(store_piece(&gathered)?);
                    gathered.clear();
                }
            }
        }
        Some(Stored { address: self.address, pieces })
    }
}

impl Stored {
    /// `note` is `data_sent` or `data_received`.
    pub fn write_note(&self, note: &'static Plan) {
        let bytes = self.pieces.as_bytes();
        notes::write(note, &[self.address, (bytes.len() / size_of::<u32>()) as u64, 1], &[Cell::Bytes(bytes)], 0);
    }
}
