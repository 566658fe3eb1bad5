//! No command loses a file, and none publishes a secret.

use std::fs;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::process::Stdio;

use crate::support::*;

fn shell(lab: &Lab, script: &str) -> Ran {
    lab.run(Route::Untraced, &["bash", "-c", &format!("cltrace() {{ {CLTRACE} \"$@\"; }}; {script}")])
}

#[track_caller]
fn assert_refused(ran: Ran, reason: &str) {
    assert_eq!(ran.status.code(), Some(2), "{ran:?}");
    assert_has(&ran.err, &[reason]);
}

#[test]
fn a_trace_in_use_is_never_replaced() {
    let (lab, pings) = (Lab::scripted(), program("pings"));
    let (mut first, ..) = Lab::start(&mut lab.command(Route::Record, &[&program("stepwise")]));
    assert_refused(lab.record(&[&pings, "7"]), "t.cltrace is in use by another run");
    assert_refused(lab.cltrace(&["baseline", Lab::TRACE, "-o", Lab::TRACE]), "it is a trace");
    drop(first.stdin.take());
    first.wait().unwrap();
    assert_eq!(lab.pings(), 1);

    let rank = |rank| lab.command(Route::Record, &[&pings, "7"]).env("PMI_RANK", rank).run();
    rank("0").ok();
    rank("0").ok();
    assert_refused(rank("1"), "is the trace of rank 0, so it is not overwritten; put %r in the name");
}

#[test]
fn a_trace_that_the_run_itself_loses_fails_the_check() {
    let (lab, pings) = (Lab::scripted(), program("pings"));
    for (output, middle, reason) in [
        (Lab::TRACE, "rm t.cltrace".to_owned(), "deleted, moved or truncated"),
        ("t.%p", "rm t.[0-9]*".to_owned(), "deleted, moved or truncated"),
        (
            Lab::TRACE,
            format!("{CLTRACE} record -q -- {pings} 1"),
            "ran under a second `cltrace record`, into pings.cltrace",
        ),
    ] {
        let ran = lab.cltrace(&["check", "-o", output, "--", "sh", "-c", &format!("{pings} 10; {middle}; {pings} 20")]);
        assert_eq!(ran.status.code(), Some(1), "{ran:?}");
        assert_has(&ran.out, &[reason]);
    }
    assert_eq!(lab.cltrace(&["report", "--json", Lab::TRACE]).json()["calls"], 32);
}

#[test]
fn inputs_links_and_devices_survive_and_pipes_are_written() {
    let (lab, pings) = (Lab::new(), program("pings"));
    fs::create_dir(lab.file("big")).unwrap();
    symlink("big/real", lab.file(Lab::TRACE)).unwrap();
    symlink("big/export", lab.file("x.json")).unwrap();
    for _ in 0..2 {
        lab.record(&[&pings, "7"]).ok();
        lab.read(&["export", "-o", "x.json"]);
        assert!(lab.file(Lab::TRACE).is_symlink() && lab.file("x.json").is_symlink() && lab.pings() == 7);
    }
    let export = fs::read_to_string(lab.file("big/export")).unwrap();
    assert_eq!(lab.read(&["export", "--format", "json", "-o", "/dev/stdout"]).out, export);

    fs::copy(lab.file(Lab::TRACE), lab.file("t.json")).unwrap();
    assert_refused(lab.cltrace(&["export", "t.json", "-o", "t.json"]), "it is a trace");
    lab.read(&["baseline", "-o", "b.toml"]);
    let baseline = fs::read_to_string(lab.file("b.toml")).unwrap();
    for flag in ["--junit", "--markdown"] {
        assert_refused(
            lab.cltrace(&["check", Lab::TRACE, "--baseline", "b.toml", flag, "b.toml"]),
            "this command reads it",
        );
        assert_refused(lab.cltrace(&["check", Lab::TRACE, flag, "big/real"]), "it is a trace");
    }
    assert_eq!(lab.read(&["baseline", "-o", "/dev/stdout"]).out, baseline);
    let piped = shell(
        &lab,
        "mkfifo pipe; cat pipe & cltrace baseline t.cltrace -o pipe; wait; echo first > log; cltrace baseline t.cltrace -o /dev/stdout >> log",
    );
    assert_eq!(
        (piped.ok().out, fs::read_to_string(lab.file("log")).unwrap()),
        (baseline.clone(), format!("first\n{baseline}"))
    );
    assert!(lab.file("pipe").metadata().unwrap().file_type().is_fifo());
    // A mount cannot be renamed over, so this fails unless the device is written into.
    let script =
        format!("touch null; mount --bind /dev/null null && {CLTRACE} baseline t.cltrace -o null && test -c null");
    lab.run(Route::Untraced, &["unshare", "-rm", "sh", "-c", &script]).ok();
    assert_eq!(lab.pings(), 7);
}

