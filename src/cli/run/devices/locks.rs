//! Names that one process of the machine holds at a time, whichever user runs it.
//!
//! Each is a socket in Linux's abstract namespace. That needs no shared folder, and the kernel frees it at any crash.

use std::{
    fs,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
};

const PREFIX: &str = "fairlog/";

/// A name that is held until this is dropped.
pub struct Lock {
    _socket: UnixDatagram,
}

impl Lock {
    /// `None` if another process holds the name.
    pub fn take(name: &str) -> Option<Self> {
        let address = SocketAddr::from_abstract_name(format!("{PREFIX}{name}")).ok()?;
        Some(Self { _socket: UnixDatagram::bind_addr(&address).ok()? })
    }
}

/// The names that any process holds.
pub fn held() -> Vec<String> {
    let sockets = fs::read("/proc/net/unix").unwrap_or_default();
    let marker = format!(" @{PREFIX}");
    String::from_utf8_lossy(&sockets).lines().filter_map(|line| Some(line.split_once(&marker)?.1.into())).collect()
}
