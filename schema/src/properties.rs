//! The grammar of a property list: keys with one value each, ended by 0. A few keys take a list of
//! values with an end of its own.

/// What the next word of a property list is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Awaited {
    Key,
    Value,
    /// An element of a key's list, or this word that ends it.
    Item(u64),
    Nothing,
}

impl Awaited {
    pub fn after(self, word: u64) -> Awaited {
        const PARTITION_BY_COUNTS: u64 = 0x1087;
        const PARTITION_BY_COUNTS_EXT: u64 = 0x4051;
        const PARTITION_BY_NAMES_EXT: u64 = 0x4052;
        const MEM_DEVICE_HANDLE_LIST: u64 = 0x2051;
        const SEMAPHORE_DEVICE_HANDLE_LIST: u64 = 0x2053;
        const SEMAPHORE_EXPORT_HANDLE_TYPES: u64 = 0x203F;
        match (self, word) {
            (Awaited::Key, 0) | (Awaited::Nothing, _) => Awaited::Nothing,
            (Awaited::Key, PARTITION_BY_NAMES_EXT) => Awaited::Item(u64::MAX),
            (
                Awaited::Key,
                PARTITION_BY_COUNTS
                | PARTITION_BY_COUNTS_EXT
                | MEM_DEVICE_HANDLE_LIST
                | SEMAPHORE_DEVICE_HANDLE_LIST
                | SEMAPHORE_EXPORT_HANDLE_TYPES,
            ) => Awaited::Item(0),
            (Awaited::Key, _) => Awaited::Value,
            (Awaited::Item(end), _) if word != end => self,
            (Awaited::Value | Awaited::Item(_), _) => Awaited::Key,
        }
    }
}

/// Each key of `words` with its values.
pub fn entries(words: &[u64]) -> Vec<(u64, Vec<u64>)> {
    let mut entries: Vec<(u64, Vec<u64>)> = Vec::new();
    let mut awaited = Awaited::Key;
    for &word in words {
        match (awaited, entries.last_mut()) {
            (Awaited::Key, _) if word != 0 => entries.push((word, Vec::new())),
            (Awaited::Item(end), _) if word == end => {}
            (Awaited::Value | Awaited::Item(_), Some((_, values))) => values.push(word),
            _ => break,
        }
        awaited = awaited.after(word);
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_inside_the_list_does_not_end_it() {
        let words = [0x2051, 11, 12, 0, 0x2060, 0, 0, 99];
        assert_eq!(entries(&words), [(0x2051, vec![11, 12]), (0x2060, vec![0])]);
    }
}
