//! TransferQueue's own tests.

pub fn test() -> anyhow::Result<()> {
    Ok(())
}
