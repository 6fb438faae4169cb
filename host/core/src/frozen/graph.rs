//! A frozen graph: a graph's recipe, with a normalization for each of its sources.

use std::sync::Arc;

use crate::graph::{FrozenGraph, GraphData, GraphRecipe};
use crate::pipeline::Chain;
use crate::recipe::Recipe;
use crate::{Device, Error, Result};

use super::Frozen;

impl Frozen {
    #[doc(hidden)]
    pub fn of_graph<D: Device>(graph: &GraphData<D>) -> Self {
        Self::with_graph(graph.frozen().clone())
    }

    pub(super) fn with_graph(graph: Arc<FrozenGraph>) -> Self {
        let empty = Self::new(Recipe::new(), Chain::new(Vec::new(), &Recipe::new()));
        Self { graph: Some(graph), ..empty }
    }

    /// The graph's recipe, if this is of a graph.
    pub fn graph_recipe(&self) -> Option<&GraphRecipe> {
        self.graph.as_deref().map(FrozenGraph::recipe)
    }

    #[doc(hidden)]
    pub fn refuse_graph(&self) -> Result<()> {
        let cause = "the frozen recipe is of a graph, and can only normalize and denormalize";
        self.graph.as_ref().map_or(Ok(()), |_| Err(Error::usage(cause)))
    }
}
