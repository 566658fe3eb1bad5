//! Each process has its own command and ending: a crash anywhere fails a check, and a healthy tree is quiet.

use std::fs;

use serde_json::json;

use crate::support::*;

const MPIRUN: &str = "mpirun --allow-run-as-root --oversubscribe --mca plm_rsh_agent true";

/// `timeout` ends the program once that is asleep, since SIGALRM makes it act as if the time were up.
const TIMES_OUT: &str =
    "timeout 60 ./fates sleep > out & until test -s out; do sleep 0.01; done; kill -ALRM $!; wait $!";

/// The script calls the program `./fates`.
fn lab_with_fates(lab: Lab) -> Lab {
    std::os::unix::fs::symlink(program("fates"), lab.file("fates")).unwrap();
    lab.with("HWLOC_COMPONENTS", "-opencl")
}

fn check(lab: &Lab, script: &str) -> Ran {
    lab.cltrace(&["check", "-o", Lab::TRACE, "--", "sh", "-c", script])
}

#[track_caller]
fn assert_fails(ran: &Ran, parts: &[&str]) {
    assert_eq!(ran.status.code(), Some(1), "{ran:#?}");
    assert_has(&ran.out, parts);
}

#[test]
fn a_crash_fails_the_check_behind_any_parent() {
    let lab = lab_with_fates(Lab::scripted());
    fs::write(lab.file("Makefile"), "all:\n\t-./fates crash\n").unwrap();
    for script in [
        "./fates crash | cat",
        "bash -c './fates crash; true'",
        "make",
        "timeout 60 ./fates crash; true",
        "(./fates crash &) | cat",
        "./fates waitid",
        "./fates handler",
        "./fates vfork; true",
        "./fates exec ./fates crash; true",
        "/usr/bin/python3 -c 'import subprocess; subprocess.run([\"./fates\", \"crash\"])'",
        &format!("{MPIRUN} -n 1 ./fates crash : -n 1 ./fates ok; true"),
    ] {
        assert_fails(&check(&lab, script), &["FAIL processes: ./fates (pid", "was killed by signal 11"]);
        let errors = lab.errors();
        assert_eq!((errors.len(), &errors[0]["kind"]), (1, &json!("crash")), "{script}: {errors:#?}");
    }
    // The C library's own wait is out of reach, but the process is known not to have exited.
    assert_fails(&check(&lab, "./fates system 'exec ./fates crash'"), &["./fates (pid", "without calling exit"]);
    assert_fails(&check(&lab, "./fates kill-worker"), &["was killed by signal 9"]);
    assert_fails(&check(&lab, &format!("{TIMES_OUT}; true")), &["./fates (pid", "was killed by signal 15"]);
}

#[test]
fn healthy_trees_stay_quiet() {
    for script in [
        "./fates ok | cat",
        "./fates _exit; ./fates quick_exit; ./fates raw-exit; true",
        "./fates system 'exec ./fates _exit'; ./fates system 'exec ./fates exec true'",
        "./fates exec ./fates exec true; true",
        "./fates end-workers; true",
        "./fates sleep > log & until test -s log; do sleep 0.01; done; kill $!; wait; true",
        "./fates ok; yes | head -1; env -i /bin/true; sh -c 'kill -SEGV $$'; true",
        &format!("{MPIRUN} -n 2 ./fates ok"),
    ] {
        let lab = lab_with_fates(Lab::scripted());
        assert!(check(&lab, script).ok().out.ends_with("cltrace check passed: 2 checks\n"), "{script}");
        assert!(lab.read(&["errors"]).out.starts_with("0 errors; "), "{script}");
    }
}

