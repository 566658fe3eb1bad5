//! Lets a process that cannot record tell `cltrace record` so. Such a process may have no right to any of the
//! run's files, so it sends a datagram to an abstract socket.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

const MAX_MESSAGE: usize = 2048;

/// Every user can list the socket's name. The run's id, which begins each message, is not in it.
fn address(run: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("cltrace-{:016x}", xxhash_rust::xxh3::xxh3_64(&run.to_le_bytes())))
}

/// It fails where no `cltrace record` listens.
pub fn tell(run: u64, reason: &str) -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    let message = [&run.to_le_bytes()[..], &std::process::id().to_le_bytes(), reason.as_bytes()].concat();
    socket.send_to_addr(&message, &address(run)?).map(drop)
}

pub struct Listener {
    socket: UnixDatagram,
    run: u64,
}

impl Listener {
    pub fn new(run: u64) -> io::Result<Listener> {
        let socket = UnixDatagram::bind_addr(&address(run)?)?;
        socket.set_nonblocking(true)?;
        Ok(Listener { socket, run })
    }

    /// The pid and the reason of each process that has spoken. The kernel keeps only the first few.
    pub fn messages(&self) -> Vec<(u32, String)> {
        let (mut messages, mut buffer) = (Vec::new(), [0; MAX_MESSAGE]);
        while let Ok(length) = self.socket.recv(&mut buffer) {
            let own = buffer[..length].strip_prefix(&self.run.to_le_bytes());
            if let Some((pid, reason)) = own.and_then(|message| message.split_first_chunk()) {
                messages.push((u32::from_le_bytes(*pid), String::from_utf8_lossy(reason).into_owned()));
            }
        }
        messages
    }
}
