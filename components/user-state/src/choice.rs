//! Choosing among scored candidates.

use tensormill_sdk::Rng;
use wide::f32x4;

/// Up to this many are chosen faster by insertion than by sorting all the candidates.
const FEW: usize = 16;

/// The largest of the logits must be 0, so that none overflows.
pub fn softmax(logits: &[f32]) -> Vec<f32> {
    let mut weights = logits.to_vec();
    weights.resize(logits.len().next_multiple_of(4), f32::MIN);
    let mut total = 0.0;
    for four in weights.as_chunks_mut().0 {
        let [a, b, c, d] = f32x4::from_array(*four).exp().to_array();
        *four = [a, b, c, d];
        total += f64::from((a + b) + (c + d));
    }
    weights.truncate(logits.len());
    weights.iter_mut().for_each(|weight| *weight /= total as f32);
    weights
}

/// The indexes of the `count` largest keys, largest first. Of equals, the earlier comes first.
pub fn best<T: Copy + PartialOrd>(keys: &[T], count: usize) -> Vec<u32> {
    let key = |index: &u32| keys[*index as usize];
    let mut chosen = Vec::from_iter(0..if count <= FEW { count } else { keys.len() } as u32);
    chosen.sort_by(|a, b| key(b).partial_cmp(&key(a)).unwrap_or(std::cmp::Ordering::Equal));
    let Some(mut bar) = chosen.last().map(key) else { return chosen };
    for (index, &new) in (0..).zip(keys).skip(chosen.len()) {
        if new > bar {
            let mut at = count - 1;
            while at > 0 && new > key(&chosen[at - 1]) {
                chosen[at] = chosen[at - 1];
                at -= 1;
            }
            chosen[at] = index;
            bar = key(&chosen[count - 1]);
        }
    }
    chosen.truncate(count);
    chosen
}

/// Draws from the softmax without replacement, as the best after Gumbel noise is added.
pub fn draw(logits: &[f32], count: usize, mut rng: Rng) -> Vec<u32> {
    let mut gumbel = || -(-rng.uniform().max(f64::MIN_POSITIVE).ln()).ln();
    best(&Vec::from_iter(logits.iter().map(|&logit| f64::from(logit) + gumbel())), count)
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
    fn few_or_many_are_the_start_of_one_order() {
        let keys = Vec::from_iter((0..101).map(|at| at * 37 % 101));
        let order = Vec::from_iter((0..101).rev().map(|key| key * 71 % 101));
        (0..=101).for_each(|count| assert_eq!(best(&keys, count), order[..count]));
    }

    #[test]
    fn pairs_are_drawn_as_often_as_without_replacement() {
        const DRAWS: u64 = 40_000;
        let chances = [0.6f32, 0.3, 0.1];
        let mut shares = [[0.0; 3]; 3];
        for seed in 0..DRAWS {
            let pair = draw(&chances.map(f32::ln), 2, Rng::new(seed));
            shares[pair[0] as usize][pair[1] as usize] += 1.0 / DRAWS as f32;
        }
        for (first, second) in (0..9).map(|at| (at / 3, at % 3)) {
            let chance = chances[first] * chances[second] / (1.0 - chances[first]);
            let expected = if first == second { 0.0 } else { chance };
            assert!((shares[first][second] - expected).abs() < 0.01, "{shares:?}");
        }
    }
}