#[test]
fn plain_preload_tells_a_crash_from_a_healthy_end() {
    let lab = lab_with_fates(Lab::scripted());
    for (words, passes) in [
        (&["./fates", "_exit"][..], true),
        (&["./fates", "exec", "true"], true),
        (&["./fates", "end-workers"], true),
        (&["./fates", "crash"], false),
        (&["sh", "-c", "./fates crash | cat"], false),
        (&["sh", "-c", TIMES_OUT], false),
    ] {
        lab.run(Route::Preload, words);
        assert_eq!(lab.cltrace(&["check", Lab::TRACE]).status.success(), passes, "{words:?}");
        assert_eq!(lab.errors().len(), usize::from(!passes), "{words:?}");
        fs::remove_file(lab.file(Lab::TRACE)).unwrap();
    }
    lab.command(Route::Preload, &["./fates", "end-workers"]).env_remove("CLTRACE_OUTPUT").run().ok();
    lab.cltrace(&["check", "fates.cltrace"]).ok();

    // A layer sees neither a crash nor `_exit`, and accuses nobody.
    lab.run(Route::Layer, &["./fates", "crash"]);
    assert_has(&lab.read(&["errors"]).out, &["0 errors in what was seen (unknown-ending)"]);
    assert_fails(&lab.cltrace(&["check", Lab::TRACE]), &["--allow unknown-ending"]);
}

#[test]
fn pythons_pools_end_idle_workers_and_a_crashed_one_is_an_error() {
    let (lab, script) = (Lab::new(), in_tests("programs/pool.py"));
    for method in ["fork", "spawn", "forkserver"] {
        let script = format!("/usr/bin/python3 {} {method}", script.display());
        assert_has(&check(&lab, &script).ok().out, &["cltrace check passed: "]);
        assert_fails(&check(&lab, &format!("{script} crash")), &["FAIL processes: ", "was killed by signal 11"]);
    }
}

#[test]
fn a_process_that_is_missing_or_still_running_fails_the_check() {
    let lab = lab_with_fates(Lab::scripted());
    for (script, reason) in [
        ("./fates ok; CLTRACE_OUTPUT=/proc/nowhere ./fates ok", "./fates: cannot write /proc/nowhere"),
        ("./fates ok; env -i OCL_ICD_VENDORS=$OCL_ICD_VENDORS ./fates ok", "fates is linked to OpenCL"),
        ("./fates ok; (unset LD_PRELOAD OPENCL_LAYERS; ./fates ok)", "fates is linked to OpenCL"),
    ] {
        assert_fails(
            &check(&lab, script),
            &["a part of the run is not in the trace", reason, "--allow missing-process"],
        );
        let allowed = lab.cltrace(&["check", "--allow", "missing-process", Lab::TRACE]).ok();
        assert_has(&allowed.out, &["passed in what was seen (missing-process)"]);
    }
    let late = "./fates ok; (while test -e hold; do sleep 0.05; done) >/dev/null 2>&1 &";
    fs::write(lab.file("hold"), "").unwrap();
    assert_fails(&check(&lab, late), &["the program has left sh (pid", "--allow running"]);
    fs::remove_file(lab.file("hold")).unwrap();

    let cache = lab.path("cache");
    let lab = lab.with("XDG_CACHE_HOME", cache.to_str().unwrap());
    assert_fails(&check(&lab, "./fates ok; rm -r ../cache; ./fates ok"), &["was removed during the run"]);
}

#[test]
fn each_of_several_traces_keeps_its_own_command_and_ending() {
    let lab = lab_with_fates(Lab::scripted());
    lab.cltrace(&["record", "-o", "a", "--", "./fates", "crash"]);
    lab.cltrace(&["record", "-o", "b", "--timeout", "3", "--", "./fates", "sleep"]);
    for order in [["a", "b"], ["b", "a"]] {
        let json = lab.cltrace(&["errors", "--json", order[0], order[1]]).ok().json();
        let ending = |index: usize| json["errors"][index]["ending"].as_str().unwrap();
        assert_has(ending(0), &["./fates crash (pid", "was killed by signal 11"]);
        assert_has(ending(1), &["./fates sleep (pid", "was stopped by --timeout"]);
        assert_eq!((&json["run"]["command"], json["errors"].as_array().unwrap().len()), (&json!("./fates crash"), 2));
    }
}

