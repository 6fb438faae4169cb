//! Recipes.

use std::ffi::c_char;

use tensormill::Recipe;

use crate::status::{TensormillStatus, make, string};

/// How a dataset becomes batches.
pub struct TensormillRecipe(pub Recipe);

/// Reads a recipe from a TOML file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_recipe_load(
    path: *const c_char,
    out: *mut *mut TensormillRecipe,
) -> TensormillStatus {
    make(out, || tensormill::read_recipe(string(path, "path")?).map(TensormillRecipe))
}

/// Reads a recipe from TOML text. Its plugins' paths are relative to the current folder.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_recipe_parse(
    text: *const c_char,
    out: *mut *mut TensormillRecipe,
) -> TensormillStatus {
    make(out, || Recipe::parse("recipe", string(text, "text")?.as_bytes()).map(TensormillRecipe))
}

/// Frees a recipe.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_recipe_free(_recipe: Option<Box<TensormillRecipe>>) {}
