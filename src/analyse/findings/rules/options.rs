//! Which of a build's options the driver has refused. One that cltrace does not know may be the vendor's own, so it
//! is blamed only when the log names it, or when the driver must take all the others.

use cltrace_schema::cl::*;

use super::builds::built;
use super::extensions::lowest_version;
use super::{Case, Cause, cause, nearest};
use crate::units::listed;

type Version = (u32, u32);

/// The options that the specification defines, each with the version from which every compiler takes it. `None`
/// where that depends on the device, or where it is for the linker only.
const STANDARD: [(&str, Option<Version>); 29] = [
    ("-w", Some((1, 0))),
    ("-Werror", Some((1, 0))),
    ("-cl-single-precision-constant", Some((1, 0))),
    ("-cl-denorms-are-zero", Some((1, 0))),
    ("-cl-opt-disable", Some((1, 0))),
    ("-cl-mad-enable", Some((1, 0))),
    ("-cl-no-signed-zeros", Some((1, 0))),
    ("-cl-unsafe-math-optimizations", Some((1, 0))),
    ("-cl-finite-math-only", Some((1, 0))),
    ("-cl-fast-relaxed-math", Some((1, 0))),
    ("-cl-std=CL1.1", Some((1, 1))),
    ("-cl-std=CL1.2", Some((1, 2))),
    ("-cl-kernel-arg-info", Some((1, 2))),
    ("-g", Some((2, 0))),
    ("-cl-uniform-work-group-size", Some((2, 0))),
    ("-cl-no-subgroup-ifp", Some((2, 1))),
    ("-cl-std=CL3.0", Some((3, 0))),
    ("-cl-std=CL3.1", Some((3, 1))),
    ("-cl-std=CL2.0", None),
    ("-cl-std=CLC++", None),
    ("-cl-std=CLC++1.0", None),
    ("-cl-std=CLC++2021", None),
    ("-cl-strict-aliasing", None),
    ("-cl-fp32-correctly-rounded-divide-sqrt", None),
    ("-create-library", None),
    ("-enable-link-options", None),
    ("-x", None),
    ("spir", None),
    ("-spir-std=1.2", None),
];
/// The start of a vendor's options, and that vendor.
const VENDORS: [(&str, &str); 7] = [
    ("-cl-nv-", "NVIDIA"),
    ("-nv-", "NVIDIA"),
    ("-cl-intel-", "Intel"),
    ("-cl-arm-", "Arm"),
    ("-qcom-", "Qualcomm"),
    ("-save-temps", "AMD"),
    ("-fbin-", "AMD"),
];

pub fn split(options: &str) -> Vec<String> {
    shlex::split(options).unwrap_or_else(|| options.split_whitespace().map(str::to_owned).collect())
}

/// The folders of `-I`, and the options other than `-I` and `-D`.
pub fn folders_and_switches(options: &str) -> (Vec<String>, Vec<String>) {
    let (mut words, mut folders, mut switches) = (split(options).into_iter(), Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        let operand = match word.split_at_checked(2) {
            Some(("-I" | "-D", "")) => words.next(),
            Some(("-I" | "-D", joined)) => Some(joined.to_owned()),
            _ => None,
        };
        match operand {
            Some(folder) if word.starts_with("-I") => folders.push(folder),
            Some(_) => {}
            None => switches.push(word),
        }
    }
    (folders, switches)
}

fn standard(option: &str) -> Option<Option<Version>> {
    STANDARD.iter().find(|(name, _)| *name == option).map(|(_, since)| *since)
}

pub fn bad_option(case: &Case) -> Option<Cause> {
    let status =
        case.has_status(&[CL_INVALID_BUILD_OPTIONS, CL_INVALID_COMPILER_OPTIONS, CL_INVALID_LINKER_OPTIONS])?;
    let (options, version) = (case.text("options")?, lowest_version(case));
    let (_, switches) = folders_and_switches(&options);
    let is_linking = case.arg("input_programs").is_some();
    let must_be_taken = |option: &str| match option {
        "-create-library" if is_linking => true,
        _ => !is_linking && standard(option).flatten().zip(version).is_some_and(|(since, version)| since <= version),
    };
    let doubtful: Vec<_> = switches.iter().filter(|option| !must_be_taken(option)).collect();
    let logs = built(case).map_or(&[][..], |(_, build)| &build.logs);
    // A log that repeats all of the options singles out none.
    let logs = logs.iter().filter(|log| split(&options).len() == 1 || !log.text.contains(options.trim()));
    let words = logs.flat_map(|log| log.text.split(|next: char| next.is_whitespace() || "'\"`".contains(next)));
    let words: rustc_hash::FxHashSet<_> = words.collect();
    let named: Vec<_> = doubtful.iter().copied().filter(|option| words.contains(option.as_str())).collect();
    let suspects = if named.is_empty() { &doubtful } else { &named };
    // Drivers split quoted values in their own ways, and a linker need not take macros or folders.
    let has_other_suspects = options.contains(['"', '\'']) || is_linking && switches.len() < split(&options).len();
    if named.is_empty() && has_other_suspects {
        return None;
    }
    let quoted = listed(suspects.iter().map(|option| format!("\"{option}\"")));
    let cause = match &suspects[..] {
        [] => return None,
        [only] if standard(only).is_some() => cause!(status, "the driver refuses the option {quoted}"),
        [_] => cause!(status, "the driver refuses the option {quoted}, which the specification does not define"),
        _ => cause!(status, "the driver refuses at least one of the options {quoted}"),
    };
    Some(cause.help(help(suspects.iter().find(|option| standard(option).is_none()).unwrap_or(&suspects[0]))))
}

fn help(option: &str) -> String {
    if option.starts_with("-cl-std=") && standard(option).is_some() {
        return "choose a language version that the device has: see CL_DEVICE_OPENCL_C_ALL_VERSIONS".to_owned();
    }
    let near = nearest(option, STANDARD.map(|(name, _)| name)).filter(|_| standard(option).is_none());
    match (VENDORS.iter().find(|(start, _)| option.starts_with(start)), near) {
        (Some((_, vendor)), _) => format!("only {vendor}'s compiler knows it: add it only for that vendor's devices"),
        _ if !option.starts_with('-') => {
            "a path or a macro's value with a space in it is read as two options".to_owned()
        }
        (_, Some(near)) => format!("did you mean {near}?"),
        _ => "remove it, or check the driver's manual".to_owned(),
    }
}
