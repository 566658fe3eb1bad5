//! Says what `diff` could not compare in two runs, and why.

use std::collections::BTreeSet;

use super::Ignored;
use super::behaviour::Behaviour;
use super::results::Launches;
use crate::units::{counted, listed};

/// The functions whose work the trace does not hold, each with what that is.
const OPAQUE: [(&str, &str); 4] = [
    ("clUpdateMutableCommandsKHR", "the updates to command buffers: the trace does not hold them"),
    ("clEnqueueCommandBufferKHR", "the results of launches in command buffers: they are never hashed"),
    ("clEnqueueRecordingQCOM", "which recording is enqueued, and its updates: the trace does not hold them"),
    ("clEnqueueNativeKernel", "the code and the results of native kernels: they lie on the host"),
];

/// `is_concurrent` says that a process has several threads or event callbacks.
pub fn list(
    a: &Behaviour,
    b: &Behaviour,
    launches: &Launches,
    ignored: &Ignored,
    is_concurrent: bool,
    unproven_threads: usize,
) -> Vec<String> {
    let mut all = results(a, b, launches);
    let mut add = |holds: bool, text: &str| all.extend(holds.then(|| text.to_owned()));
    let (old, new) = (&a.sequences, &b.sequences);
    if let Some(runs) = which(a, b, |run| !run.sequences.loaded_binaries.is_empty()) {
        let is_unlike =
            ![old, new].iter().any(|own| own.loaded_binaries.is_empty()) && old.loaded_binaries != new.loaded_binaries;
        let sizes = if is_unlike { ", whose sizes differ" } else { "" };
        add(true, &format!("the code of the programs that {runs} loaded as binaries{sizes}"));
    }
    add(old.caches_differ, "queries, and how programs were made: they depend on the state of the kernel cache");
    add(
        old.addresses != new.addresses,
        "numbers that differ but look like addresses, in arguments that may hold pointers",
    );
    add(a.options_with_paths != b.options_with_paths, "absolute paths in build options, which may differ");
    add(a.polls + b.polls > 0, &format!("polling: {} in A, and {} in B", counted(a.polls, "call"), b.polls));
    add(
        unproven_threads > 0,
        &format!(
            "the order of calls in {}, and which of several like objects each is given: it differs, as it may where threads share out work",
            counted(unproven_threads, "thread")
        ),
    );
    if a.releases_in_callbacks || b.releases_in_callbacks {
        add(true, "releases, and the order of queries and retains: event callbacks release objects, so timing decides");
    } else {
        add(is_concurrent, "the order of queries, retains and releases: there are several threads or event callbacks");
    }
    add(
        a.left_to_callbacks + b.left_to_callbacks > 0,
        &format!(
            "objects that event callbacks had not yet released at exit: {} in A, and {} in B",
            a.left_to_callbacks, b.left_to_callbacks
        ),
    );
    for (function, text) in OPAQUE {
        add(a.calls.contains_key(function) || b.calls.contains_key(function), text);
    }
    let names: BTreeSet<_> = ignored.matched().into_iter().chain(&a.ignored | &b.ignored).collect();
    add(!names.is_empty(), &format!("what --ignore matches: {}", listed(names)));
    all
}

/// The runs of which something holds.
fn which(a: &Behaviour, b: &Behaviour, holds: impl Fn(&Behaviour) -> bool) -> Option<&'static str> {
    [None, Some("A"), Some("B"), Some("A and B")][usize::from(holds(a)) + 2 * usize::from(holds(b))]
}

fn results(a: &Behaviour, b: &Behaviour, launches: &Launches) -> Vec<String> {
    let not_hashed = match which(a, b, |run| !run.has_hashes) {
        Some(runs) => format!("record {runs} with --hash-buffers"),
        None => "the tracer could not wait for them, as inside a callback or while a user event is unset".to_owned(),
    };
    let reasons = [
        (launches.not_hashed, &*not_hashed),
        (launches.unpaired, "only one run has them"),
        (launches.without_outputs, "they have no writable argument that could be hashed"),
    ];
    let lacking = reasons.into_iter().filter(|(count, _)| *count > 0);
    lacking.map(|(count, why)| format!("the results of {}: {why}", counted(count, "launch"))).collect()
}
