//! The specification's rules, as checks over a call and the model. A rule speaks only when recorded
//! values prove that it is broken. Drivers disagree on statuses, so rules go by the call's values.

mod arguments;
mod buffers;
mod builds;
mod case;
pub mod catalogue;
mod events;
mod handles;
mod images;
mod kernels;
mod launches;
mod machine;
mod parameters;
pub mod probes;
mod programs;
mod queries;
mod queues;
pub mod resources;
mod shared_memory;
mod transfers;

pub use builds::{BuildLog, build_failure, logs_of};
pub use case::{Case, Cause, History};
use cltrace_schema::api::Function;
use cltrace_schema::names::nearest;

pub type Rule = fn(&Case) -> Option<Cause>;

/// Builds a [`Cause`] from the status that the specification gives it, and a format.
macro_rules! cause {
    ($status:expr, $($format:tt)*) => {
        $crate::analyse::rules::Cause::new($status, format!($($format)*))
    };
}
pub(crate) use cause;

/// Lets a rule return early with `?`.
fn when(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// The rules that can apply to a function, the most telling first.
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

/// The broken rules, each with its place in `rules`. Where some have the status that the driver gave,
/// only those.
pub fn broken(rules: &[Rule], case: &Case) -> Vec<(usize, Cause)> {
    let mut causes: Vec<_> = rules.iter().enumerate().filter_map(|(place, rule)| Some((place, rule(case)?))).collect();
    if causes.iter().any(|(_, cause)| Some(cause.status) == case.status()) {
        causes.retain(|(_, cause)| Some(cause.status) == case.status());
    }
    causes
}
