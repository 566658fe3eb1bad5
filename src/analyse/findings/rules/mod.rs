//! The specification's rules, as checks over a call and the model. A rule gives a cause only when recorded
//! values prove that it is broken. Rules go by the call's values, and [`statuses`] decides whether a
//! broken one is the cause of a failure.

mod arguments;
mod buffers;
mod builds;
mod case;
pub mod catalogue;
mod events;
mod extensions;
mod handles;
mod images;
mod kernels;
mod launches;
mod machine;
mod options;
mod parameters;
pub mod probes;
mod programs;
mod queries;
mod queues;
pub mod resources;
mod shared_memory;
mod statuses;
mod transfers;

pub use builds::{BuildLog, build_failure, logs_of};
pub use case::{Case, Cause, History};
use cltrace_schema::api::Function;
use cltrace_schema::names::nearest;
pub use machine::help_without_vendor_files;

use crate::read::Notice;

pub type Rule = fn(&Case) -> Option<Cause>;

/// Builds a [`Cause`] from the status that the specification gives it, and a format.
macro_rules! cause {
    ($status:expr, $($format:tt)*) => {
        $crate::analyse::findings::rules::Cause::new($status, format!($($format)*))
    };
}
pub(crate) use cause;

/// Leaves a rule with `None` unless the condition holds, as `anyhow::ensure!` leaves a function with an error.
macro_rules! require {
    ($condition:expr $(,)?) => {
        let holds: bool = $condition;
        if !holds {
            return None;
        }
    };
}
use require;

/// The rules that can apply to a function, the most specific first.
pub fn of(function: &Function) -> Vec<Rule> {
    let families = [
        handles::rules,
        parameters::rules,
        machine::rules,
        queries::rules,
        queues::rules,
        buffers::rules,
        images::rules,
        shared_memory::rules,
        transfers::rules,
        programs::rules,
        builds::rules,
        kernels::rules,
        arguments::rules,
        launches::rules,
        events::rules,
        resources::rules,
    ];
    families.into_iter().flat_map(|family| family(function)).copied().collect()
}

/// The broken rules, each with its index in `rules`. For a failure, only those that can explain the driver's status,
/// and where some ask for that very status, only those.
pub fn broken(rules: &[Rule], case: &Case) -> Vec<(usize, Cause)> {
    let mut causes: Vec<_> = rules.iter().enumerate().filter_map(|(index, rule)| Some((index, rule(case)?))).collect();
    if let Some(given) = case.error() {
        let has_exact = causes.iter().any(|(_, cause)| cause.status == given);
        causes.retain(|(_, cause)| cause.status == given || !has_exact && statuses::can_explain(cause.status, given));
    }
    // Damage can take an object's release and the creation of the next one at its address. The driver knows better.
    let is_damaged = || case.trace.notices().iter().any(|notice| matches!(notice, Notice::Damaged { .. }));
    if case.succeeded() && !case.is_whole && !causes.is_empty() && is_damaged() {
        causes.clear();
    }
    causes
}

/// Notes on the rules that a failed call breaks, but which do not go with its status.
pub fn broken_besides(case: &Case) -> resources::Notes {
    let Some(given) = case.error().filter(|_| !case.is_injected()) else { return Vec::new() };
    let causes = of(case.function()).into_iter().filter_map(|rule| rule(case));
    let unrelated = causes.filter(|cause| !statuses::can_explain(cause.status, given));
    unrelated
        .map(|cause| (format!("the call also breaks a rule, which need not be why it failed: {}", cause.text), None))
        .collect()
}
