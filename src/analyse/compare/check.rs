//! Checks a run against a baseline.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::baseline::{BUDGETS, Baseline, KernelLimits, Limit, budgeted_calls, budgets};
use super::behaviour::{Behaviour, KernelBehaviour, Tally};
use super::callers::{CallerChange, RunCallers};
use crate::analyse::findings::Finding;
use crate::analyse::leaks::Leak;
use crate::read::symbols::Location;
use crate::units::{Bytes, Text, counted, listed};
use crate::walk::coverage::{Gap, GapKind};

const MAX_SITES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    Failed,
    Passed,
    /// It passed, and the baseline could be tighter.
    Improved,
    Skipped,
}

#[derive(Serialize)]
pub struct CheckResult<'a> {
    /// The baseline's key, such as `calls.clFinish`.
    pub name: Text,
    pub outcome: CheckOutcome,
    pub message: Text,
    /// For a failed check, what explains it.
    pub sites: Vec<(&'a Location, u64)>,
    /// The amounts of the sites are bytes.
    #[serde(skip)]
    pub is_in_bytes: bool,
    pub findings: Vec<&'a Finding>,
    pub leaks: Vec<&'a Leak>,
    /// The key under which callers list the amount that it limits.
    #[serde(skip)]
    amount: Option<String>,
    /// A changed caller explains its failure better than its sites do.
    #[serde(skip)]
    pub is_explained: bool,
}

/// A run with the amounts that a baseline limits.
pub struct Measured<'a> {
    run: &'a Behaviour,
    budgets: BTreeMap<String, Tally>,
    calls: BTreeMap<String, Tally>,
}

fn check<'a>(name: impl AsRef<str>, holds: bool, message: String) -> CheckResult<'a> {
    let outcome = if holds { CheckOutcome::Passed } else { CheckOutcome::Failed };
    CheckResult {
        name: name.as_ref().into(),
        outcome,
        message: message.into(),
        sites: Vec::new(),
        is_in_bytes: false,
        findings: Vec::new(),
        leaks: Vec::new(),
        amount: None,
        is_explained: false,
    }
}

impl<'a> CheckResult<'a> {
    fn at(self, tally: Option<&'a Tally>) -> CheckResult<'a> {
        let sites = tally.filter(|_| self.outcome == CheckOutcome::Failed).into_iter().flat_map(|tally| &tally.sites);
        CheckResult { sites: sites.take(MAX_SITES).map(|(site, amount)| (site, *amount)).collect(), ..self }
    }

    pub fn is_failed_by(&self, change: &CallerChange) -> bool {
        self.amount.as_ref().is_some_and(|key| change.added.contains_key(key))
    }

    fn limiting(self, amount: &str) -> CheckResult<'a> {
        CheckResult { amount: Some(amount.to_owned()), ..self }
    }
}

fn launches_key(kernel: &str) -> String {
    format!("kernel {kernel}")
}

/// `describe` says what an amount is an amount of.
fn at_most<'a>(name: String, amount: u64, limit: Limit, describe: impl Fn(u64) -> String) -> CheckResult<'a> {
    let allowed = limit.map_or("any".to_owned(), |limit| limit.to_string());
    compared(name, amount, limit, [describe(amount), allowed])
}

fn at_most_bytes<'a>(name: String, amount: u64, limit: Limit) -> CheckResult<'a> {
    let allowed = limit.map_or("any".to_owned(), |limit| Bytes(limit).beside(Bytes(amount)));
    let found = Bytes(amount).beside(Bytes(limit.unwrap_or(amount)));
    CheckResult { is_in_bytes: true, ..compared(name, amount, limit, [found, allowed]) }
}

fn compared<'a>(name: String, amount: u64, limit: Limit, [found, allowed]: [String; 2]) -> CheckResult<'a> {
    let check =
        check(name, limit.is_none_or(|limit| amount <= limit), format!("{found}, and the baseline allows {allowed}"));
    CheckResult {
        outcome: if limit.is_some_and(|limit| amount < limit) { CheckOutcome::Improved } else { check.outcome },
        ..check
    }
}

/// Each key of a table of limits or of what was found, with its limit. One that is not listed has 0.
fn each<'a, T>(
    limits: &'a BTreeMap<String, Limit>,
    found: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a String, Limit, Option<&'a T>)> {
    let keys: BTreeSet<_> = limits.keys().chain(found.keys()).collect();
    keys.into_iter().map(|key| (key, limits.get(key).copied().unwrap_or(Some(0)), found.get(key)))
}

