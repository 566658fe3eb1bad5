//! Joins the optional features that watch a row with the row's own hooks.

use super::data::Data;
use super::debugger::BreakOnError;
use super::faults::Faults;
use super::overrides::Overrides;
use super::sanitize::Sanitizer;
use super::stacks::Stacks;
use super::waits::Waits;
use super::windows::Windows;
use super::{Hook, OptionalHook};
use crate::inside::api::{Call, CallOverrides, Plan, Returned, watchers};
use crate::inside::write::guarded;
use crate::inside::write::recording::Recording;

#[derive(Default)]
struct OptionalHooks(Windows, Stacks, Faults, Overrides, Data, Waits, BreakOnError, Sanitizer);

/// The sanitizer is the last of them.
const SANITIZER_BIT: u16 = 1 << 7;

#[inline(always)]
pub fn has_only_sanitizer(plan: &Plan) -> bool {
    watchers::are(plan, SANITIZER_BIT)
}

impl OptionalHooks {
    /// In the order in which they run, each with its bit.
    fn all(&mut self) -> impl DoubleEndedIterator<Item = (u16, &mut dyn OptionalHook)> {
        let OptionalHooks(a, b, c, d, e, f, g, h) = self;
        let hooks: [&mut dyn OptionalHook; SANITIZER_BIT.ilog2() as usize + 1] = [a, b, c, d, e, f, g, h];
        hooks.into_iter().enumerate().map(|(index, hook)| (1 << index, hook))
    }
}

pub struct AllHooks<'a> {
    optional: OptionalHooks,
    /// The bits of those that watch the row.
    watchers: u16,
    own: &'a mut dyn Hook,
}

impl<'a> AllHooks<'a> {
    /// A process that cannot record runs only the row's `own` hooks, and those that must go on.
    pub fn of(plan: &Plan, own: &'a mut dyn Hook) -> AllHooks<'a> {
        let mut optional = OptionalHooks::default();
        let mut find = |is_recording: bool| {
            let runs = |hook: &dyn OptionalHook| (is_recording || hook.outlasts_recording()) && hook.watches(plan);
            optional.all().filter(|(_, hook)| runs(*hook)).map(|(bit, _)| bit).sum()
        };
        let watchers = match watchers::has_none(plan) {
            true => 0,
            false => guarded(|| match Recording::current() {
                Some(_) => watchers::of(plan, || find(true)),
                None => find(false),
            }),
        };
        AllHooks { optional, watchers, own }
    }

    fn watching(&mut self) -> impl DoubleEndedIterator<Item = &mut dyn OptionalHook> {
        let watchers = self.watchers;
        self.optional.all().filter(move |(bit, _)| watchers & bit != 0).map(|(_, hook)| hook)
    }

    /// Runs a step of the optional hooks. All of that is a slow path.
    fn run_optional(&mut self, step: impl FnOnce(&mut Self)) {
        if self.watchers != 0 {
            guarded(|| step(self));
        }
    }
}

// SAFETY, for each block: the caller's promise holds for the row's own hooks, and the others have chosen the row.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Hook for AllHooks<'_> {
    unsafe fn before(&mut self, call: &Call, passed: &mut [u64], overrides: &mut CallOverrides) {
        self.run_optional(|hooks| {
            for hook in hooks.watching() {
                if overrides.fault.is_none() {
                    unsafe { hook.before(call, passed, overrides) };
                }
            }
        });
        if overrides.fault.is_none() {
            unsafe { self.own.before(call, passed, overrides) };
        }
    }

    unsafe fn instead(&mut self, call: &Call, passed: &mut [u64]) -> Option<u64> {
        let result = unsafe { self.own.instead(call, passed) };
        result.or_else(|| self.watching().find_map(|hook| unsafe { hook.instead(call, passed) }))
    }

    unsafe fn after(&mut self, call: &Call, returned: &mut Returned) {
        unsafe { self.own.after(call, returned) };
        self.run_optional(|hooks| hooks.watching().rev().for_each(|hook| unsafe { hook.after(call, returned) }));
    }

    unsafe fn finally(&mut self, call: &Call, returned: &Returned) {
        self.run_optional(|hooks| hooks.watching().for_each(|hook| unsafe { hook.finally(call, returned) }));
        unsafe { self.own.finally(call, returned) };
    }
}
