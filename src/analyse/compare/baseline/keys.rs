//! The keys that a baseline's tables can hold. Any other could never match a run, and is refused.

use cltrace_schema::api::{self, Effect, Element, Function, Kind, Returns};
use cltrace_schema::names;

use crate::analyse::compare::behaviour::cache_neutral_name;
use crate::analyse::findings::HAZARD_NAMES;
use crate::model::role::{Enqueue, Role, Task};

/// When the calls of a function have a limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Limited {
    /// A baseline that does not list it allows none.
    Always,
    /// Only where a baseline lists it.
    IfListed,
    /// Queries, arguments, reference counts and kernels change with the version of a binding.
    Never,
}

pub fn limited(function: &str) -> Limited {
    let starts_with = |starts: &[&str]| starts.iter().any(|start| function.starts_with(start));
    match function {
        "clCreateKernel" | "clCreateKernelsInProgram" => Limited::Never,
        // `[kernels]` limits launches, and one key stands for the functions that a binary cache chooses between.
        "clEnqueueNDRangeKernel" | "clEnqueueTask" => Limited::IfListed,
        _ if cache_neutral_name(function) != function => Limited::IfListed,
        _ if starts_with(&["clEnqueue", "clCreate", "clBuild", "clFinish", "clWaitFor", "clSVMAlloc"]) => {
            Limited::Always
        }
        "clCompileProgram" | "clImportMemoryARM" | "clRemapCommandBufferKHR" => Limited::IfListed,
        _ if function.ends_with("MemAllocINTEL") => Limited::IfListed,
        _ => Limited::Never,
    }
}

fn functions() -> impl Iterator<Item = &'static Function> {
    api::rows().iter().map(|row| &row.function)
}

/// The end of a message about a wrong key.
fn nearest<'a>(key: &str, valid: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    names::nearest(key, valid).map_or_else(|| otherwise.to_owned(), |near| format!("the nearest is {near}"))
}

pub fn call(key: &str) -> Result<(), String> {
    let all = || functions().map(|function| function.name).chain(["clCreateProgram"]);
    let valid = all().filter(|name| limited(name) != Limited::Never);
    let rule = "a key is a function that enqueues, creates, allocates, builds or waits";
    match (all().any(|name| name == key), limited(key)) {
        (true, Limited::Always | Limited::IfListed) => Ok(()),
        (true, Limited::Never) => Err(format!("calls of {key} are not counted, so they can have no limit; {rule}")),
        (false, _) => Err(format!("{key:?} is no key here; {}", nearest(key, valid, rule))),
    }
}

/// The function and the kernel or query of a key such as `clEnqueueTask CL_INVALID_KERNEL_ARGS (blur)`.
pub fn parts_of_failure(key: &str) -> (&str, Option<&str>) {
    let subject = key.split_once(" (").and_then(|(_, rest)| rest.strip_suffix(')'));
    (key.split(' ').next().unwrap_or(key), subject)
}

/// Returns the key as a run's failures have it, with the status by name where it has one.
pub fn failure(key: &str) -> Result<String, String> {
    let form = "a key is \"FUNCTION STATUS\" or \"FUNCTION STATUS (KERNEL)\"";
    let refuse = |hint: String| Err(format!("{key:?} is no key here; {hint}"));
    let (name, subject) = parts_of_failure(key);
    let start = subject.map_or(key, |subject| &key[..key.len() - subject.len() - " ()".len()]);
    let Some((_, outcome)) = start.split_once(' ').filter(|(_, outcome)| !outcome.contains(' ')) else {
        return refuse(form.to_owned());
    };
    let Some(function) = functions().find(|function| function.name == name) else {
        return refuse(nearest(name, functions().map(|function| function.name), form));
    };
    let statuses = names::group("status").iter().filter(|status| status.value != 0).map(|status| status.name);
    let mut valid: Vec<_> = statuses.chain(["misuse"]).collect();
    if !function.has_status() {
        valid.retain(|outcome| *outcome == "misuse");
        valid.extend((function.returns == Returns::Allocation).then_some("NULL"));
    }
    // A command that fails later goes by its name, and any other failure by its kernel or query.
    let is_command = function.event().is_some();
    let is_launch = matches!(Role::of(function), Role::Enqueues(Enqueue { task: Task::Kernel, .. }));
    let has_subject = is_command
        || function.handle(Kind::Kernel).is_some()
        || function.returns == Returns::New(Kind::Kernel)
        || function.param("param_name").is_some();
    let outcome = outcome.parse().ok().and_then(names::status_name).unwrap_or(outcome);
    match outcome.parse::<i32>() {
        Err(_) if HAZARD_NAMES.contains(&outcome) => Ok(key.to_owned()),
        Err(_) if !valid.contains(&outcome) => refuse(nearest(outcome, valid.into_iter().chain(HAZARD_NAMES), form)),
        _ if subject.is_some_and(|subject| {
            !has_subject || is_command && !is_launch && Some(subject) != name.strip_prefix("clEnqueue")
        }) =>
        {
            refuse(format!("the nearest is {start:?}"))
        }
        _ => Ok(format!("{name} {outcome}{}", &key[start.len()..])),
    }
}

pub fn leak(key: &str) -> Result<(), String> {
    let made_by = |function: &'static Function| {
        let returned = match function.returns {
            Returns::New(kind) => Some(kind.name()),
            Returns::Allocation => Some("allocation"),
            _ => None,
        };
        let written = function.params.iter().filter_map(|param| match (param.effect, param.ty.element) {
            (Some(Effect::New), Element::Handle(kind)) => Some(kind.name()),
            _ => None,
        });
        returned.into_iter().chain(written).map(|kind| (kind, function.name))
    };
    let all: Vec<_> = functions().flat_map(made_by).collect();
    let key_of = |(kind, function): &(&str, &str)| format!("{kind} from {}", cache_neutral_name(function));
    let valid: Vec<_> = all.iter().map(key_of).collect();
    if valid.iter().any(|valid| valid == key) {
        return Ok(());
    }
    let with_function = all.iter().find(|(_, function)| key.rsplit(' ').next() == Some(function)).map(key_of);
    let near = with_function.as_deref().or_else(|| names::nearest(key, valid.iter().map(String::as_str)));
    let hint = near.map_or("a key is \"KIND from FUNCTION\"".to_owned(), |near| format!("the nearest is {near:?}"));
    Err(format!("{key:?} is no key here; {hint}"))
}

/// The global and the local half of a work size, as a run's are shown.
pub fn work_size(text: &str) -> Result<[String; 2], String> {
    let half = |half: &str| {
        let sizes: Option<Vec<u64>> = half.split('x').map(|size| size.parse().ok()).collect();
        let sizes = sizes.filter(|sizes| sizes.len() <= 3 && sizes.last() != Some(&0));
        let shown = sizes.map(|sizes| sizes.iter().map(u64::to_string).collect::<Vec<_>>().join("x"));
        shown.or((half == "auto").then(|| half.to_owned()))
    };
    let plain = text.replace(' ', "").to_lowercase();
    match plain.split_once('/').map(|(global, local)| [half(global), half(local)]) {
        Some([Some(global), Some(local)]) => Ok([global, local]),
        _ => Err(format!("{text:?} is no work size; write global/local, as in \"4096/64\" or \"64x64/auto\"")),
    }
}
