//! Compares what launches wrote, by the hashes that `--hash-buffers` has stored.

use std::collections::BTreeMap;

use cltrace_schema::format::bytes::word;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Ignored;
use super::behaviour::Behaviour;
use crate::read::symbols::Location;
use crate::read::{CallPath, Origin};
use crate::units::{Text, listed};
use crate::walk::Step;

/// What `--hash-buffers` found after one launch.
pub struct LaunchHashes {
    /// Counts its kernel's launches from 1, hashed or not.
    pub nth: u64,
    pub thread: usize,
    pub origin: Origin,
    /// For each argument, 0 where nothing was hashed.
    pub hashes: Vec<u64>,
}

/// Those of one kernel.
#[derive(Default)]
pub struct KernelHashes {
    pub launches: Vec<LaunchHashes>,
    /// The names of its parameters, if the run knows them.
    pub names: Vec<Text>,
    /// The source lines of its launches, by call path.
    pub locations: FxHashMap<CallPath, Location>,
}

impl KernelHashes {
    /// Takes in the note that follows a launch.
    pub fn add(&mut self, note: &Step, nth: u64, origin: Origin) {
        if self.names.is_empty() {
            let parameters = note.model.kernel_of(note).and_then(|kernel| kernel.entry.parameters());
            self.names = parameters.into_iter().flatten().map(|parameter| parameter.name.clone()).collect();
        }
        let hashes = note.bytes("hashes").unwrap_or_default().chunks_exact(8).map(word).collect();
        self.launches.push(LaunchHashes { nth, thread: note.thread.number, origin, hashes });
    }

    fn has_one_thread(&self) -> bool {
        self.launches.windows(2).all(|pair| pair[0].thread == pair[1].thread)
    }
}

/// Each launch is in one of these counts.
#[derive(Default, Serialize)]
pub struct Launches {
    pub equal: u64,
    pub different: u64,
    /// Only one of the runs has the launch.
    pub unpaired: u64,
    /// One run or both did not hash it.
    pub not_hashed: u64,
    /// Both runs waited for it, and have no hash of the same argument.
    pub without_outputs: u64,
}

/// The counts, and a sentence on the first launch of B whose results differ.
pub fn compare(a: &Behaviour, b: &Behaviour, ignored: &Ignored) -> (Launches, Option<Text>) {
    let (mut counts, mut first, nothing) = (Launches::default(), None, KernelHashes::default());
    let kernels: BTreeMap<_, _> = a.kernels.iter().chain(&b.kernels).collect();
    for name in kernels.into_keys() {
        let [old, new] = [a, b].map(|run| run.kernels.get(name));
        let [old_count, new_count] = [old, new].map(|kernel| kernel.map_or(0, |kernel| kernel.launches.amount));
        let [old, new] = [old, new].map(|kernel| kernel.map_or(&nothing, |kernel| &kernel.outputs));
        // A run that loads binaries may not know the names, so arguments are paired by index.
        let name_of = |index: usize| new.names.get(index).or(old.names.get(index));
        let most = old.names.len().max(new.names.len());
        let is_ignored: Vec<_> = (0..most).map(|index| name_of(index).is_some_and(|name| ignored.has(name))).collect();
        let counts_in = |index: usize| is_ignored.get(index) != Some(&true);
        let is_complete = old.launches.len() as u64 == old_count && new.launches.len() as u64 == new_count;

        let pairs = pair(old, new, is_complete, counts_in);
        counts.unpaired += old_count.abs_diff(new_count);
        counts.not_hashed += old_count.min(new_count).saturating_sub(pairs.len() as u64);
        for (before, after) in pairs {
            let hashes = before.hashes.iter().zip(&after.hashes).enumerate();
            let mut hashed =
                hashes.filter(|(index, (old, new))| counts_in(*index) && **old != 0 && **new != 0).peekable();
            if hashed.peek().is_none() {
                counts.without_outputs += 1;
                continue;
            }
            let unequal: Vec<_> = hashed.filter(|(_, (old, new))| old != new).map(|(index, _)| index).collect();
            if unequal.is_empty() {
                counts.equal += 1;
                continue;
            }
            counts.different += 1;
            if first.as_ref().is_none_or(|(time, _)| after.origin.time < *time) {
                let shown = |index| name_of(index).map_or_else(|| format!("argument {index}"), Text::to_string);
                let (nth, names) = (after.nth, listed(unequal.into_iter().map(shown)));
                let site = &new.locations[&after.origin.path()];
                let text = format!(
                    "launch {nth} of kernel \"{name}\" is the first whose results differ, in {names}; at {site}"
                );
                first = Some((after.origin.time, text));
            }
        }
    }
    (counts, first.map(|(_, text)| text.into()))
}

/// Pairs the launches of one kernel by their numbers. Where several threads launch it, scheduling decides the numbers, so
/// launches with equal results are paired first. The rest are paired only if no launch lacks its hashes.
fn pair<'a>(
    old: &'a KernelHashes,
    new: &'a KernelHashes,
    is_complete: bool,
    counts_in: impl Fn(usize) -> bool,
) -> Vec<(&'a LaunchHashes, &'a LaunchHashes)> {
    if old.has_one_thread() && new.has_one_thread() {
        let by_number: FxHashMap<_, _> = old.launches.iter().map(|output| (output.nth, output)).collect();
        return new.launches.iter().filter_map(|output| Some((*by_number.get(&output.nth)?, output))).collect();
    }
    let key = |output: &LaunchHashes| -> Vec<u64> {
        output.hashes.iter().enumerate().filter(|(index, _)| counts_in(*index)).map(|(_, hash)| *hash).collect()
    };
    let mut waiting: FxHashMap<_, Vec<_>> = FxHashMap::default();
    old.launches.iter().rev().for_each(|output| waiting.entry(key(output)).or_default().push(output));
    let (mut pairs, mut unequal) = (Vec::new(), Vec::new());
    for output in &new.launches {
        match waiting.get_mut(&key(output)).and_then(Vec::pop) {
            Some(partner) => pairs.push((partner, output)),
            None => unequal.push(output),
        }
    }
    let mut left: Vec<_> = waiting.into_values().flatten().filter(|_| is_complete).collect();
    left.sort_by_key(|output| output.nth);
    pairs.extend(left.into_iter().zip(unequal));
    pairs
}
