//! The sampler against a naive model of what it should do.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tensormill_chunk_sampler::{ChunkSampler, Config, Pad, Part};
use tensormill_sdk::Result;
use tensormill_sdk::sampler::{Plan, Sampler, Starts, Window};

/// For each field and step, the frame and whether it is padding.
type Sample = Vec<Vec<(u64, bool)>>;

fn plain() -> Config {
    Config {
        seed: 0,
        shuffle: false,
        shuffle_block: None,
        shuffle_pool: None,
        shuffle_blocks: None,
        batch_size: 4,
        drop_last: false,
        pad: Pad::None,
        pad_before: None,
        pad_after: None,
        episodes: None,
        validation: 0.0,
        split_seed: 0,
        part: Part::Train,
        rank: 0,
        world_size: 1,
    }
}

fn sampler(config: Config, lengths: &[u64], offsets: &[Vec<i64>]) -> Result<ChunkSampler> {
    let ends: Vec<u64> = (1..=lengths.len()).map(|n| lengths[..n].iter().sum()).collect();
    let window = |offsets: &Vec<i64>| Window { field: "x".into(), offsets: offsets.clone() };
    ChunkSampler::new(config, &ends, &offsets.iter().map(window).collect::<Vec<_>>())
}

fn epoch(sampler: &mut ChunkSampler, epoch: u64) -> Plan {
    let samples = sampler.outline().samples as u32;
    sampler.plan_epoch(epoch, 0, samples).expect("the epoch is planned")
}

fn starts(plan: &Plan, field: usize) -> Vec<u64> {
    match &plan.fields[field].starts {
        Starts::Listed(starts) => starts.clone(),
        Starts::FromIds(shift) => plan.ids.iter().map(|&id| (id as i64 + shift) as u64).collect(),
    }
}

fn expand(plan: &Plan) -> Vec<Sample> {
    let mut samples = vec![vec![Vec::new(); plan.fields.len()]; plan.ids.len()];
    for (field, runs) in plan.fields.iter().enumerate() {
        for (at, &start) in starts(plan, field).iter().enumerate() {
            let steps = &mut samples[at / runs.lengths.len()][field];
            let [before, after] = [&runs.before, &runs.after].map(|pad| *pad.get(at).unwrap_or(&0));
            let real = u64::from(runs.lengths[at % runs.lengths.len()] - before - after);
            steps.extend((0..before).map(|_| (start, true)));
            steps.extend((0..real).map(|step| (start + step, false)));
            steps.extend((0..after).map(|_| (start + real.max(1) - 1, true)));
        }
    }
    samples
}

/// Tries every anchor near every episode.
fn model(config: &Config, lengths: &[u64], offsets: &[Vec<i64>]) -> Vec<Sample> {
    let reach = || offsets.iter().flatten().copied().chain([0]);
    let (low, high) = (reach().min().unwrap_or(0), reach().max().unwrap_or(0));
    let allowed = |padding: Option<u64>, default| match config.pad {
        Pad::None => 0,
        Pad::Edge => padding.map_or(default, |padding| (padding as i64).min(high - low)),
    };
    let (before, after) = (allowed(config.pad_before, -low), allowed(config.pad_after, high));
    let (mut samples, mut start) = (Vec::new(), 0);
    for length in lengths.iter().map(|&length| length as i64).filter(|&length| length > 0) {
        for anchor in (-50..100).filter(|t| t + low >= -before && t + high < length + after) {
            let step = |offset: &i64| {
                let inside = (anchor + offset).clamp(0, length - 1);
                ((start + inside) as u64, inside != anchor + offset)
            };
            samples.push(offsets.iter().map(|field| field.iter().map(step).collect()).collect());
        }
        start += length;
    }
    samples
}

