//! Forking only while no other thread is at work here.
//!
//! A child has none of its parent's threads, but all the locks that they held: ours, wasmtime's,
//! SQLite's and the decoders'. So a fork waits until no thread is [`Busy`], and none starts
//! meanwhile. If that wait ends in vain, every call in the child is refused.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tensormill_core::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_micros(200);
const ONE_FORK: u64 = 1 << 32;

/// The forks that are waiting in the high 32 bits, and the busy threads in the low ones.
static STATE: AtomicU64 = AtomicU64::new(0);
static IS_TORN: AtomicBool = AtomicBool::new(false);
static CALLER_HOLDS: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// How many of this thread's [`Busy`] marks are alive.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
    static SKIPS_HOLD: Cell<bool> = const { Cell::new(false) };
}

/// Marks a thread as at work, together with the scoped threads that it starts.
pub struct Busy(PhantomData<*const ()>);

/// Starts work, once any fork that is waiting has happened.
pub fn enter() -> Result<Busy> {
    start(true)
}

/// Starts work that a waiting fork itself may depend on.
pub fn enter_at_once() -> Result<Busy> {
    start(false)
}

fn start(waits: bool) -> Result<Busy> {
    if IS_TORN.load(Relaxed) {
        return Err(Error::usage(
            "this process was forked in the middle of a call into Tensormill, whose locks it \
             cannot use; fork between calls, or start it with `spawn`",
        ));
    }
    if DEPTH.replace(DEPTH.get() + 1) == 0 {
        watch_forks();
        count_as_busy(waits);
    }
    Ok(Busy(PhantomData))
}

fn count_as_busy(waits: bool) {
    let mut since = None;
    loop {
        let join = |state| (state < ONE_FORK).then_some(state + 1);
        if STATE.fetch_update(SeqCst, SeqCst, join).is_ok() {
            return;
        }
        let has_waited = since.get_or_insert_with(Instant::now).elapsed() > PATIENCE * 2;
        if !waits || IS_FORKING.get() || has_waited {
            STATE.fetch_add(1, SeqCst);
            return;
        }
        sleep(PAUSE);
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            STATE.fetch_sub(1, SeqCst);
        }
    }
}

/// Lets forks happen during a wait. The caller must hold no lock and have no scoped thread.
pub fn idle<T>(wait: impl FnOnce() -> T) -> T {
    struct Resume;
    impl Drop for Resume {
        fn drop(&mut self) {
            count_as_busy(true);
            DEPTH.set(1);
        }
    }
    // In a call from a callback, the outer call may hold locks.
    if DEPTH.get() != 1 {
        return wait();
    }
    DEPTH.set(0);
    STATE.fetch_sub(1, SeqCst);
    let _resume = Resume;
    wait()
}

/// Says that the program calls [`hold`] and [`release`] around its forks itself. An interpreter
/// must, since a busy thread may need its lock.
pub fn leave_holding_to_caller() {
    CALLER_HOLDS.store(true, SeqCst);
    watch_forks();
}

/// Forks at once, for a child that will use none of this process's locks.
#[cfg(unix)]
pub(crate) fn without_holding<T>(fork: impl FnOnce() -> T) -> T {
    SKIPS_HOLD.set(true);
    let result = fork();
    SKIPS_HOLD.set(false);
    result
}

/// Waits until the other threads have ended their work, and keeps them from starting more.
pub fn hold() {
    IS_FORKING.set(true);
    STATE.fetch_add(ONE_FORK, SeqCst);
    let (own, start) = (u64::from(DEPTH.get() > 0), Instant::now());
    while STATE.load(SeqCst) % ONE_FORK > own && start.elapsed() < PATIENCE {
        sleep(PAUSE);
    }
}

/// Lets the parent's threads go on.
pub fn release() {
    if IS_FORKING.replace(false) {
        STATE.fetch_sub(ONE_FORK, SeqCst);
    }
}

#[cfg(unix)]
fn watch_forks() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn before() {
        if !CALLER_HOLDS.load(SeqCst) && !SKIPS_HOLD.get() {
            hold();
        }
    }
    extern "C" fn in_parent() {
        if !CALLER_HOLDS.load(SeqCst) {
            release();
        }
    }
    extern "C" fn in_child() {
        IS_FORKING.set(false);
        IS_TORN.fetch_or(!STATE.fetch_and(ONE_FORK - 1, SeqCst).is_multiple_of(ONE_FORK), SeqCst);
    }
    if !IS_WATCHING.load(Relaxed) && !IS_WATCHING.swap(true, SeqCst) {
        // SAFETY: the child's handler only touches atomics and this thread's own cell.
        #[allow(unsafe_code)]
        unsafe {
            libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child))
        };
    }
}

#[cfg(not(unix))]
fn watch_forks() {}
