//! The path from a dataset to its batches.
//!
//! ```text
//! fields ─ frames ─ leading steps ─ resident ─┐
//! episodes ─ sampler ─ plan ─ ticket ─────────┴─ gather ─ other steps ─ batch
//! ```

mod blocks;
mod build;
mod chain;
mod deploy;
pub(crate) mod export;
mod farmed;
mod fingerprint;
mod fit;
mod forecast;
mod frames;
mod gathered_elsewhere;
mod given;
mod hosted;
mod load;
mod loan;
pub(crate) mod pool;
mod provenance;
mod sampling;
mod scout;
mod selection;
mod statistics;
mod step;
mod stream;
mod survey;
mod texts;
mod tickets;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use chain::Chain;
pub use farmed::{STATISTICS_JOB, do_statistics_job};
pub use fit::IMAGE;
pub(crate) use fit::MOST_STEPS;
pub(crate) use frames::check_chunks;
pub use frames::read_through;
pub use given::GivenTickets;
pub use hosted::{Hosted, Kinds};
pub use provenance::Provenance;
pub use sampling::Share;
pub(crate) use scout::SAMPLES_FETCHED_AHEAD;
pub use scout::Scout;
pub use statistics::{StatisticsOptions, complete_fields, summarize, summarize_quietly};
pub use step::{NamedFile, Setup, Step, Tensors, take_files};
pub use survey::{survey, survey_fields};
pub use tickets::{Ticket, Tickets};

use crate::component::{Layout, Outline};
use crate::recipe::Recipe;
use crate::video::Decoding;
use crate::{Batch, Device, Error, FieldSchema, Result, Tensor};
use forecast::Forecast;
use sampling::Sampling;
use stream::Stream;
use texts::Texts;

/// A recipe fitted to a dataset, with its fields on a device.
///
/// Planning hands out [`Ticket`]s in order, and any thread may [`execute`](Self::execute) one.
pub struct Pipeline<D: Device> {
    device: D,
    recipe: Recipe,
    sampling: Arc<Sampling>,
    chain: Chain,
    /// The field of each of the sampler's windows, except the windows of texts, which come last.
    held: Vec<(FieldSchema, Held<D>)>,
    texts: Vec<(String, Texts)>,
    /// What each field of a gathered batch holds before the per-batch steps, in name order.
    contents: Vec<(String, Content)>,
    schema: Arc<[FieldSchema]>,
    fingerprint: String,
    /// The places of the random steps that validation leaves out, or runs in their evaluation form.
    skipped: Vec<usize>,
}

/// How a window's field is kept.
enum Held<D: Device> {
    Resident(D::Resident),
    Streamed(Box<Stream>),
}

/// How a field of a gathered batch is made from the plan for a window.
#[derive(Clone, Copy)]
enum Content {
    Values(usize),
    PadMask(usize),
}

impl<D: Device> Pipeline<D> {
    /// The device that batches land on.
    pub fn device(&self) -> &D {
        &self.device
    }

    /// The recipe, with every field spelt out.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// What every epoch looks like.
    pub fn outline(&self) -> &Outline {
        self.sampling.outline()
    }

    /// The fields of a batch, in name order.
    pub fn schema(&self) -> &[FieldSchema] {
        &self.schema
    }

    /// The fitted steps.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// Whether some step runs for every batch.
    pub fn transforms_batches(&self) -> bool {
        self.chain.leading_steps() < self.chain.steps().len()
    }

    /// Whether some field is read as batches need it.
    pub fn streams(&self) -> bool {
        self.streamed().next().is_some()
    }

    /// For each video, its decoder and what that has done so far.
    pub fn decoding(&self) -> BTreeMap<String, Decoding> {
        let of_window = |(field, held): &(FieldSchema, Held<D>)| match held {
            Held::Streamed(it) => Some((field.name.clone(), it.camera()?.reader().decoding())),
            Held::Resident(_) => None,
        };
        self.held.iter().filter_map(of_window).collect()
    }

    /// The size of a full batch.
    pub fn batch_bytes(&self) -> usize {
        self.schema.iter().map(|field| self.size_of(field)).fold(0, usize::saturating_add)
    }

    /// Has the device make room for a batch in use and `ahead` more, so that one that lacks it says
    /// so before an epoch starts.
    pub fn reserve(&self, ahead: usize) -> Result<()> {
        let later_steps = &self.chain.steps()[self.chain.leading_steps()..];
        let gathered = self.held.iter().map(|(field, _)| field);
        let replaced = gathered.filter(|it| later_steps.iter().any(|step| step.replaces(&it.name)));
        let sizes = Vec::from_iter(self.schema.iter().chain(replaced).map(|it| self.size_of(it)));
        self.device.reserve(&sizes, ahead)
    }

