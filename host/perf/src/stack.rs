//! Sources in order of priority.

use std::sync::Arc;

use crate::{Answer, Call};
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
    sources: Vec<Box<dyn Lookup>>,
}

impl Stack {
    /// A stack of one source.
    pub fn new(first: impl Lookup + 'static) -> Self {
        Self { sources: vec![Box::new(first)] }
    }

    /// Adds a source, which is asked only what those before it cannot wholly answer.
    pub fn then(mut self, source: impl Lookup + 'static) -> Self {
        self.sources.push(Box::new(source));
        self
    }
}

impl Lookup for Stack {
    fn lookup_many(&self, calls: &[Call]) -> Result<Vec<Answer>> {
        let completeness = |answer: &Answer| match answer.missing().next() {
            None => Completeness::Whole,
            Some(_) if answer.estimate.is_some() => Completeness::Partial,
            Some(_) => Completeness::Miss,
        };
        best_answers(&self.sources, calls, |source, calls| source.lookup_many(calls), completeness)
    }
}

/// How much of a call an answer covers, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Completeness {
    /// The answer has no latency.
    Miss,
    /// The latency is that of only some of the call's parts.
    Partial,
    /// The latency is that of the whole call.
    Whole,
}

/// A [`Stack`]'s rule, for any types of sources, calls and answers: each call gets the first of its
/// most complete answers. `ask` must answer each call that it is given, in order.
pub fn best_answers<S, C: Clone, A, E>(
    sources: &[S],
    calls: &[C],
    mut ask: impl FnMut(&S, &[C]) -> Result<Vec<A>, E>,
    completeness: impl Fn(&A) -> Completeness,
) -> Result<Vec<A>, E> {
    let Some((first, later)) = sources.split_first() else { return Ok(Vec::new()) };
    let mut answers = ask(first, calls)?;
    for source in later {
        let open = answers.iter_mut().zip(calls);
        let open = open.filter(|(answer, _)| completeness(answer) < Completeness::Whole);
        let (open, calls): (Vec<_>, Vec<_>) = open.map(|(it, call)| (it, call.clone())).unzip();
        if open.is_empty() {
            break;
        }
        for (answer, other) in open.into_iter().zip(ask(source, &calls)?) {
            if completeness(&other) > completeness(answer) {
                *answer = other;
            }
        }
    }
    Ok(answers)
}
