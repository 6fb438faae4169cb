//! Exports only this crate's own functions.

fn main() {
    // The built-in AV1 decoder has dav1d's names, and would take that library's place in FFmpeg.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,--exclude-libs,ALL");
    }
}
