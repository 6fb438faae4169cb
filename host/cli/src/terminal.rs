//! All that the command prints. Reports go to standard output, and the rest to standard error.

use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use tensormill::Observer;
use tensormill::front::text::printable;

/// Work that is over sooner than this shows no progress bar.
const BAR_DELAY: Duration = Duration::from_millis(400);

pub struct Terminal {
    json: bool,
    started: Instant,
    bar: Mutex<Option<ProgressBar>>,
}

impl Terminal {
    pub fn new(json: bool) -> Self {
        Self { json, started: Instant::now(), bar: Mutex::new(None) }
    }

    /// Prints a command's report in the form that was asked for.
    pub fn report(
        &self,
        json: &impl serde::Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        self.print(&if self.json { serde_json::to_string(json)? } else { text() })
    }

    /// Prints lines whose quotations from users are already [`printable`].
    pub fn print(&self, text: &str) -> Result<()> {
        self.clear_bar();
        match writeln!(io::stdout(), "{}", text.trim_end()) {
            // As under `| head`, where the reader has all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write to standard output"),
        }
    }

    pub fn error(&self, message: &str) {
        self.note(&format!("error: {message}"));
    }

    /// Prints one line to standard error.
    pub fn note(&self, message: &str) {
        self.clear_bar();
        let _ = writeln!(io::stderr(), "{}", printable(message));
    }

    fn clear_bar(&self) {
        if let Some(bar) = self.bar.try_lock().ok().and_then(|mut bar| bar.take()) {
            bar.finish_and_clear();
        }
    }
}

impl Observer for Terminal {
    fn progress(&self, task: &str, done: u64, total: u64) {
        let (Ok(mut bar), true) = (self.bar.lock(), self.started.elapsed() > BAR_DELAY) else {
            return;
        };
        let bar = bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} [{bar:30}] {percent}%");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::new(total).with_style(style.progress_chars("=> "))
        });
        let task = printable(task);
        if bar.message() != task {
            bar.set_message(task.into_owned());
            bar.set_length(total);
        }
        bar.set_position(done);
    }

    fn warn(&self, message: &str) {
        self.note(&format!("warning: {message}"));
    }

    fn notice(&self, message: &str) {
        self.note(message);
    }

    fn log(&self, plugin: &str, message: &str) {
        self.note(&format!("[{plugin}] {message}"));
    }

    fn is_cancelled(&self) -> bool {
        tensormill::front::is_ending()
    }
}