#[test]
fn an_interrupted_command_keeps_the_ending_and_leaves_no_hidden_file() {
    let lab = Lab::scripted();
    let script = format!("{} 3000000; exec {} crash", program("pings"), program("fates"));
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let mut record = lab.command(Route::Record, &["sh", "-c", &script]).stdout(Stdio::null()).spawn().unwrap();
        let has_launch = || {
            let trace = cltrace::read::Trace::open(&[lab.file(Lab::TRACE)]);
            trace.is_ok_and(|trace| !trace.launches.is_empty())
        };
        wait_until(has_launch);
        kill(record.id() as i32, signal);
        record.wait().unwrap();
        assert_has(&lab.read(&["errors"]).out, &["1 error; sh -c ", "was killed by signal 11"]);

        let mut export =
            lab.command(Route::Untraced, &[CLTRACE, "export", Lab::TRACE, "-o", "x.json"]).spawn().unwrap();
        let written = || fs::read_to_string(format!("/proc/{}/io", export.id())).unwrap();
        wait_until(|| !written().contains("wchar: 0\n"));
        kill(export.id() as i32, signal);
        assert!(!export.wait().unwrap().success());
        assert_eq!(lab.files(), [Lab::TRACE]);
        fs::remove_file(lab.file(Lab::TRACE)).unwrap();
    }
}

#[test]
fn a_full_disk_keeps_the_ending() {
    let lab = Lab::scripted();
    let run = format!("sh -c '{} 900000; kill -SEGV $$'", program("pings"));
    let script = format!(
        "mkdir small; mount -t tmpfs -o size=512k none small; {CLTRACE} record -q -o small/t -- {run}; cp small/t t"
    );
    lab.run(Route::Untraced, &["unshare", "-rm", "sh", "-c", &script]).ok();
    assert_has(&lab.cltrace(&["errors", "t"]).out, &["in what was seen (cut); sh -c ", "was killed by signal 11"]);
}

#[test]
fn locks_work_under_the_rules_of_nfs() {
    let lab = Lab::scripted().with("LD_PRELOAD", &compile("programs/nfs.c", "libnfs.so", &["-shared", "-fPIC"]));
    let (mut record, ..) = Lab::start(lab.command(Route::Record, &[&program("stepwise")]).stderr(Stdio::piped()));
    assert_has(&lab.cltrace(&["compact", Lab::TRACE]).err, &["a process is still recording into it"]);
    assert_has(&lab.read(&["errors"]).out, &["in what was seen (running)"]);
    let live = lab.file(Lab::TRACE).metadata().unwrap().len();
    drop(record.stdin.take());
    assert_eq!(Ran::from(record.wait_with_output().unwrap()).ok().err, "");
    assert!(lab.file(Lab::TRACE).metadata().unwrap().len() < live / 4);
    lab.cltrace(&["check", Lab::TRACE]).ok();
}

#[test]
fn secrets_stay_out_of_traces_and_arguments_out_of_what_check_publishes() {
    let (lab, fates) = (Lab::scripted(), program("fates"));
    let script = format!("{fates} crash --token=s3cr3t private-word; exit 0");
    let outputs = ["--json", "--markdown", "s.md", "--junit", "j.xml", "-o", "t.html"];
    let ran = lab.cltrace(&[&["check"][..], &outputs, &["--", "sh", "-c", &script, "https://me:s3cr3t@host"]].concat());
    assert_has(&ran.out, &["fates (pid"]);
    let unpack = "grep -oE '[A-Za-z0-9+/=]{200,}</script>' t.html | cut -d'<' -f1 | base64 -d | gunzip; cat s.md j.xml";
    let published = [ran.out, ran.err, shell(&lab, unpack).ok().out].concat();
    assert_has(&published, &["\"overview\""]);
    assert!(!published.contains("s3cr3t") && !published.contains("private-word"), "{published}");

    let stored = blocks::split(&fs::read(lab.file(Lab::TRACE)).unwrap());
    assert!(stored.iter().all(|(_, payload)| memchr::memmem::find(payload, b"s3cr3t").is_none()));
    assert_has(&lab.read(&["errors"]).out, &["--token=***", "private-word", "https://***@host"]);
}
