//! Runs [`tensormill_fuzz::video`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tensormill_fuzz::video(input);
});
