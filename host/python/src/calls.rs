//! Calls into Tensormill that let other threads run, answer Ctrl-C and pass on warnings.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensormill::front::{fork, text};
use tensormill::{Error, Observer, Result};

use crate::errors::OrRaise;

/// Looking for signals takes the GIL, which a busy thread gives up only after some milliseconds.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// The id of this process while a call unwinds from a signal, and otherwise 0. Prefetching threads
/// hear of no signal themselves. A flag would stay up for ever in a child that forked meanwhile.
static INTERRUPTED_PROCESS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static CALL: Cell<Call> = const { Cell::new(Call::None) };
    /// When progress was last shown, during a call that shows it.
    static PROGRESS_SHOWN: Cell<Option<Instant>> = const { Cell::new(None) };
    static PENDING: RefCell<Pending> = RefCell::default();
}

#[derive(Clone, Copy)]
enum Call {
    /// No call is under way, as on every prefetching thread.
    None,
    Begun,
    Polled(Instant),
    Interrupted,
}

/// What a call has to raise once it is back in Python.
#[derive(Default)]
struct Pending {
    interruption: Option<PyErr>,
    warnings: Vec<String>,
}

/// Runs work without the GIL.
pub fn without_gil<T: Send>(
    py: Python<'_>,
    mut work: impl FnMut() -> Result<T> + Send,
) -> PyResult<T> {
    let result = interruptible(|| py.detach(|| fork::enter().and_then(|_busy| work())));
    for warning in PENDING.with_borrow_mut(|pending| std::mem::take(&mut pending.warnings)) {
        py.import("tensormill.errors")?.call_method1("_warn", (warning,))?;
    }
    result
}

/// Runs work, and writes a line on its progress every few seconds.
pub fn showing_progress<T>(work: impl FnOnce() -> T) -> T {
    PROGRESS_SHOWN.set(Some(Instant::now()));
    let result = work();
    PROGRESS_SHOWN.set(None);
    result
}

/// Runs work that should be over sooner than the GIL could change hands. If it is not, other
/// threads get a turn at each poll.
pub fn holding_gil<T>(mut work: impl FnMut() -> Result<T>) -> PyResult<T> {
    // A fork that is waiting needs the GIL, so this cannot wait for it.
    interruptible(|| fork::enter_at_once().and_then(|_busy| work()))
}

/// Has `os.fork` wait for other threads' calls. It does so without the GIL, which they may need.
pub fn watch_forks(py: Python<'_>) -> PyResult<()> {
    let Ok(register) = py.import("os")?.getattr("register_at_fork") else { return Ok(()) };
    let hooks = PyDict::new(py);
    hooks.set_item("before", wrap_pyfunction!(hold_for_fork, py)?)?;
    hooks.set_item("after_in_parent", wrap_pyfunction!(release_after_fork, py)?)?;
    fork::leave_holding_to_caller();
    register.call((), Some(&hooks)).map(drop)
}

#[pyfunction]
fn hold_for_fork(py: Python<'_>) {
    py.detach(fork::hold);
}

#[pyfunction]
fn release_after_fork() {
    fork::release();
}

fn interruptible<T>(mut work: impl FnMut() -> Result<T>) -> PyResult<T> {
    loop {
        // A signal handler may call in while another call is under way.
        let outer = CALL.replace(Call::Begun);
        let result = work();
        if let Call::Interrupted = CALL.replace(outer) {
            INTERRUPTED_PROCESS.store(0, Relaxed);
            if let Some(interruption) =
                PENDING.with_borrow_mut(|pending| pending.interruption.take())
            {
                return Err(interruption);
            }
        }
        // An interruption of another call stops this one's prefetching threads too.
        if !matches!(result, Err(Error::Cancelled)) {
            return result.or_raise();
        }
    }
}

/// Calls Python from inside a call. An exception cancels that call, which then raises it.
pub fn back_in_python<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    fork::idle(|| Python::attach(work)).map_err(|exception| {
        PENDING.with_borrow_mut(|pending| pending.interruption = Some(exception));
        CALL.set(Call::Interrupted);
        Error::Cancelled
    })
}

fn poll() -> Call {
    let signals = Python::try_attach(|py| {
        py.detach(|| ());
        py.check_signals()
    });
    let Some(Err(interruption)) = signals else { return Call::Polled(Instant::now()) };
    PENDING.with_borrow_mut(|pending| pending.interruption = Some(interruption));
    INTERRUPTED_PROCESS.store(std::process::id(), Relaxed);
    Call::Interrupted
}

/// The observer of every host.
pub struct Interpreter;

impl Observer for Interpreter {
    fn progress(&self, task: &str, done: u64, total: u64) {
        let Some(shown) = PROGRESS_SHOWN.get().filter(|it| it.elapsed() >= PROGRESS_INTERVAL)
        else {
            return;
        };
        PROGRESS_SHOWN.set(Some(shown + shown.elapsed()));
        let line =
            format!("{}: {}%", text::printable(task), done.saturating_mul(100) / total.max(1));
        let _ = writeln!(std::io::stderr(), "tensormill: {line}");
    }

    fn warn(&self, message: &str) {
        let message = text::printable(message);
        match CALL.get() {
            // A prefetching thread never returns to Python.
            Call::None => _ = writeln!(std::io::stderr(), "tensormill: warning: {message}"),
            _ => PENDING.with_borrow_mut(|pending| pending.warnings.push(message.into())),
        }
    }

    fn notice(&self, message: &str) {
        let _ = writeln!(std::io::stderr(), "tensormill: {}", text::printable(message));
    }

    /// This runs on the plugin's own stack, which is no place for Python code.
    fn log(&self, plugin: &str, message: &str) {
        let line = format!("[{plugin}] {message}");
        let _ = writeln!(std::io::stderr(), "{}", text::printable(&line));
    }

    fn is_cancelled(&self) -> bool {
        let call = match CALL.get() {
            Call::None => {
                let process = INTERRUPTED_PROCESS.load(Relaxed);
                return process != 0 && process == std::process::id();
            }
            Call::Begun => Call::Polled(Instant::now()),
            Call::Polled(at) if at.elapsed() >= POLL_INTERVAL => poll(),
            unchanged => unchanged,
        };
        CALL.set(call);
        matches!(call, Call::Interrupted)
    }
}
