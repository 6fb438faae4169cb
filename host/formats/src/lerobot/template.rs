//! Paths from Python's format strings, such as `data/chunk-{chunk_index:03d}`.

use std::fmt::Display;

use anyhow::{Context, Result, ensure};

/// Fills in a template. The path must stay inside the dataset's folder.
pub(super) fn fill(template: &str, values: &[(&str, &dyn Display)]) -> Result<String> {
    let refused = || format!("the path template '{template}'");
    let path = substituted(template, values).with_context(refused)?;
    let is_inside = !path.starts_with('/')
        && !path.contains(['\\', '\0'])
        && !path.split('/').next().is_some_and(|first| first.contains(':'))
        && !path.split('/').any(|part| part == "..");
    ensure!(is_inside, "{} gives '{path}', which leaves the dataset's folder", refused());
    Ok(Vec::from_iter(path.split('/').filter(|part| !["", "."].contains(part))).join("/"))
}

fn substituted(mut rest: &str, values: &[(&str, &dyn Display)]) -> Result<String> {
    let mut path = String::new();
    while let Some((before, after)) = rest.split_once('{') {
        let (slot, after) = after.split_once('}').context("a '{' is not closed")?;
        let (name, format) = slot.split_once(':').unwrap_or((slot, ""));
        let value = values.iter().find(|(known, _)| *known == name);
        let value = value.with_context(|| format!("'{name}' is not known"))?.1.to_string();
        let width = match format.trim_end_matches(['d', 's']) {
            "" => Some(0),
            width => width.strip_prefix('0').and_then(|width| width.parse::<u8>().ok()),
        };
        let width = width.with_context(|| format!("the format '{format}' is not known"))?.into();
        path += &format!("{before}{value:0>width$}");
        rest = after;
    }
    Ok(path + rest)
}
