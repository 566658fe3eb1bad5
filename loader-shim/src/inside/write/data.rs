//! Stores the contents of memory. Each thread copies into a stream of its own, and equal pieces are stored once.

use cltrace_schema::format::data::Piece;
use rustc_hash::FxHashMap;

use super::thread::with_writer;
use crate::inside::sys::lock::Lock;
use crate::inside::sys::per_process::PerProcess;

const SHARDS: usize = 32;
/// Past this many pieces a shard forgets which it has, and may store one again.
const MAX_REMEMBERED: usize = 7 << 10;

/// By the hash of the bytes. Threads seldom want the same shard, and hold it only for a look-up.
static STORED: PerProcess<[Lock<FxHashMap<u128, Piece>>; SHARDS]> = PerProcess::new();

/// `None` once the recording has stopped.
pub fn store_piece(bytes: &[u8]) -> Option<Piece> {
    let hash = xxhash_rust::xxh3::xxh3_128(bytes);
    let shard = &STORED.get()[hash as usize % SHARDS];
    if let Some(known) = shard.lock().and_then(|stored| stored.get(&hash).copied()) {
        return Some(known);
    }
    let piece = with_writer(|writer| writer.data(bytes))?;
    if let Some(mut stored) = shard.lock() {
        if stored.len() >= MAX_REMEMBERED {
            stored.clear();
        }
        stored.insert(hash, piece);
    }
    Some(piece)
}