    fn size_of(&self, field: &FieldSchema) -> usize {
        let samples = self.outline().samples.min(self.recipe.batch_size.into());
        field.sample_bytes().saturating_mul(samples as usize)
    }

    /// A hash of the data and all that decides an epoch's batches, except the rank.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// The number of batches in an epoch.
    pub fn batches(&self) -> u64 {
        self.sampling.batches()
    }

    /// Plans an epoch, from one of its batches on.
    pub fn plan_epoch(&self, epoch: u64, first_batch: u64) -> Tickets {
        Tickets::new(self.sampling.clone(), epoch, first_batch, self.foreseen_windows())
    }

    /// Plans a batch for each list of windows' indexes. The epoch matters to random steps.
    pub fn plan_each(&self, epoch: u64, batches: Vec<Vec<u64>>) -> GivenTickets {
        GivenTickets::new(self.sampling.clone(), epoch, batches, self.foreseen_windows())
    }

    /// Plans `count` samples of an epoch as one batch, from a position on.
    pub(crate) fn plan_run(&self, epoch: u64, first: u64, count: usize) -> Result<Ticket> {
        let mut planner = self.sampling.planner()?;
        let plan = self.sampling.checked(planner.plan_epoch(epoch, first, count as u32), count)?;
        self.sampling.give_back(planner);
        Ok(Ticket::new(plan, epoch))
    }

    fn streamed(&self) -> impl Iterator<Item = &Stream> {
        self.held.iter().filter_map(|(_, held)| match held {
            Held::Streamed(stream) => Some(&**stream),
            Held::Resident(_) => None,
        })
    }

    pub(crate) fn has_remote_video(&self) -> bool {
        self.streamed().any(Stream::is_remote_video)
    }

    fn fetch_ahead(&self, tickets: &[&Ticket]) {
        self.streamed().for_each(|stream| stream.fetch_ahead(tickets));
    }

    /// Tells the cache and the server that these tickets come next, in this order.
    pub(crate) fn foresee(&self, tickets: Vec<&mut Ticket>) {
        self.fetch_ahead(&Vec::from_iter(tickets.iter().map(|ticket| &**ticket)));
        let windows = self.foreseen_windows();
        if !windows.is_empty() {
            let coming = tickets.iter().map(|ticket| Ok((**ticket).clone()));
            let forecast = Arc::new(Forecast::new(coming, &windows, self.sampling.selection()));
            for (batch, ticket) in (0..forecast.batches()).zip(tickets) {
                *ticket = ticket.clone().with_forecast(Some((forecast.clone(), batch)));
            }
        }
    }

    pub(crate) fn foreseen_windows(&self) -> Vec<usize> {
        let foreseen = self.held.iter().enumerate().filter_map(|(window, (_, held))| match held {
            Held::Streamed(stream) if stream.needs_forecast() => Some(window),
            _ => None,
        });
        foreseen.collect()
    }

    /// Plans one batch of the windows at these indexes. The epoch matters to random steps.
    pub fn plan_samples(&self, epoch: u64, indexes: &[u64]) -> Result<Ticket> {
        self.sampling.plan_samples(epoch, indexes)
    }

    /// Makes the batch that a ticket of this pipeline stands for.
    pub fn execute(&self, ticket: Ticket) -> Result<Batch<D::Tensor>> {
        self.execute_with(ticket, |ticket, _, content| self.gather(ticket, content))
    }

    fn execute_with(
        &self,
        ticket: Ticket,
        gather: impl Fn(&Ticket, &str, Content) -> Result<D::Tensor>,
    ) -> Result<Batch<D::Tensor>> {
        let mut tensors = Vec::with_capacity(self.contents.len());
        for (name, content) in &self.contents {
            let gathered = gather(&ticket, name, *content);
            tensors.push(gathered.map_err(|error| error.for_field(self.sampling.origin(), name))?);
        }
        let mut texts = self.texts_of(&ticket)?;
        if self.transforms_batches() {
            let names = self.contents.iter().map(|(name, _)| name.as_str());
            let transformed =
                self.transform(&ticket, names.zip(tensors).collect(), &mut texts, |_| true)?;
            tensors = transformed.into_values().collect();
        }
        self.device.flush()?;
        Ok(Batch { schema: self.schema.clone(), tensors, texts, ticket })
    }

    fn texts_of(&self, ticket: &Ticket) -> Result<crate::Texts> {
        let texts = (self.held.len()..).zip(&self.texts).map(|(window, (name, texts))| {
            Ok((name.clone(), texts.at(ticket.runs(window).starts())?))
        });
        texts.collect()
    }

