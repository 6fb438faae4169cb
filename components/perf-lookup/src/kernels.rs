//! Finding a call among those that were timed with their operands.

use libm::log;
use tensormill_sdk::perf_lookup::{Estimate, Origin};

use crate::choice::dtype_miss;
use crate::miss::{Miss, Reason, listed};
use crate::model::REPEATABILITY;
use crate::names::{is_device, is_same, value_of};
use crate::rules::Rule;
use crate::table::{banded, summarize};
use crate::tensor::{Tensor, dtypes, shapes};

/// A row that padding has made larger by more than this is not a measurement of the call.
const MOST_PADDING: f64 = 1.125;

/// A call, in the form in which it is compared.
#[derive(Clone, PartialEq)]
pub struct Signature {
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    pub axes: Vec<(String, f64)>,
    pub keys: Vec<(String, String)>,
}

pub struct Row {
    pub signature: Signature,
    pub latencies_us: Vec<f64>,
}

pub struct Hit {
    pub rule: Rule,
    pub shapes: Vec<Vec<u64>>,
    pub estimate: Estimate,
    pub repeats: usize,
}

pub struct Search<'a> {
    pub kernel: &'a str,
    pub asked: &'a Signature,
    /// How many of a row's inputs are compared, if not all.
    pub input_count: Option<usize>,
    pub is_matmul: bool,
}

impl Search<'_> {
    pub fn among(&self, rows: &[Row]) -> Result<Hit, Miss> {
        let matches = rows.iter().filter_map(|row| Some((self.compare(&row.signature)?, row)));
        let mut matches = Vec::from_iter(matches);
        let closest = matches.iter().map(|&(how, _)| how).reduce(|a, b| if b < a { b } else { a });
        let Some((padding, rule)) = closest else { return Err(self.diagnose(rows)) };
        matches.retain(|&(how, _)| Some(how) == closest);
        let mut rows = Vec::from_iter(matches.into_iter().map(|(_, row)| row));
        // Outputs only decide between rows, since a kernel may have more of them than its operator.
        let has_outputs = |row: &&Row| row.signature.outputs == self.asked.outputs;
        if !self.asked.outputs.is_empty() && rows.iter().any(has_outputs) {
            rows.retain(has_outputs);
        }
        // A row of the device that was asked for counts before one that names none.
        for (name, _) in self.asked.keys.iter().filter(|(name, _)| is_device(name)) {
            let names_it = |row: &&Row| value_of(&row.signature.keys, name).is_some();
            if rows.iter().any(names_it) {
                rows.retain(names_it);
            }
        }
        let variants = Vec::from_iter(rows.iter().map(|row| self.variant(&row.signature)));
        if variants.iter().any(|variant| *variant != variants[0]) {
            let note = format!("{} has these shapes with {}", self.kernel, listed(variants));
            return Err(Reason::Ambiguous.because(note + "; choose one"));
        }
        let latencies = Vec::from_iter(rows.iter().flat_map(|row| &row.latencies_us).copied());
        let (repeats, (latency_us, scatter)) = (latencies.len(), summarize(latencies));
        let half_width = REPEATABILITY.max(scatter) + log(padding);
        let estimate = banded(latency_us, half_width, Origin::Measured);
        Ok(Hit { rule, shapes: shapes(&rows[0].signature.inputs), estimate, repeats })
    }

    fn compared<'r>(&self, row: &'r Signature) -> &'r [Tensor] {
        self.input_count.and_then(|count| row.inputs.get(..count)).unwrap_or(&row.inputs)
    }

    /// How many times larger than the row the call is, and the rule that makes them match.
    fn compare(&self, row: &Signature) -> Option<(f64, Rule)> {
        let (asked, measured) = (&self.asked.inputs, self.compared(row));
        let pairs = || asked.iter().zip(measured);
        let padding = pairs().map(|(a, b)| a.elements() / b.elements()).fold(1.0, f64::max);
        let is_alike = asked.len() == measured.len()
            && padding <= MOST_PADDING
            && pairs().all(|(a, b)| a.elements() >= b.elements() && a.has_dtype_of(b))
            && agree(&self.asked.axes, &row.axes, |_, own, asked| own == asked)
            && agree(&self.asked.keys, &row.keys, |name, own, asked| is_same(name, own, asked));
        if !is_alike {
            return None;
        }
        let rule = pairs().enumerate().try_fold(Rule::default(), |rule, (at, (a, b))| {
            Some(rule.and(Rule::between(&a.shape, &b.shape, self.is_matmul && at > 0)?))
        });
        Some((padding, rule?))
    }

    /// All that might set a row apart from others of its shapes.
    fn variant(&self, row: &Signature) -> String {
        let axes = row.axes.iter().map(|(name, value)| format!(" {name}={value}"));
        let keys = row.keys.iter().map(|(name, value)| format!(" {name}={value}"));
        [dtypes(self.compared(row))].into_iter().chain(axes).chain(keys).collect()
    }

    fn diagnose(&self, rows: &[Row]) -> Miss {
        let (kernel, asked) = (self.kernel, &self.asked.inputs);
        let all = || rows.iter().map(|row| self.compared(&row.signature));
        let counted = || all().filter(|inputs| inputs.len() == asked.len());
        if counted().next().is_none() {
            let counts = listed(all().map(|inputs| inputs.len().to_string()));
            let note = format!("the inputs of {kernel} number {counts}, not {}", asked.len());
            return Reason::InputCountMismatch.because(note);
        }
        if !counted().any(|inputs| inputs.iter().zip(asked).all(|(a, b)| a.has_dtype_of(b))) {
            let (known, wanted) = (listed(counted().map(dtypes)), dtypes(asked));
            let note = format!("{kernel} was measured in {known}, not {wanted}");
            return dtype_miss(&wanted).because(note);
        }
        Reason::ShapeMismatch.because(format!("{kernel} has no row like {:?}", shapes(asked)))
    }
}

/// Whether what both name is the same.
fn agree<T>(
    asked: &[(String, T)],
    measured: &[(String, T)],
    same: impl Fn(&str, &T, &T) -> bool,
) -> bool {
    asked
        .iter()
        .all(|(name, value)| value_of(measured, name).is_none_or(|own| same(name, own, value)))
}
