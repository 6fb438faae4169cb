//! Catching a library's panic on damaged input.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::thread;

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs a library's decoder, and gives `None` if it panics.
///
/// The caller reports the damage, so the program's panic hook is not told. It still hears of every
/// other panic.
pub fn unless_it_panics<T>(decode: impl FnOnce() -> T) -> Option<T> {
    static HOOK: Once = Once::new();
    // Where a panic aborts, as in the browser, the hook's word is the only one.
    if cfg!(panic = "unwind") && !thread::panicking() {
        HOOK.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                if !IS_CATCHING.get() {
                    report(panic);
                }
            }));
        });
    }
    let was_catching = IS_CATCHING.replace(true);
    let decoded = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_CATCHING.set(was_catching);
    decoded.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    thread_local! {
        static HEARD: Cell<u32> = const { Cell::new(0) };
    }

    #[test]
    fn the_hook_hears_of_just_the_other_panics() {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            HEARD.set(HEARD.get() + 1);
            report(panic);
        }));
        let nested = unless_it_panics(|| {
            assert_eq!(unless_it_panics(|| 1), Some(1));
            panic!("damage")
        });
        assert_eq!((nested, HEARD.get()), (None::<()>, 0));
        assert!(panic::catch_unwind(|| panic!("a defect")).is_err());
        assert_eq!(HEARD.get(), 1);
    }
}
