//! What a release stored opens whole in every later version. The files in `tests/fixtures` never change.

use std::fs;

use serde_json::json;

use crate::support::*;

/// A release's trace and its baseline.
type Fixtures = [&'static str; 2];

const RELEASE_0_1_0: Fixtures = ["fixtures/format-1.cltrace", "fixtures/format-1.toml"];
/// `examples/race.c`, recorded with `--replayable --sanitize`.
const RELEASE_0_2_0: Fixtures = ["fixtures/release-0.2.0.cltrace", "fixtures/format-2.toml"];

fn with_fixtures([trace, baseline]: Fixtures) -> Lab {
    let lab = Lab::new();
    fs::copy(in_tests(trace), lab.file(Lab::TRACE)).unwrap();
    fs::copy(in_tests(baseline), lab.file("base.toml")).unwrap();
    lab
}

#[test]
fn a_trace_of_format_1_opens_whole() {
    let lab = with_fixtures(RELEASE_0_1_0);
    let (report, errors) = (lab.report(), lab.errors());
    assert_eq!(json!([report["calls"], report["run"]["processes"], report["commands"]["timed"]]), json!([140, 3, 27]));
    assert_eq!(report["ranges"][1]["name"], "frame");
    assert_eq!(errors.len(), 2);
    assert_has(&lab.read(&["errors"]).out, &["1000 is not a multiple of local size 64", "blur.c:"]);
    assert_has(&lab.read(&["extract", "-o", "out"]).out, &[".cl\n", ".npy\n"]);
}

#[test]
fn a_baseline_of_format_1_still_holds_and_still_bites() {
    let lab = with_fixtures(RELEASE_0_1_0);
    lab.read(&["check", "--baseline", "base.toml"]);
    let ran = lab.cltrace(&["check", "--baseline", "base.toml", "--", &program("pings"), "1"]);
    assert_eq!(ran.status.code(), Some(1));
    assert_has(&ran.out, &["kernels.blur"]);
}

#[test]
fn a_trace_of_release_0_2_0_keeps_its_callers_checks_and_data() {
    let lab = with_fixtures(RELEASE_0_2_0);
    let report = lab.report();
    assert_eq!(json!([report["calls"], report["run"]["coverage"]["is_whole"]]), json!([28, true]));
    assert_has(report["callers"][0]["name"].as_str().unwrap(), &["race.c:40 main"]);
    assert_has(&lab.read(&["errors"]).out, &["\"consume\" reads what kernel \"produce\" writes", "race.c:39"]);
    lab.read(&["repro", "-o", "bug"]);
    // The race was lost in that run.
    assert_eq!(fs::read(lab.file("bug/sum.expected.bin")).unwrap(), [0; 4]);
}

#[test]
fn a_baseline_of_format_2_still_holds_and_still_names_the_line() {
    let lab = with_fixtures(RELEASE_0_2_0);
    lab.read(&["check", "--baseline", "base.toml"]);
    let baseline = fs::read_to_string(lab.file("base.toml")).unwrap();
    let without_wait = baseline.replace("    { clFinish = 1 },\n", "").replace("clFinish = 1\n", "");
    fs::write(lab.file("base.toml"), without_wait).unwrap();
    let ran = lab.cltrace(&["check", "--baseline", "base.toml", Lab::TRACE]);
    assert_eq!(ran.status.code(), Some(1));
    assert_has(&ran.out, &["race.c:43", "clFinish"]);
}
