//! Serves the page and one trace's answers, on loopback only, to whoever knows the token.

use std::io::Read;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::thread::Scope;

use anyhow::{Result, anyhow};
use serde_json::json;
use tiny_http::{Header, Method, Request, Response};

use super::page;
use super::queries::{LoadedTrace, Query};
use crate::read::Trace;
use crate::walk::filter::Filter;

const MAX_QUERY_BYTES: u64 = 1 << 20;
/// A trace with more records than this gets a preview.
const PREVIEW_THRESHOLD: u64 = 2_000_000;

pub struct Server {
    http: tiny_http::Server,
    token: String,
}

impl Server {
    /// Port 0 is any free one.
    pub fn bind(port: u16) -> Result<Server> {
        let http = tiny_http::Server::http((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| anyhow!("cannot listen on port {port}: {error}"))?;
        Ok(Server { http, token: page::secret()? })
    }

    pub fn url(&self) -> String {
        format!("http://{}/{}/", self.http.server_addr(), self.token)
    }

    /// Runs until the process is stopped. `trace` is that of `paths`, which are read again on request.
    pub fn run(&self, mut trace: Trace, paths: &[PathBuf], filter: &Filter) -> Result<()> {
        loop {
            std::thread::scope(|scope| self.serve(scope, &trace, filter))?;
            trace = read_again(trace, paths);
        }
    }

    /// Returns when the page asks for a reload.
    fn serve<'a>(&self, scope: &'a Scope<'a, '_>, trace: &'a Trace, filter: &'a Filter) -> Result<()> {
        let (mut loaded, mut preview) = self.load(scope, trace, filter)?;
        loop {
            match self.accept(self.http.recv()?) {
                Some((request, Query::Reload)) => break reply(request, 200, "null".into()),
                Some((request, query)) => {
                    let loaded = preview.as_mut().filter(|_| is_for_preview(&request)).unwrap_or(&mut loaded);
                    answer(scope, loaded, request, query)
                }
                None => {}
            }
        }
        Ok(())
    }

    /// While it loads, a query to `/ask` gets the progress, and one to `/preview` is answered from the trace's start.
    fn load<'a>(
        &self,
        scope: &'a Scope<'a, '_>,
        trace: &'a Trace,
        filter: &'a Filter,
    ) -> Result<(LoadedTrace<'a>, Option<LoadedTrace<'a>>)> {
        let mut preview = None;
        let loaded = LoadedTrace::load(trace, filter, |records, share| {
            if preview.is_none() && records > PREVIEW_THRESHOLD {
                preview = LoadedTrace::preview(trace, filter).ok();
            }
            while let Ok(Some(request)) = self.http.try_recv() {
                match (self.accept(request), &mut preview) {
                    (Some((request, query)), Some(preview)) if is_for_preview(&request) => {
                        answer(scope, preview, request, query)
                    }
                    (Some((request, _)), preview) => {
                        let progress = json!({"progress": share, "has_preview": preview.is_some()});
                        reply(request, 202, progress.to_string().into())
                    }
                    (None, _) => {}
                }
            }
        })?;
        Ok((loaded, preview))
    }

    /// Returns the request if it is a query about the trace, and answers any other.
    fn accept(&self, mut request: Request) -> Option<(Request, Query)> {
        let host = request
            .headers()
            .iter()
            .find(|header| header.field.equiv("Host"))
            .map_or("", |header| header.value.as_str());
        // Any port is accepted, since a forwarded one may differ. Other host names are refused, against DNS rebinding.
        let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
        let is_local = ["127.0.0.1", "localhost", "[::1]"].contains(&name);
        let path = request.url().strip_prefix('/').and_then(|url| url.split_once('/'));
        // The hashes are compared, so that the time taken tells nothing of the token.
        let is_valid = |token: &str| {
            xxhash_rust::xxh3::xxh3_128(token.as_bytes()) == xxhash_rust::xxh3::xxh3_128(self.token.as_bytes())
                && token == self.token
        };
        match (request.method(), path.filter(|(token, _)| is_local && is_valid(token)).map(|(_, rest)| rest)) {
            (_, None) => reply(request, 403, r#"{"error":"open the address that cltrace view has printed"}"#.into()),
            (Method::Get, Some("")) => send(request, 200, "text/html; charset=utf-8", page::html(None).ok()?.into()),
            (Method::Post, Some("ask" | "preview")) => {
                match serde_json::from_reader(std::io::BufReader::new(request.as_reader().take(MAX_QUERY_BYTES))) {
                    Ok(query) => return Some((request, query)),
                    Err(error) => reply(request, 400, json!({"error": error.to_string()}).to_string().into()),
                }
            }
            _ => reply(request, 404, r#"{"error":"not found"}"#.into()),
        }
        None
    }
}

/// A run that has ended has been compacted into a new file, so the paths are opened again. If the trace has been moved,
/// deleted or replaced by another run's, the files that are open still get the program's calls.
fn read_again(mut trace: Trace, paths: &[PathBuf]) -> Trace {
    let runs = |trace: &Trace| Vec::from_iter(trace.files.iter().map(|file| file.header.run));
    match Trace::open(paths) {
        Ok(reopened) if runs(&reopened) == runs(&trace) => return reopened.with_libraries(&trace.libraries),
        _ => trace.refresh().unwrap_or_else(|error| eprintln!("warning: {error:#}")),
    }
    trace
}

fn is_for_preview(request: &Request) -> bool {
    request.url().ends_with("/preview")
}

fn answer<'a>(scope: &'a Scope<'a, '_>, loaded: &mut LoadedTrace<'a>, request: Request, query: Query) {
    if let Query::Totals { from, to } = query {
        let totals = loaded.totals(from, to);
        scope.spawn(|| reply_with(request, totals()));
    } else {
        reply_with(request, loaded.answer(query));
    }
}

fn reply_with(request: Request, answer: Result<Vec<u8>>) {
    match answer {
        Ok(answer) => reply(request, 200, answer),
        Err(error) => reply(request, 400, json!({"error": format!("{error:#}")}).to_string().into()),
    }
}

fn reply(request: Request, status: u16, json: Vec<u8>) {
    send(request, status, "application/json", json);
}

/// A browser that has gone away is not an error.
fn send(request: Request, status: u16, kind: &str, body: Vec<u8>) {
    let headers = [
        ("Content-Type", kind),
        ("Cache-Control", "no-store"),
        ("X-Content-Type-Options", "nosniff"),
        ("Referrer-Policy", "no-referrer"),
        ("X-Frame-Options", "DENY"),
    ];
    let response = Response::from_data(body).with_status_code(status).with_chunked_threshold(usize::MAX);
    let _ = request.respond(
        headers
            .into_iter()
            .filter_map(|(name, value)| Header::from_bytes(name, value).ok())
            .fold(response, Response::with_header),
    );
}
