//! Users' states: the rule and the store.

mod convert;
mod rule;
mod store;

pub use rule::UserRule;
pub use store::UserStore;
