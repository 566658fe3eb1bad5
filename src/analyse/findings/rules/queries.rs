//! Rules for the `clGet*Info` functions.

use cltrace_schema::api::{self, Element, Function};
use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Evidence;
use cltrace_schema::names;

use super::extensions::cannot_be_in;
use super::{Case, Cause, Rule, cause, require};

pub fn rules(function: &Function) -> &'static [Rule] {
    match function.param("param_value_size_ret") {
        Some(_) => {
            &[answer_does_not_fit, no_such_query, unanswered, no_argument_info, device_left_out, size_of_host_queue]
        }
        None => &[],
    }
}

fn answer_size(case: &Case) -> Option<Option<u64>> {
    if let [Evidence::AnswerSize(size)] = *case.evidence() { Some(size) } else { None }
}

fn answer_does_not_fit(case: &Case) -> Option<Cause> {
    let (needed, given) = (answer_size(case)??, case.arg("param_value_size")?);
    require!(given < needed && case.arg("param_value")? != 0);
    let name = case.query().map_or(format!("{:#x}", case.arg("param_name")?), |query| query.name.to_owned());
    let help = match case.answer_type().filter(|ty| ty.shape == api::Shape::Value).map(|ty| ty.element) {
        Some(Element::Size) => "the answer is a size_t: query into a variable of that type".to_owned(),
        Some(_) => format!("query into a variable of {needed} bytes, of the type that the specification gives"),
        None => "ask for the size first, with NULL for param_value, and allocate that much".to_owned(),
    };
    Some(
        cause!(CL_INVALID_VALUE, "the answer to {name} takes {needed} bytes, and param_value_size is {given}")
            .help(help),
    )
}

/// The function that takes a query, and the query's name there.
pub fn owner_of(query: u64) -> Option<(&'static str, &'static str)> {
    api::rows().iter().find_map(|row| {
        let Element::Enum(group) = row.function.params[row.function.param("param_name")?].ty.element else {
            return None;
        };
        Some((row.function.name, names::find(group, query as i64)?.name))
    })
}

/// Whether the driver has refused the query when asked for its size alone, so that `param_name` is to blame.
fn has_no_answer(case: &Case) -> bool {
    // A query about sub-groups also fails for its input, and some need the size of the answer.
    answer_size(case) == Some(None) && case.arg("input_value").is_none()
}

fn no_such_query(case: &Case) -> Option<Cause> {
    require!(
        case.status() == Some(CL_INVALID_VALUE) && case.query().is_none() && answer_size(case).flatten().is_none()
    );
    let (query, function) = (case.arg("param_name")?, case.function());
    let element = function.params[function.param("param_name")?].ty.element;
    require!(has_no_answer(case) || matches!(element, Element::Enum(group) if cannot_be_in(group, query)));
    Some(match owner_of(query) {
        Some((function, name)) => cause!(CL_INVALID_VALUE, "param_name is {name}, which this function does not take")
            .help(format!("ask {function}")),
        None => cause!(CL_INVALID_VALUE, "param_name is {query:#x}, which is no query that the driver knows"),
    })
}

fn unanswered(case: &Case) -> Option<Cause> {
    let query = case.query().filter(|_| has_no_answer(case))?;
    let cause =
        cause!(CL_INVALID_VALUE, "the driver has no answer to {} for this object, whatever the size", query.name);
    Some(cause.help("check the device's version and extensions before asking"))
}

fn no_argument_info(case: &Case) -> Option<Cause> {
    const OPTION: &str = "-cl-kernel-arg-info";
    let build = case.kernel()?.entry.program.as_ref()?.build.as_ref()?;
    require!(case.status() == Some(CL_KERNEL_ARG_INFO_NOT_AVAILABLE) && !build.options.contains(OPTION));
    let cause = cause!(CL_KERNEL_ARG_INFO_NOT_AVAILABLE, "the program was built without {OPTION}");
    Some(cause.help("build it from source with that option").note("it was built", Some(build.origin)))
}

fn device_left_out(case: &Case) -> Option<Cause> {
    let count = case.devices()?.len();
    require!(case.status() == Some(CL_INVALID_DEVICE) && case.arg("device") == Some(0) && count > 1);
    Some(cause!(CL_INVALID_DEVICE, "device is NULL, and the context has {count} devices").help("name the device"))
}

fn size_of_host_queue(case: &Case) -> Option<Cause> {
    let queue = case.subject()?.queue().filter(|queue| queue.properties & CL_QUEUE_ON_DEVICE == 0)?;
    require!(case.failed() && case.arg("param_name")? == u64::from(CL_QUEUE_SIZE));
    Some(cause!(
        CL_INVALID_COMMAND_QUEUE,
        "only a queue with CL_QUEUE_ON_DEVICE has CL_QUEUE_SIZE, and {} is the host's",
        queue.id
    ))
}
