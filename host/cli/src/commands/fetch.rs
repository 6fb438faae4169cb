//! `tensormill fetch`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde_json::json;
use tensormill::front::text::printable;
use tensormill::{Download, Host};

use crate::terminal::Terminal;

#[derive(Args)]
pub struct Fetch {
    /// The dataset
    name: Known,
    /// The folder to download and unpack into
    #[arg(long, default_value = "data")]
    dir: PathBuf,
    /// A mirror of the archive
    #[arg(long)]
    url: Option<String>,
    /// Refuse an archive with any other SHA-256
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
}

#[derive(Clone, ValueEnum)]
enum Known {
    /// Push-T, from Diffusion Policy
    Pusht,
}

impl Fetch {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        let mut download = match self.name {
            Known::Pusht => Download::pusht(),
        };
        if let Some(url) = &self.url {
            download = download.url(url);
        }
        if let Some(sha256) = &self.sha256 {
            download = download.sha256(sha256);
        }
        let path = download.fetch(&self.dir, host)?.display().to_string();
        terminal.report(&json!({ "path": path }), || printable(&path).into())
    }
}
