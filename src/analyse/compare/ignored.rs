//! The names that `--ignore` and a baseline's `ignore` key leave out.

use std::cell::RefCell;
use std::collections::BTreeSet;

use cltrace_schema::settings::Patterns;
use cltrace_schema::{api, names};

use super::baseline::BUDGETS;
use crate::units::Text;

/// The fields that are no parameter's name.
const FIELDS: [&str; 4] = ["work_size", "source", "bytes", "peak_memory"];

/// Functions, kernels and fields that do not count.
#[derive(Default, Clone)]
pub struct Ignored {
    patterns: Patterns,
    matched: RefCell<BTreeSet<Text>>,
}

/// The name that stands for `name` and related names.
fn group(name: &str) -> &str {
    match name {
        "global_work_size" | "local_work_size" | "global_work_offset" => "work_size",
        "strings" | "il" => "source",
        "devices" | "device_list" | "in_device" | "platform" => "device",
        _ if name.starts_with("clCreateProgramWith") => super::behaviour::cache_neutral_name(name),
        _ => name,
    }
}

impl Ignored {
    pub fn new(names: &[String]) -> Ignored {
        Ignored { patterns: Patterns::new(&names.join(",")), ..Ignored::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        let found = [group(name), name].into_iter().find(|name| self.patterns.matches(name));
        self.matched.borrow_mut().extend(found.map(Text::from));
        found.is_some()
    }

    /// The names that it has matched so far.
    pub fn matched(&self) -> BTreeSet<Text> {
        self.matched.borrow().clone()
    }

    /// Refuses an entry that cannot match. A kernel may have any name, so one that is no function or field is refused
    /// only if no kernel can have it, or if it is plainly a typo for a function or a field.
    pub fn validate(entry: &str) -> Result<(), String> {
        // A demangled name can hold any character, and may have been split at its commas.
        if entry.contains(['(', '<', '>']) || entry.contains("::") {
            return Ok(());
        }
        entry.split(',').map(str::trim).filter(|pattern| !pattern.is_empty()).try_for_each(validate_pattern)
    }
}

fn validate_pattern(pattern: &str) -> Result<(), String> {
    const VERBS: [&str; 9] =
        ["clenqueue", "clcreate", "clget", "clset", "clretain", "clrelease", "clbuild", "clwaitfor", "clsvm"];
    let functions = || api::rows().iter().map(|row| &row.function);
    let known = || {
        let params = functions().flat_map(|function| &function.params).map(|param| param.name);
        functions().map(|function| function.name).chain(["clCreateProgram"]).chain(FIELDS).chain(params)
    };
    let matcher = Patterns::new(pattern);
    if known().any(|name| matcher.matches(name)) {
        return Ok(());
    }
    let refuse = |nearest: Option<&str>| {
        let hint = nearest.map(|name| format!("; the nearest is {name}")).unwrap_or_default();
        Err(format!("{pattern:?} matches no function, kernel or field{hint}"))
    };
    let is_wildcard = |character| matches!(character, '*' | '?');
    let stem = pattern.trim_end_matches(is_wildcard);
    let nearest = names::nearest(stem.rsplit('.').next().unwrap_or(stem), known());
    // Names such as "clFFT" or "sizes" are left to kernels.
    let is_typo = nearest.is_some_and(|name| {
        let (own, other) = (stem.as_bytes(), name.as_bytes());
        let is_close = own.len().abs_diff(other.len()) <= 1 && own.get(..4) == other.get(..4);
        (name.starts_with("cl") || name.contains('_') && FIELDS.contains(&name))
            && (is_close || stem.eq_ignore_ascii_case(name))
    });
    let is_possible = |character: char| character.is_alphanumeric() || "_$*?".contains(character);
    if BUDGETS.contains(&pattern) {
        refuse(pattern.starts_with("bytes").then_some("bytes"))
    } else if is_typo
        || !pattern.chars().all(is_possible)
        || VERBS.iter().any(|verb| pattern.to_lowercase().starts_with(verb))
    {
        refuse(nearest)
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_is_refused_and_any_name_of_a_kernel_is_not() {
        for name in ["clGet*", "tune_*,work_size", "clFFT", "clamp", "sizes", "main::Add<float, 2>", "*", "options"] {
            assert_eq!(Ignored::validate(name), Ok(()));
        }
        for (typo, nearest) in [
            ("clFinnish", "clFinish"),
            ("clfinish", "clFinish"),
            ("clEnqueueMapBufer*", "clEnqueueMapBuffer"),
            ("calls.clFinish", "clFinish"),
            ("blur, work_sizes", "work_size"),
            ("peak_memroy", "peak_memory"),
            ("bytes_read", "bytes"),
        ] {
            let refusal = Ignored::validate(typo).unwrap_err();
            assert!(refusal.ends_with(&format!("the nearest is {nearest}")), "{refusal}");
        }
        assert!(Ignored::validate("tune_.*").is_err());
    }
}
