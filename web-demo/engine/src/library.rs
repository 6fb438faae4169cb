//! The JavaScript package's loaders, frozen recipes and steps.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tensormill_core::component::Layout;
use tensormill_core::pipeline::{Hosted, Pipeline, Share, Tensors, Tickets, take_files};
use tensormill_core::recipe::{Part, Recipe, TransformSpec};
use tensormill_core::{Cpu, DType, Environment, Error, FieldSchema, Frozen, Result, Tensor};
use wasm_bindgen::prelude::*;

use crate::batches::{epoch_of, parse};
use crate::environment::{Browser, Host};
use crate::session::Session;
use crate::{message, reply};

/// `Sent` in `package/src/tensors.ts`.
#[derive(Serialize, Deserialize)]
struct Sent {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    /// Whether it is rows of UTF-8.
    text: bool,
}

fn received(fields: JsValue) -> Result<Tensors> {
    let fields: Vec<Sent> = serde_wasm_bindgen::from_value(fields).map_err(Error::usage)?;
    let tensor =
        |Sent { name, dtype, shape, bytes, .. }| match Tensor::from_bytes(dtype, shape, bytes) {
            Ok(tensor) => Ok((name, tensor)),
            Err(error) => Err(Error::usage(format!("field '{name}': {error}"))),
        };
    fields.into_iter().map(tensor).collect()
}

fn sent(tensors: Tensors, is_text: impl Fn(&str) -> bool) -> Vec<Sent> {
    let one = |(name, tensor): (String, Tensor)| {
        let (dtype, shape, text) = (tensor.dtype(), tensor.shape().into(), is_text(&name));
        Sent { name, dtype, shape, bytes: tensor.into_bytes(), text }
    };
    tensors.into_iter().map(one).collect()
}

/// A frozen recipe, or one source of a frozen mixture.
#[wasm_bindgen]
pub struct FrozenRecipe(Frozen);

#[derive(Serialize)]
struct Outline<'a> {
    inputs: &'a [FieldSchema],
    outputs: &'a [FieldSchema],
    sources: Vec<&'a str>,
}

#[wasm_bindgen]
impl FrozenRecipe {
    /// Reads the bytes of its file.
    #[wasm_bindgen(constructor)]
    pub fn new(
        origin: &str,
        bytes: &[u8],
        source: Option<String>,
        host: &Host,
    ) -> Result<Self, String> {
        let whole = Frozen::read(origin, bytes, &host.0.limits, &|plugin| host.0.stored(plugin));
        whole
            .and_then(|it| source.map_or(Ok(it.clone()), |name| it.source(&name)))
            .map(Self)
            .map_err(message)
    }

    /// Its fields and sources.
    pub fn outline(&self) -> Result<JsValue, String> {
        let Self(it) = self;
        reply(Ok(Outline {
            inputs: it.inputs(),
            outputs: it.outputs(),
            sources: it.sources().collect(),
        }))
    }

    /// Takes raw fields to what training fed the model.
    pub fn normalize(&self, fields: JsValue) -> Result<JsValue, String> {
        let mapped = received(fields).and_then(|it| self.0.normalize(it));
        reply(mapped.map(|it| sent(it, |name| self.is_text(name, self.0.outputs()))))
    }

    /// Takes a model's fields back to raw values.
    pub fn denormalize(&self, fields: JsValue, raw: JsValue) -> Result<JsValue, String> {
        let mapped =
            received(fields).and_then(|it| self.0.denormalize_with_raw(it, &received(raw)?));
        reply(mapped.map(|it| sent(it, |name| self.is_text(name, self.0.inputs()))))
    }

    fn is_text(&self, name: &str, tensors: &[FieldSchema]) -> bool {
        self.0.is_text(name) && tensors.iter().all(|field| field.name != name)
    }
}

/// A recipe fitted to a dataset.
#[wasm_bindgen]
pub struct Loader {
    pipeline: Pipeline<Cpu>,
    browser: Rc<Browser>,
    /// The tickets that come next, by their epoch and first batch.
    passes: BTreeMap<(u64, u64), Tickets>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sharing {
    part: Part,
    rank: u64,
    world_size: u64,
}

#[derive(Serialize)]
struct Lengths<'a> {
    batches: u64,
    samples: u64,
    fields: &'a [FieldSchema],
}

