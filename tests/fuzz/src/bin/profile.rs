//! Runs [`tensormill_fuzz::profile`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tensormill_fuzz::profile(input);
});
