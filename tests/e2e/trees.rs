//! Process trees and parallel jobs.

use std::collections::BTreeSet;
use std::fs;

use crate::support::*;

const PRELOADS: [Route; 2] = [Route::Record, Route::Preload];

fn processes(lab: &Lab) -> u64 {
    lab.read(&["report", "--json"]).json()["run"]["processes"].as_u64().unwrap()
}

#[test]
fn a_script_gives_one_file() {
    let (lab, pings) = (Lab::new(), program("pings"));
    let script = format!("{pings} 100; cd /; {pings} 20000 & {pings} 30000 & wait; {pings} 4");
    for shell in ["sh", "bash"] {
        lab.on_routes(&PRELOADS, &[shell, "-c", &script], |_| {
            assert_eq!((lab.pings(), processes(&lab), lab.files()), (50_104, 4, vec![Lab::TRACE.to_owned()]));
            let starts: Vec<_> = lab.calls(&[]).iter().map(|call| call["start_ns"].as_u64()).collect();
            assert!(starts.is_sorted());
        });
    }
}

#[test]
fn forked_children_record_apart_and_know_their_parents_objects() {
    let lab = Lab::new();
    let ran = lab.on_routes(&ROUTES, &[&program("fork")], |_| {
        assert_eq!((lab.pings(), processes(&lab)), (212_000, 11));
        assert!(
            lab.read(&["log", "--function", "clGetPlatformInfo"])
                .out
                .lines()
                .all(|line| line.contains("platform=platform#1"))
        );
    });
    ran.ok();
}

#[test]
fn spawn_and_exec_after_a_change_of_directory() {
    let lab = Lab::new();
    lab.on_routes(&PRELOADS, &[&program("exec")], |_| assert_eq!((lab.pings(), processes(&lab)), (23_000, 3))).ok();
}

#[test]
fn children_that_outlive_their_parent_go_on_recording() {
    for (args, pings) in [(&[][..], 21_000), (&["early"], 22_000)] {
        let lab = Lab::new();
        let ran = lab.cltrace(&[&["record", "-o", Lab::TRACE, "--", &program("orphan")], args].concat()).ok();
        assert_eq!(ran.err.contains("still running"), !args.is_empty(), "{ran:?}");
        fs::write(lab.file("go"), "").unwrap();
        wait_until(|| lab.file("gone").exists());
        assert_eq!(lab.pings(), pings);
    }
}

#[test]
fn pythons_multiprocessing() {
    let (lab, script) = (Lab::new(), in_tests("programs/add.py"));
    for method in ["fork", "spawn", "forkserver"] {
        let ran = lab.record(&["/usr/bin/python3", script.to_str().unwrap(), method]).ok();
        assert_eq!((ran.out.as_str(), lab.count("clEnqueueNDRangeKernel")), ("[2336, 2656, 2976]\n", 15));
        assert_eq!(lab.files(), [Lab::TRACE]);
    }
}

#[test]
fn processes_without_calls_leave_nothing_behind() {
    let lab = Lab::new();
    let cache = lab.path("empty-cache");
    let lab = lab.with("POCL_CACHE_DIR", cache.to_str().unwrap());
    let script = format!("ls >/dev/null; {} launch 1", compile("../bench/callbench.c", "callbench", &["-lOpenCL"]));
    lab.command(Route::Preload, &["sh", "-c", &script]).env_remove("CLTRACE_OUTPUT").run().ok();
    assert_eq!(lab.files(), ["callbench.cltrace"]);
    fs::remove_dir_all(cache).unwrap();
    lab.record(&["sh", "-c", &script]).ok();
    assert_eq!((processes(&lab), lab.files().len()), (1, 2));
}

#[test]
fn a_plain_preload_overwrites_nothing() {
    let (lab, pings) = (Lab::new(), program("pings"));
    fs::write(lab.file(Lab::TRACE), "precious").unwrap();
    for count in ["1", "2"] {
        lab.run(Route::Preload, &[&pings, count]).ok();
        lab.command(Route::Preload, &[&pings, count]).env_remove("CLTRACE_OUTPUT").run().ok();
    }
    assert_eq!(lab.files(), ["pings.1.cltrace", "pings.cltrace", "t.cltrace", "t.cltrace.~1~", "t.cltrace.~2~"]);
    assert_eq!((lab.pings(), fs::read(lab.file("t.cltrace.~1~")).unwrap()), (2, b"precious".to_vec()));
}

#[test]
fn placeholders_split_a_job_and_readers_merge_it() {
    let pings = program("pings");
    let mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "plm_rsh_agent", "true", "-n", "3"];
    let record = [CLTRACE, "record", "-q", "-o", "job.%r.%h.%p.cltrace", "--"];
    for launcher in [[&mpirun[..], &record].concat(), [&record[..], &mpirun].concat()] {
        // mpirun itself lists OpenCL devices, through hwloc.
        let lab = Lab::new().with("HWLOC_COMPONENTS", "-opencl");
        assert_eq!(lab.run(Route::Untraced, &[&launcher[..], &[&pings]].concat()).ok().out, "done\n".repeat(3));
        let files = lab.files();
        let host = cltrace_loader_shim::machine::host_name();
        assert!(
            files.iter().enumerate().all(|(rank, name)| name.starts_with(&format!("job.{rank}.{host}."))),
            "{files:?}"
        );

        let files: Vec<_> = files.iter().map(String::as_str).collect();
        let log = lab.cltrace(&[&["log", "--json"], &files[..]].concat()).ok();
        let calls: Vec<serde_json::Value> = log.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(
            (calls.len(), calls.iter().map(|call| call["pid"].as_u64()).collect::<BTreeSet<_>>().len()),
            (15_003, 3)
        );
        assert!(calls.iter().map(|call| call["start_ns"].as_u64()).is_sorted());
    }
}

#[test]
fn separate_files_share_one_time_axis() {
    let (lab, pings) = (Lab::scripted(), program("pings"));
    lab.cltrace(&["record", "-o", "first", "--", &pings, "1"]).ok();
    std::thread::sleep(std::time::Duration::from_millis(300));
    lab.record(&[&pings, "1"]).ok();
    let starts: Vec<_> = lab
        .calls(&["--function", "clGetPlatformIDs", "first"])
        .iter()
        .map(|call| call["start_ns"].as_u64().unwrap())
        .collect();
    assert!(starts.len() == 2 && starts[1] - starts[0] >= 300_000_000, "{starts:?}");
}

#[test]
fn a_process_on_another_machine_gets_a_file_of_its_own() {
    let (lab, pings) = (Lab::scripted(), program("pings"));
    fs::write(lab.path("boot_id"), "another machine").unwrap();
    let elsewhere = format!("mount --bind ../boot_id /proc/sys/kernel/random/boot_id && hostname far && {pings} 20");
    let ran = lab
        .cltrace(&[
            "record",
            "-o",
            Lab::TRACE,
            "--",
            "sh",
            "-c",
            &format!("{pings} 10; unshare -rmu sh -c '{elsewhere}'"),
        ])
        .ok();
    assert_eq!(lab.files(), ["t.cltrace", "t.far.cltrace"]);
    assert_has(&ran.err, &["32 OpenCL calls in 2 processes"]);
}
