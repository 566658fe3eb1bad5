//! Each way in which a program reaches OpenCL, with each call recorded exactly once.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::*;

const PRELOADS: [Route; 2] = [Route::Record, Route::Preload];

#[test]
fn a_linked_program_has_its_calls_and_their_lines_on_every_route() {
    let lab = Lab::new();
    lab.on_routes(&ROUTES, &[&program("pings"), "3"], |_| {
        let calls = lab.calls(&[]);
        let names: Vec<_> = calls.iter().map(|call| call["name"].as_str().unwrap()).collect();
        assert_eq!(names, ["clGetPlatformIDs", "clGetPlatformInfo", "clGetPlatformInfo", "clGetPlatformInfo"]);
        let line = marked_line("programs/hazard.h", "clGetPlatformInfo(");
        assert!(calls[3]["site"].as_str().unwrap().ends_with(&format!("hazard.h:{line}")), "{}", calls[3]);
    });
}

#[test]
fn calls_without_a_plt_are_seen() {
    let lab = Lab::new();
    let program = compile("programs/pings.c", "pings-no-plt", &["-fno-plt", "-Wl,-z,now", "-lOpenCL"]);
    lab.on_routes(&ROUTES, &[&program], |_| assert_eq!(lab.pings(), 5000));
}

#[test]
fn a_loader_may_be_opened_unloaded_and_opened_again() {
    let (lab, program) = (Lab::new(), compile("programs/run_time.c", "run_time", &[]));
    let ran = lab
        .on_routes(&ROUTES, &[&program, "libOpenCL.so"], |_| assert_eq!((lab.pings(), lab.count("*")), (5000, 5002)));
    assert!(ran.ok().out.starts_with("linked: 0\n"));
}

#[test]
fn a_layerless_loader_stays_the_programs_own_however_it_is_found() {
    let folder = nvidia_loader();
    let plain = compile("programs/run_time.c", "run_time", &[]);
    let with_rpath =
        compile("programs/run_time.c", "run_time-rpath", &[&format!("-Wl,--disable-new-dtags,-rpath,{folder}")]);
    let with_runpath =
        compile("programs/run_time.c", "run_time-runpath", &[&format!("-Wl,--enable-new-dtags,-rpath,{folder}")]);
    let (search, absolute) = (format!("LD_LIBRARY_PATH={folder}"), format!("{folder}/libOpenCL.so.1"));
    let lab = Lab::new();
    for words in [
        &["env", &search, &plain, "libOpenCL.so.1"][..],
        &[&with_rpath, "libOpenCL.so.1"],
        &[&with_runpath, "libOpenCL.so.1"],
        &[&plain, &absolute],
    ] {
        let ran = lab.on_routes(&PRELOADS, words, |_| assert_eq!((lab.pings(), lab.count("*")), (5000, 5002)));
        assert_has(&ran.ok().out, &[&absolute]);
    }
}

#[test]
fn plugins_call_from_constructors_and_take_each_others_addresses() {
    let plugin = |name: &str| {
        compile(
            "programs/plugin.c",
            &format!("{name}.so"),
            &["-shared", "-fPIC", &format!("-DFAIL={name}"), "-lOpenCL"],
        )
    };
    let (host, first, other) =
        (compile("programs/plugin_host.c", "plugin_host", &[]), plugin("fail_in_first"), plugin("fail_in_other"));
    let lab = Lab::new();
    lab.on_routes(&PRELOADS, &[&host, &first, &other], |_| {
        assert_eq!(lab.pings(), 5000);
        let sites: Vec<_> = lab
            .calls(&["--failed"])
            .iter()
            .map(|call| call["site"].as_str().unwrap().split(' ').next().unwrap().to_owned())
            .collect();
        assert_eq!(sites, ["fail_in_first", "fail_in_other"]);
    });
    // A library's constructor runs before the preloaded shim's.
    lab.on_routes(
        &ROUTES,
        &[&compile("programs/plugin_host.c", "linked_host", &["-Wl,--no-as-needed", &first])],
        |_| assert_eq!(lab.pings(), 2500),
    );
}

#[test]
fn the_users_own_preload_and_layer_still_see_every_call() {
    let shared = |name: &str| compile(&format!("programs/{name}.c"), &format!("{name}.so"), &["-shared", "-fPIC"]);
    let lab = Lab::new().with("LD_PRELOAD", &shared("interposer")).with("OPENCL_LAYERS", &shared("user_layer"));
    let ran = lab.on_routes(&ROUTES, &[&program("pings")], |_| assert_eq!(lab.pings(), 5000));
    assert_has(&ran.out, &["the preload saw 5000", "the layer saw 5000"]);
}

