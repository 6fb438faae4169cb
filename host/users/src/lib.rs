//! A vector for each user, which a rule in the sandbox updates and a store never loses.
//!
//! ```
//! use tensormill::users::{Feedback, Query, UserStore};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("users.sqlite");
//! let mut store = UserStore::open(2, path)?;
//! let candidates = [[1.0, 0.0], [0.0, 1.0]];
//! let query = Query { count: 1, ..Query::new(candidates.as_flattened()) };
//!
//! let ranking = store.rank("ana", query)?;
//! assert_eq!(ranking.chosen, [0]);
//! store.learn("ana", Feedback::new(query.candidates, &ranking, -1.0))?; // Now on the disk.
//! assert_eq!(store.rank("ana", query)?.chosen, [1]);
//! # Ok::<(), tensormill::Error>(())
//! ```

mod database;
mod rule;
mod store;
mod types;

pub use rule::UserRule;
pub use store::{ImportOptions, UserStore};
use types::check_values;
pub use types::{Feedback, Population, Query, Ranking, UserState};
