//! Frozen recipes: a recipe, its statistics and its plugins in one file.

mod file;
mod graph;
mod mixture;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::graph::FrozenGraph;
use crate::mix::{self, Fitted};
use crate::pipeline::{Chain, Pipeline, Share, Step, Tensors};
use crate::recipe::Recipe;
use crate::{Cpu, Dataset, Device, Edit, Environment, Error, FieldSchema, Result, Summary};

pub use file::StoredPlugin;
use mixture::Membership;

/// A recipe with its fitted statistics and its plugins.
#[derive(Clone)]
pub struct Frozen {
    #[doc(hidden)]
    pub recipe: Recipe,
    #[doc(hidden)]
    pub chain: Chain,
    /// A mixture's sources. Its own chain is then empty.
    #[doc(hidden)]
    pub mixture: Option<Arc<[Fitted]>>,
    /// Set if this is one source of a mixture.
    #[doc(hidden)]
    pub membership: Option<Membership>,
    /// Set if this is of a graph. Its own chain is then empty.
    graph: Option<Arc<FrozenGraph>>,
}

impl Frozen {
    #[doc(hidden)]
    pub fn new(recipe: Recipe, chain: Chain) -> Self {
        Self { recipe, chain, mixture: None, membership: None, graph: None }
    }

    /// Fits a recipe on the training episodes of a dataset, or of each source of a mixture.
    #[doc(hidden)]
    pub fn fit(dataset: &Dataset, recipe: &Recipe, environment: &dyn Environment) -> Result<Self> {
        if !dataset.sources().is_empty() {
            return Ok(Self::of_mixture(recipe, mix::fit(dataset, recipe, environment)?));
        }
        Chain::fit(dataset, recipe, Cpu, environment)
            .map(|(recipe, chain)| Self::new(recipe, chain))
    }

    /// Takes raw fields to the bits that training fed the model. Random steps run as they do in
    /// validation.
    ///
    /// Give any of the recipe's fields, for one sample or for a batch. A camera's frame may be
    /// `uint8 [height, width, 3]`, of any size with the proportions that it was recorded in. A text
    /// is a tensor from [`from_text`](crate::Tensor::from_text), or for a batch from `from_texts`.
    pub fn normalize(&self, tensors: Tensors) -> Result<Tensors> {
        if let Some(graph) = &self.graph {
            return graph.normalize(&tensors);
        }
        self.refuse_mixture()?;
        let mut tensors = self.chain.forward(tensors)?;
        let Some(Membership { layout, source }) = &self.membership else { return Ok(tensors) };
        let texts = Vec::from_iter(self.texts().filter_map(|name| tensors.remove_entry(name)));
        Ok(layout.conform(*source, tensors)?.into_iter().chain(texts).collect())
    }

    /// Takes a model's fields back to raw values, through each step's inverse.
    pub fn denormalize(&self, tensors: Tensors) -> Result<Tensors> {
        self.denormalize_with_raw(tensors, &Tensors::new())
    }

    /// Like [`denormalize`](Self::denormalize), beside the observation that the model acted on.
    /// Relative actions, in a chunk of any length, become absolute by its raw state.
    pub fn denormalize_with_raw(&self, tensors: Tensors, raw: &Tensors) -> Result<Tensors> {
        if let Some(graph) = &self.graph {
            return graph.denormalize(&tensors);
        }
        self.refuse_mixture()?;
        let tensors = match &self.membership {
            Some(Membership { layout, source }) => layout.unconform(*source, tensors)?,
            None => tensors,
        };
        let needed = raw.iter().filter(|(name, _)| self.needs_raw(name));
        self.chain.inverse(tensors, needed.map(|(name, it)| (name.clone(), it.clone())).collect())
    }

    /// Whether denormalizing can need this field of the raw observation.
    pub fn needs_raw(&self, name: &str) -> bool {
        self.chain.is_context(self.aliases().get(name).map_or(name, String::as_str))
    }

    /// Other names under which raw fields may be given, each with the field's own.
    pub fn aliases(&self) -> &BTreeMap<String, String> {
        &self.chain.aliases
    }

    /// Whether the recipe's choice or split of episodes was made for other data than this dataset.
    pub fn is_of_other_data(&self, dataset: &Dataset) -> bool {
        self.chain.provenance.as_ref().is_some_and(|it| !it.matches_data(dataset, &self.recipe))
    }

    /// The recipe for a loader of this dataset. On other data than its own, it takes all episodes.
    pub fn recipe_for(&self, dataset: &Dataset) -> Recipe {
        let mut recipe = self.recipe.clone();
        if self.is_of_other_data(dataset) {
            (recipe.episodes, recipe.validation) = (None, 0.0);
            recipe.edits.retain(|edit| !edit.names_episodes());
        }
        recipe
    }

