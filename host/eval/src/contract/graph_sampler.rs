//! What the graph-sampler role promises.

use anyhow::Result;
use tensormill::Host;

use crate::report::Checks;

pub fn check(_: &Host, _: &mut Checks<'_>) -> Result<()> {
    Ok(())
}
