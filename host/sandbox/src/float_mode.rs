//! The processor's floating-point mode.
//!
//! A host application may have switched on flush-to-zero or another rounding for its thread, as
//! `torch.set_flush_denormal` does. Compiled guest code would then give other bits.
#![allow(unsafe_code)]

/// Holds the thread in the IEEE 754 default mode, and puts the earlier mode back when dropped.
pub struct DefaultFloatMode(Option<register::Mode>);

impl DefaultFloatMode {
    pub fn enter() -> Self {
        let mode = register::get();
        let is_unusual = mode & register::CONTROL_BITS != register::DEFAULT;
        Self(is_unusual.then(|| {
            register::set(register::DEFAULT);
            mode
        }))
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        if let Some(mode) = self.0 {
            register::set(mode);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub type Mode = u32;
    pub const DEFAULT: Mode = 0x1f80;
    /// The other bits only record exceptions.
    pub const CONTROL_BITS: Mode = 0xffc0;

    pub fn get() -> Mode {
        let mut mode = 0;
        // SAFETY: it writes MXCSR's four bytes to `mode`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        mode
    }

    pub fn set(mode: Mode) {
        // SAFETY: the value is the default that Rust assumes, or the one that the caller had set.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub type Mode = u64;
    pub const DEFAULT: Mode = 0;
    pub const CONTROL_BITS: Mode = !0;

    pub fn get() -> Mode {
        let mode;
        // SAFETY: it only reads FPCR.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        mode
    }

    pub fn set(mode: Mode) {
        // SAFETY: the value is the default that Rust assumes, or the one that the caller had set.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub type Mode = u8;
    pub const DEFAULT: Mode = 0;
    pub const CONTROL_BITS: Mode = 0;

    pub fn get() -> Mode {
        DEFAULT
    }

    pub fn set(_: Mode) {}
}
