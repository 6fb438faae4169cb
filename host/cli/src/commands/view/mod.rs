//! `tensormill view`.

mod access;
mod http;
mod routes;

use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use serde::Deserialize;
use serde_json::json;
use tensormill::{Edit, Host};

use crate::terminal::Terminal;
use access::Access;
use routes::{Routes, Shown};

#[derive(Args)]
pub struct View {
    /// A LeRobot, HDF5, Zarr or NumPy dataset, by path or address [default: choose one in the page]
    dataset: Option<PathBuf>,
    /// Show the dataset with this recipe's edits
    #[arg(long, value_name = "FILE", requires = "dataset")]
    recipe: Option<PathBuf>,
    /// The port to listen on, on loopback [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true, value_name = "N")]
    port: u16,
    /// Only print the address, and start no browser
    #[arg(long)]
    no_open: bool,
    /// Also serve the files outside the dataset that its symbolic links lead to
    #[arg(long)]
    follow_links: bool,
    /// Read the dataset and its edits from standard input, and stop when that is closed
    #[arg(long, hide = true, conflicts_with = "dataset")]
    for_parent: bool,
}

/// An address may hold a password, so a parent does not pass this as arguments.
#[derive(Deserialize)]
struct Wanted {
    path: PathBuf,
    edits: Vec<Edit>,
}

impl View {
    fn wanted(&self) -> Result<Option<Wanted>> {
        if self.for_parent {
            let line = io::stdin().lines().next().context("the parent has named no dataset")??;
            std::thread::spawn(|| {
                let _ = io::copy(&mut io::stdin(), &mut io::sink());
                std::process::exit(0)
            });
            return Ok(serde_json::from_str(&line)?);
        }
        let recipe = self.recipe.as_ref().map(tensormill::read_recipe).transpose()?;
        let edits = recipe.unwrap_or_default().edits;
        Ok(self.dataset.clone().map(|path| Wanted { path, edits }))
    }

    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        let show = |Wanted { path, edits }| Shown::new(&path, &edits, self.follow_links, host);
        let dataset = self.wanted()?.map(show).transpose()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port))
            .with_context(|| format!("cannot listen on port {}; choose another", self.port))?;
        let access = Access::new(listener.local_addr()?)?;
        let (url, entrance) = (access.url(&access.token), access.url(&access.ticket));
        terminal.report(&json!({ "url": url, "entrance": entrance }), || url.clone())?;
        if io::stderr().is_terminal() {
            terminal.note(
                "Whoever has that address on this machine can read the dataset. Ctrl-C stops it.",
            );
        }
        if !self.no_open && open::that_detached(&entrance).is_err() {
            terminal.note("No browser could be started, so open that address yourself.");
        }
        Ok(http::serve(listener, Routes { access, dataset })?)
    }
}
