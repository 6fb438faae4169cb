//! Recipes of episodes and of graphs.

use std::sync::LazyLock;

use tensormill::graph::GraphRecipe;
use tensormill::{Dataset, Host, Loader, Recipe, Tensor};

use crate::MOST_VALUES;

pub static HOST: LazyLock<Host> = LazyLock::new(|| Host::new().threads(1));

static DATASET: LazyLock<Dataset> = LazyLock::new(|| {
    let values = |count: u8| (0..count).map(|at| at.wrapping_mul(7) % 11);
    let floats = Vec::from_iter(values(24).map(f32::from));
    let fields = [
        ("state", Tensor::from_slice(&[12, 2], &floats)),
        ("action", Tensor::from_slice(&[12, 2], &floats)),
        ("img", Tensor::from_slice(&[12, 2, 2, 3], &Vec::from_iter(values(144)))),
        ("seen", Tensor::from_slice(&[12], &Vec::from_iter(values(12).map(|it| it % 2)))),
    ];
    let fields = fields.map(|(name, tensor)| (name, tensor.expect("the shape fits")));
    Dataset::from_tensors(fields, Some(vec![5, 6, 12])).expect("the episodes fit")
});

/// Whatever is read must come back from its own text, and give batches or an error.
pub fn recipe(input: &[u8]) -> Option<()> {
    if let Ok(graph) = GraphRecipe::parse("graph.toml", input) {
        let text = graph.to_toml().expect("a graph's recipe can be written");
        let again = GraphRecipe::parse("graph.toml", text.as_bytes()).expect("and read again");
        assert_eq!(again.to_toml().ok(), Some(text));
        if !graph.groups.is_empty() {
            return Some(());
        }
    }
    let recipe = Recipe::parse("recipe.toml", input).ok()?;
    let text = recipe.to_toml().expect("a recipe can be written");
    let again = Recipe::parse("recipe.toml", text.as_bytes()).expect("and read again");
    assert_eq!(again.to_toml().ok().as_ref(), Some(&text));

    // Made-up paths are not followed.
    let names_a_file = text.contains(".wasm") || text.contains(".json");
    let steps = recipe.fields.values().map(|it| it.window.to_vec().map_or(0, |it| it.len()));
    if names_a_file || steps.sum::<usize>().pow(2) > MOST_VALUES {
        return None;
    }
    let loader = Loader::builder(&DATASET, &recipe).host(&HOST).build().ok()?;
    let batch = loader.epoch(0).next()?.ok()?;
    for field in loader.schema() {
        assert_eq!(batch[&field.name].shape(), field.batch_shape(batch.samples()));
    }
    Some(())
}
