//! `--fail`: makes calls fail without reaching the driver.

use cltrace_schema::settings::steering::Fault;
use rustc_hash::FxHashMap;

use super::{Hook, OptionalHook};
use crate::inside::api::{Call, CallOverrides, Plan};
use crate::inside::options::OPTIONS;
use crate::inside::sys::lock::Lock;
use crate::inside::sys::per_process::PerProcess;

/// How many calls each watched row has had.
static CALLS: PerProcess<Lock<FxHashMap<u16, u64>>> = PerProcess::new();

#[derive(Default)]
pub struct Faults;

fn faults_of(plan: &Plan) -> impl Iterator<Item = &'static Fault> {
    OPTIONS.faults.iter().filter(|fault| fault.function == plan.name())
}

impl OptionalHook for Faults {
    fn watches(&self, plan: &Plan) -> bool {
        faults_of(plan).next().is_some()
    }
}

impl Hook for Faults {
    unsafe fn before(&mut self, call: &Call, _passed: &mut [u64], overrides: &mut CallOverrides) {
        let Some(mut calls) = CALLS.get().lock() else { return };
        let count = *calls.entry(call.plan.id).and_modify(|count| *count += 1).or_insert(1);
        let due = faults_of(call.plan).find(|fault| fault.nth.is_none_or(|nth| nth == count));
        overrides.fault = due.map(|fault| fault.status);
    }
}
