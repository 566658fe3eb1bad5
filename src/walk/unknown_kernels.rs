//! Notices a `--kernel` that matches none of a run's kernels.

use cltrace_schema::names;
use cltrace_schema::settings::Patterns;
use rustc_hash::FxHashMap;

use crate::model::Model;
use crate::model::kernel::Kernel;
use crate::units::{Text, listed};

/// The name and the symbol of each kernel that a walk has met, by its hash.
#[derive(Default)]
pub struct KnownKernels(FxHashMap<u64, [Text; 2]>);

impl KnownKernels {
    pub fn add(&mut self, Kernel { entry, .. }: &Kernel) {
        self.0.entry(entry.hash).or_insert_with(|| [entry.name.clone(), entry.symbol.clone()]);
    }

    /// A sentence for each pattern that matches none.
    pub fn hints(mut self, patterns: &Patterns, models: &[Model]) -> Vec<Text> {
        let held = models.iter().flat_map(|model| model.objects.all()).filter_map(|object| object.kernel());
        held.for_each(|kernel| self.add(kernel));
        let mut names: Vec<_> = self.0.values().map(|[name, _]| &**name).collect();
        names.sort_unstable();
        let is_unknown = |pattern: &String| {
            let pattern = Patterns::new(pattern);
            !self.0.values().flatten().any(|name| pattern.matches(name))
        };
        let hint = |pattern: String| {
            let help = match names::nearest(&pattern, names.iter().copied()) {
                Some(nearest) => format!("the nearest is {nearest}"),
                None if names.is_empty() => "there are none".to_owned(),
                None => format!("the kernels are {}", listed(&names)),
            };
            format!("--kernel {pattern} matches no kernel; {help}").into()
        };
        patterns.texts().filter(is_unknown).map(hint).collect()
    }
}
