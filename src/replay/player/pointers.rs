//! Data can hold pointers into shared virtual memory, which lies at other addresses in a replay.

use std::collections::BTreeMap;

use crate::replay::op::Name;

/// For each allocation's start: its size, and the start that it has on the other side.
type Moves = BTreeMap<u64, (u64, u64)>;

#[derive(Default)]
pub struct Relocations {
    /// By process.
    from_recorded: BTreeMap<usize, Moves>,
    to_recorded: Moves,
    starts: BTreeMap<Name, (u64, u64)>,
}

impl Relocations {
    pub fn add(&mut self, name: Name, size: u64, recorded: u64, own: u64) {
        self.from_recorded.entry(name.process).or_default().insert(recorded, (size, own));
        self.to_recorded.insert(own, (size, recorded));
        self.starts.insert(name, (recorded, own));
    }

    pub fn remove(&mut self, name: Name) {
        if let Some((recorded, own)) = self.starts.remove(&name) {
            self.from_recorded.entry(name.process).or_default().remove(&recorded);
            self.to_recorded.remove(&own);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// For data that goes to the driver.
    pub fn apply(&self, process: usize, bytes: &mut [u8]) {
        self.from_recorded.get(&process).into_iter().for_each(|moves| relocate(moves, bytes));
    }

    /// For data that comes from it.
    pub fn undo(&self, bytes: &mut [u8]) {
        relocate(&self.to_recorded, bytes);
    }
}

/// Moves each aligned word that points into an allocation, or just past it. Other data has such a value by a chance
/// of about one in 2^40.
fn relocate(moves: &Moves, bytes: &mut [u8]) {
    let Some(((&lowest, _), (&last, &(size, _)))) = moves.first_key_value().zip(moves.last_key_value()) else { return };
    for word in bytes.as_chunks_mut::<8>().0 {
        let address = u64::from_ne_bytes(*word);
        if (lowest..=last.saturating_add(size)).contains(&address)
            && let Some((start, (size, moved))) = moves.range(..=address).next_back()
            && address - start <= *size
        {
            *word = moved.wrapping_add(address - start).to_ne_bytes();
        }
    }
}