#[test]
fn a_job_is_checked_only_with_all_its_own_ranks() {
    let lab = lab_with_fates(Lab::scripted());
    let job = |ranks: u32, program: &str| {
        let script = format!("{MPIRUN} -n {ranks} {CLTRACE} record -q -o job.%r -- {program}");
        lab.run(Route::Untraced, &["sh", "-c", &script])
    };
    job(3, "./fates ok").ok();
    lab.cltrace(&["check", "job.0", "job.1", "job.2"]).ok();
    assert_fails(&lab.cltrace(&["check", "job.0", "job.2"]), &["lack 1 of a job's 3 ranks, the first being rank 1"]);
    lab.cltrace(&["check", "--allow", "missing-file", "job.0"]).ok();
    lab.cltrace(&["baseline", "job.0", "-o", "rank.toml"]).ok();
    lab.run(Route::Untraced, &["sh", "-c", &format!("{MPIRUN} -n 2 {CLTRACE} check -o own.%r -- ./fates ok")]).ok();

    job(2, "./fates ok").ok();
    assert_fails(&lab.cltrace(&["check", "job.0", "job.1", "job.2"]), &["lack 2 of a job's 3 ranks"]);
    lab.command(Route::Untraced, &[CLTRACE, "record", "-o", "job.%r", "--", "sh", "-c", "kill -SEGV $$"])
        .env("PMI_RANK", "1")
        .run();
    assert_fails(&lab.cltrace(&["check", "job.0", "job.1"]), &["was killed by signal 11"]);
}

#[test]
fn a_run_that_took_anothers_output_says_so() {
    let lab = lab_with_fates(Lab::new());
    lab.run(Route::Preload, &["./fates", "fail"]).ok();
    assert_has(&lab.run(Route::Preload, &["./fates", "ok"]).ok().err, &["is now t.cltrace.~1~"]);
    assert_fails(&lab.cltrace(&["check", Lab::TRACE]), &["read t.cltrace.~1~ too, or delete it"]);
    assert_fails(&lab.cltrace(&["check", Lab::TRACE, "t.cltrace.~1~"]), &["failures.clCreateBuffer"]);
    fs::remove_file(lab.file("t.cltrace.~1~")).unwrap();
    lab.cltrace(&["check", Lab::TRACE]).ok();
}

#[test]
fn a_forked_child_keeps_what_its_parent_releases_later() {
    let lab = lab_with_fates(Lab::new());
    lab.record(&["./fates", "fork-then-release"]).ok();
    assert_eq!((lab.errors().len(), lab.count("clGetMemObjectInfo")), (0, 1));
}

#[test]
fn names_that_are_not_text_are_found_again() {
    let lab = lab_with_fates(Lab::scripted());
    let script = format!(
        "mkdir $'d\\xe9'; {CLTRACE} check -o $'d\\xe9/a.%p' -- ./fates ok && {CLTRACE} check -o $'y\\xe9' -- ./fates ok"
    );
    assert_eq!(
        lab.run(Route::Untraced, &["bash", "-c", &script]).ok().out,
        "cltrace check passed: 2 checks\n".repeat(2)
    );
}

#[test]
fn an_empty_trace_gets_its_true_cause() {
    let lab = Lab::scripted();
    std::os::unix::fs::symlink("/bin/true", lab.file("docker")).unwrap();
    for (words, cause) in [
        (&["env", "-i", "/usr/bin/python3", "-c", "pass"][..], "started /usr/bin/python3 without cltrace's variables"),
        (&["./docker", "run"], "put `cltrace record` after docker"),
        (&["false"], "failed before it made an OpenCL call"),
        (&["true"], "may not have reached its OpenCL code"),
    ] {
        assert_has(
            &lab.cltrace(&[&["record", "-o", Lab::TRACE, "--"], words].concat()).err,
            &["no OpenCL calls", cause],
        );
    }
}
