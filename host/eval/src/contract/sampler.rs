//! A sampler's plans are in bounds, stay inside episodes, and can be resumed and shared out.

use anyhow::{Context, Result, ensure};
use tensormill::{Checkpoint, Dataset, Host, Loader, Pad, Recipe, Tensor, Tensors};

use crate::compare::{Tolerance, same_batches};
use crate::report::Checks;

/// Long, short and empty episodes.
const ENDS: [u64; 7] = [40, 41, 41, 97, 103, 400, 403];
const OFFSETS: [i64; 6] = [-3, -1, 0, 1, 2, 5];

pub fn check(host: &Host, checks: &mut Checks<'_>) -> Result<()> {
    // Each frame holds its own number, so a batch shows its plan.
    let numbers = Vec::from_iter(0..ENDS[ENDS.len() - 1] as i64);
    let frames = Tensor::from_slice(&[numbers.len()], &numbers)?;
    let dataset = Dataset::from_tensors([("frame", frames)], Some(ENDS.into()))?;
    let recipes = [Pad::None, Pad::Edge]
        .map(|pad| Recipe::new().window("frame", OFFSETS.to_vec()).pad(pad).batch_size(3));
    let loader = |recipe, rank, ranks| {
        Loader::builder(&dataset, recipe).host(host).rank(rank, ranks).build()
    };
    let epoch = |batches: tensormill::Batches| {
        batches.map(|batch| Ok(batch?.into_map())).collect::<Result<Vec<_>>>()
    };

    let run = || {
        recipes
            .iter()
            .map(|recipe| epoch(loader(recipe, 0, 1)?.epoch(1)))
            .collect::<Result<Vec<_>>>()
    };
    let Some(epochs) = checks.needs("plans in bounds", run)? else { return Ok(()) };
    checks.check("windows stay in their episode", || {
        epochs.iter().flatten().try_for_each(check_windows)
    });
    checks.check("same bits on a second run", || {
        run()?
            .iter()
            .zip(&epochs)
            .try_for_each(|(again, first)| same_batches(again, first, Tolerance::EXACT))
    });
    checks.check("resumes mid-epoch", || {
        let (loader, batch) = (loader(&recipes[0], 0, 1)?, epochs[0].len() / 2);
        let start =
            Checkpoint { epoch: 1, batch: batch as u64, fingerprint: loader.fingerprint().into() };
        same_batches(&epoch(loader.resume(&start)?)?, &epochs[0][batch..], Tolerance::EXACT)
    });
    checks.check("ranks take equal shares", || {
        let shares = (0..3).map(|rank| epoch(loader(&recipes[0], rank, 3)?.epoch(1)));
        let shares = shares.collect::<Result<Vec<_>>>()?;
        let counts = Vec::from_iter(shares.iter().map(Vec::len));
        ensure!(
            counts.iter().all(|&count| count == counts[0]),
            "three ranks get {counts:?} batches"
        );
        ensure!(shares[0] != shares[1], "two ranks get the same samples");
        Ok(())
    });
    Ok(())
}

fn check_windows(batch: &Tensors) -> Result<()> {
    let episode = |frame: i64| ENDS.partition_point(|&end| end <= frame as u64);
    let frames = batch.get("frame").context("a batch lacks its field")?.as_slice::<i64>()?;
    let pads = batch.get("frame_is_pad").map(Tensor::as_slice::<bool>).transpose()?;
    for (sample, window) in frames.chunks(OFFSETS.len()).enumerate() {
        let is_inside = window.iter().all(|&frame| episode(frame) == episode(window[0]));
        ensure!(is_inside, "the window {window:?} crosses one of the episode ends {ENDS:?}");
        let is_real = |step: &usize| pads.is_none_or(|pads| !pads[sample * OFFSETS.len() + step]);
        let anchors = Vec::from_iter(
            (0..OFFSETS.len()).filter(is_real).map(|step| window[step] - OFFSETS[step]),
        );
        let has_one_anchor = anchors.iter().all(|&anchor| anchor == anchors[0]);
        ensure!(has_one_anchor, "the window {window:?} is not at the offsets {OFFSETS:?}");
    }
    Ok(())
}
