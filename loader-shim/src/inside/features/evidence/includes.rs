//! Stores the files that a program's source includes. Conditions are not evaluated, so some may be
//! files that the compiler skipped.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use cltrace_schema::format::evidence::Evidence;

use crate::inside::sys::isolated_thread::IsolatedThread;
use crate::inside::sys::signals::SignalsBlocked;
use crate::inside::write::thread::store_blob;

/// A reader that finds this many trusts none of them, since a closer match may be missing.
const MAX_FILES: usize = 256;
const MAX_BYTES: u64 = 32 << 20;

type Found = Option<(PathBuf, Vec<u8>)>;

pub fn find(source: Vec<u8>, options: &[u8]) -> Vec<Evidence> {
    let source = String::from_utf8_lossy(&source).into_owned();
    if !source.contains("include") {
        return Vec::new();
    }
    let options = String::from_utf8_lossy(options).into_owned();
    let files = IsolatedThread::run(&SignalsBlocked::new(), move || read_all(&source, &options));
    let store = |(path, bytes): (PathBuf, Vec<u8>)| Some((path.to_string_lossy().into_owned(), store_blob(&bytes)?));
    files.into_iter().map(|(name, found)| Evidence::Include { name, found: found.and_then(store) }).collect()
}

fn read_all(source: &str, options: &str) -> Vec<(String, Found)> {
    let words = shlex::split(options).unwrap_or_default();
    let folders: Vec<_> = values(&words, "-I").map(PathBuf::from).collect();
    let mut wanted: VecDeque<_> = names(source, &words).into_iter().map(|name| (name, None)).collect();
    let (mut files, mut budget) = (Vec::new(), MAX_BYTES);
    let (mut stored, mut missing, mut searched) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    while let Some((name, beside)) = wanted.pop_front().filter(|_| files.len() < MAX_FILES) {
        let paths = candidates(&name, beside, &folders);
        let mut is_missing = paths.is_empty();
        for path in paths.into_iter().filter(|path| stored.insert(path.clone())) {
            let fits = path.metadata().is_ok_and(|file| file.len() <= budget);
            let Some(bytes) = fits.then(|| std::fs::read(&path).ok()).flatten() else {
                is_missing = true;
                continue;
            };
            budget = budget.saturating_sub(bytes.len() as u64);
            // Files that include each other through `..` have ever longer paths.
            if searched.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                let inner = names(&String::from_utf8_lossy(&bytes), &words);
                wanted.extend(inner.into_iter().map(|name| (name, path.parent().map(Path::to_owned))));
            }
            files.push((name.clone(), Some((path, bytes))));
        }
        if is_missing && missing.insert(name.clone()) {
            files.push((name, None));
        }
    }
    files.truncate(MAX_FILES);
    files
}

/// The files that a driver may take for a name: the first among the `-I` folders, the one in the working folder, and
/// the one beside the file that includes it. A reader must know them all to be sure which was compiled.
fn candidates(name: &str, beside: Option<PathBuf>, folders: &[PathBuf]) -> Vec<PathBuf> {
    let in_folders = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
    let near = [Some(name.into()), beside.map(|folder| folder.join(name))];
    in_folders.into_iter().chain(near.into_iter().flatten().filter(|path: &PathBuf| path.is_file())).collect()
}

/// What follows each `flag`, in the same word or the next.
fn values<'a>(words: &'a [String], flag: &'a str) -> impl Iterator<Item = &'a str> {
    words.iter().enumerate().filter_map(move |(index, word)| match word.strip_prefix(flag)? {
        "" => words.get(index + 1).map(String::as_str),
        joined => Some(joined),
    })
}

/// What follows `name` in each directive of that kind.
fn directives<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    lines.filter_map(move |line| Some(line.trim_start().strip_prefix('#')?.trim_start().strip_prefix(name)?.trim()))
}

/// The names in a text's `#include` lines.
fn names(text: &str, options: &[String]) -> Vec<String> {
    let option = |name: &str| values(options, "-D").find_map(|define| define.strip_prefix(name)?.strip_prefix('='));
    let quoted = |operand: &str| Some(operand.strip_prefix(['"', '<'])?.split(['"', '>']).next()?.to_owned());
    let defined: OnceCell<BTreeMap<_, _>> = OnceCell::new();
    let name = |operand: &str| {
        if let Some(name) = quoted(operand) {
            return Some(name);
        }
        // hashcat writes `#include M2S(INCLUDE_PATH/file.h)`, and defines the folder in the options.
        if let Some((_, call)) = operand.split_once('(') {
            let path = call.split_once(')')?.0.trim();
            let (first, rest) = path.split_once('/').unwrap_or((path, ""));
            let in_folder = |folder| format!("{folder}/{rest}").trim_end_matches('/').to_owned();
            return Some(option(first).map_or(path.to_owned(), in_folder));
        }
        let name = operand.split_whitespace().next()?;
        let all = || directives(text, "define").filter_map(|line| line.split_once(char::is_whitespace)).collect();
        quoted(option(name).or_else(|| defined.get_or_init(all).get(name).copied())?.trim_start())
    };
    directives(text, "include").filter_map(name).collect()
}
