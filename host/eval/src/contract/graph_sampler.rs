//! A graph sampler draws from the fold, finds the edges among its nodes, and looks no day ahead.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use tensormill::graph::GraphRecipe;
use tensormill::{Cpu, Dataset, GraphFolder, Host, Tensor, Tensors};

use crate::compare::{Tolerance, same_batches};
use crate::report::Checks;

const DAYS: usize = 9;
const NODES: usize = 30;
const SIZE: u32 = 11;
const RECIPE: &str = r#"
    window = 3
    folds = "folds"
    targets = { array = "day" }
    group = [{ name = "day", sources = [{ array = "day" }], masked_as = "day" }]
"#;

fn edges() -> Vec<[i64; 2]> {
    Vec::from_iter((0..200).map(|at| [at * 7 % NODES as i64, at * at % 29]))
}

/// Each value is its own day, so a step shows which days it was made of.
fn folder() -> Result<GraphFolder> {
    let days = Vec::from_iter((0..DAYS * NODES).map(|cell| (cell / NODES) as f32));
    let ends = Vec::from_iter(
        [0, 1].into_iter().flat_map(|end| edges().into_iter().map(move |it| it[end])),
    );
    let arrays = [
        ("day", Tensor::from_slice(&[DAYS, NODES], &days)?),
        ("edges", Tensor::from_slice(&[2, ends.len() / 2], &ends)?),
        (
            "folds",
            Tensor::from_slice(&[NODES], &Vec::from_iter((0..NODES as i64).map(|node| node % 2)))?,
        ),
    ];
    let recipe = GraphRecipe::parse("the contract", RECIPE.as_bytes())?;
    Ok(GraphFolder::new(Dataset::from_tensors(arrays, None)?, recipe))
}

pub fn check(host: &Host, checks: &mut Checks<'_>) -> Result<()> {
    let folder = folder()?;
    let run = || -> Result<(Vec<u32>, Vec<Tensors>)> {
        let graph = folder.load(host, Cpu)?;
        let days = graph.epoch(0, 1, None)?;
        let steps =
            days.iter().map(|&day| graph.step(day, SIZE, 1, 0)).collect::<Result<_, _>>()?;
        Ok((days, steps))
    };
    let Some((days, steps)) = checks.needs("plans in bounds", run)? else { return Ok(()) };
    checks.check("same bits on a second run", || same_batches(&run()?.1, &steps, Tolerance::EXACT));
    checks.check("subgraphs are induced, and of one fold", || {
        steps.iter().try_for_each(check_subgraph)
    });
    checks.check("no input lies after its step's day", || {
        ensure!(!days.is_empty(), "it finds no day with a target");
        for (day, step) in days.iter().zip(&steps) {
            let latest = step["day"].to_f64().into_iter().fold(0.0, f64::max);
            ensure!(latest <= f64::from(*day), "the step of day {day} has day {latest}");
        }
        Ok(())
    });
    Ok(())
}

fn check_subgraph(step: &Tensors) -> Result<()> {
    let (nodes, ends) = (step["nodes"].as_slice::<i64>()?, step["ei"].as_slice::<i64>()?);
    let different = BTreeSet::from_iter(nodes.iter().filter(|&&node| node % 2 == 1));
    ensure!(different.len() == SIZE as usize, "{nodes:?} are not {SIZE} nodes of the fold");
    let (sources, targets) = ends.split_at(ends.len() / 2);
    let found = sources.iter().zip(targets).map(|(&a, &b)| [nodes[a as usize], nodes[b as usize]]);
    let expected = edges().into_iter().filter(|edge| edge.iter().all(|end| nodes.contains(end)));
    ensure!(found.eq(expected), "its edges are not those among {nodes:?}, in the graph's order");
    Ok(())
}
