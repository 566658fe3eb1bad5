//! Serves or exports a test's trace, and runs scenarios on it in the browsers.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;

/// Stops its process when the test ends, however that is.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn serve(lab: &Lab, filters: &[&str]) -> (Running, String) {
    let words = [&[CLTRACE, "view", "--no-open", Lab::TRACE], filters].concat();
    let (child, _, url) = Lab::start(lab.command(Route::Untraced, &words).stderr(Stdio::null()));
    (Running(child), url)
}

pub fn export(lab: &Lab, filters: &[&str]) -> String {
    lab.cltrace(&[&["export", Lab::TRACE, "-o", "run.html"], filters].concat()).ok();
    format!("file://{}", lab.file("run.html").display())
}

/// Browsers are slow to start, so all tests share one of each. They close with their driver's stdin, as the tests end.
fn drive(browser: &str, url: &str, scenario: &str, facts: &Value) {
    static DRIVER: LazyLock<Mutex<(Child, BufReader<ChildStdout>)>> = LazyLock::new(|| {
        let mut node = Command::new("node");
        let mut child =
            node.arg(in_tests("browser/drive.js")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Mutex::new((child, answers))
    });
    let ((child, answers), mut answer) = (&mut *DRIVER.lock(), String::new());
    let request = json!({"browser": browser, "url": url, "scenario": scenario, "facts": facts});
    writeln!(child.stdin.as_ref().unwrap(), "{request}").unwrap();
    answers.read_line(&mut answer).unwrap();
    if let Some(failure) = serde_json::from_str::<Option<String>>(&answer).unwrap() {
        panic!("{scenario} in {browser}:\n{failure}");
    }
}

pub fn drive_in_both_browsers(url: &str, scenario: &str, facts: &Value) {
    ["chromium", "firefox"].iter().for_each(|browser| drive(browser, url, scenario, facts));
}

/// Runs each scenario in both browsers and in both forms, which take turns in how they are paired.
pub fn drive_served_and_exported(lab: &Lab, filters: &[&str], scenarios: &[&str], facts: &Value) {
    let ((_server, served), exported) = (serve(lab, filters), export(lab, filters));
    let mut browsers = ["chromium", "firefox"];
    for scenario in scenarios {
        drive(browsers[0], &served, scenario, facts);
        drive(browsers[1], &exported, scenario, facts);
        browsers.reverse();
    }
}
