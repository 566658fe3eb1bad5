//! Rules for building, compiling and linking, and help for the compiler errors that people meet most.

use std::rc::Rc;

use cltrace_schema::api::Function;
use cltrace_schema::cl::*;
use serde::Serialize;

use super::options::{bad_option, folders_and_switches};
use super::{Case, Cause, Rule, cause, nearest, require};
use crate::model::program::{Build, Code, Program};
use crate::model::source::diagnostics::Diagnostic;
use crate::model::source::types::Numeric;
use crate::model::source::{diagnostics, words};
use crate::units::{Text, counted};

/// How a failed build went on one device.
#[derive(Serialize, Clone)]
pub struct BuildLog {
    pub device: Text,
    pub options: Text,
    pub log: Text,
    pub diagnostics: Vec<Diagnostic>,
    /// Included files that the trace does not hold.
    pub missing_includes: Vec<Text>,
}

pub fn rules(function: &Function) -> &'static [Rule] {
    match function.name {
        "clBuildProgram" | "clCompileProgram" => {
            &[compiler_refused, bad_option, no_compiler, has_kernels, nothing_to_build]
        }
        "clLinkProgram" => &[compiler_refused, bad_option, input_not_compiled],
        _ => &[],
    }
}

pub fn logs_of(program: &Program) -> Vec<BuildLog> {
    let Some(build) = &program.build else { return Vec::new() };
    let missing: Vec<_> = build.includes.iter().filter(|(_, file)| file.is_none()).map(|(name, _)| &**name).collect();
    let failed = build.logs.iter().filter(|log| log.status != CL_BUILD_SUCCESS && !log.text.is_empty());
    let described = failed.map(|log| BuildLog {
        device: log.device_name.clone(),
        options: build.options.clone(),
        log: log.text.clone(),
        diagnostics: diagnostics::parse(&log.text, &program.files(), &missing),
        missing_includes: missing.iter().map(Text::from).collect(),
    });
    described.collect()
}

/// What the compiler said of a program whose latest build failed.
pub fn build_failure(program: &Program, status: i32) -> Option<Cause> {
    let logs = logs_of(program);
    let BuildLog { device, options, log, diagnostics, .. } = logs.first()?;
    let errors: Vec<_> = diagnostics.iter().filter(|diagnostic| diagnostic.is_error).collect();
    let Some(first) = errors.first() else {
        // A warning is no reason for a failure.
        let mut lines = log.lines().filter(|line| !line.contains("warning"));
        let line = lines.clone().find(|line| line.to_lowercase().contains("error"));
        let line = line.or(lines.next().filter(|_| !log.contains("warning"))).unwrap_or("see the log");
        let cause = cause!(
            status,
            "building {} for {device} failed: {}",
            program.id,
            line.chars().take(300).collect::<String>()
        );
        let is_unresolved = ["annot find symbol", "nresolved extern", "undefined symbol", "undefined reference"]
            .iter()
            .any(|words| log.contains(words));
        return Some(if is_unresolved {
            cause.help("define that function, or link the program that does; an `inline` function needs `static`")
        } else {
            cause
        });
    };
    let location = first.file.as_ref().map_or(format!("line {}", first.line), |file| format!("{file}:{}", first.line));
    let cause = cause!(
        status,
        "{} has {}{} for {device}; the first, at {location}: {}",
        program.id,
        if diagnostics::has_more_errors(log) { "at least " } else { "" },
        counted(errors.len(), "compiler error"),
        first.message
    );
    Some(Cause { help: errors.iter().find_map(|error| help_for_common_error(error, program, options)), ..cause })
}

fn help_for_common_error(error: &Diagnostic, program: &Program, options: &str) -> Option<String> {
    let (message, name) = (&*error.message, error.message.split(['\'', '"']).nth(1).unwrap_or_default());
    let is_undeclared = ["unknown type name", "undeclared identifier", "is undefined", "implicit declaration"]
        .iter()
        .any(|words| message.contains(words));
    let fixed_width = [("int8_t", "char"), ("int16_t", "short"), ("int32_t", "int"), ("int64_t", "long")];
    let fixed_width = fixed_width.into_iter().find(|(host, _)| name.trim_start_matches('u') == *host);
    Some(match name.strip_prefix("cl_").filter(|own| Numeric::parse(own).is_some()) {
        Some(own) if is_undeclared => format!("{name} exists only in the host's headers: in a kernel, write {own}"),
        _ if is_undeclared && fixed_width.is_some() => format!("kernels have no <stdint.h>: write {}{}", if name.starts_with('u') { "u" } else { "" }, fixed_width?.1),
        _ if message.contains("cl_khr_fp64") || message.contains("cl_khr_fp16") => "check that the device has that extension, and enable it with #pragma OPENCL EXTENSION".to_owned(),
        _ if message.contains("address space") => "a pointer with no address space points to private memory, also inside a struct: declare it with __global, as in `__global struct node *next`. \
            Pointers that the host stores there must come from clSVMAlloc; in a plain buffer, store indices".to_owned(),
        _ if message.contains("file not found") || message.contains("open source file") => match name {
            "stdio.h" | "stdlib.h" | "math.h" | "stdint.h" | "string.h" | "CL/cl.h" => format!("kernels cannot include the host's {name}: OpenCL C has printf and the mathematical functions built in"),
            _ => missing_include(name, program, options),
        },
        _ if is_undeclared && !name.is_empty() && name == name.to_uppercase() => format!("if {name} is a macro that the host sets, add -D {name}=value to the options"),
        _ if is_undeclared && !message.contains("did you mean") => {
            let source = program.source()?.text();
            let words = words(&source).filter(|word| *word != name && word.len() > 2);
            format!("did you mean {}?", nearest(name, words.take(100_000).collect::<std::collections::BTreeSet<_>>())?)
        }
        _ => return None,
    })
}