fn offsets() -> impl Strategy<Value = Vec<i64>> {
    let strided = (-6..6i64, 1..8i64, 1..3i64)
        .prop_map(|(first, count, stride)| (0..count).map(|step| first + step * stride).collect());
    prop_oneof![strided, vec(-6..7i64, 1..5)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn windows_match_the_model(
        lengths in vec(0..30u64, 1..8),
        offsets in vec(offsets(), 1..4),
        padding in any::<Option<(Option<u8>, Option<u8>)>>(),
        chosen in any::<u8>(),
    ) {
        let episodes: Vec<u64> = (0..lengths.len() as u64).filter(|e| chosen >> e & 1 == 1).collect();
        let mut config = plain();
        config.episodes = Some(episodes.iter().map(|&episode| (episode, episode + 1)).collect());
        if let Some((before, after)) = padding {
            let small = |padding: Option<u8>| padding.map(|padding| u64::from(padding % 12));
            (config.pad, config.pad_before, config.pad_after) = (Pad::Edge, small(before), small(after));
        }
        let kept: Vec<u64> = episodes.iter().map(|&episode| lengths[episode as usize]).collect();
        let expected = model(&config, &kept, &offsets);
        let short = kept.iter().filter(|&&length| model(&config, &[length], &offsets).is_empty());
        match sampler(config.clone(), &lengths, &offsets) {
            Ok(mut sampler) => {
                let (in_order, indexes) = (epoch(&mut sampler, 0), Vec::from_iter(0..expected.len() as u64));
                prop_assert!(in_order.ids.is_sorted_by(|a, b| a < b));
                prop_assert_eq!(&sampler.plan_samples(&indexes)?, &in_order);
                prop_assert_eq!(&expand(&in_order), &expected);
                let shuffled = epoch(&mut self::sampler(Config { shuffle: true, ..config.clone() }, &lengths, &offsets)?, 0);
                let mut by_id = Vec::from_iter(shuffled.ids.iter().zip(expand(&shuffled)));
                by_id.sort();
                prop_assert!(by_id.into_iter().eq(in_order.ids.iter().zip(expected)));
                prop_assert_eq!(sampler.outline().short_episodes, short.count() as u64);
                prop_assert_eq!(sampler.outline().episodes, episodes);
            }
            Err(error) => prop_assert!(expected.is_empty() && error.message.starts_with("no windows")),
        }
    }

    #[test]
    fn ranks_deal_out_one_shuffled_order(
        windows in 40..300u64,
        world_size in 1..6u64,
        seed: u64,
        drop_last: bool,
        resume_at in 0..4u64,
    ) {
        let config = Config { shuffle: true, seed, ..plain() };
        let order = epoch(&mut sampler(config.clone(), &[windows], &[vec![0]])?, 3).ids;
        let mut sorted = order.clone();
        sorted.sort_unstable();
        prop_assert!(sorted != order && sorted.into_iter().eq(0..windows));
        for rank in 0..world_size {
            let kept = &order[..(windows - windows % world_size) as usize];
            let mut share: Vec<u64> =
                kept.iter().copied().skip(rank as usize).step_by(world_size as usize).collect();
            if drop_last {
                share.truncate(share.len() / 4 * 4);
            }
            let config = Config { rank, world_size, drop_last, ..config.clone() };
            let mut sampler = sampler(config, &[windows], &[vec![0]])?;
            prop_assert_ne!(&epoch(&mut sampler, 2).ids, &share);
            prop_assert_eq!(&epoch(&mut sampler, 3).ids, &share);
            prop_assert_eq!(&sampler.plan_epoch(3, resume_at, 4)?.ids, &share[resume_at as usize..][..4]);
        }
    }

    #[test]
    fn the_split_is_a_partition(count in 2..60usize, validation in 0.001..0.999f64, split_seed: u64) {
        let side = |part| {
            let config = Config { validation, split_seed, part, ..plain() };
            sampler(config, &vec![3; count], &[vec![0]]).map(|sampler| sampler.outline().episodes)
        };
        let (train, held_out) = (side(Part::Train)?, side(Part::Validation)?);
        prop_assert!((held_out.len() as f64 - validation * count as f64).abs() < 1.0);
        let mut all = [train, held_out].concat();
        all.sort_unstable();
        prop_assert!(all.into_iter().eq(0..count as u64));
    }
}

#[test]
fn billions_of_windows_need_no_table() -> Result<()> {
    let config = Config { shuffle: true, ..plain() };
    let mut sampler = sampler(config, &[5_000_000_000, 2, 5_000_000_000], &[vec![0, 1, 2]])?;
    assert_eq!(sampler.outline().windows, 9_999_999_996);
    let plan = sampler.plan_epoch(0, 9_000_000_000, 1000)?;
    let count = |range: std::ops::Range<u64>| {
        starts(&plan, 0).iter().filter(|start| range.contains(start)).count()
    };
    let (early, late) = (count(0..4_999_999_998), count(5_000_000_002..10_000_000_000));
    assert!(early + late == 1000 && early.abs_diff(late) < 120, "{early} and {late}");
    Ok(())
}

#[test]
fn refusals_name_their_cause() {
    let refusal = |config| sampler(config, &[2, 1], &[vec![0]]).err().map(|error| error.message);
    for (config, message) in [
        (Config { world_size: 4, ..plain() }, "fewer windows (3) than ranks (4)"),
        (Config { rank: 1, ..plain() }, "rank 1 must be below the world size, 1"),
        (Config { episodes: Some(vec![(1, 3)]), ..plain() }, "there is no episode 2 among 2"),
        (
            Config { drop_last: true, ..plain() },
            "no batches: 3 samples do not fill one of 4, which is dropped",
        ),
        (
            Config { pad_after: Some(1), ..plain() },
            "padding before or after an episode needs edge padding",
        ),
    ] {
        assert_eq!(refusal(config).as_deref(), Some(message));
    }
}

#[test]
fn a_local_shuffle_mixes_a_few_blocks_at_a_time_and_gives_each_rank_a_stretch() -> Result<()> {
    let config =
        Config { shuffle: true, shuffle_block: Some(10), shuffle_pool: Some(4), ..plain() };
    let ids = |config: Config, number| {
        sampler(config, &[95, 0, 203, 102], &[vec![0]]).map(|mut it| epoch(&mut it, number).ids)
    };
    let order = ids(config.clone(), 0)?;
    for pool in order.chunks(40) {
        let blocks = std::collections::BTreeSet::from_iter(pool.iter().map(|id| id / 10));
        assert_eq!(blocks.len(), 4);
        assert!(pool.chunk_by(|a, b| a / 10 == b / 10).count() > 15, "{pool:?}");
    }
    let mut sorted = order.clone();
    sorted.sort_unstable();
    assert!(sorted.into_iter().eq(0..400));
    assert_ne!(ids(config.clone(), 1)?[..40].iter().max(), order[..40].iter().max());
    assert_eq!(ids(Config { rank: 1, world_size: 3, ..config }, 0)?, order[133..266]);
    Ok(())
}

#[test]
fn listed_blocks_stay_together_across_episodes() -> Result<()> {
    let shuffle_blocks = Some(vec![(2, 3), (1, 7), (3, 2)]);
    let local = Config { shuffle: true, shuffle_block: Some(1), shuffle_pool: Some(1), ..plain() };
    let mut sampler = sampler(Config { shuffle_blocks, ..local }, &[8, 11], &[vec![0]])?;
    let order = epoch(&mut sampler, 0).ids;
    let block = |id: &u64| [3, 6, 13, 15, 17, 19].iter().position(|end| id < end);
    assert_eq!((order.len(), order.chunk_by(|a, b| block(a) == block(b)).count()), (19, 6));
    assert!(!order.is_sorted_by_key(block));
    Ok(())
}
