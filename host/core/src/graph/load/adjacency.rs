//! Edges from an adjacency matrix, in which row `i` and column `j` hold the edge from `i` to `j`.

use std::collections::BTreeMap;

use super::shapes::{checked_indexes, indexes, shape_of};
use crate::graph::{Values, rows::rows};
use crate::pipeline::read_through;
use crate::{Dataset, Environment, Error, Field, Result, Tensor};

/// The cells that are not 0, row after row.
#[derive(Default)]
pub struct Matrix {
    pub sources: Vec<u32>,
    pub targets: Vec<u32>,
    weights: Vec<f32>,
}

impl Matrix {
    /// Whether a dataset has a matrix of this name, dense or as SciPy saves a sparse one.
    pub fn exists(dataset: &Dataset, name: &str) -> bool {
        dataset.field(name).is_ok() || dataset.field(&format!("{name}/shape")).is_ok()
    }

    pub fn read(
        dataset: &Dataset,
        name: &str,
        nodes: usize,
        environment: &dyn Environment,
    ) -> Result<Self> {
        let (origin, mut matrix) = (dataset.origin(), Self::default());
        let member = |member: &str| dataset.field(&format!("{name}/{member}"));
        let refuse = |cause: String| Err(Error::field(origin, name, cause));
        let shape = match member("shape") {
            Ok(it) => indexes(it, origin, &[None], "one axis")?,
            Err(_) => shape_of(dataset.field(name)?).into_iter().map(|it| it as i64).collect(),
        };
        if shape != [nodes as i64; 2] {
            return refuse(format!("it has the shape {shape:?}, and there are {nodes} nodes"));
        }
        if member("indptr").is_ok() {
            return refuse(
                "a sparse matrix in a file must be in COO form; save its tocoo()".into(),
            );
        } else if member("shape").is_ok() {
            let data = member("data")?;
            let ends = |axis: &str| {
                let (field, count) = (member(axis)?, data.frames() as usize);
                let values = indexes(field, origin, &[Some(count)], &format!("[{count}]"))?;
                checked_indexes(&values, nodes, |_, it| {
                    field.error(format!("there is no node {it}"))
                })
            };
            let mut cells = BTreeMap::new();
            let places = ends("row")?.into_iter().zip(ends("col")?);
            places
                .zip(data.read_all()?.to_f64())
                .for_each(|(at, it)| *cells.entry(at).or_insert(0.0) += it);
            cells.into_iter().for_each(|((from, to), weight)| matrix.push(from, to, weight as f32));
        } else {
            let mut from = 0;
            let dense = rows(origin, dataset.field(name)?, false, None, Values::Float32)?;
            for piece in read_through(&dense, environment) {
                for row in piece?.as_slice::<f32>()?.chunks(nodes) {
                    (0..).zip(row).for_each(|(to, &weight)| matrix.push(from, to, weight));
                    from += 1;
                }
                environment.progress(&format!("loading {name}"), from.into(), nodes as u64)?;
            }
        }
        if let Some(at) = matrix.weights.iter().position(|it| !it.is_finite()) {
            let (weight, place) = (matrix.weights[at], [matrix.sources[at], matrix.targets[at]]);
            return refuse(format!(
                "it holds {weight} at {place:?}; write 0 where there is no edge"
            ));
        }
        Ok(matrix)
    }

    fn push(&mut self, from: u32, to: u32, weight: f32) {
        if weight != 0.0 {
            self.sources.push(from);
            self.targets.push(to);
            self.weights.push(weight);
        }
    }

    pub fn weights(&self, origin: &str, name: &str) -> Result<Field> {
        Field::from_tensor(origin, name, Tensor::from_slice(&[self.weights.len()], &self.weights)?)
    }
}
