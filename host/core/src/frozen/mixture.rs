//! A frozen mixture: one frozen recipe for each source.

use crate::mix::{Fitted, Layout};
use crate::pipeline::Chain;
use crate::recipe::Recipe;
use crate::{Dataset, Error, Result, text};

use super::Frozen;

/// A source's place in its mixture.
#[derive(Clone)]
pub struct Membership {
    pub layout: Layout,
    pub source: usize,
}

impl Frozen {
    #[doc(hidden)]
    pub fn of_mixture(recipe: &Recipe, sources: Vec<Fitted>) -> Self {
        let empty = Self::new(recipe.clone(), Chain::new(Vec::new(), &Recipe::new()));
        Self { mixture: Some(sources.into()), ..empty }
    }

    /// The names of the sources, if this is a mixture.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.fitted().iter().map(|source| source.name.as_str())
    }

    pub(super) fn fitted(&self) -> &[Fitted] {
        self.mixture.as_deref().unwrap_or_default()
    }

    /// One source of a mixture, by its name. It normalizes with that source's statistics, and pads
    /// and masks as the mixture's batches do.
    pub fn source(&self, name: &str) -> Result<Self> {
        let Some(source) = self.sources().position(|own| own == name) else {
            let hint = self.mixture.as_ref().map(|_| text::suggest(name, self.sources()));
            let hint = hint.unwrap_or("the recipe is not of a mixture".into());
            return Err(Error::usage(format!("there is no source '{name}'; {hint}")));
        };
        let outputs = self.fitted().iter().map(|it| (it.name.as_str(), it.chain.outputs()));
        let layout = Layout::new(outputs.collect(), &self.recipe)?;
        let Fitted { recipe, chain, .. } = self.fitted()[source].clone();
        Ok(Self { membership: Some(Membership { layout, source }), ..Self::new(recipe, chain) })
    }

    #[doc(hidden)]
    pub fn refuse_mixture(&self) -> Result<()> {
        let Some(first) = self.sources().next() else { return Ok(()) };
        Err(Error::usage(format!("the recipe is of a mixture; name a source, such as '{first}'")))
    }

    /// The sources' steps, for a loader of a mixture that differs at most in how it samples.
    #[doc(hidden)]
    pub fn sources_for(&self, mixture: &Dataset, recipe: &Recipe) -> Result<Vec<Fitted>> {
        let names =
            Vec::from_iter(mixture.sources().iter().enumerate().map(|(at, it)| it.name_at(at)));
        if !self.sources().eq(&names) {
            let own = Vec::from_iter(self.sources());
            let cause =
                format!("the frozen recipe has the sources {own:?}, and the data has {names:?}");
            return Err(Error::usage(cause));
        }
        let (mut own, given) = (self.recipe.clone(), recipe);
        (own.batch_size, own.seed, own.drop_last) = (given.batch_size, given.seed, given.drop_last);
        (own.shuffle, own.shuffle_block, own.shuffle_pool) =
            (given.shuffle, given.shuffle_block, given.shuffle_pool);
        (own.validation, own.split_seed) = (given.validation, given.split_seed);
        own.origin.clone_from(&given.origin);
        if own != *given {
            return Err(Error::usage(
                "only the order, batches and split of a frozen mixture can be changed",
            ));
        }
        for (Fitted { name, recipe, chain }, source) in self.fitted().iter().zip(mixture.sources())
        {
            let own = Self::new(recipe.clone(), chain.clone());
            own.check_data(&source.dataset, recipe)?;
            // A place in the list does not show that these statistics are meant for this data.
            if source.name.is_none() && own.is_of_other_data(&source.dataset) {
                return Err(Error::usage(format!(
                    "source {name} is not the data that was frozen in its place; if it is to be \
                     normalized as that was, give it the name '{name}'"
                )));
            }
        }
        Ok(self.fitted().into())
    }
}
