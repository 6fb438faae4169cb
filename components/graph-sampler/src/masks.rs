//! Three ways to hide a node's inputs: one group for a step, a blackout, and all of it.

use tensormill_sdk::graph_sampler::Rates;
use tensormill_sdk::{Error, Result, Rng};

const MOST_CELLS: usize = 1 << 27;

pub fn draw(
    blackouts: &[bool],
    rates: Rates,
    steps: usize,
    nodes: usize,
    key: u64,
) -> Result<Vec<u8>> {
    let rates = [rates.group, rates.blackout, rates.node];
    if !rates.iter().all(|rate| (0.0..=1.0).contains(rate)) {
        return Err(Error::new("a rate of masking must lie between 0 and 1"));
    }
    let cells = steps.saturating_mul(nodes);
    if cells.saturating_mul(blackouts.len()) > MOST_CELLS {
        return Err(Error::new(format!("the masks would have over {MOST_CELLS} cells")));
    }
    // Half of a draw decides whether, and the other half which.
    let [group, blackout, node] = rates.map(|rate| (rate * (1u64 << 32) as f64) as u64);
    let mut rng = Rng::new(key);
    let mut halves = || {
        let bits = rng.next_u64();
        (bits >> 32, bits & u64::from(u32::MAX))
    };
    let lasting =
        Vec::from_iter((0..nodes).map(|_| halves()).map(|(a, b)| (a < blackout, b < node)));
    let mut masks = Vec::with_capacity(cells * blackouts.len());
    for &blacks_out in blackouts {
        let step = lasting
            .iter()
            .map(|&(is_black, is_hidden)| u8::from(is_hidden | (is_black & blacks_out)));
        masks.extend(Vec::from_iter(step).repeat(steps));
    }
    for cell in (0..cells).filter(|_| !blackouts.is_empty()) {
        let (whether, which) = halves();
        masks[((which * blackouts.len() as u64) >> 32) as usize * cells + cell] |=
            u8::from(whether < group);
    }
    Ok(masks)
}
