//! Decides whether two runs made the same calls, given that scheduling can decide which thread makes a call.
//!
//! Every call counts, with its values. Its position in its thread, and which of several similar objects it is given,
//! count too, unless the thread shares a work queue with others or collects their results.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::align::{DiffLine, align, surplus};
use super::sequence::{CallClass, CallShape, Sequence, Sequences, VALUES};
use super::signature::mix;
use crate::units::Nanos;

const MAX_THREADS_SHOWN: usize = 3;

pub struct ThreadComparison {
    pub are_alike: bool,
    /// For each pair of threads that differ.
    pub differences: Vec<Vec<DiffLine>>,
    /// How many threads have another order of calls, or other objects, which may be due to scheduling.
    pub unproven_threads: usize,
}

/// Threads that have one of these in common may take their jobs from one list.
#[derive(PartialEq, Eq, Hash)]
enum WorkKind {
    Shape(CallShape),
    Site(usize),
}

#[derive(Clone, Copy)]
struct ThreadSummary<'a> {
    sequence: &'a Sequence,
    /// Hashes of its calls in order: of all that is known of them, of their values, and of their shapes.
    exact: u64,
    values: u64,
    shapes: u64,
    /// The same in any order.
    value_set: u64,
    shape_set: u64,
    /// It does the same kind of work as another thread.
    is_pooled: bool,
    /// It may handle the results of others in the order in which they finish.
    is_collector: bool,
    /// Other threads make the same calls, and all keep one order of shapes, or of values.
    agrees_on_shapes: bool,
    agrees_on_values: bool,
}

impl<'a> ThreadSummary<'a> {
    fn new(sequence: &'a Sequence) -> ThreadSummary<'a> {
        let [mut exact, mut values, mut shapes, mut value_set, mut shape_set] = [0u64; 5];
        for (shape, hash) in sequence.shapes.iter().zip(&sequence.hashes) {
            let (shape, value) = (mix((*shape).into()), mix(hash & VALUES));
            (exact, values, shapes) = (mix(exact) ^ hash, mix(values) ^ value, mix(shapes) ^ shape);
            (value_set, shape_set) = (value_set.wrapping_add(value), shape_set.wrapping_add(shape));
        }
        ThreadSummary {
            sequence,
            exact,
            values,
            shapes,
            value_set,
            shape_set,
            is_pooled: false,
            is_collector: sequence.suppliers.len() > 1,
            agrees_on_shapes: false,
            agrees_on_values: false,
        }
    }

    fn span(&self) -> (Nanos, Nanos) {
        let starts = &self.sequence.starts;
        (starts.first().copied().unwrap_or_default(), starts.last().copied().unwrap_or_default())
    }

    /// Its kernels and the call sites that launch them or, if it launches none, its functions.
    fn kinds_of_work(&self) -> impl Iterator<Item = WorkKind> + use<'a> {
        let sites = &self.sequence.launch_sites;
        let shapes =
            self.sequence.shapes.iter().filter(|shape| sites.is_empty() || CallClass::of(**shape) == CallClass::Launch);
        let mut distinct = FxHashSet::default();
        shapes.for_each(|shape| _ = distinct.insert(*shape));
        distinct.into_iter().map(WorkKind::Shape).chain(sites.iter().copied().map(WorkKind::Site))
    }

    /// Nothing but its own code decides the order of its calls.
    fn is_independent(&self) -> bool {
        !self.is_pooled && !self.is_collector && !self.sequence.may_run_callbacks
    }
}

/// A number for each process. Processes that overlap in time get the same one.
fn stages(threads: &[ThreadSummary]) -> FxHashMap<usize, usize> {
    let mut spans = BTreeMap::new();
    for thread in threads {
        let (first, last) = spans.entry(thread.sequence.process).or_insert(thread.span());
        (*first, *last) = (thread.span().0.min(*first), thread.span().1.max(*last));
    }
    let in_order: BTreeSet<_> = spans.into_iter().map(|(process, span)| (span, process)).collect();
    let (mut stage, mut busy_until) = (0, Nanos(0));
    let number = |((first, last), process)| {
        stage += usize::from(first > busy_until);
        busy_until = busy_until.max(last);
        (process, stage)
    };
    in_order.into_iter().map(number).collect()
}

fn classify(sequences: &[Sequence]) -> Vec<ThreadSummary<'_>> {
    let mut threads: Vec<_> = sequences.iter().filter(|own| !own.shapes.is_empty()).map(ThreadSummary::new).collect();
    if threads.len() < 2 {
        return threads;
    }
    let (stages, mut first_with_work) = (stages(&threads), FxHashMap::default());
    for index in 0..threads.len() {
        for kind in threads[index].kinds_of_work() {
            let first = *first_with_work.entry((stages[&threads[index].sequence.process], kind)).or_insert(index);
            if first != index {
                (threads[first].is_pooled, threads[index].is_pooled) = (true, true);
            }
        }
    }
    let pools = threads.iter().filter(|thread| thread.is_pooled && !thread.sequence.may_run_callbacks);
    let busy = pools.map(ThreadSummary::span).reduce(|all, span| (all.0.min(span.0), all.1.max(span.1)));
    let mut peers: FxHashMap<u64, (usize, FxHashSet<u64>, FxHashSet<u64>)> = FxHashMap::default();
    for thread in &threads {
        let (count, shapes, values) = peers.entry(thread.shape_set).or_default();
        *count += 1;
        shapes.insert(thread.shapes);
        values.insert(thread.values);
    }
    for thread in &mut threads {
        let (count, shapes, values) = &peers[&thread.shape_set];
        thread.agrees_on_shapes = *count > 1 && shapes.len() == 1;
        thread.agrees_on_values = *count > 1 && values.len() == 1;
        thread.is_collector |= !thread.is_pooled
            && busy
                .is_some_and(|(first, last)| thread.sequence.starts.iter().any(|start| (first..last).contains(start)));
    }
    threads
}

