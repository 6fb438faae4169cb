//! Sources in order of priority.

use std::sync::Arc;

use tensormill_core::perf::{Answer, Call};
use tensormill_core::{Error, Result};

/// Anything that answers calls.
pub trait Lookup: Send + Sync {
    /// An answer for each call, in order. A miss is an answer too, with its reason.
    fn lookup_many(&self, calls: &[Call]) -> Result<Vec<Answer>>;

    /// The answer to one call.
    fn lookup(&self, call: &Call) -> Result<Answer> {
        let answer = self.lookup_many(std::slice::from_ref(call))?.pop();
        answer.ok_or_else(|| Error::usage("a source gave no answer"))
    }
}

impl<L: Lookup + ?Sized> Lookup for Arc<L> {
    fn lookup_many(&self, calls: &[Call]) -> Result<Vec<Answer>> {
        (**self).lookup_many(calls)
    }
}

/// Gives the first whole answer of its sources, or else the first partial one, or the first miss.
pub struct Stack {
    first: Box<dyn Lookup>,
    later: Vec<Box<dyn Lookup>>,
}

impl Stack {
    /// A stack of one source.
    pub fn new(first: impl Lookup + 'static) -> Self {
        Self { first: Box::new(first), later: Vec::new() }
    }

    /// Adds a source, which is asked only what those before it cannot wholly answer.
    pub fn then(mut self, source: impl Lookup + 'static) -> Self {
        self.later.push(Box::new(source));
        self
    }
}

impl Lookup for Stack {
    fn lookup_many(&self, calls: &[Call]) -> Result<Vec<Answer>> {
        let is_whole = |answer: &Answer| answer.missing().next().is_none();
        let mut answers = self.first.lookup_many(calls)?;
        for source in &self.later {
            let open = answers.iter_mut().zip(calls).filter(|(answer, _)| !is_whole(answer));
            let (open, calls): (Vec<_>, Vec<_>) = open.map(|(it, call)| (it, call.clone())).unzip();
            for (answer, later) in open.into_iter().zip(source.lookup_many(&calls)?) {
                if is_whole(&later) || answer.estimate.is_none() && later.estimate.is_some() {
                    *answer = later;
                }
            }
        }
        Ok(answers)
    }
}