#[test]
fn the_newer_layer_protocol_works_with_short_tables_and_two_loaders() {
    let lab = Lab::new().with("CLTRACE_OUTPUT", Lab::TRACE);
    lab.run(Route::Untraced, &[&compile("programs/layer_protocol.c", "layer_protocol", &[]), &lab.library()]).ok();
    let statuses: Vec<_> = lab.calls(&[]).iter().map(|call| call["status"].clone()).collect();
    assert_eq!(statuses, [-1000, -4242, -1000]);
    assert_has(
        &lab.read(&["errors"]).out,
        &["CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR (-1000)", "failed with status -4242"],
    );
}

#[test]
fn a_driver_with_interposable_slots_does_not_recurse() {
    let lab = Lab::new().with_drivers(&[&interposable_driver()]);
    let ran =
        lab.on_routes(&ROUTES, &[&compile("programs/own_slot.c", "own_slot", &[])], |_| assert_eq!(lab.count("*"), 4));
    assert_eq!(ran.out, "0\n");
}

#[test]
fn each_platform_has_its_own_extension_functions_and_their_own_parameters() {
    let lab = Lab::with_both_drivers();
    let ran = lab.on_routes(&ROUTES, &[&program("command_buffer")], |_| {
        let log = lab.cltrace(&["log", "--json", "--function", "clCommand*,clEnqueueCommandBuffer*", Lab::TRACE]);
        assert_has(&log.err, &["calls to clSecretFunctionTEST are not in the trace"]);
        let calls: Vec<serde_json::Value> = log.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let copy = |index: usize| {
            ["command_buffer", "src_buffer", "src_offset", "size"].map(|name| calls[index]["args"][name].clone())
        };
        assert_eq!(
            json!([copy(0), copy(2)]),
            json!([["command_buffer#1", "buffer#1", 4, 8], ["command_buffer#2", "buffer#3", 4, 8]])
        );
        assert_eq!([0, 2].map(|index| calls[index]["args"].get("properties").is_some()), [false, true]);
        assert_eq!((calls.len(), &calls[1]["name"]), (3, &json!("clEnqueueCommandBufferKHR")));
    });
    assert_eq!(ran.out, "22 33\n0\n-59\n");
}

#[test]
fn without_a_driver_the_trace_shows_the_failure() {
    let lab = Lab::new().with_drivers(&[]);
    lab.on_routes(&PRELOADS, &[&program("pings")], |_| {
        assert_eq!(lab.errors()[0]["status_name"], "CL_PLATFORM_NOT_FOUND_KHR")
    });
}

#[test]
fn without_a_loader_the_program_fails_as_it_would_and_the_trace_says_why() {
    let lab = Lab::new();
    let loader =
        fs::canonicalize(Command::new("cc").arg("-print-file-name=libOpenCL.so.1").run().ok().out.trim()).unwrap();
    let hide = format!("mount --bind /dev/null {}; exec \"$@\"", loader.display());
    for words in [&[&*program("pings")][..], &[&compile("programs/run_time.c", "run_time", &[]), "libOpenCL.so.1"]] {
        let [untraced, traced] = [&[][..], &[CLTRACE, "record", "-q", "-o", Lab::TRACE, "--"]].map(|launcher| {
            lab.run(Route::Untraced, &[&["unshare", "-rm", "sh", "-c", &hide, "sh"], launcher, words].concat())
        });
        assert!(!untraced.status.success());
        assert_eq!(traced.seen(), untraced.seen());
        assert_has(&lab.read(&["errors"]).out, &["exited with status 1", "no OpenCL loader was found"]);
    }
}

#[test]
fn a_run_without_calls_says_why_that_may_be() {
    let lab = Lab::new();
    assert_has(&lab.cltrace(&["record", "--", "true"]).ok().err, &["no OpenCL calls", "a container", "cltrace doctor"]);
    fs::write(lab.file("empty.c"), "int main(void) { return 0; }").unwrap();
    let program = compile(lab.file("empty.c").to_str().unwrap(), "static", &["-static"]);
    assert_has(&lab.cltrace(&["record", "--", &program]).ok().err, &["no OpenCL calls", "is statically linked"]);
}
