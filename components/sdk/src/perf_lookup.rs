//! The perf-lookup role: the latency of operators, from measurements or from a model of a device.

use serde::de::DeserializeOwned;

use crate::bindings::perf_lookup::exports::tensormill::data::perf_lookup as wit;
use crate::error::parse_config;
use crate::log::report_panics;
use crate::{Error, Result};
pub use wit::{Answer, Call, Estimate, Measurement, Operand, Origin, Part, Table};

/// All that the host has for a source.
#[derive(Default)]
pub struct Profile {
    /// Rows with named axes. A point may be repeated.
    pub tables: Vec<Table>,
    /// Single calls.
    pub measurements: Vec<Measurement>,
    /// What [`Source::fit`] once returned, perhaps in another component or for other rows.
    pub models: Vec<Vec<u8>>,
}

/// A source of latencies. One that lists no tables needs only `new` and `lookup`.
pub trait Source: Sized + 'static {
    /// Its configuration.
    type Config: DeserializeOwned;

    /// A source that answers from these measurements.
    fn new(config: Self::Config, profile: Profile) -> Result<Self>;

    /// Answers one call.
    fn lookup(&self, call: &Call) -> Result<Answer>;

    /// The tables that it estimates from, with each point once.
    fn tables(&self) -> Vec<Table> {
        Vec::new()
    }

    /// Does a step of fitting a table. Once none is left, returns the model.
    fn fit(&self, _table: usize) -> Result<Option<Vec<u8>>> {
        Ok(Some(Vec::new()))
    }

    /// An estimate for each of these points, which are laid out as the table's own.
    fn estimate(&self, table: usize, _points: &[f64]) -> Result<Vec<Estimate>> {
        Err(Error::new(format!("there is no table {table}")))
    }
}

impl From<Part> for Answer {
    /// The answer for an operator that is a single kernel.
    fn from(part: Part) -> Self {
        Self { estimate: part.estimate, parts: vec![part], composite: false }
    }
}

/// Makes a [`Source`] the component's export.
#[macro_export]
macro_rules! export_perf_lookup {
    ($source:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Export = $crate::perf_lookup::Export<$source>;
            $crate::bindings::perf_lookup::export!(Export with_types_in $crate::bindings::perf_lookup);
        };
        #[cfg(not(target_arch = "wasm32"))]
        const _: Option<$crate::perf_lookup::Export<$source>> = None;
    };
}

#[doc(hidden)]
pub struct Export<S>(S);

impl<S: Source> wit::Guest for Export<S> {
    type Source = Self;
}

impl<S: Source> wit::GuestSource for Export<S> {
    fn create(
        config: String,
        tables: Vec<Table>,
        measurements: Vec<Measurement>,
        models: Vec<Vec<u8>>,
    ) -> Result<wit::Source> {
        report_panics();
        let profile = Profile { tables, measurements, models };
        Ok(wit::Source::new(Self(S::new(parse_config(&config)?, profile)?)))
    }

    fn tables(&self) -> Vec<Table> {
        self.0.tables()
    }

    fn fit(&self, table: u32) -> Result<Option<Vec<u8>>> {
        self.0.fit(table as usize)
    }

    fn estimate(&self, table: u32, points: Vec<f64>) -> Result<Vec<Estimate>> {
        self.0.estimate(table as usize, &points)
    }

    fn lookup(&self, calls: Vec<Call>) -> Result<Vec<Answer>> {
        calls.iter().map(|call| self.0.lookup(call)).collect()
    }
}
