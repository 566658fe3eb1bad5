//! Serves the page and one trace's answers, on loopback only, to whoever knows the token.

use std::io::Read;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use serde_json::json;
use tiny_http::{Header, Method, Request, Response};

use super::page;
use super::session::{Question, Session};
use crate::analyse::filter::Filter;
use crate::read::Trace;

const MAX_QUESTION: u64 = 64 << 10;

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
            let mut session = Session::load(&trace, filter, |share| {
                while let Ok(Some(request)) = self.http.try_recv() {
                    self.question(request)
                        .into_iter()
                        .for_each(|(request, _)| reply(request, 202, json!({"progress": share}).to_string().into()));
                }
            })?;
            loop {
                match self.question(self.http.recv()?) {
                    Some((request, Question::Reload)) => break reply(request, 200, "null".into()),
                    Some((request, question)) => match session.answer(question) {
                        Ok(answer) => reply(request, 200, answer),
                        Err(error) => reply(request, 400, json!({"error": format!("{error:#}")}).to_string().into()),
                    },
                    None => {}
                }
            }
            drop(session);
            trace = Trace::open(paths)?;
        }
    }

    /// Answers any request that is no question about the trace.
    fn question(&self, mut request: Request) -> Option<(Request, Question)> {
        let host = request
            .headers()
            .iter()
            .find(|header| header.field.equiv("Host"))
            .map_or("", |header| header.value.as_str());
        // A forwarded port has another number. A name that someone else controls is refused.
        let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
        let is_local = ["127.0.0.1", "localhost", "[::1]"].contains(&name);
        let path = request.url().strip_prefix('/').and_then(|url| url.split_once('/'));
        // The hashes are compared, so that the time taken tells nothing of the token.
        let is_own = |token: &str| {
            xxhash_rust::xxh3::xxh3_128(token.as_bytes()) == xxhash_rust::xxh3::xxh3_128(self.token.as_bytes())
                && token == self.token
        };
        match (request.method(), path.filter(|(token, _)| is_local && is_own(token)).map(|(_, rest)| rest)) {
            (_, None) => reply(request, 403, r#"{"error":"open the address that cltrace view has printed"}"#.into()),
            (Method::Get, Some("")) => send(request, 200, "text/html; charset=utf-8", page::html(None).ok()?.into()),
            (Method::Post, Some("ask")) => {
                match serde_json::from_reader(std::io::BufReader::new(request.as_reader().take(MAX_QUESTION))) {
                    Ok(question) => return Some((request, question)),
                    Err(error) => reply(request, 400, json!({"error": error.to_string()}).to_string().into()),
                }
            }
            _ => reply(request, 404, r#"{"error":"not found"}"#.into()),
        }
        None
    }
}

fn reply(request: Request, status: u16, json: Vec<u8>) {
    send(request, status, "application/json", json);
}

/// A browser that has gone away is no error.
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
