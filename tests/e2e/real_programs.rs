//! Programs that people really trace. Each must behave as it does untraced, under Debian's loader
//! and under NVIDIA's, which has no layers. `--sanitize` must change nothing either.

use std::fs;

use serde_json::Value;

use crate::support::*;

/// `steady` keeps the part of the output that is the same from run to run.
fn traces(words: &[&str], function: &str, steady: fn(&str) -> String) -> String {
    // NVIDIA's wheel lacks the name that a development package adds, and that some programs open.
    let links = tempfile::tempdir().unwrap();
    for name in ["libOpenCL.so", "libOpenCL.so.1"] {
        std::os::unix::fs::symlink(format!("{}/libOpenCL.so.1", nvidia_loader()), links.path().join(name)).unwrap();
    }
    let outputs = ["", links.path().to_str().unwrap()].map(|loader| {
        let lab = Lab::new().with("LD_LIBRARY_PATH", loader).with("OPENCV_OPENCL_DEVICE", ":CPU:");
        let (untraced, traced) = (lab.run(Route::Untraced, words).ok(), lab.record(words).ok());
        assert_eq!(steady(&traced.out), steady(&untraced.out));
        assert!(!traced.err.contains("cltrace") && lab.count(function) > 0, "{traced:?}");
        assert_eq!(lab.report()["commands"]["unread"], 0);
        assert_correct(&lab, words[0]);
        if loader.is_empty() {
            assert_eq!(steady(&lab.record_with(&["--sanitize"], words).ok().out), steady(&untraced.out));
            assert_correct(&lab, words[0]);
        }
        traced.out
    });
    outputs[0].clone()
}

/// hashcat's kernels r_markov and gpu_bzero do write read-only buffers.
#[track_caller]
fn assert_correct(lab: &Lab, program: &str) {
    let is_known = |error: &Value| {
        program == "hashcat"
            && ["access_flags", "read_only_changed"].iter().any(|name| error["hazard"]["name"] == *name)
    };
    assert!(lab.errors().iter().all(is_known), "{}", lab.read(&["errors"]).out);
}

fn without_digits(text: &str) -> String {
    text.chars().filter(|character| !character.is_ascii_digit() && *character != '.').collect()
}

#[test]
fn clinfo() {
    traces(&["clinfo"], "clGetDeviceInfo", str::to_owned);
    let lab = Lab::new();
    lab.record(&["clinfo"]).ok();
    let answers = [
        "param_name=CL_DEVICE_TYPE, param_value_size=8, param_value=CL_DEVICE_TYPE_CPU",
        "param_value=\"Portable Computing Language\"",
        "param_name=CL_DEVICE_AVAILABLE, param_value_size=4, param_value=CL_TRUE",
        "param_value=CL_FP_DENORM|CL_FP_INF_NAN|",
        "{name=\"cl_khr_icd\", version=1.0.0}",
    ];
    assert_has(&lab.read(&["log"]).out, &answers);
}

#[test]
fn clpeak() {
    traces(&["clpeak", "--kernel-latency"], "clEnqueueNDRangeKernel", without_digits);
    let lab = Lab::new();
    lab.run(Route::Preload, &["clpeak", "--kernel-latency"]).ok();
    assert_eq!(lab.count("clEnqueueNDRangeKernel"), 20_002);
}

#[test]
fn clblast() {
    assert_has(&traces(&["clblast_test_xaxpy"], "clEnqueueNDRangeKernel", str::to_owned), &["0 test(s) failed"]);
}

#[test]
fn ffmpeg_filter() {
    traces(&ffmpeg(), "clEnqueueNDRangeKernel", str::to_owned);
}

#[test]
fn ffmpeg_keeps_the_device_busy_and_gets_no_advice() {
    let words = "ffmpeg -v error -init_hw_device opencl=gpu -filter_hw_device gpu -f lavfi -i testsrc=size=640x480:duration=1 \
        -vf format=rgba,hwupload,avgblur_opencl=8,hwdownload,format=rgba -f null -";
    let lab = Lab::new().with("POCL_MAX_PTHREAD_COUNT", "2");
    lab.record(&words.split_whitespace().collect::<Vec<_>>()).ok();
    assert_eq!(lab.report()["advice"], serde_json::json!([]));
}

#[test]
fn hashcat() {
    let words = "hashcat -m0 -a3 --potfile-disable --quiet --force 098f6bcd4621d373cade4e832627b4f6 ?l?l?l?l";
    assert_has(&traces(&words.split(' ').collect::<Vec<_>>(), "clEnqueueNDRangeKernel", str::to_owned), &[":test"]);
}

#[test]
fn opencv() {
    let (python, script) = (in_python_environment("bin/python"), in_tests("programs/blur.py"));
    assert_has(&traces(&[&python, script.to_str().unwrap()], "clEnqueueNDRangeKernel", str::to_owned), &["True"]);
}

#[test]
fn pyopencl_from_debian_and_from_its_wheel() {
    let script = in_tests("programs/add.py");
    for python in ["/usr/bin/python3", &in_python_environment("bin/python")] {
        let words = [python, script.to_str().unwrap()];
        assert_eq!(traces(&words, "clEnqueueNDRangeKernel", str::to_owned), "2336\n");
        let lab = Lab::new();
        lab.on_routes(&ROUTES, &words, |_| assert_eq!(lab.count("clEnqueueNDRangeKernel"), 5));
    }
}

#[test]
fn piglit_gives_the_same_results_and_its_failures_are_explained() {
    let folder = format!("/usr/lib/{}-linux-gnu/piglit/bin", std::env::consts::ARCH);
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path().to_str().unwrap().to_owned());
    let tests: Vec<_> = paths.filter(|path| path.contains("/cl-api-") || path.contains("/cl-custom-")).collect();
    assert!(tests.len() >= 40);
    let (lab, mut failed, mut explained) = (Lab::new(), 0, 0);
    for test in &tests {
        let result =
            |ran: Ran| (ran.status, ran.out.lines().filter(|line| line.starts_with("PIGLIT:")).collect::<String>());
        let untraced = result(lab.run(Route::Untraced, &[test]));
        assert_eq!(result(lab.record_with(&["--sanitize"], &[test])), untraced, "{test}");
        assert_eq!(result(lab.record(&[test])), untraced, "{test}");
        assert!(lab.count("*") > 0, "{test}");
        for error in lab.errors().iter().filter(|error| error["kind"] == "failed") {
            failed += 1;
            explained += usize::from(error["causes"][0].is_object());
        }
    }
    assert!(failed > 100 && explained * 100 >= failed * 95, "{explained} of {failed}");
}
