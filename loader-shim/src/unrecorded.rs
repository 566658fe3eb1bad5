//! Lets a process tell `cltrace record` of one that is not recorded. Such a process may have no right to any of the
//! run's files, so the message is a datagram to an abstract socket.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

const MAX_MESSAGE: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Message {
    /// It has begun to record, so it is lost if the trace lacks it.
    Attached,
    /// It cannot record, for this reason.
    Reason(String),
    /// It runs this program, with an environment that does not load the tracer.
    Untraced(PathBuf),
}

const REASON: u8 = 0;
const UNTRACED: u8 = 1;
const ATTACHED: u8 = 2;

/// Every user can list the socket's name. The run's id, which begins each message, is not in it.
fn address(run: u64) -> io::Result<SocketAddr> {
    let mut name = [0; 24];
    write!(&mut name[..], "cltrace-{:016x}", xxhash_rust::xxh3::xxh3_64(&run.to_le_bytes()))?;
    SocketAddr::from_abstract_name(name)
}

/// It allocates nothing, since a child of `vfork` must not. A long text is cut.
fn send(run: u64, pid: u32, kind: u8, text: &[&[u8]]) -> io::Result<()> {
    let mut buffer = [0; MAX_MESSAGE];
    let mut rest = &mut buffer[..];
    for part in [&run.to_le_bytes()[..], &pid.to_le_bytes(), &[kind]].iter().chain(text) {
        _ = rest.write(part)?;
    }
    let length = MAX_MESSAGE - rest.len();
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    socket.send_to_addr(&buffer[..length], &address(run)?).map(drop)
}

/// Sends a [`Message::Reason`] about this process. It fails where no `cltrace record` listens.
pub fn send_reason(run: u64, reason: &str) -> io::Result<()> {
    send(run, std::process::id(), REASON, &[reason.as_bytes()])
}

pub fn send_attached(run: u64) -> io::Result<()> {
    send(run, std::process::id(), ATTACHED, &[])
}

/// Sends a [`Message::Untraced`], with the path in parts.
pub fn send_untraced(run: u64, pid: u32, path: &[&[u8]]) -> io::Result<()> {
    send(run, pid, UNTRACED, path)
}

pub struct Listener {
    socket: UnixDatagram,
    run: u64,
    is_closed: AtomicBool,
}

impl Listener {
    pub fn new(run: u64) -> io::Result<Listener> {
        Ok(Listener { socket: UnixDatagram::bind_addr(&address(run)?)?, run, is_closed: false.into() })
    }

    /// Gathers each message with the pid that it is about, until [`Listener::close`].
    pub fn listen(&self) -> Vec<(u32, Message)> {
        let (mut messages, mut buffer) = (Vec::new(), [0; MAX_MESSAGE]);
        loop {
            let length = self.socket.recv(&mut buffer).unwrap_or(0);
            if length == 0 && self.is_closed.load(SeqCst) {
                return messages;
            }
            let own = buffer[..length].strip_prefix(&self.run.to_le_bytes());
            if let Some((pid, [kind, text @ ..])) = own.and_then(|message| message.split_first_chunk()) {
                let message = match *kind {
                    ATTACHED => Message::Attached,
                    UNTRACED => Message::Untraced(OsStr::from_bytes(text).into()),
                    _ => Message::Reason(String::from_utf8_lossy(text).into_owned()),
                };
                messages.push((u32::from_le_bytes(*pid), message));
            }
        }
    }

    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        let _ = self.socket.shutdown(Shutdown::Read);
    }
}
