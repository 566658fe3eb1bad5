//! A program's code and options, without what differs between two checkouts or two runs.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use crate::model::program::{Code, Program};
use crate::model::source::SourceFile;

pub fn hash_of(text: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes())
}

/// Build options with a mark in place of each absolute path.
pub fn portable_options(options: &str) -> String {
    let words = shlex::split(options).unwrap_or_else(|| options.split_whitespace().map(str::to_owned).collect());
    let portable = |word: String| {
        let Some((before, path)) = word.split_once('/') else { return word };
        let is_start = ["", "-I"].contains(&before) || before.trim_end_matches(['"', '\'', '\\']).ends_with('=');
        // A macro may also stand for a division, as in `-D OP=/` or `-D HALF=/2`.
        let is_path = path.starts_with(|first: char| first.is_alphabetic() || "._".contains(first));
        if is_start && is_path { format!("{before}<path>") } else { word }
    };
    words.into_iter().map(portable).collect::<Vec<_>>().join(" ")
}

/// The lines that count, each with its number. pyopencl appends a line with a random name, and a checkout may have
/// other line ends.
pub fn stable_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty() && !line.contains("pyopencl_defeat_cache"))
}

/// A hash of each file's stable lines, by the hash of its exact bytes.
#[derive(Default)]
pub struct CodeHashes(FxHashMap<u64, u64>);

impl CodeHashes {
    /// Of its source or IL, or of those that it was linked from. 0 where the trace does not hold the code.
    pub fn of(&mut self, program: &Program) -> u64 {
        match &program.code {
            Code::Source(source) => self.of_file(source),
            Code::Linked(parts) => parts.iter().fold(0, |all, part| all.rotate_left(7) ^ self.of(part)),
            _ => program.fingerprint().unwrap_or(0),
        }
    }

    /// Of the files that its latest build included, wherever they lay.
    pub fn of_includes(&mut self, program: &Program) -> u64 {
        let includes = program.build.iter().flat_map(|build| &build.includes);
        let found = includes.filter_map(|(name, file)| Some((name.rsplit('/').next(), self.of_file(file.as_ref()?))));
        let mut hasher = FxHasher::default();
        found.collect::<BTreeSet<_>>().iter().for_each(|file| file.hash(&mut hasher));
        hasher.finish()
    }

    fn of_file(&mut self, file: &SourceFile) -> u64 {
        let stable = || stable_lines(&file.text()).map(|(_, line)| line).collect::<Vec<_>>().join("\n");
        *self.0.entry(file.hash).or_insert_with(|| hash_of(&stable()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absolute_paths_in_options_do_not_count() {
        let options = r#"-I /home/a -I/b -I "/c d" -D ROOT=/e -DF=\"/g\" -I kernels/x -D HALF=1/2 -D BY=/3"#;
        assert_eq!(
            portable_options(options),
            r#"-I <path> -I<path> -I <path> -D ROOT=<path> -DF="<path> -I kernels/x -D HALF=1/2 -D BY=/3"#
        );
    }
}
