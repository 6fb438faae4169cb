//! Errors as codes with a message, and the checks on every argument.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tensormill::front::text;
use tensormill::{Error, Fault, Result};

/// How a call went. Later versions may add codes.
#[repr(C)]
#[derive(Debug, PartialEq)]
#[allow(clippy::enum_variant_names, reason = "C has one namespace")]
pub enum TensormillStatus {
    /// It worked.
    TensormillOk = 0,
    /// The epoch has no more batches. It is no error.
    TensormillEnd = 1,
    /// A file cannot be read or written, or holds something wrong.
    TensormillErrorData = 2,
    /// A recipe, option or argument is wrong.
    TensormillErrorUsage = 3,
    /// The job needs more memory than there is.
    TensormillErrorMemory = 4,
    /// A component turned down its configuration or input.
    TensormillErrorRefused = 5,
    /// A component misbehaved, or cannot be loaded.
    TensormillErrorPlugin = 6,
    /// A defect in Tensormill.
    TensormillErrorInternal = 7,
    /// A component went over one of its limits.
    TensormillErrorLimit = 8,
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The message of this thread's last error, fit for a terminal. It lasts until the next error.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_last_error() -> *const c_char {
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Runs the body of a call, and lets no panic through.
pub fn call(body: impl FnOnce() -> Result<()>) -> TensormillStatus {
    use TensormillStatus::*;
    let guarded = || tensormill::front::fork::enter().and_then(|_busy| body());
    let (status, message) = match catch_unwind(AssertUnwindSafe(guarded)) {
        Ok(Ok(())) => return TensormillOk,
        Ok(Err(error)) => {
            let status = match error {
                Error::Data { .. } => TensormillErrorData,
                Error::Memory(_) => TensormillErrorMemory,
                Error::Refused { .. } => TensormillErrorRefused,
                Error::Plugin { fault: Fault::Limit { .. }, .. } => TensormillErrorLimit,
                Error::Plugin { .. } => TensormillErrorPlugin,
                _ => TensormillErrorUsage,
            };
            (status, error.to_string())
        }
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            (TensormillErrorInternal, format!("internal error: {text}"))
        }
    };
    let message = CString::new(&*text::printable(&message)).unwrap_or_default();
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    status
}

/// Runs the body of a call that makes an object.
pub fn make<T>(out: *mut *mut T, body: impl FnOnce() -> Result<T>) -> TensormillStatus {
    call(|| {
        // SAFETY: by this library's rule, the pointer is null or valid.
        let out = given(unsafe { out.cast::<MaybeUninit<*mut T>>().as_mut() }, "out")?;
        out.write(Box::into_raw(Box::new(body()?)));
        Ok(())
    })
}

pub fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::usage(format!("the argument `{name}` is null")))
}

pub fn string(pointer: *const c_char, name: &str) -> Result<String> {
    // SAFETY: by this library's rule, the pointer is null or valid.
    let text = given((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }), name)?;
    let text =
        text.to_str().map_err(|_| Error::usage(format!("the argument `{name}` is not UTF-8")));
    text.map(String::from)
}

pub fn bytes(pointer: *const u8, len: usize) -> Result<Vec<u8>> {
    // SAFETY: by this library's rule, the pointer is null or valid for `len` bytes.
    let bytes = (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, len) });
    given(bytes, "bytes").map(Vec::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(call(|| panic!("at {}", "\0")), TensormillStatus::TensormillErrorInternal);
        assert_eq!(string(tensormill_last_error(), "").unwrap(), "internal error: at \\u{0}");
    }
}
