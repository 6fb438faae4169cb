//! `tensormill view`.

mod http;
mod routes;

use std::io::IsTerminal;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use tensormill::Host;

use crate::terminal::Terminal;
use routes::{Routes, Shown};

/// Each of the viewer's files, by its name. `build.rs` lists them.
const SITE: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/site.rs"));

#[derive(Args)]
pub struct View {
    /// A LeRobot, HDF5, Zarr or NumPy dataset, by path or address [default: choose one in the page]
    dataset: Option<PathBuf>,
    /// The port to listen on, on loopback [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true, value_name = "N")]
    port: u16,
    /// Only print the address, and start no browser
    #[arg(long)]
    no_open: bool,
    /// Also serve the files outside the dataset that its symbolic links lead to
    #[arg(long)]
    follow_links: bool,
}

impl View {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        let has_site = SITE.iter().any(|&(name, _)| name == "index.html");
        ensure!(
            has_site,
            "this build has no viewer; in Tensormill's repository, run `cargo xtask view DATASET`"
        );
        let dataset =
            self.dataset.map(|path| Shown::new(&path, self.follow_links, host)).transpose()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port))
            .with_context(|| format!("cannot listen on port {}; choose another", self.port))?;
        let url = format!("http://{}/", listener.local_addr()?);
        terminal.report(&json!({ "url": url }), || url.clone())?;
        if std::io::stderr().is_terminal() {
            terminal.note("Only this machine can reach it. Ctrl-C stops it.");
        }
        if !self.no_open && open::that_detached(&url).is_err() {
            terminal.note("No browser could be started, so open that address yourself.");
        }
        Ok(http::serve(listener, Routes { site: SITE, dataset })?)
    }
}
