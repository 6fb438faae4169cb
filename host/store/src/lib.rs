//! Durable stores, in SQLite. `docs/users.md` has the format of the one for users.

pub mod kv;
mod sqlite;
mod users;

pub use users::{Record, UserDatabase, Users};
