//! A mixer gives each source its share, repeats no sample early, and can be resumed and shared out.

use anyhow::{Result, ensure};
use tensormill::{Checkpoint, Dataset, Host, Loader, Recipe, SOURCE, Source, Tensor};

use crate::report::Checks;

/// Each source's frames and weight. The first is drawn many times over, and the last only in part.
const SOURCES: [(usize, f64); 3] = [(70, 0.5), (2930, 0.3), (6000, 0.2)];
const RANKS: u64 = 3;
const SHARE_TOLERANCE: f64 = 0.01;

/// Each sample's source and frame.
type Samples = Vec<(i64, i64)>;

fn samples(batches: tensormill::Batches) -> Result<Samples> {
    let mut all = Samples::new();
    for batch in batches {
        let batch = batch?;
        let [sources, frames] = [SOURCE, "frame"].map(|name| batch[name].as_slice::<i64>());
        all.extend(sources?.iter().copied().zip(frames?.iter().copied()));
    }
    Ok(all)
}

pub fn check(host: &Host, checks: &mut Checks<'_>) -> Result<()> {
    let source = |(frames, weight): (usize, f64)| {
        let numbers = Tensor::from_slice(&[frames], &Vec::from_iter(0..frames as i64))?;
        Ok(Source::new(Dataset::from_tensors([("frame", numbers)], None)?).weight(weight))
    };
    let mixture = Dataset::mix("mixture", SOURCES.into_iter().map(source).collect::<Result<_>>()?)?;
    let recipe = Recipe::new().batch_size(50);
    let loader =
        |rank, ranks| Loader::builder(&mixture, &recipe).host(host).rank(rank, ranks).build();

    let run = || samples(loader(0, 1)?.epoch(0));
    let Some(epoch) = checks.needs("plans in bounds", run)? else { return Ok(()) };
    checks.check("sources get their shares", || check_shares(&epoch));
    checks.check("no sample repeats before all are seen", || {
        let both = [&epoch[..], &samples(loader(0, 1)?.epoch(1))?].concat();
        (0..).zip(SOURCES).try_for_each(|(source, (frames, _))| {
            let own = Vec::from_iter(both.iter().filter(|it| it.0 == source));
            let is_fresh =
                |round: &[_]| std::collections::BTreeSet::from_iter(round).len() == round.len();
            ensure!(own.chunks(frames).all(is_fresh), "source {source} repeats a sample too early");
            Ok(())
        })
    });
    checks.check("same bits on a second run", || {
        ensure!(run()? == epoch, "the samples differ");
        Ok(())
    });
    checks.check("resumes mid-epoch", || {
        let loader = loader(0, 1)?;
        let start = Checkpoint { epoch: 0, batch: 77, fingerprint: loader.fingerprint().into() };
        ensure!(samples(loader.resume(&start)?)? == epoch[77 * 50..], "the samples differ");
        Ok(())
    });
    checks.check("every rank gets the shares", || {
        (0..RANKS).try_for_each(|rank| check_shares(&samples(loader(rank, RANKS)?.epoch(0))?))
    });
    Ok(())
}

fn check_shares(samples: &Samples) -> Result<()> {
    (0..).zip(SOURCES).try_for_each(|(source, (_, weight))| {
        let share =
            samples.iter().filter(|it| it.0 == source).count() as f64 / samples.len() as f64;
        ensure!(
            (share - weight).abs() <= SHARE_TOLERANCE,
            "source {source} gets {share:.3}, and not {weight}"
        );
        Ok(())
    })
}
