//! `tensormill freeze`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::json;
use tensormill::front::text::{counted, printable};
use tensormill::{FrozenRecipe, Host, Recipe, TransformSpec};

use crate::options::RecipeOptions;
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Freeze {
    /// The dataset to fit statistics on
    dataset: PathBuf,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    recipe: RecipeOptions,
}

impl Freeze {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        let file = self.recipe.recipe.as_ref();
        if let Some(file) = file.filter(|file| FrozenRecipe::is_frozen(file)) {
            bail!("{}: it is frozen already", file.display());
        }
        let recipe = self.recipe.read(Recipe::new())?;
        let beside_recipe = |step: &TransformSpec| Some(file?.with_file_name(&step.plugin));
        let plugins = Vec::from_iter(recipe.transforms.iter().filter_map(beside_recipe));
        super::refuse_to_overwrite(&self.out, plugins.iter().chain(file).chain([&self.dataset]))?;
        ensure!(recipe != Recipe::new(), "there is nothing to freeze; give --recipe or its flags");
        let frozen = FrozenRecipe::fit(&host.open(&self.dataset)?, &recipe, host)?;
        frozen.save(&self.out)?;

        let (path, steps) = (self.out.display().to_string(), Vec::from_iter(frozen.steps()));
        terminal.report(&json!({ "path": path, "steps": steps }), || {
            let sources = frozen.sources().count() as u64;
            let steps = if sources > 0 {
                counted(sources, "source")
            } else if steps.is_empty() {
                "no steps".into()
            } else {
                steps.join(", then ")
            };
            printable(&format!("wrote {path}: {steps}")).into()
        })
    }
}
