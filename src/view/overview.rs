//! What the page shows of a run as a whole: the same analyses as `report`, `errors` and `leaks`.

use std::collections::BTreeSet;

use anyhow::Result;
use cltrace_schema::api::rows;
use serde_json::{Value, json};

use super::stacks::{brief, shown_callers, shown_frames};
use crate::analyse::findings::rules::logs_of;
use crate::analyse::findings::{Finding, Inspector};
use crate::analyse::leaks;
use crate::analyse::programs::Programs;
use crate::analyse::report::Reporter;
use crate::analyse::report::callers::{self, Grouping};
use crate::analyse::run::Run;
use crate::model::program::{Code, Program};
use crate::present;
use crate::present::findings::{headline, note_text, possible_hazards_line, probes_line};
use crate::present::report::{commands_line, kernel_notes, no_advice};
use crate::read::Trace;
use crate::walk::filter::Filter;
use crate::walk::{Walk, Walked};

/// The most bytes of sources and logs that the page gets, for one file and for all.
const MAX_FILE: usize = 1 << 20;
const MAX_SOURCES: usize = 16 << 20;

pub type Analyses = (Reporter, (Inspector, Programs));

/// The overview of the trace, or of its first `max_records` records.
pub fn of(trace: &Trace, filter: &Filter, max_records: Option<u64>) -> Result<Value> {
    let mut walk = Walk::of(trace, filter);
    let mut analyses = analyses(trace, &walk);
    walk.run_for(trace, max_records.unwrap_or(u64::MAX), &mut analyses)?;
    let walked = walk.finish(trace, &mut analyses)?;
    finish(analyses, &walked)
}

pub fn analyses(trace: &Trace, walk: &Walk) -> Analyses {
    (Reporter::default(), (Inspector::new(trace, walk), Programs::default()))
}

/// A preview covers only the start of the trace, so it lists no leaks.
pub fn finish(analyses: Analyses, walked: &Walked) -> Result<Value> {
    let trace = walked.trace;
    let leaks = leaks::find_after(walked)?;
    let (reporter, (inspector, programs)) = analyses;
    let (run, report, findings) = (Run::of(walked), reporter.finish(walked), inspector.finish(walked));
    let finding = |finding: &Finding| {
        let mut shown = json!(finding);
        shown["headline"] = json!(headline(finding));
        shown["backtrace"] = json!(shown_frames(&finding.backtrace));
        shown["is_error"] = json!(finding.is_error());
        shown["notes"] = finding
            .notes
            .iter()
            .map(|note| json!({"text": note_text(note), "start_ns": note.call.as_ref().map(|call| call.start_ns)}))
            .collect();
        shown
    };
    let retain =
        |retain: &leaks::Retain| json!({"name": retain.name, "count": retain.count, "caller": brief(&retain.site)});
    let leak = |leak: &leaks::Leak| {
        let mut shown = json!(leak);
        shown["headline"] = json!(present::leaks::headline(leak));
        shown["backtrace"] = json!(shown_frames(&leak.backtrace));
        shown["retains"] = leak.retains.iter().map(retain).collect();
        shown["is_proven"] = json!(leak.is_proven);
        shown["label"] = json!(present::leaks::label(leak));
        shown
    };
    let mut bytes_left = MAX_SOURCES;
    let programs = programs.all.iter().chain(&programs.rebuilds);
    Ok(json!({
        "steering": run.steering_line().into_iter().chain(report.interventions.iter().map(|line| format!("it {line}"))).collect::<Vec<_>>(),
        "wall": report.wall.parts().collect::<Vec<_>>(),
        "commands_line": commands_line(&report.commands),
        "errors": findings.errors.iter().map(finding).collect::<Vec<_>>(),
        "running": findings.running.iter().map(finding).collect::<Vec<_>>(),
        "deaths": run.death_lines(),
        "errors_verdict": present::findings::verdict(&findings.errors, &run),
        "leaks_verdict": present::leaks::verdict(&leaks, &run),
        "leaks_caveat": leaks.iter().any(|leak| !leak.is_proven).then_some(present::leaks::NOT_PROVEN),
        "possible_hazards": findings.possible_hazards.iter().map(finding).collect::<Vec<_>>(),
        "possible_hazards_line": possible_hazards_line(&findings.possible_hazards),
        "advice_callers": report.advice.iter().map(|advice| brief(&advice.site)).collect::<Vec<_>>(),
        "no_advice": no_advice(&run, &report),
        "kernel_notes": kernel_notes(&report),
        "callers": {
            "table": shown_callers(&callers::table(&report.paths, Grouping::Line)),
            "tree": shown_callers(&callers::tree(&report.paths, Grouping::Line)),
        },
        "qualifier": run.coverage.qualify(""),
        "function_names": rows().iter().map(|row| row.function.name).collect::<BTreeSet<_>>(),
        "probes": findings.probes.iter().map(finding).collect::<Vec<_>>(),
        "probes_line": probes_line(&findings.probes),
        "leaks": leaks.iter().map(leak).collect::<Vec<_>>(),
        "programs": programs.map(|program| describe(program, &mut bytes_left)).collect::<Vec<_>>(),
        "processes": trace.processes.iter().map(|process| json!({"name": process.name(), "pid": process.info.pid})).collect::<Vec<_>>(),
        "is_growing": trace.is_live(),
        "report": report,
        "run": run,
    }))
}

fn describe(program: &Program, bytes_left: &mut usize) -> Value {
    let mut truncated = |text: &str| {
        let kept = &text[..text.floor_char_boundary(MAX_FILE.min(*bytes_left))];
        *bytes_left -= kept.len();
        json!({"text": kept, "is_cut": kept.len() < text.len()})
    };
    let (build, failures) = (program.build.as_ref(), logs_of(program));
    let diagnostics: Vec<_> = failures.iter().take(1).flat_map(|log| &log.diagnostics).collect();
    // Of the included files, only those that have errors are shown.
    let files = program
        .files()
        .into_iter()
        .filter(|file| file.path.is_none() || diagnostics.iter().any(|diagnostic| diagnostic.file == file.path));
    let origin = match program.code {
        Code::Source(_) => "source",
        Code::Il(_) => "an intermediate language",
        Code::Binary(_) => "a binary",
        Code::BuiltIn => "built-in kernels",
        Code::Linked(_) => "a link",
    };
    json!({
        "id": program.id,
        "origin": origin,
        "start_ns": build.map_or(program.made, |build| build.origin).time,
        "state": build.map_or("not built", |build| if build.has_failed() { "failed" } else { "built" }),
        "options": build.map(|build| &build.options),
        "kernels": build.and_then(|build| build.demangled_kernels()).unwrap_or_default(),
        "files": files.map(|file| json!({"path": file.path, "source": truncated(&file.text())})).collect::<Vec<_>>(),
        "logs": build.iter().flat_map(|build| &build.logs).filter(|log| !log.text.is_empty()).map(|log| json!({"device": log.device_name, "log": truncated(&log.text)})).collect::<Vec<_>>(),
        "diagnostics": diagnostics,
    })
}
