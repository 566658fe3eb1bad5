//! What each status means, and what can lead a function to return it.

use std::sync::LazyLock;

use cltrace_schema::settings::Patterns;

/// A section begins with a status's name and meaning. Each line below it gives functions and a cause.
const TEXT: &str = include_str!("catalogue.txt");

pub struct StatusEntry {
    pub status: &'static str,
    pub meaning: &'static str,
    /// The functions that each cause applies to, as patterns.
    pub causes: Vec<(&'static str, &'static str)>,
}

pub fn entry(status: &str) -> Option<&'static StatusEntry> {
    static ENTRIES: LazyLock<Vec<StatusEntry>> = LazyLock::new(|| {
        let section = |text: &'static str| {
            let mut lines = text.lines().map(|line| line.trim().split_once(": ").expect("a line has a colon"));
            let (status, meaning) = lines.next().expect("a section has a heading");
            StatusEntry { status, meaning, causes: lines.collect() }
        };
        TEXT.split("\n\n").map(section).collect()
    });
    ENTRIES.iter().find(|entry| entry.status == status)
}

impl StatusEntry {
    pub fn causes_in(&self, function: &str) -> Vec<&'static str> {
        self.causes
            .iter()
            .filter(|(functions, _)| Patterns::new(functions).matches(function))
            .map(|(_, cause)| *cause)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use cltrace_schema::{api, names};

    use super::*;

    #[test]
    fn every_core_status_has_causes_that_name_real_functions() {
        for status in (-72..0).chain([-1001, -9999]).filter_map(names::status_name) {
            let causes = &entry(status).unwrap_or_else(|| panic!("{status} is missing")).causes;
            assert!(!causes.is_empty(), "{status}");
            for pattern in causes.iter().flat_map(|(functions, _)| functions.split(',')) {
                assert!(api::rows().iter().any(|row| Patterns::new(pattern).matches(row.function.name)), "{pattern}");
            }
        }
    }
}
