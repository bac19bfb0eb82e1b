//! What the processes that tests start have in common.

use std::{
    net::TcpListener,
    process::Child,
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
};

/// A process that is killed when this is dropped.
pub struct Owned(pub Child);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// It is below the ports that the kernel hands out, so no other test takes it while its server is down.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(10_000..30_000).into());
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.take(1000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}
