//! What the kv-merge role promises.

use tensormill::{Host, Result};

use crate::report::Checks;

pub fn check(_: &Host, _: &mut Checks<'_>) -> Result<()> {
    Ok(())
}
