//! `record --replayable` and `replay`, on PoCL, rusticl and Oclgrind.

use std::fs;

use cltrace_schema::format::block::Content;
use serde_json::{Value, json};

use crate::support::*;

pub fn record_scenes(lab: &Lab, flags: &[&str], scenes: &[&str]) -> Ran {
    let program = compile("replay/scenes.c", "scenes", &["-lOpenCL"]);
    record(lab, flags, &[&[&*program], scenes].concat())
}

pub fn record(lab: &Lab, flags: &[&str], words: &[&str]) -> Ran {
    lab.cltrace(
        &[&["record", "-q", "--replayable", "--timeout", "900", "-o", Lab::TRACE], flags, &["--"], words].concat(),
    )
}

/// PoCL is the first platform.
pub fn with_rusticl(lab: Lab) -> Lab {
    let drivers =
        ["pocl", "rusticl"].map(|name| fs::read_to_string(format!("/etc/OpenCL/vendors/{name}.icd")).unwrap());
    lab.with("RUSTICL_ENABLE", "llvmpipe").with_drivers(&[drivers[0].trim(), drivers[1].trim()])
}

fn replay(lab: &Lab, flags: &[&str]) -> Ran {
    lab.cltrace(&[&["replay", Lab::TRACE], flags].concat())
}

/// Returns how many reads were compared.
#[track_caller]
fn replays_exactly(lab: &Lab, flags: &[&str]) -> u64 {
    let outcome = replay(lab, &[flags, &["--json"]].concat()).ok().json();
    let results = &outcome["results"];
    assert_eq!(
        json!([results["within_tolerance"], results["different"], results["not_compared"]]),
        json!([0, 0, 0]),
        "{outcome}"
    );
    results["equal"].as_u64().unwrap()
}

#[track_caller]
fn assert_refused(ran: Ran, parts: &[&str]) {
    assert_eq!((ran.status.code(), &*ran.out), (Some(2), ""), "{ran:?}");
    assert_has(&ran.err, parts);
}

#[test]
fn every_way_of_moving_data_replays_bit_for_bit() {
    let lab = Lab::new();
    let scenes = [
        ("transfers", 3),
        ("mappings", 1),
        ("images", 2),
        ("shared", 1),
        ("threads", 1),
        ("chained", 2),
        ("learning", 2),
        ("saved_binary", 1),
    ];
    for (scene, reads) in scenes {
        record_scenes(&lab, &[], &[scene]).ok();
        assert_eq!(replays_exactly(&lab, &[]), reads, "{scene}");
    }
}

#[test]
fn a_trace_replays_on_another_driver_in_both_directions() {
    let scenes = ["transfers", "mappings", "learning", "saved_binary"];
    let lab = Lab::new();
    record_scenes(&lab, &[], &scenes).ok();
    assert_eq!(replays_exactly(&with_rusticl(lab), &["--device", "rusticl"]), 7);
    let lab = Lab::rusticl();
    record_scenes(&lab, &[], &scenes[..3]).ok();
    assert_eq!(replays_exactly(&with_rusticl(lab), &["--device", "pocl"]), 6);
}

#[test]
fn equal_data_is_stored_once_and_only_when_asked() {
    let lab = Lab::new();
    record_scenes(&lab, &[], &["repeated"]).ok();
    assert!((1 << 20..5 << 18).contains(&fs::metadata(lab.file(Lab::TRACE)).unwrap().len()));
    assert_eq!(replays_exactly(&lab, &[]), 1);
    lab.record(&[&compile("replay/scenes.c", "scenes", &["-lOpenCL"]), "repeated"]).ok();
    assert!(fs::metadata(lab.file(Lab::TRACE)).unwrap().len() < 1 << 17);
    assert_refused(replay(&lab, &[]), &["record with --replayable"]);
}

