//! `cltrace view`

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use anyhow::Result;

use super::{Input, print};
use crate::read::Trace;
use crate::view::server::Server;

/// Open a trace in the browser
#[derive(clap::Args)]
pub struct ViewArgs {
    /// The port to listen on, on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    input: Input,
}

impl ViewArgs {
    pub fn run(self) -> Result<ExitCode> {
        let paths = &self.input.traces.traces;
        let (trace, server) =
            (Trace::open(paths)?.with_libraries(&self.input.traces.libraries), Server::bind(self.port.unwrap_or(0))?);
        print(|out| writeln!(out, "{}", server.url()))?;
        eprintln!("Open that address. Ctrl-C stops the viewer.");
        let has_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
        if has_display && !self.no_open {
            let _ = open_in_browser(&server.url());
        }
        server.run(trace, paths, &self.input.filter).map(|()| ExitCode::SUCCESS)
    }
}

/// Other users can read a command line, so the browser gets the token from a private file.
fn open_in_browser(url: &str) -> std::io::Result<()> {
    let mut file = tempfile::Builder::new().prefix("cltrace-").suffix(".html").tempfile()?;
    write!(file, "<!doctype html><meta http-equiv=refresh content=\"0;url={url}\">")?;
    let mut opener = Command::new("xdg-open");
    let mut child = opener
        .arg(file.path())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_secs(30));
        drop(file);
        child.wait()
    });
    Ok(())
}
