//! A batch: one tensor for each field.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use crate::pipeline::Ticket;
use crate::{FieldSchema, Result, TASK, Tensor};

/// One text for each sample, by name.
pub type Texts = std::collections::BTreeMap<String, Vec<Arc<str>>>;

/// One tensor for each field, with samples on the first axis.
#[derive(Clone)]
pub struct Batch<T = Tensor> {
    pub(crate) schema: Arc<[FieldSchema]>,
    pub(crate) tensors: Vec<T>,
    pub(crate) texts: Texts,
    pub(crate) ticket: Ticket,
}

impl<T> Batch<T> {
    /// The number of samples.
    pub fn samples(&self) -> usize {
        self.ids().len()
    }

    /// Each sample's id. The built-in sampler's is the anchor's frame among the chosen episodes,
    /// shifted only if `pad_before` or `pad_after` let anchors lie outside their episodes.
    pub fn ids(&self) -> &[u64] {
        self.ticket.ids()
    }

    /// Each sample's task as text, if the recipe has `task`. It stays in host memory.
    pub fn tasks(&self) -> Option<&[Arc<str>]> {
        self.texts.get(TASK).map(Vec::as_slice)
    }

    /// Each sample's text, for `task` and each column of text that the recipe has.
    pub fn texts(&self) -> &Texts {
        &self.texts
    }

    /// One field by name.
    pub fn get(&self, name: &str) -> Option<&T> {
        self.iter().find(|&(field, _)| field == name).map(|(_, tensor)| tensor)
    }

    /// The fields in name order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &T)> {
        self.schema.iter().map(|field| field.name.as_str()).zip(&self.tensors)
    }

    /// Gives up the tensors, in name order.
    pub fn into_tensors(self) -> Vec<T> {
        self.tensors
    }

    /// Gives up the tensors, under their names.
    pub fn into_map(self) -> BTreeMap<String, T> {
        self.schema.iter().map(|field| field.name.clone()).zip(self.tensors).collect()
    }

    /// The batch with each tensor converted, for instance to another device's.
    pub fn try_map<U>(self, convert: impl FnMut(T) -> Result<U>) -> Result<Batch<U>> {
        let tensors = self.tensors.into_iter().map(convert).collect::<Result<_>>()?;
        Ok(Batch { schema: self.schema, tensors, texts: self.texts, ticket: self.ticket })
    }
}

impl<T> Index<&str> for Batch<T> {
    type Output = T;

    /// Panics if there is no such field. [`Batch::get`] does not.
    fn index(&self, name: &str) -> &T {
        self.get(name).unwrap_or_else(|| panic!("the batch has no field '{name}'"))
    }
}

impl<T: fmt::Debug> fmt::Debug for Batch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