#[wasm_bindgen]
impl Loader {
    /// `recipe` is a TOML file or a frozen one, or without an `origin` JSON.
    #[wasm_bindgen(constructor)]
    pub fn new(
        session: &Session,
        origin: Option<String>,
        recipe: &[u8],
        share: &str,
    ) -> Result<Self, String> {
        let Session { dataset, browser, .. } = session;
        let build = || {
            let Sharing { part, rank, world_size } = parse(share)?;
            let share = Share { part, rank, world_size };
            let recipe = match origin {
                Some(origin) if recipe.starts_with(b"PK\x03\x04") => {
                    let it =
                        Frozen::read(&origin, recipe, &browser.limits, &|it| browser.stored(it))?;
                    it.refuse_mixture()?;
                    return it.pipeline(
                        dataset,
                        &it.recipe_for(dataset),
                        false,
                        share,
                        Cpu,
                        &**browser,
                    );
                }
                Some(origin) => Recipe::parse(&origin, recipe)?,
                None => parse(&String::from_utf8_lossy(recipe))?,
            };
            if !recipe.widths.is_empty() {
                return Err(Error::usage("widths are for a mixture, which JavaScript cannot load"));
            }
            browser.prepare(&recipe)?;
            Pipeline::new(dataset, &recipe, None, share, Cpu, &**browser)
        };
        Ok(Self {
            pipeline: build().map_err(message)?,
            browser: browser.clone(),
            passes: BTreeMap::new(),
        })
    }

    /// An epoch's length, and a batch's tensors.
    pub fn outline(&self) -> Result<JsValue, String> {
        let it = &self.pipeline;
        reply(Ok(Lengths {
            batches: it.batches(),
            samples: it.outline().samples,
            fields: it.schema(),
        }))
    }

    /// One batch of an epoch. The one after the last that was asked for is the cheapest.
    pub fn batch(&mut self, epoch: u64, batch: u64) -> Result<JsValue, String> {
        const KEPT_PASSES: usize = 4;
        let kept = self.passes.remove(&(epoch, batch));
        let mut tickets = kept.unwrap_or_else(|| self.pipeline.plan_epoch(epoch, batch));
        let ticket = tickets.next().unwrap_or_else(|| Err(Error::usage("the epoch has ended")));
        let made = ticket.and_then(|it| self.pipeline.execute(it)).map_err(message)?;
        if self.passes.len() >= KEPT_PASSES {
            self.passes.pop_first();
        }
        if batch + 1 < self.pipeline.batches() {
            self.passes.insert((epoch, batch + 1), tickets);
        }
        let texts = made.texts().clone();
        let mut tensors = made.into_map();
        for (name, texts) in &texts {
            tensors.insert(name.clone(), Tensor::from_texts(texts).map_err(message)?);
        }
        reply(Ok(sent(tensors, |name| texts.contains_key(name))))
    }

    /// An epoch's digest.
    pub fn epoch(&self, epoch: u64) -> Result<JsValue, String> {
        reply(epoch_of(&self.pipeline, epoch, &*self.browser))
    }

    /// The file of its frozen recipe.
    pub fn freeze(&self) -> Result<Vec<u8>, String> {
        let it = &self.pipeline;
        Frozen::new(it.recipe().clone(), it.chain().clone()).to_bytes().map_err(message)
    }
}

/// One transform on a program's own tensors.
#[wasm_bindgen]
pub struct Step(Hosted);

#[wasm_bindgen]
impl Step {
    /// `spec` is a recipe's step, as JSON.
    #[wasm_bindgen(constructor)]
    pub fn new(spec: &str, host: &Host) -> Result<Self, String> {
        let build = || {
            let (spec, recipe): (TransformSpec, _) = (parse(spec)?, Recipe::new());
            let (component, mut config) = (host.0.plugin(&recipe, &spec)?, spec.config);
            let files =
                take_files(&*component, &mut config, None, |it| host.0.step_file(&recipe, it))?;
            Ok::<_, Error>(Self(Hosted::new(component, Value::from(config).to_string(), files)))
        };
        build().map_err(message)
    }

    /// Applies the step or its inverse. `kinds` is JSON.
    pub fn apply(
        &self,
        batch: JsValue,
        kinds: &str,
        is_inverse: bool,
        seed: Option<u64>,
    ) -> Result<JsValue, String> {
        let apply = || {
            let (mut batch, kinds) = (received(batch)?, parse(kinds)?);
            let layouts = match is_inverse {
                true => self.0.inverse(&mut batch, &kinds)?,
                false => self.0.forward(&mut batch, &kinds, seed)?,
            };
            Ok(sent(batch, |name| layouts.get(name) == Some(&Layout::Text)))
        };
        reply(apply())
    }
}
