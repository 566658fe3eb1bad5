//! Compares what runs did: two runs with each other, or one with a baseline. A gate that cries wolf
//! gets switched off, so all that differs between two runs of one program is left out.

mod align;
pub mod baseline;
pub mod behaviour;
pub mod check;
pub mod diff;
mod polling;
mod signature;

use cltrace_schema::settings::Patterns;

/// Functions, kernels and fields that do not count.
#[derive(Default, Clone)]
pub struct Ignored(Patterns);

impl Ignored {
    pub fn new(names: &[String]) -> Ignored {
        Ignored(Patterns::new(&names.join(",")))
    }

    /// `work_size` stands for all of a launch's sizes, and `source` for a program's code.
    pub fn has(&self, name: &str) -> bool {
        let group = match name {
            "global_work_size" | "local_work_size" | "global_work_offset" => "work_size",
            "strings" | "il" => "source",
            _ => name,
        };
        self.0.matches(name) || self.0.matches(group)
    }
}