impl<'a> Measured<'a> {
    pub fn new(run: &'a Behaviour, baseline: Option<&Baseline>) -> Measured<'a> {
        Measured { run, budgets: budgets(run), calls: budgeted_calls(run, baseline) }
    }

    pub fn callers(&self) -> RunCallers<'_> {
        let launches = self.run.kernels.iter().map(|(name, kernel)| (launches_key(name), &kernel.launches));
        let others = self.calls.iter().chain(&self.budgets).map(|(key, tally)| (key.clone(), tally));
        RunCallers::new(others.chain(launches))
    }

    /// The lines that are new or have grown, and so have failed some of the checks.
    pub fn changes(&self, baseline: Option<&Baseline>, checks: &mut [CheckResult]) -> Vec<CallerChange<'_>> {
        let Some(before) = baseline.and_then(|baseline| baseline.callers.as_ref()) else { return Vec::new() };
        let failed = checks.iter().filter(|check| check.outcome == CheckOutcome::Failed);
        let changes = self.callers().changes(before, &failed.filter_map(|check| check.amount.clone()).collect());
        for check in checks {
            check.is_explained = changes.iter().any(|change| check.is_failed_by(change));
        }
        changes
    }

    /// Without a baseline, a run must end well and have no failure but probes.
    /// A gap in what was seen fails it too, unless its kind is `allowed`.
    pub fn against(&'a self, baseline: Option<&Baseline>, allowed: &[GapKind]) -> Vec<CheckResult<'a>> {
        let (run, nothing) = (self.run, BTreeMap::new());
        let mut checks = self.coverage(allowed);
        checks.extend(self.endings(baseline.map_or(Some(0), |baseline| baseline.exit_status)));
        let mut failures = run.failures();
        failures.retain(|_, findings| baseline.is_some() || findings.iter().any(|finding| finding.is_error()));
        for (key, limit, found) in each(baseline.map_or(&nothing, |baseline| &baseline.failures), &failures) {
            let found = found.cloned().unwrap_or_default();
            let check = match limit {
                Some(0) if !found.is_empty() => check(format!("failures.{key}"), false, "a new failure".to_owned()),
                _ => at_most(format!("failures.{key}"), found.len() as u64, limit, |count| {
                    format!("it happens in {}", counted(count, "place"))
                }),
            };
            checks.push(CheckResult {
                findings: if check.outcome == CheckOutcome::Failed { found } else { Vec::new() },
                ..check
            });
        }
        // If a run died, its leaks and missing launches are only consequences of that.
        let has_died = run.run.is_abrupt || run.run.other_deaths().next().is_some();
        if let Some(baseline) = baseline.filter(|_| !has_died && !run.calls.is_empty()) {
            self.amounts(baseline, &mut checks);
        }
        if has_died || run.run.coverage.may_lack_calls() {
            for check in checks.iter_mut().filter(|check| check.outcome == CheckOutcome::Improved) {
                check.outcome = CheckOutcome::Passed;
            }
        }
        checks
    }

    fn coverage(&self, allowed: &[GapKind]) -> Vec<CheckResult<'a>> {
        let run = &self.run.run;
        let obstacle = |gap: &Gap| check("trace", false, gap.with_remedy());
        let mut checks: Vec<_> = run.coverage.obstacles(allowed).into_iter().map(obstacle).collect();
        if checks.is_empty() && self.run.calls.is_empty() {
            let lines = ["the trace has no OpenCL call"].into_iter().chain(run.findings.iter().map(|line| &**line));
            checks.push(check("trace", false, lines.collect::<Vec<_>>().join("; ")));
        } else if checks.is_empty() {
            let state = if run.coverage.is_whole() { "is whole" } else { "has only gaps that are allowed" };
            checks.push(check("trace", true, format!("the trace {state}")));
        }
        checks
    }

    /// `status` is the one that the program must exit with, if any.
    fn endings(&self, status: Option<i32>) -> Vec<CheckResult<'a>> {
        let run = &self.run.run;
        // An ending that is unknown or still to come is a gap, and has its own check.
        let is_open = run.status.is_none() && !run.end.is_abrupt();
        let holds = is_open || run.status.is_some() && status.is_none_or(|status| run.status == Some(status));
        let expected = status.filter(|_| !holds).map(|status| format!(", and the status should be {status}"));
        let mut program =
            check("exit_status", holds, format!("the program {}{}", run.ending, expected.unwrap_or_default()));
        if is_open {
            program.outcome = CheckOutcome::Skipped;
        }
        let deaths: Vec<_> = self.run.findings.iter().filter(|finding| finding.fate.is_some()).collect();
        let others: Vec<_> =
            run.other_deaths().map(|process| format!("{} {}", &*process.label, process.ending)).collect();
        if run.end.is_abrupt() && others.is_empty() {
            return vec![CheckResult { findings: deaths, ..program }];
        }
        let message = match (&others[..], deaths.first()) {
            ([], None) => return vec![program],
            ([], Some(death)) => death.ending.as_deref().unwrap_or_default().to_owned(),
            _ => listed(others),
        };
        vec![program, CheckResult { findings: deaths, ..check("processes", false, message) }]
    }

    fn amounts(&'a self, baseline: &Baseline, checks: &mut Vec<CheckResult<'a>>) {
        for (key, limit, found) in each(&baseline.leaks, &self.run.leaks_by_kind()) {
            let found: Vec<_> = found.into_iter().flatten().copied().filter(|leak| leak.is_proven).collect();
            let check = at_most(format!("leaks.{key}"), found.iter().map(|leak| leak.count).sum(), limit, |count| {
                format!("{} never released", counted(count, "object"))
            });
            checks.push(CheckResult {
                leaks: if check.outcome == CheckOutcome::Failed { found } else { Vec::new() },
                ..check
            });
        }
        if let Some(kernels) = &baseline.kernels {
            let unlisted = KernelLimits { max_launches: Some(0), ..KernelLimits::default() };
            for name in kernels
                .keys()
                .map(String::as_str)
                .chain(self.run.kernels.keys().map(|name| &**name))
                .collect::<BTreeSet<_>>()
            {
                self.kernel(
                    name,
                    self.run.kernels.get(&Text::from(name)),
                    kernels.get(name).unwrap_or(&unlisted),
                    baseline,
                    checks,
                );
            }
        }
        for (key, limit) in
            baseline.calls.iter().flat_map(|calls| each(calls, &self.calls)).map(|(key, limit, _)| (key, limit))
        {
            let tally = self.calls.get(key);
            checks.push(
                at_most(format!("calls.{key}"), tally.map_or(0, |tally| tally.amount), limit, |count| {
                    counted(count, "call")
                })
                .at(tally)
                .limiting(key),
            );
        }
        for (key, limit) in &baseline.budgets {
            let tally = self.budgets.get(key);
            let (name, amount) = (format!("budgets.{key}"), tally.map_or(0, |tally| tally.amount));
            let check = match key == BUDGETS[0] {
                true => at_most(name, amount, *limit, |count| counted(count, "blocking transfer")),
                false => at_most_bytes(name, amount, *limit),
            };
            checks.push(check.at(tally).limiting(key));
        }
    }

    fn kernel(
        &self,
        name: &str,
        kernel: Option<&'a KernelBehaviour>,
        limits: &KernelLimits,
        baseline: &Baseline,
        checks: &mut Vec<CheckResult<'a>>,
    ) {
        let (launches, key) = (kernel.map(|kernel| &kernel.launches), |field: &str| format!("kernels.{name}.{field}"));
        let count = launches.map_or(0, |launches| launches.amount);
        match limits.min_launches.filter(|least| count < *least && !self.run.run.coverage.may_lack_calls()) {
            Some(least) if count == 0 => checks.push(check(
                key("min_launches"),
                false,
                format!("the kernel is never launched, and the baseline needs at least {least}"),
            )),
            Some(least) => checks.push(
                check(
                    key("min_launches"),
                    false,
                    format!("{}, and the baseline needs at least {least}", counted(count, "launch")),
                )
                .at(launches),
            ),
            None => checks.push(
                at_most(key("max_launches"), count, limits.max_launches, |count| counted(count, "launch"))
                    .at(launches)
                    .limiting(&launches_key(name)),
            ),
        }
        let Some(kernel) = kernel else { return };
        if let Some(allowed) = &limits.work_sizes {
            let new = kernel.sizes.iter().find(|(range, _)| !allowed.contains(&range.to_string()));
            let message = new.map_or("the work sizes are as listed".to_owned(), |(range, _)| {
                format!("the work size {range} is new; the baseline has {}", listed(allowed))
            });
            checks.push(check(key("work_sizes"), new.is_none(), message).at(new.map(|(_, tally)| tally)));
        }
        if let Some(limit) = limits.max_median_time {
            let (median, device, skipped) = (kernel.times.spread().median_ns, self.run.device_names(), |why| {
                CheckResult { outcome: CheckOutcome::Skipped, ..check(key("max_median_time"), true, why) }
            });
            checks.push(match baseline.device.as_ref() {
                None => {
                    skipped(format!("times are not compared: the baseline names no device; add device = {device:?}"))
                }
                Some(own) if *own != device => {
                    skipped(format!("times are not compared: the baseline is for {own}, and this run used {device}"))
                }
                _ if kernel.times.count() == 0 => {
                    check(key("max_median_time"), false, "the trace has no times for this kernel".to_owned())
                }
                _ => check(
                    key("max_median_time"),
                    median <= limit,
                    format!("the median time is {median}, and the baseline allows {limit}"),
                )
                .at(launches),
            });
        }
    }
}