    /// A pipeline with these steps. On other data than its own, the recipe's choice of episodes is
    /// dropped, unless it `has_own_episodes`.
    #[doc(hidden)]
    pub fn pipeline<D: Device>(
        &self,
        dataset: &Dataset,
        recipe: &Recipe,
        has_own_episodes: bool,
        share: Share,
        device: D,
        environment: &dyn Environment,
    ) -> Result<Pipeline<D>> {
        self.check_data(dataset, recipe)?;
        let (own, mut recipe) = (&self.recipe, recipe.clone());
        let has_its_fields = own.fields.keys().all(|name| recipe.fields.contains_key(name));
        recipe.is_settled = has_its_fields
            && recipe.pad.is_some() == own.pad.is_some()
            && self.check_compatible(&recipe).is_ok();
        if !has_own_episodes && self.is_of_other_data(dataset) {
            recipe.episodes.take_if(|episodes| Some(&*episodes) == own.episodes.as_ref());
            recipe.edits.retain(|edit| !(edit.names_episodes() && own.edits.contains(edit)));
            if recipe.validation == own.validation {
                recipe.validation = 0.0;
            }
        }
        let pipeline =
            Pipeline::new(dataset, &recipe, Some(&self.chain), share, device, environment)?;
        self.check_compatible(pipeline.recipe()).map(|()| pipeline)
    }

    /// Refuses other data in which the windows or the dimensions would mean something else.
    fn check_data(&self, dataset: &Dataset, recipe: &Recipe) -> Result<()> {
        self.refuse_graph()?;
        let Some(provenance) = &self.chain.provenance else { return Ok(()) };
        provenance.check_names(dataset, &self.recipe)?;
        let is_given = recipe.fps != self.recipe.fps;
        let fps = if is_given { recipe.fps } else { dataset.metadata().fps };
        // A rate that was given in training may overrule that dataset's own.
        let is_own = self.recipe.fps.is_some() && !self.is_of_other_data(dataset);
        if is_own && !is_given { Ok(()) } else { provenance.check_rate(dataset, fps) }
    }

    /// Refuses a recipe whose values these steps would not give.
    fn check_compatible(&self, recipe: &Recipe) -> Result<()> {
        let own = &self.recipe;
        let fields =
            || recipe.fields.iter().filter_map(|(name, it)| Some((it, own.fields.get(name)?)));
        macro_rules! differs {
            ($option:ident) => {
                fields().any(|(a, b)| a.$option != b.$option)
            };
        }
        let changes = [
            ("preset", recipe.preset != own.preset),
            ("normalize", recipe.normalize != own.normalize || differs!(normalize)),
            ("statistics", recipe.statistics != own.statistics || differs!(statistics)),
            ("resident", recipe.resident != own.resident || differs!(resident)),
            ("image", recipe.image != own.image || differs!(image)),
            ("cameras", recipe.cameras != own.cameras),
            ("edit", !value_edits(recipe).eq(value_edits(own))),
            ("mask", differs!(mask)),
            ("transform", recipe.transforms != own.transforms),
            ("fit_episodes", recipe.fit_episodes != own.fit_episodes),
        ];
        match changes.iter().find(|(_, is_changed)| *is_changed) {
            Some((name, _)) => {
                Err(Error::usage(format!("{name} cannot be changed in a frozen recipe")))
            }
            None => Ok(()),
        }
    }

    /// The last step, if there is one.
    pub fn last_step(&self) -> Option<&Step> {
        self.chain.steps().last().map(|step| &**step)
    }

    /// The recipe.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// Whether a field is a text, before the steps or after them.
    pub fn is_text(&self, name: &str) -> bool {
        self.chain.input_texts().chain(self.texts()).any(|text| text == name)
    }

    /// The names of its batches' texts.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.chain.texts()
    }

    /// Whether its batches have each sample's task.
    pub fn has_tasks(&self) -> bool {
        self.texts().any(|name| name == crate::TASK)
    }

    /// The fields as they are stored.
    pub fn inputs(&self) -> &[FieldSchema] {
        self.graph.as_ref().map_or(self.chain.inputs(), |it| it.inputs())
    }

    /// The fields as the model gets them.
    pub fn outputs(&self) -> &[FieldSchema] {
        let own = self.graph.as_ref().map_or(self.chain.outputs(), |it| it.outputs());
        self.membership.as_ref().map_or(own, |it| it.layout.schema())
    }

    /// The name of each step's plugin, in order.
    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.chain.steps().iter().map(|step| step.component().name())
    }

    /// The statistics that a field is normalized with.
    pub fn statistics(&self, field: &str) -> Option<&Summary> {
        self.graph.as_ref().map_or(self.chain.statistics(field), |it| it.statistics(field))
    }
}

/// The edits that decide what a field holds.
fn value_edits(recipe: &Recipe) -> impl Iterator<Item = &Edit> {
    recipe.edits.iter().filter(|edit| !edit.names_episodes() && !matches!(edit, Edit::TrimIdle(_)))
}
