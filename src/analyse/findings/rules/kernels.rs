//! Rules for getting kernels out of a program.

use cltrace_schema::api::Function;
use cltrace_schema::cl::*;

use super::{Case, Cause, Rule, build_failure, cause, nearest, require};
use crate::model::program::Code;
use crate::units::listed;

pub fn rules(function: &Function) -> &'static [Rule] {
    match function.name {
        "clCreateKernel" => &[not_built, unknown_name],
        "clCreateKernelsInProgram" => &[not_built, too_few_kernel_slots],
        "clGetProgramInfo" => &[not_built],
        _ => &[],
    }
}

fn not_built(case: &Case) -> Option<Cause> {
    let status = CL_INVALID_PROGRAM_EXECUTABLE;
    require!(case.failed() && (case.status() == Some(status) || case.arg("param_name").is_none()));
    let object = case.subject()?;
    let program = object.program().filter(|program| !matches!(program.code, Code::BuiltIn))?;
    Some(match &program.build {
        None if !case.is_whole => return None,
        None => cause!(status, "{} has not been built", program.id)
            .help("call clBuildProgram first, also for a program made from a binary")
            .made(object),
        Some(build) if build.has_failed() => {
            let builder = case.catalog.site(build.origin).function.name;
            let reason =
                build_failure(program, status).map(|failure| format!(": {}", failure.text)).unwrap_or_default();
            cause!(status, "{builder} failed{reason}")
                .help(format!("check the status of {builder}, and fix that error first"))
                .follows(Some(build.origin))
        }
        Some(build) if build.only_compiles => cause!(status, "{} is compiled, but not linked", program.id)
            .help("link it with clLinkProgram, and use the program that this returns"),
        Some(build) if build.logs.is_empty() => cause!(status, "the build of {} has not called back yet", program.id)
            .help("wait for the callback, or build without one")
            .note("it began", Some(build.origin)),
        Some(_) => return None,
    })
}

fn unknown_name(case: &Case) -> Option<Cause> {
    let (name, program) = (case.text("kernel_name").filter(|_| case.failed())?, case.subject()?.program()?);
    let names = program.build.as_ref()?.kernel_names.as_ref().filter(|names| !names.contains(&name))?;
    let cause = cause!(
        CL_INVALID_KERNEL_NAME,
        "{} has no kernel \"{name}\"; it has {}",
        program.id,
        listed(names.iter().map(|name| format!("\"{name}\"")))
    );
    let is_in_source = || program.source().is_some_and(|source| source.has_word(&name));
    Some(match nearest(&name, names.iter().map(|name| &**name)) {
        _ if is_in_source() => cause
            .help("the source has that name: mark the function with `kernel`, and check the #if conditions around it"),
        Some(near) => cause.help(format!("did you mean \"{near}\"?")),
        None if names.is_empty() => cause.help("check that the whole source was read, and that its length is right"),
        None => cause,
    })
}

fn too_few_kernel_slots(case: &Case) -> Option<Cause> {
    let (capacity, count) =
        (case.arg("num_kernels")?, case.subject()?.program()?.build.as_ref()?.kernel_names.as_ref()?.len());
    require!(case.arg("kernels")? != 0 && (1..count as u64).contains(&capacity));
    Some(
        cause!(CL_INVALID_VALUE, "num_kernels is {capacity}, and the program has {count} kernels")
            .help("ask for the count first, with NULL for kernels"),
    )
}