/// Help for an included file that the compiler did not find.
fn missing_include(name: &str, program: &Program, options: &str) -> String {
    let mut includes = program.build.iter().flat_map(|build| &build.includes);
    let found = includes.find_map(|(included, file)| file.as_ref().filter(|_| **included == *name)?.path.as_ref());
    let (folders, _) = folders_and_switches(options);
    let is_quoted =
        |folder: &String| ['"', '\''].into_iter().any(|quote| options.contains(&format!("{folder}{quote}")));
    let holder = found.and_then(|path| folders.iter().find(|folder| path.starts_with(folder.as_str())));
    match (found, holder) {
        (Some(path), Some(folder)) if is_quoted(folder) && folder.contains(' ') => format!(
            "the file is there, as {path}, but this driver takes neither quotes nor spaces in a folder: use a path without them"
        ),
        (Some(path), Some(folder)) if is_quoted(folder) => {
            format!("the file is there, as {path}, and this driver keeps the quotes around the folder: try without them")
        }
        (Some(path), _) if !path.starts_with('/') => {
            format!("the file is there, as {path}, but this driver does not look in that place: add -I and the absolute path of its folder")
        }
        (Some(path), _) => format!("the file is there, as {path}, but this driver does not find it"),
        _ if folders.iter().any(|folder| !folder.starts_with('/')) => {
            "a relative -I folder starts from the program's working directory: give the absolute path of the folder with that file".to_owned()
        }
        _ => "add -I and the absolute path of the folder with that file to the options".to_owned(),
    }
}

/// The program, if the call has just built it.
pub fn built<'a>(case: &Case<'a>) -> Option<(&'a Rc<Program>, &'a Rc<Build>)> {
    let program = case.step.model.objects.created(case.program())?.program()?;
    Some((program, program.build.as_ref().filter(|build| build.origin == case.origin())?))
}

fn compiler_refused(case: &Case) -> Option<Cause> {
    let status = case.has_status(&[
        CL_BUILD_PROGRAM_FAILURE,
        CL_COMPILE_PROGRAM_FAILURE,
        CL_LINK_PROGRAM_FAILURE,
        CL_INVALID_BINARY,
    ])?;
    let (program, _) = built(case)?;
    build_failure(program, status).or_else(|| {
        let Code::Binary(bytes) = program.code else { return None };
        Some(
            cause!(status, "the driver refused the {bytes} bytes of binaries of {}", program.id)
                .help("a binary fits only the device and driver that made it: build from source"),
        )
    })
}

fn no_compiler(case: &Case) -> Option<Cause> {
    require!(case.status() == Some(CL_COMPILER_NOT_AVAILABLE));
    let device =
        case.devices()?.iter().find(|device| device.answers.number(CL_DEVICE_COMPILER_AVAILABLE) == Some(0))?;
    Some(
        cause!(CL_COMPILER_NOT_AVAILABLE, "CL_DEVICE_COMPILER_AVAILABLE of {} is CL_FALSE", device.name)
            .help("install the driver's compiler, or load a binary made offline"),
    )
}

fn has_kernels(case: &Case) -> Option<Cause> {
    let program = case.subject().filter(|_| case.status() == Some(CL_INVALID_OPERATION))?.id;
    let kernel = case
        .model
        .objects
        .all()
        .filter(|object| object.kernel().is_some() && object.holds(program))
        .min_by_key(|object| object.id)?;
    Some(
        cause!(CL_INVALID_OPERATION, "{program} still has {}, and cannot be built again", kernel.label())
            .help("release its kernels first, or make a new program")
            .made(kernel),
    )
}

fn nothing_to_build(case: &Case) -> Option<Cause> {
    let object = case.subject().filter(|_| case.failed())?;
    let from = match object.program()?.code {
        Code::BuiltIn => "built-in kernels",
        Code::Linked(_) => "clLinkProgram",
        // cl_khr_spir compiles binaries.
        Code::Binary(_)
            if case.function().name == "clCompileProgram"
                && !case.text("options").is_some_and(|options| options.contains("spir")) =>
        {
            "a binary"
        }
        _ => return None,
    };
    Some(cause!(CL_INVALID_OPERATION, "{} comes from {from}, and has no source to compile", object.id).made(object))
}

fn input_not_compiled(case: &Case) -> Option<Cause> {
    require!(!case.succeeded());
    // Drivers also find this out only while they link.
    let status = case.has_status(&[CL_LINK_PROGRAM_FAILURE, CL_INVALID_PROGRAM]).unwrap_or(CL_INVALID_OPERATION);
    case.words("input_programs")?.into_iter().enumerate().find_map(|(index, address)| {
        let program = case.model.objects.get(address)?.program().filter(|program| program.source().is_some())?;
        let state = match &program.build {
            None => "has not been compiled",
            Some(build) if build.has_failed() => "failed to compile",
            Some(build) if build.only_compiles => return None,
            Some(_) => "was built into an executable",
        };
        let cause = cause!(status, "input_programs[{index}] is {}, which {state}", program.id)
            .help("compile each input with clCompileProgram, and check the status");
        Some(cause.follows(program.build.as_ref().filter(|build| build.has_failed()).map(|build| build.origin)))
    })
}
