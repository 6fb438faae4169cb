//! The `tensormill` program.

fn main() -> std::process::ExitCode {
    tensormill_cli::run(std::env::args_os()).into()
}
