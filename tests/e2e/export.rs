//! Exports, as Perfetto's own trace processor reads them.

use std::fs;

use serde_json::json;

use crate::support::*;

pub const IMPORT_ERRORS: &str =
    "select name, value from stats where value > 0 and (severity != 'info' or name like '%error%')";
const CALLS: &str = "select count(*) from slice where category = 'api'";

#[test]
fn perfetto_finds_every_call_with_names_arguments_and_stacks() {
    let lab = Lab::new();
    let programs = ["exec", "inlined", "nested", "long_jump", "hostile_text", "segfault"].map(program);
    lab.record(&["sh", "-c", &format!("clinfo; {}", programs.join("; "))]);
    for file in ["t.json", "t.json.gz"] {
        lab.read(&["export", "-o", file]);
        let flush = "select extract_arg(slice.arg_set_id, 'args.status'), extract_arg(slice.arg_set_id, 'args.failed'), \
            extract_arg(slice.arg_set_id, 'args.backtrace[2]') like 'main %inlined.c:%', process.name, thread.name \
            from slice join thread_track on track_id = thread_track.id join thread using (utid) join process using (upid) \
            where slice.name = 'clFlush' limit 1";
        let size = "select extract_arg(slice.arg_set_id, 'args.size') from slice where name = 'clCreateBuffer' limit 1";
        let rows = lab.perfetto(file, &[CALLS, IMPORT_ERRORS, flush, size]);
        assert_eq!(
            json!(rows),
            json!([[[lab.count("*")]], [], [["CL_INVALID_COMMAND_QUEUE (-36)", 1, 1, "inlined", "inlined"]], [[64]]])
        );
    }
}

#[test]
fn an_output_named_json_is_recorded_and_exported_in_one_step() {
    let (lab, at_exit) = (Lab::new(), program("at_exit"));
    lab.cltrace(&["record", "-o", "a.json", "--", &at_exit]).ok();
    let script = format!("{at_exit} & {at_exit}; wait");
    assert_eq!(lab.command(Route::Preload, &["sh", "-c", &script]).env("CLTRACE_OUTPUT", "b.json").run().ok().err, "");
    assert_eq!(lab.files(), ["a.cltrace", "a.json", "b.cltrace", "b.json"]);
    assert_eq!(
        json!([lab.perfetto("a.json", &[CALLS]), lab.perfetto("b.json", &[CALLS])]),
        json!([[[[5001]]], [[[10_002]]]])
    );
}

#[test]
fn a_library_without_its_command_prints_the_line_to_run() {
    let lab = Lab::new();
    fs::copy(lab.library(), lab.path("libcltrace.so")).unwrap();
    let mut command = lab.command(Route::Untraced, &[&program("pings")]);
    let ran = command
        .env("LD_PRELOAD", lab.path("libcltrace.so"))
        .env("CLTRACE_OUTPUT", "t.json")
        .env("PATH", "/nowhere")
        .run()
        .ok();
    assert_has(&ran.err, &["cltrace export", "t.cltrace", "t.json"]);
    assert_eq!(lab.pings(), 5000);
}

#[test]
fn an_unknown_ending_is_refused() {
    let lab = Lab::new();
    lab.record(&["true"]).ok();
    let ran = lab.cltrace(&["export", Lab::TRACE, "-o", "t.txt"]);
    assert_eq!((ran.status.code(), lab.files().len()), (Some(2), 1));
    assert_has(&ran.err, &["must end in one of .json"]);
}
