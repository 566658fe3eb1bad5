//! Stores the files that a program's source includes. Conditions are not evaluated, so some may be
//! files that the compiler skipped.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use cltrace_schema::format::evidence::Evidence;

use crate::inside::sys::errand::Errand;
use crate::inside::sys::guard::Quiet;

const MAX_FILES: usize = 256;
const MAX_BYTES: u64 = 32 << 20;

type Found = Option<(PathBuf, Vec<u8>)>;

pub fn find(source: Vec<u8>, options: &[u8]) -> Vec<Evidence> {
    let source = String::from_utf8_lossy(&source).into_owned();
    if !source.contains("include") {
        return Vec::new();
    }
    let options = String::from_utf8_lossy(options).into_owned();
    let files = Errand::run(&Quiet::new(), move || read_all(&source, &options));
    let store = |(path, bytes): (PathBuf, Vec<u8>)| Some((path.to_string_lossy().into_owned(), super::blob(&bytes)?));
    files.into_iter().map(|(name, found)| Evidence::Include { name, found: found.and_then(store) }).collect()
}

fn read_all(source: &str, options: &str) -> Vec<(String, Found)> {
    let words = shlex::split(options).unwrap_or_default();
    let folders: Vec<_> = values(&words, "-I").map(PathBuf::from).collect();
    let mut wanted: VecDeque<_> = names(source, &words).into_iter().map(|name| (name, PathBuf::new())).collect();
    let (mut files, mut seen, mut budget) = (Vec::new(), BTreeSet::new(), MAX_BYTES);
    while let Some((name, beside)) = wanted.pop_front().filter(|_| files.len() < MAX_FILES) {
        let fits = |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= budget);
        let path = [&beside].into_iter().chain(&folders).map(|folder| folder.join(&name)).find(fits);
        if seen.insert(path.clone().unwrap_or_else(|| name.as_str().into())) {
            let found = path.and_then(|path| std::fs::read(&path).ok().map(|bytes| (path, bytes)));
            if let Some((path, bytes)) = &found {
                budget = budget.saturating_sub(bytes.len() as u64);
                let beside = path.parent().unwrap_or(Path::new(""));
                wanted.extend(
                    names(&String::from_utf8_lossy(bytes), &words).into_iter().map(|name| (name, beside.to_owned())),
                );
            }
            files.push((name, found));
        }
    }
    files
}

/// What follows each `flag`, in the same word or the next.
fn values<'a>(words: &'a [String], flag: &'a str) -> impl Iterator<Item = &'a str> {
    words.iter().enumerate().filter_map(move |(index, word)| match word.strip_prefix(flag)? {
        "" => words.get(index + 1).map(String::as_str),
        joined => Some(joined),
    })
}

/// The names in a text's `#include` lines.
fn names(text: &str, options: &[String]) -> Vec<String> {
    let name = |line: &str| {
        let operand = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?.trim_start();
        if let Some(quoted) = operand.strip_prefix(['"', '<']) {
            return Some(quoted.split(['"', '>']).next()?.to_owned());
        }
        // hashcat writes `#include M2S(INCLUDE_PATH/file.h)`, and defines the folder in the options.
        let path = operand.split_once('(')?.1.split_once(')')?.0.trim();
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        let defined = values(options, "-D").find_map(|define| define.strip_prefix(first)?.strip_prefix('='));
        Some(defined.map_or(path.to_owned(), |folder| format!("{folder}/{rest}").trim_end_matches('/').to_owned()))
    };
    text.lines().filter_map(name).collect()
}
