//! `tensormill users`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use tensormill::front::text::{counted, printable};
use tensormill::users::ImportOptions;
use tensormill::{Host, UserState, UserStore};

use crate::table::{number, table};
use crate::terminal::Terminal;

/// How many of a vector's values the text report shows.
const SHOWN_VALUES: usize = 6;

#[derive(Subcommand)]
pub enum UsersCommand {
    /// List the users' ids, and verify every record
    List {
        /// The store's file, or a redis:// or rediss:// URL
        store: PathBuf,
    },
    /// Show a user's state
    Show(User),
    /// Store the users of an npz file, and make the store if there is none
    Import {
        /// The store's file, or a redis:// or rediss:// URL
        store: PathBuf,
        /// Arrays named <id>_long, <id>_short and <id>_meta
        #[arg(value_name = "FILE.npz")]
        file: PathBuf,
        /// Overwrite stored users whose state differs
        #[arg(long)]
        replace: bool,
        /// Leave out users that cannot be read or stored, with a warning for each
        #[arg(long)]
        skip_invalid: bool,
    },
    /// Write all users to an npz file
    Export {
        /// The store's file, or a redis:// or rediss:// URL
        store: PathBuf,
        /// The file to write
        #[arg(value_name = "FILE.npz")]
        file: PathBuf,
        /// Write the users that a damaged store still holds whole
        #[arg(long)]
        salvage: bool,
    },
    /// Remove a user
    Delete(User),
    /// End a user's visit, which clears the short-term vector
    EndVisit(User),
    /// Forget all that was learned of a user
    Reset(User),
}

#[derive(Args)]
pub struct User {
    /// The store's file, or a redis:// or rediss:// URL
    store: PathBuf,
    /// The user's id
    id: String,
}

#[derive(Serialize)]
struct StateReport<'a> {
    user_id: &'a str,
    z_long: &'a [f32],
    z_short: &'a [f32],
    reward_ma: f64,
}

impl UsersCommand {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        match self {
            Self::List { store } => {
                let mut store = open(&store, host)?;
                let (ids, k) = (store.list()?, store.rule().k());
                terminal.report(&json!({ "k": k, "count": ids.len(), "users": ids }), || {
                    let lines = String::from_iter(ids.iter().map(|id| printable(id) + "\n"));
                    format!("{} with k = {k}\n\n{lines}", counted(ids.len() as u64, "user"))
                })
            }
            Self::Show(user) => show(&user.find(host)?.1, terminal),
            Self::Import { store, file, replace, skip_invalid } => {
                let options = ImportOptions::default().replace(replace).skip_invalid(skip_invalid);
                let count = UserStore::import_into(store, file, options, host)?;
                report_count("Imported", count, terminal)
            }
            Self::Export { store, file, salvage } => {
                let mut store = open(&store, host)?;
                let count = if salvage { store.salvage_npz(file) } else { store.export_npz(file) };
                report_count("Exported", count?, terminal)
            }
            Self::Delete(user) => {
                let was_stored = user.find(host)?.0.delete(&user.id)?;
                report_count("Deleted", was_stored.into(), terminal)
            }
            Self::EndVisit(user) => show(&user.find(host)?.0.end_visit(&user.id)?, terminal),
            Self::Reset(user) => show(&user.find(host)?.0.reset(&user.id)?, terminal),
        }
    }
}

impl User {
    /// A mistyped id must not make a new user.
    fn find(&self, host: &Host) -> Result<(UserStore, UserState)> {
        let mut store = open(&self.store, host)?;
        let state = store.stored(&self.id)?;
        let state =
            state.with_context(|| format!("{}: it has no user '{}'", store.name(), self.id))?;
        Ok((store, state))
    }
}

fn open(path: &Path, host: &Host) -> Result<UserStore> {
    let name = path.display();
    anyhow::ensure!(
        !path.exists() || UserStore::database_for(path).exists(),
        "{name}: it has no store beside it yet; `tensormill users import {name} {name}` makes one"
    );
    Ok(UserStore::open_existing(path, host)?)
}

fn report_count(verb: &str, count: usize, terminal: &Terminal) -> Result<()> {
    let report = json!({ verb.to_lowercase(): count });
    terminal.report(&report, || format!("{verb} {}", counted(count as u64, "user")))
}

fn show(state: &UserState, terminal: &Terminal) -> Result<()> {
    let UserState { user_id, z_long, z_short, reward_ma } = state;
    terminal.report(&StateReport { user_id, z_long, z_short, reward_ma: *reward_ma }, || {
        let facts = [
            ("user", user_id.clone()),
            ("k", z_long.len().to_string()),
            ("z_long", summarize(z_long)),
            ("z_short", summarize(z_short)),
            ("reward_ma", number(*reward_ma)),
        ];
        table(&[], 2, facts.map(|(label, value)| vec![label.into(), value]))
    })
}

fn summarize(vector: &[f32]) -> String {
    let values = || vector.iter().copied().map(f64::from);
    let shown = Vec::from_iter(values().take(SHOWN_VALUES).map(number)).join(", ");
    let more = if vector.len() > SHOWN_VALUES { ", …" } else { "" };
    format!("[{shown}{more}], norm {}", number(values().fold(0.0, f64::hypot)))
}