    /// Some fields of a batch. Only what they are made from is gathered and transformed.
    fn execute_only(&self, ticket: &Ticket, wanted: &[&str]) -> Result<Tensors> {
        let (mut needed, mut places) = (Vec::from(wanted), Vec::new());
        for (place, step) in self.chain.steps().iter().enumerate().rev() {
            if needed.iter().any(|name| step.replaces(name)) {
                if !step.description().is_per_frame() {
                    needed.extend(step.description().reads.iter().map(String::as_str));
                }
                places.push(place);
            }
        }
        let contents = self.contents.iter().filter(|(name, _)| needed.contains(&name.as_str()));
        let gathered = contents.map(|(name, it)| Ok((name.as_str(), self.gather(ticket, *it)?)));
        let (gathered, texts) = (gathered.collect::<Result<_>>()?, &mut self.texts_of(ticket)?);
        let tensors = self.transform(ticket, gathered, texts, |it| places.contains(&it))?;
        let kept = tensors.into_iter().filter(|(name, _)| wanted.contains(name));
        kept.map(|(name, tensor)| Ok((name.into(), self.device.download(tensor)?))).collect()
    }

    fn gather(&self, ticket: &Ticket, content: Content) -> Result<D::Tensor> {
        let (Content::Values(window) | Content::PadMask(window)) = content;
        let ((field, held), runs) = (&self.held[window], ticket.runs(window));
        match (content, held) {
            (Content::Values(_), Held::Resident(it)) => self.device.gather(it, field, runs),
            (Content::Values(_), Held::Streamed(it)) => {
                self.device.upload(it.gather(field, ticket)?)
            }
            (Content::PadMask(_), _) => {
                let shape = [runs.samples()].into_iter().chain(field.steps).collect();
                self.device.upload(runs.pad_mask(shape)?)
            }
        }
    }

    /// Runs the per-batch steps at the places that `runs` accepts. A field leaves the device only
    /// if a step reads it into a guest.
    fn transform<'a>(
        &'a self,
        ticket: &Ticket,
        mut on_device: BTreeMap<&'a str, D::Tensor>,
        texts: &mut crate::Texts,
        runs: impl Fn(usize) -> bool,
    ) -> Result<BTreeMap<&'a str, D::Tensor>> {
        let in_dataset = |error: Error| error.working_on(self.sampling.origin());
        let (mut on_host, mut charges) = (Tensors::new(), Vec::new());
        let steps = self.chain.steps().iter().enumerate().skip(self.chain.leading_steps());
        for (place, step) in steps.filter(|&(place, _)| runs(place)) {
            let step = match self.skipped.contains(&place) {
                true => step.for_evaluation()?,
                false => Some(&**step),
            };
            let Some(step) = step else { continue };
            let description = step.description();
            let key = mix(mix(mix(0, self.recipe.seed), ticket.epoch()), place as u64);
            let ids = if description.random { ticket.ids() } else { &[] };
            let keys = Vec::from_iter(ids.iter().map(|&id| mix(key, id)));
            if step.works_on_device() {
                for name in &description.reads {
                    if let Some(tensor) = on_host.remove(name) {
                        on_device.insert(name, self.device.upload(tensor)?);
                    }
                }
                step.forward_on(&self.device, &mut on_device, ticket.ids().len(), &keys)
                    .map_err(in_dataset)?;
                on_host.retain(|name, _| !step.replaces(name));
            } else {
                for name in &description.reads {
                    if let Some(tensor) = on_device.remove(name.as_str()) {
                        on_host.insert(name.clone(), self.device.download(tensor)?);
                    }
                }
                for (name, texts) in texts.iter().filter(|it| description.reads.contains(it.0)) {
                    on_host.insert(name.clone(), Tensor::from_texts(texts)?);
                }
                step.forward_charging(&mut on_host, &keys, &mut charges).map_err(in_dataset)?;
                texts.retain(|name, _| !step.replaces(name));
                for (name, _) in step.output_layouts().iter().filter(|it| *it.1 == Layout::Text) {
                    if let Some(tensor) = on_host.remove(name).filter(|_| step.replaces(name)) {
                        texts.insert(
                            name.clone(),
                            tensor.to_texts()?.into_iter().map(Arc::from).collect(),
                        );
                    }
                }
                on_device.retain(|name, _| !step.replaces(name));
            }
        }
        for (name, tensor) in on_host {
            if let Some(field) = crate::schema::find(&self.schema, &name) {
                on_device.insert(&field.name, self.device.upload(tensor)?);
            }
        }
        Ok(on_device)
    }
}

/// Folds a value into a key, with SplitMix64's finalizer.
pub(crate) fn mix(key: u64, value: u64) -> u64 {
    let bits = (key ^ value).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