#[test]
fn edited_kernels_and_options_are_compared_by_type_and_timed() {
    let lab = Lab::new();
    record_scenes(&lab, &[], &["plain"]).ok();
    let kernel = &replay(&lab, &["--json"]).ok().json()["kernels"][0];
    assert!(kernel["recorded"]["median_ns"].is_u64() && kernel["replayed"]["median_ns"].is_u64(), "{kernel}");

    let changed = replay(&lab, &["--build-options", "-DGAIN=2.5f"]);
    assert_eq!(changed.status.code(), Some(1));
    let caller = format!("scenes.c:{}", marked_line("replay/scenes.c", "/* reads */"));
    assert_has(
        &changed.out,
        &["in 255 of 256 elements", "launch scale:1, parameter out", "[1] was 2.0 and is 2.5", &caller],
    );
    assert_has(
        &replay(&lab, &["--options", "-DGAIN=2.5f", "--tolerance", "0.3"]).ok().out,
        &["only within the tolerance"],
    );

    lab.read(&["extract", "-o", "out"]);
    assert_has(&replay(&lab, &["--override", "out"]).ok().err, &["replaced nothing"]);
    let source = glob::glob(lab.file("out/*.cl").to_str().unwrap()).unwrap().next().unwrap().unwrap();
    fs::write(&source, fs::read_to_string(&source).unwrap().replace("GAIN * in", "typo * in")).unwrap();
    let broken = replay(&lab, &["--override", "out"]);
    assert_eq!(broken.status.code(), Some(1));
    assert_has(&broken.out, &["clBuildProgram failed with CL_BUILD_PROGRAM_FAILURE", "typo"]);
}

