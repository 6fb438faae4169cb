//! The sampler against slow, plain rules.

use tensormill_graph_sampler::{Calendar, Sampler};
use tensormill_sdk::graph_sampler::{GraphSampler, Induced, Topology};
use tensormill_sdk::{Result, Rng};

fn sampler(folds: &[i64], edges: &[(u32, u32)]) -> Result<Sampler> {
    let calendar = Calendar { days: 10, window: 3, horizon_offset: 1, split_days: vec![6] };
    let (sources, targets) = edges.iter().copied().unzip();
    Sampler::new(calendar, Topology { folds: folds.into(), sources, targets })
}

#[test]
fn edges_are_relabelled_in_the_order_of_the_draw() -> Result<()> {
    let induced = sampler(&[0; 6], &[(0, 3), (3, 4)])?.induce(&[5, 4, 3])?;
    assert_eq!(induced, Induced { edges: vec![1], sources: vec![2], targets: vec![1] });
    Ok(())
}

#[test]
fn a_subgraph_has_every_edge_among_its_nodes_in_the_order_of_the_file() -> Result<()> {
    let mut rng = Rng::new(0);
    let edges = Vec::from_iter((0..900).map(|_| (rng.below(70) as u32, rng.below(70) as u32)));
    let mut sampler = sampler(&Vec::from_iter((0..70).map(|node| node % 2)), &edges)?;
    assert!(sampler.induce(&[3, 9, 3]).is_err());
    for key in 0..40 {
        let nodes = sampler.draw(1, key as u32, key)?;
        assert!(nodes.len() == 35.min(key as usize) && nodes.iter().all(|node| node % 2 == 1));
        let label = |node| nodes.iter().position(|&it| it == node).map(|label| label as u32);
        let expected =
            (0..).zip(&edges).filter_map(|(at, edge)| Some((at, (label(edge.0)?, label(edge.1)?))));
        let Induced { edges, sources, targets } = sampler.induce(&nodes)?;
        assert!(edges.into_iter().zip(sources.into_iter().zip(targets)).eq(expected));
    }
    Ok(())
}

#[test]
fn every_ordered_pair_of_nodes_is_equally_likely_whatever_was_drawn_before() -> Result<()> {
    let (mut sampler, mut seen) = (sampler(&[0; 4], &[])?, std::collections::BTreeMap::new());
    let first = sampler.draw(0, 2, 7)?;
    for key in 0..12_000 {
        *seen.entry(sampler.draw(0, 2, key)?).or_insert(0.0) += 1.0;
    }
    let chi_square: f64 = seen.values().map(|n: &f64| (n - 1000.0).powi(2) / 1000.0).sum();
    // The 99.9th percentile for 11 degrees of freedom.
    assert!(seen.len() == 12 && chi_square < 31.3, "{chi_square}");
    assert_eq!(sampler.draw(0, 2, 7)?, first);
    Ok(())
}

#[test]
fn no_target_reaches_into_the_next_period() -> Result<()> {
    let (sampler, mut has_target) = (sampler(&[0], &[])?, [true; 10]);
    has_target[4] = false;
    assert_eq!(sampler.target_days(&has_target, Some(0), None)?, [2, 4]);
    assert_eq!(sampler.target_days(&has_target, Some(1), None)?, [5, 6, 7, 8]);
    let span = sampler.days(3, 4)?;
    assert_eq!(
        (span.inputs, span.targets, span.valid_targets),
        (vec![1, 2, 3], vec![4, 5, 5, 5], 2)
    );
    assert_eq!(sampler.days(9, 2)?.valid_targets, 0);
    assert!(sampler.days(1, 1).is_err() && sampler.days(10, 1).is_err());
    assert!(sampler.target_days(&has_target, Some(2), None).is_err());
    Ok(())
}
