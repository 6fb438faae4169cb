//! Messages to the user.

use std::sync::Once;

use crate::bindings;

/// Shows a message under the component's name. In a native test it goes to standard error.
pub fn log(message: &str) {
    if cfg!(target_arch = "wasm32") {
        bindings::log::write(message)
    } else {
        eprintln!("{message}")
    }
}

/// Makes a panic's message reach the host, which would otherwise see a bare trap.
pub fn report_panics() {
    static HOOK: Once = Once::new();
    if cfg!(target_arch = "wasm32") {
        HOOK.call_once(|| {
            std::panic::set_hook(Box::new(|panic| {
                let message = panic.payload_as_str().unwrap_or("no message");
                let place = panic.location().map(|at| format!(" ({}:{})", at.file(), at.line()));
                bindings::log::panicking(&format!("{message}{}", place.unwrap_or_default()));
            }));
        });
    }
}
