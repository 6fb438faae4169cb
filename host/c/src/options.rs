//! The options of a loader that are no part of its recipe.

use std::ffi::c_char;

use tensormill::{FrozenRecipe, LoaderBuilder, Part};

use crate::frozen::TensormillFrozen;
use crate::status::{TensormillStatus, call, given, make, string};

/// A null one stands for the defaults: the training part, as rank 0 of 1, with statistics fitted.
#[derive(Default)]
pub struct TensormillLoaderOptions {
    part: Part,
    share: Option<(u64, u64)>,
    frozen: Option<FrozenRecipe>,
}

impl TensormillLoaderOptions {
    pub fn apply<'a>(&'a self, builder: LoaderBuilder<'a>) -> LoaderBuilder<'a> {
        let (rank, world_size) = self.share.unwrap_or((0, 1));
        self.frozen
            .iter()
            .fold(builder.part(self.part).rank(rank, world_size), LoaderBuilder::frozen)
    }
}

/// Makes the default options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_loader_options_new(
    out: *mut *mut TensormillLoaderOptions,
) -> TensormillStatus {
    make(out, || Ok(TensormillLoaderOptions::default()))
}

/// Chooses the side of the recipe's split: "train" or "validation".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_loader_options_set_part(
    options: Option<&mut TensormillLoaderOptions>,
    part: *const c_char,
) -> TensormillStatus {
    call(|| {
        given(options, "options")?.part = string(part, "part")?.parse()?;
        Ok(())
    })
}

/// Takes every `world_size`th sample of each epoch's order, from the `rank`th on.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_loader_options_set_rank(
    options: Option<&mut TensormillLoaderOptions>,
    rank: u64,
    world_size: u64,
) -> TensormillStatus {
    call(|| given(options, "options").map(|it| it.share = Some((rank, world_size))))
}

/// Takes the steps and statistics of a frozen recipe, and fits nothing.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_loader_options_set_frozen(
    options: Option<&mut TensormillLoaderOptions>,
    frozen: Option<&TensormillFrozen>,
) -> TensormillStatus {
    call(|| {
        given(options, "options")?.frozen = Some(given(frozen, "frozen")?.0.clone());
        Ok(())
    })
}

/// Frees the options.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_loader_options_free(_options: Option<Box<TensormillLoaderOptions>>) {}
