//! A folder in which one test runs programs and reads their traces.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::build::stand_in_driver;
use super::{CLTRACE, Ran, Run, in_python_environment, in_tests, scripted_driver};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Untraced,
    Record,
    Preload,
    Layer,
}

pub const ROUTES: [Route; 3] = [Route::Record, Route::Preload, Route::Layer];

pub struct Lab {
    folder: tempfile::TempDir,
    variables: Vec<(String, String)>,
}

impl Lab {
    /// The trace that [`Lab::command`] records and the readers read.
    pub const TRACE: &str = "t.cltrace";

    /// With PoCL as the only driver, whatever else the machine has.
    pub fn new() -> Lab {
        // A script's background job starts with SIGINT ignored. Programs would inherit that and ignore Ctrl-C.
        // SAFETY: this installs no handler, and the tests have none to replace.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
        let lab = Lab { folder: tempfile::tempdir().unwrap(), variables: Vec::new() };
        fs::create_dir(lab.path("work")).unwrap();
        let cache = format!("{}/cache", env!("CARGO_TARGET_TMPDIR"));
        lab.with("XDG_CACHE_HOME", &cache).with("XDG_DATA_HOME", &cache).with_drivers(&[&installed_driver("pocl")])
    }

    pub fn rusticl() -> Lab {
        // Its compiler prints warnings, and would not if a kernel were cached.
        let lab = Lab::new().with("RUSTICL_ENABLE", "llvmpipe").with("MESA_SHADER_CACHE_DISABLE", "true");
        lab.with_drivers(&[&installed_driver("rusticl")])
    }

    /// Intel's driver for processors, which has unified shared memory.
    #[cfg(target_arch = "x86_64")]
    pub fn intel() -> Lab {
        Lab::new().with_drivers(&[&in_python_environment("lib/libintelocl.so")])
    }

    pub fn scripted() -> Lab {
        Lab::new().with_drivers(&[scripted_driver()])
    }

    pub fn stand_in() -> Lab {
        Lab::new().with_drivers(&[stand_in_driver()])
    }

    pub fn with_both_drivers() -> Lab {
        Lab::new().with_drivers(&[&installed_driver("pocl"), scripted_driver()])
    }

    pub fn with_drivers(self, libraries: &[&str]) -> Lab {
        let vendors = self.path("vendors");
        let _ = fs::remove_dir_all(&vendors);
        fs::create_dir(&vendors).unwrap();
        for (index, library) in libraries.iter().enumerate() {
            fs::write(vendors.join(format!("{index}.icd")), format!("{library}\n")).unwrap();
        }
        self.with("OCL_ICD_VENDORS", &format!("{}/", vendors.display()))
    }

    pub fn with(mut self, variable: &str, value: &str) -> Lab {
        self.variables.push((variable.to_owned(), value.to_owned()));
        self
    }

    /// A place outside the working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A file in the working folder.
    pub fn file(&self, name: &str) -> PathBuf {
        self.path("work").join(name)
    }

    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.file("")).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn library(&self) -> String {
        self.cltrace(&["library-path"]).ok().out.trim().to_owned()
    }

    pub fn command(&self, route: Route, words: &[&str]) -> Command {
        let record = [CLTRACE, "record", "-q", "-o", Lab::TRACE, "--"];
        let words = [if route == Route::Record { &record[..] } else { &[] }, words].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(self.file("")).stdin(Stdio::null());
        command.env_remove("LD_LIBRARY_PATH").envs(self.variables.iter().cloned());
        let list = match route {
            Route::Preload => "LD_PRELOAD",
            Route::Layer => "OPENCL_LAYERS",
            _ => return command,
        };
        let own = self.variables.iter().filter(|(name, _)| name == list).map(|(_, value)| value.clone());
        command
            .env(list, [self.library()].into_iter().chain(own).collect::<Vec<_>>().join(":"))
            .env("CLTRACE_OUTPUT", Lab::TRACE);
        command
    }

    pub fn run(&self, route: Route, words: &[&str]) -> Ran {
        self.command(route, words).run()
    }

    pub fn record(&self, words: &[&str]) -> Ran {
        self.run(Route::Record, words)
    }

    pub fn record_with(&self, flags: &[&str], words: &[&str]) -> Ran {
        self.cltrace(&[&["record", "-q", "-o", Lab::TRACE], flags, &["--"], words].concat())
    }

    /// Runs a program on each route, requires that it behaves as it does untraced, and lets `check` read each trace.
    pub fn on_routes(&self, routes: &[Route], words: &[&str], check: impl Fn(Route)) -> Ran {
        let untraced = self.run(Route::Untraced, words);
        for route in routes {
            assert_eq!(self.run(*route, words).seen(), untraced.seen(), "{route:?}");
            check(*route);
            fs::remove_file(self.file(Lab::TRACE)).unwrap();
        }
        untraced
    }

    /// Starts a program with pipes, and waits for its first line.
    pub fn start(command: &mut Command) -> (Child, impl Iterator<Item = String> + use<>, String) {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let first = lines.next().unwrap();
        (child, lines, first)
    }

    pub fn cltrace(&self, args: &[&str]) -> Ran {
        self.run(Route::Untraced, &[&[CLTRACE], args].concat())
    }

    /// Runs a reader on the trace, which must have nothing wrong with it.
    #[track_caller]
    pub fn read(&self, args: &[&str]) -> Ran {
        let ran = self.cltrace(&[args, &[Lab::TRACE]].concat()).ok();
        assert_eq!(ran.err, "");
        ran
    }

    #[track_caller]
    pub fn calls(&self, filters: &[&str]) -> Vec<Value> {
        let log = self.read(&[&["log", "--json"], filters].concat());
        log.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn errors(&self) -> Vec<Value> {
        self.read(&["errors", "--json"]).json()["errors"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn report(&self) -> Value {
        self.read(&["report", "--json"]).json()
    }

    #[track_caller]
    pub fn count(&self, function: &str) -> u64 {
        self.read(&["report", "--json", "--function", function]).json()["calls"].as_u64().unwrap()
    }

    /// How many of `hazard.h`'s pings the trace has.
    #[track_caller]
    pub fn pings(&self) -> u64 {
        self.count("clGetPlatformInfo")
    }

    /// The rows of each statement, from Perfetto's own trace processor.
    pub fn perfetto(&self, file: &str, statements: &[&str]) -> Vec<Value> {
        let (python, query) = (in_python_environment("bin/python"), in_tests("perfetto/query.py"));
        let ran =
            self.run(Route::Untraced, &[&[&python, "-B", query.to_str().unwrap(), file], statements].concat()).ok();
        ran.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn installed_driver(name: &str) -> String {
    let file = Path::new("/etc/OpenCL/vendors").join(name).with_extension("icd");
    fs::read_to_string(file).expect("the driver is installed: run scripts/test").trim().to_owned()
}