/// The threads of both runs that have no partner yet.
struct Unpaired<'a> {
    a: Vec<ThreadSummary<'a>>,
    b: Vec<ThreadSummary<'a>>,
}

impl<'a> Unpaired<'a> {
    /// Takes out pairs with equal keys.
    fn pair(&mut self, key: impl Fn(&ThreadSummary) -> Option<u64>) -> Vec<(ThreadSummary<'a>, ThreadSummary<'a>)> {
        let mut waiting: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, thread) in self.b.iter().enumerate().rev() {
            waiting.entry(key(thread)).or_default().push(index);
        }
        waiting.remove(&None);
        let (mut pairs, mut is_taken) = (Vec::new(), vec![false; self.b.len()]);
        self.a.retain(|thread| {
            let Some(index) = waiting.get_mut(&key(thread)).and_then(Vec::pop) else { return true };
            is_taken[index] = true;
            pairs.push((*thread, self.b[index]));
            false
        });
        let mut is_taken = is_taken.into_iter();
        self.b.retain(|_| is_taken.next() == Some(false));
        pairs
    }

    /// For runs with the same calls: the pairs whose order or objects differ, where scheduling cannot be the cause.
    fn reordered(&mut self) -> Vec<(ThreadSummary<'a>, ThreadSummary<'a>)> {
        let mut proven = self.pair(|thread| thread.is_independent().then_some(thread.value_set));
        // These differ only in objects from other threads, as two workers do that have swapped their queues.
        self.pair(|thread| Some(thread.values ^ thread.sequence.own_objects));
        proven.extend(self.pair(|thread| (!thread.is_collector).then_some(thread.values)));
        let rest = self.pair(|thread| Some(thread.value_set));
        if self.a.is_empty() && self.b.is_empty() {
            proven.extend(rest.into_iter().filter(|(a, b)| {
                a.agrees_on_shapes && b.agrees_on_shapes && a.shapes != b.shapes
                    || a.agrees_on_values && b.agrees_on_values && a.values != b.values
            }));
        }
        proven
    }
}

/// `unordered` holds the calls that were taken out of each run's threads, since scheduling decides their order.
pub fn compare(a: &Sequences, b: &Sequences, unordered: [&[Sequence]; 2]) -> ThreadComparison {
    let mut unpaired = Unpaired { a: classify(&a.threads), b: classify(&b.threads) };
    unpaired.pair(|thread| Some(thread.exact));
    let sum = |threads: &[ThreadSummary], others: &[Sequence]| {
        let others = others.iter().flat_map(|other| &other.hashes).map(|hash| mix(hash & VALUES));
        threads.iter().map(|thread| thread.value_set).chain(others).fold(0, u64::wrapping_add)
    };
    // After one more object, all later ones of its class would seem to differ.
    let mask = if a.objects_hash == b.objects_hash { u64::MAX } else { VALUES };
    let show = |pairs: &[(ThreadSummary, ThreadSummary)]| -> Vec<_> {
        pairs.iter().take(MAX_THREADS_SHOWN).map(|(a, b)| align(a.sequence, b.sequence, mask)).collect()
    };
    if sum(&unpaired.a, unordered[0]) == sum(&unpaired.b, unordered[1]) {
        let (unequal, proven) = (unpaired.a.len().max(unpaired.b.len()), unpaired.reordered());
        let unproven_threads = unequal - proven.len();
        return ThreadComparison { are_alike: proven.is_empty(), differences: show(&proven), unproven_threads };
    }

    let first_shape = |thread: &ThreadSummary| thread.sequence.shapes.first().map(|shape| u64::from(*shape));
    let mut pairs = unpaired.pair(|thread| first_shape(thread).filter(|_| thread.is_independent()));
    pairs.extend(unpaired.pair(|thread| thread.is_independent().then_some(0)));
    let mut differences = show(&pairs);
    for (a, b) in pairs.into_iter().skip(MAX_THREADS_SHOWN) {
        unpaired.a.push(a);
        unpaired.b.push(b);
    }
    let [rest_of_a, rest_of_b] = [(&unpaired.a, unordered[0]), (&unpaired.b, unordered[1])]
        .map(|(threads, others)| threads.iter().map(|thread| thread.sequence).chain(others).collect::<Vec<_>>());
    differences.push(surplus(&rest_of_a, &rest_of_b));
    differences.retain(|rows| !rows.is_empty());
    ThreadComparison { are_alike: false, differences, unproven_threads: 0 }
}
