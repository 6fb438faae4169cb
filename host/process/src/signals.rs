//! Putting off the end of the process until its partial files are gone.
//!
//! While a [`Deferral`] lives, a signal that would kill the process is only noted. Work then fails
//! as cancelled and removes its files, and the last deferral raises the signal again. A program
//! that handles or ignores a signal itself is left alone.

use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

/// The process that has deferrals, or 0. A fork's child has none of its parent's.
static OWNER: AtomicU32 = AtomicU32::new(0);
static PENDING: AtomicI32 = AtomicI32::new(0);
static DEFERRALS: Mutex<usize> = Mutex::new(0);

/// Keeps SIGTERM, SIGINT and SIGHUP from killing the process until it is dropped.
pub struct Deferral(u32);

/// Whether such a signal has come.
pub fn is_ending() -> bool {
    PENDING.load(SeqCst) != 0 && OWNER.load(SeqCst) == std::process::id()
}

/// Starts a deferral. Whatever it protects must be dropped before it.
pub fn defer() -> Deferral {
    let (mut count, process) =
        (DEFERRALS.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
    if OWNER.load(SeqCst) != process {
        *count = 0;
        PENDING.store(0, SeqCst);
        OWNER.store(process, SeqCst);
        system::catch(true);
    }
    *count += 1;
    Deferral(process)
}

impl Drop for Deferral {
    fn drop(&mut self) {
        if self.0 != std::process::id() {
            return;
        }
        let mut count = DEFERRALS.lock().unwrap_or_else(PoisonError::into_inner);
        *count -= 1;
        if *count == 0 {
            system::catch(false);
            OWNER.store(0, SeqCst);
            if let signal @ 1.. = PENDING.load(SeqCst) {
                system::die(signal);
            }
        }
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
mod system {
    use std::ptr::{null, null_mut};

    use super::{OWNER, PENDING, SeqCst};

    extern "C" fn note(signal: libc::c_int) {
        PENDING.store(signal, SeqCst);
        if OWNER.load(SeqCst) != std::process::id() {
            die(signal);
        }
    }

    pub fn catch(catches: bool) {
        let ours = note as extern "C" fn(libc::c_int) as libc::sighandler_t;
        let (from, to) = if catches { (libc::SIG_DFL, ours) } else { (ours, libc::SIG_DFL) };
        for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
            // SAFETY: all zeros is a valid action, and `note` makes only calls that a handler may.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                if libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == from
                {
                    (action.sa_sigaction, action.sa_flags) =
                        (to, libc::SA_RESTART | libc::SA_NODEFER);
                    libc::sigaction(signal, &action, null_mut());
                }
            }
        }
    }

    pub fn die(signal: libc::c_int) {
        // SAFETY: these calls take no pointers. A container's first process outlives the signal.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            libc::_exit(128 + signal)
        }
    }
}

#[cfg(not(unix))]
mod system {
    pub fn catch(_: bool) {}

    pub fn die(_: i32) {}
}
