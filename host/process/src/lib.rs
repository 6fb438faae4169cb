//! What a program must know of the processes around it: forks, signals and shared memory.

#[cfg(unix)]
pub mod capped;
pub mod fork;
mod pool;
#[cfg(target_os = "linux")]
pub mod shared;
pub mod signals;

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use tensormill_core::{Error, Observer, Result};

pub use pool::Pool;

/// How often a wait asks whether to give up.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Fails if the user or a signal has asked to stop.
pub fn go_on(observer: &dyn Observer) -> Result<()> {
    if observer.is_cancelled() || signals::is_ending() { Err(Error::Cancelled) } else { Ok(()) }
}

/// Waits for another thread's next message, or for its end. That thread may be in a call that
/// nothing interrupts, while this one still hears Ctrl-C.
pub fn receive<T>(messages: &Receiver<T>, observer: &dyn Observer) -> Result<Option<T>> {
    loop {
        go_on(observer)?;
        match messages.recv_timeout(POLL_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => {}
            received => return Ok(received.ok()),
        }
    }
}

/// A number that no other call gives, in any process.
pub fn unique() -> u128 {
    use std::hash::{BuildHasher, RandomState};
    // A fork's child has its parent's random state.
    let half = || RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()));
    u128::from(half()) << 64 | u128::from(half())
}
