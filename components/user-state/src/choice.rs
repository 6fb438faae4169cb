//! Choosing among scored candidates.

use tensormill_sdk::Rng;

/// The largest of the logits must be 0, so that none overflows.
pub fn softmax(logits: &[f64]) -> Vec<f32> {
    let mut weights = Vec::from_iter(logits.iter().map(|&logit| (logit as f32).exp()));
    let total = weights.iter().copied().map(f64::from).sum::<f64>() as f32;
    weights.iter_mut().for_each(|weight| *weight /= total);
    weights
}

/// The indexes of the `count` largest keys, largest first. Of equals, the earlier comes first.
pub fn best<T: Copy + Into<f64>>(keys: &[T], count: usize) -> Vec<u32> {
    // Adding 0 makes the two zeros equal.
    let mut ranked = Vec::from_iter(keys.iter().map(|&key| key.into() + 0.0).zip(0..));
    let order = |a: &(f64, u32), b: &(f64, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    if count < ranked.len() {
        ranked.select_nth_unstable_by(count, order);
        ranked.truncate(count);
    }
    ranked.sort_unstable_by(order);
    ranked.into_iter().map(|(_, index)| index).collect()
}

/// Draws from the softmax without replacement, as the best after Gumbel noise is added.
pub fn draw(logits: &[f64], count: usize, mut rng: Rng) -> Vec<u32> {
    let noisy = |logit: &f64| logit - (-rng.uniform().max(f64::MIN_POSITIVE).ln()).ln();
    best(&Vec::from_iter(logits.iter().map(noisy)), count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_go_to_the_earlier_candidate() {
        let keys = [-0.0f32, 2.0, 0.0, 2.0, -1.0];
        assert_eq!(best(&keys, 3), [1, 3, 0]);
        assert_eq!(best(&keys, 5), [1, 3, 0, 2, 4]);
        assert!(best(&keys, 0).is_empty());
    }

    #[test]
    fn pairs_are_drawn_as_often_as_without_replacement() {
        const DRAWS: u64 = 40_000;
        let chances = [0.6f64, 0.3, 0.1];
        let mut shares = [[0.0; 3]; 3];
        for seed in 0..DRAWS {
            let pair = draw(&chances.map(f64::ln), 2, Rng::new(seed));
            shares[pair[0] as usize][pair[1] as usize] += 1.0 / DRAWS as f64;
        }
        for (first, second) in (0..9).map(|at| (at / 3, at % 3)) {
            let chance = chances[first] * chances[second] / (1.0 - chances[first]);
            let expected = if first == second { 0.0 } else { chance };
            assert!((shares[first][second] - expected).abs() < 0.01, "{shares:?}");
        }
    }
}
