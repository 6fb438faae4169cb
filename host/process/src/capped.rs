//! Work in a forked child, whose time and memory can be capped and which can be killed.
//!
//! A fork needs no program to start, so it also works inside another application.
#![allow(unsafe_code)]

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use crate::{POLL_INTERVAL, fork};

/// A wait that seems longer was suspended, as by Ctrl-Z, and is not held against the child.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// The child's one descriptor.
const REPLY: libc::c_int = 3;

/// Why a child gave no reply.
pub enum Stop {
    /// It took too long.
    Time,
    /// It died, as it does when it is refused memory.
    Died,
    /// The caller gave up.
    Cancelled,
}

/// Kills and reaps the child when it is dropped, unless that is gone.
struct Child(Option<libc::pid_t>);

/// Returns what `work` returns in a child that may take `memory` more bytes than this process has.
///
/// `work` runs on this thread's stack. It must take no lock that another thread could hold, apart
/// from the allocator's.
pub fn run(
    time: Duration,
    memory: u64,
    work: impl FnOnce() -> Vec<u8>,
    is_cancelled: impl Fn() -> bool,
) -> io::Result<Result<Vec<u8>, Stop>> {
    let (mut ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(POLL_INTERVAL))?;
    // SAFETY: the child never returns, and keeps to the rule above.
    let mut child = match fork::without_holding(|| unsafe { libc::fork() }) {
        -1 => return Err(io::Error::last_os_error()),
        0 => serve(theirs, time, memory, work),
        id => Child(Some(id)),
    };
    drop(theirs);
    let (mut reply, mut spent, mut since) = (Vec::new(), Duration::ZERO, Instant::now());
    loop {
        // Another thread's fork may hold the socket open, so its end alone would not do.
        let is_gone = child.is_gone();
        let is_closed = match ours.read_to_end(&mut reply) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                false
            }
            read => read.map(|_| true)?,
        };
        if let Some((body, length)) = reply.split_last_chunk().filter(|_| is_gone || is_closed)
            && u64::from_le_bytes(*length) == body.len() as u64
        {
            reply.truncate(body.len());
            return Ok(Ok(reply));
        }
        spent += std::mem::replace(&mut since, Instant::now()).elapsed().min(LONGEST_WAIT);
        let stops = [(is_cancelled(), Stop::Cancelled), (spent > time, Stop::Time)];
        let mut stops = stops.into_iter().chain([(is_gone || is_closed, Stop::Died)]);
        if let Some((_, stop)) = stops.find(|(is_due, _)| *is_due) {
            return Ok(Err(stop));
        }
    }
}

fn serve(socket: UnixStream, time: Duration, memory: u64, work: impl FnOnce() -> Vec<u8>) -> ! {
    let serve = || {
        let mut socket = isolate(socket);
        // The processor's time bounds a child whose parent has been killed.
        let caps = [
            (libc::RLIMIT_DATA, data_bytes().saturating_add(memory)),
            (libc::RLIMIT_CPU, time.as_secs().saturating_add(2)),
            (libc::RLIMIT_CORE, 0),
        ];
        for (resource, most) in caps {
            let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            // SAFETY: both calls only read or write `limit`.
            unsafe {
                libc::getrlimit(resource, &raw mut limit);
                limit.rlim_cur = limit.rlim_cur.min(most as libc::rlim_t);
                libc::setrlimit(resource, &raw const limit);
            }
        }
        let reply = work();
        socket.write_all(&reply)?;
        socket.write_all(&(reply.len() as u64).to_le_bytes())
    };
    let _ = catch_unwind(AssertUnwindSafe(serve));
    // SAFETY: it ends the child without the parent's exit handlers.
    unsafe { libc::_exit(0) }
}

/// Leaves the child none of the parent's files, terminal or signal handlers.
fn isolate(socket: UnixStream) -> UnixStream {
    use std::os::fd::FromRawFd;
    // SAFETY: nothing in the child uses the descriptors that are closed, and `REPLY` has one owner.
    unsafe {
        libc::dup2(socket.as_raw_fd(), REPLY);
        std::mem::forget(socket);
        #[cfg(target_os = "linux")]
        {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::syscall(libc::SYS_close_range, REPLY + 1, libc::c_uint::MAX, 0);
        }
        (0..1024).filter(|&it| it != REPLY).for_each(|it| _ = libc::close(it));
        for signal in [libc::SIGABRT, libc::SIGBUS, libc::SIGSEGV, libc::SIGXCPU] {
            libc::signal(signal, libc::SIG_DFL);
        }
        // The parent decides what these mean.
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2] {
            libc::signal(signal, libc::SIG_IGN);
        }
        UnixStream::from_raw_fd(REPLY)
    }
}

/// What counts against `RLIMIT_DATA` already. Only Linux tells, and only Linux enforces it.
fn data_bytes() -> u64 {
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let line = status.lines().find_map(|line| line.strip_prefix("VmData:"));
    let kibibytes = line.and_then(|it| it.split_whitespace().next()?.parse::<u64>().ok());
    kibibytes.map_or(u64::MAX, |it| it << 10)
}

impl Child {
    /// An application that ignores `SIGCHLD`, or reaps all children, leaves none to wait for.
    fn is_gone(&mut self) -> bool {
        // SAFETY: no status is asked for.
        let has_ended =
            |id: &mut _| unsafe { libc::waitpid(*id, std::ptr::null_mut(), libc::WNOHANG) } != 0;
        self.0.take_if(has_ended);
        self.0.is_none()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let (false, Some(id)) = (self.is_gone(), self.0) {
            // SAFETY: the child has not been reaped, so the id is still its own.
            unsafe {
                libc::kill(id, libc::SIGKILL);
                libc::waitpid(id, std::ptr::null_mut(), 0);
            }
        }
    }
}