#[test]
fn a_folder_is_a_suite_that_outlives_a_crash() {
    let lab = Lab::new();
    fs::create_dir(lab.file("suite")).unwrap();
    for scene in ["crash", "native", "plain"] {
        record_scenes(&lab, &[], &[scene]);
        fs::rename(lab.file(Lab::TRACE), lab.file(&format!("suite/{scene}.cltrace"))).unwrap();
    }
    let ran = lab.cltrace(&["replay", "suite", "--json", "--junit", "report.xml"]);
    let verdicts: Value = ran.json()["traces"].as_array().unwrap().iter().map(|case| case["verdict"].clone()).collect();
    assert_eq!((ran.status.code(), verdicts), (Some(1), json!(["failed", "refused", "passed"])));
    assert_has(
        &fs::read_to_string(lab.file("report.xml")).unwrap(),
        &[r#"tests="3" failures="1" errors="1""#, "killed by signal 11"],
    );
}

#[test]
fn two_devices_in_step_name_the_kernel_that_lacks_a_barrier_alone() {
    let lab = Lab::new().with("PYOPENCL_NO_CACHE", "1");
    let script = in_tests("replay/missing_barrier.py");
    record(&lab, &[], &[&in_python_environment("bin/python"), script.to_str().unwrap()]).ok();
    assert_eq!(replays_exactly(&lab, &[]), 1);
    let lab = with_rusticl(lab);
    let ran = replay(&lab, &["--against", "rusticl", "--json"]);
    let outcome = ran.json();
    let [only] = &outcome["differences"].as_array().unwrap()[..] else { panic!("{outcome}") };
    assert_eq!(
        json!([ran.status.code(), only["kernel"], only["parameter"], only["caller"]["line"]]),
        json!([1, "swap", "out", marked_line("replay/missing_barrier.py", "program.swap(")])
    );
    assert!(outcome["results"]["within_tolerance"].as_u64() > Some(0), "{outcome}");
    assert_has(
        &replay(&lab, &["--kernel", "swap", "--device", "oclgrind"]).out,
        &["data race", "out[g] = tile[l ^ 37];"],
    );
}

#[test]
fn any_launch_runs_alone() {
    let lab = Lab::new();
    record_scenes(&lab, &[], &["threads", "long_chain"]).ok();
    assert_has(&replay(&lab, &["--kernel", "scale:1", "--local", "16"]).ok().out, &["out: equal, 256 elements"]);
    let changed = replay(&lab, &["--kernel", "scale:11", "--options", "-DGAIN=3", "--repeat", "1"]);
    assert_has(&changed.out, &["first: [0] was 18.0 and is 27.0"]);
    assert_refused(replay(&lab, &["--kernel", "scale:62"]), &["scale:1 to 61", "halve:1 to 60"]);
    assert_has(&replay(&lab, &["--kernel", "halve:2", "--device", "oclgrind"]).ok().out, &["0 problems"]);
}

#[test]
fn a_capture_of_the_first_release_replays() {
    let trace = in_tests("fixtures/capture-0.1.0.cltrace");
    assert_has(&Lab::new().cltrace(&["replay", trace.to_str().unwrap()]).ok().out, &["out: equal, 256 elements"]);
}

#[test]
fn an_overrun_leads_from_the_sanitizer_to_its_source_line() {
    let lab = Lab::new();
    record_scenes(&lab, &["--sanitize"], &["plain", "overrun"]);
    assert_has(&lab.read(&["errors"]).out, &["--kernel spill:1 --device oclgrind"]);
    let ran = replay(&lab, &["--kernel", "spill:1", "--device", "oclgrind"]);
    assert_eq!(ran.status.code(), Some(1));
    assert_has(&ran.out, &["Invalid write of size 4", "At line 3", "out[at + 1] = 1;"]);
}

#[test]
fn what_cannot_be_replayed_is_refused_with_the_call_and_the_remedy() {
    let lab = Lab::new();
    record_scenes(&lab, &[], &["native"]).ok();
    assert_refused(replay(&lab, &[]), &["clEnqueueNativeKernel at ", "scenes.c:", "--kernel"]);
    record_scenes(&lab, &[], &["fine_grained"]).ok();
    assert_refused(replay(&lab, &[]), &["clSVMAlloc at ", "fine-grained"]);
    record_scenes(&lab, &["--exclude", "clSetKernelArg"], &["saved_binary"]).ok();
    assert_refused(replay(&lab, &[]), &["--exclude clSetKernelArg", "record it again"]);
    record_scenes(&lab, &[], &["plain"]).ok();
    let whole = fs::read(lab.file(Lab::TRACE)).unwrap();
    fs::write(lab.file(Lab::TRACE), &whole[..whole.len() - 100]).unwrap();
    assert_refused(replay(&lab, &[]), &["is cut"]);

    for (scene, reason) in
        [("cached_binary", "has no source"), ("doubles", "lacks cl_khr_fp64"), ("shared", "no shared virtual")]
    {
        record_scenes(&lab, &[], &[scene]).ok();
        let other = with_rusticl(Lab::new());
        fs::rename(lab.file(Lab::TRACE), other.file(Lab::TRACE)).unwrap();
        assert_refused(replay(&other, &["--device", "rusticl"]), &[reason]);
    }
}

/// The checksums are made valid again, so each change reaches the replay. The scenes launch no kernel, since one that
/// is given a wrong size may crash whatever the replay does.
#[test]
fn a_damaged_trace_never_crashes_the_replay() {
    let lab = Lab::new();
    record_scenes(&lab, &[], &["transfers", "images"]).ok();
    let whole = blocks::split(&fs::read(lab.file(Lab::TRACE)).unwrap());
    let calls = whole.iter().enumerate().filter(|(_, (header, _))| header.content() == Some(Content::Calls));
    // The rest of such a block is the text of signatures.
    let numbers = calls.flat_map(|(block, (_, payload))| {
        (0..payload.len())
            .filter(|at| !payload[*at].is_ascii_graphic() && payload[*at] != b' ')
            .map(move |at| (block, at))
    });
    let places = Vec::from_iter(numbers);
    let mut statuses = std::collections::BTreeSet::new();
    for (round, (block, at)) in places.iter().step_by(places.len() / 60).enumerate() {
        let mut damaged = whole.clone();
        damaged[*block].1[*at] ^= 2 << (round % 6);
        fs::write(lab.file(Lab::TRACE), blocks::join(&damaged)).unwrap();
        let ran = replay(&lab, &[]);
        // PoCL exits on a valid argument that it does not support, such as a number of mip levels.
        let has_crashed = ran.out.contains("FAILED: the replay") && !ran.err.contains("is unimplemented");
        assert!(!has_crashed && !ran.err.contains("panicked"), "byte {at}: {ran:?}");
        statuses.insert(ran.status.code());
    }
    assert!(statuses.contains(&Some(0)) && statuses.contains(&Some(2)), "{statuses:?}");
}

fn real_program_replays(words: &[&str]) -> u64 {
    let lab = Lab::new().with("OPENCV_OPENCL_DEVICE", ":CPU:");
    record(&lab, &[], words).ok();
    replays_exactly(&lab, &[])
}

#[test]
fn ffmpeg_replays() {
    assert_eq!(real_program_replays(&ffmpeg()), 10);
}

#[test]
fn opencv_and_pyopencl_replay() {
    for script in ["programs/blur.py", "programs/add.py"] {
        assert!(real_program_replays(&[&in_python_environment("bin/python"), in_tests(script).to_str().unwrap()]) > 0);
    }
}

#[test]
fn clblast_replays() {
    assert!(real_program_replays(&["clblast_test_xaxpy"]) > 100);
}

/// It reads nothing back.
#[test]
fn clpeak_replays() {
    assert_eq!(real_program_replays(&["clpeak", "--kernel-latency"]), 0);
}

#[test]
fn hashcat_replays() {
    let words =
        "hashcat -m0 -a3 --potfile-disable --quiet --force --session replay 098f6bcd4621d373cade4e832627b4f6 ?l?l?l?l";
    assert!(real_program_replays(&Vec::from_iter(words.split(' '))) > 0);
}
