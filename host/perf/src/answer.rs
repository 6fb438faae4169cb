//! What a source says of a call.

use serde::Serialize;

/// What an estimate rests on, from the firmest ground to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// This very call was timed, or it costs nothing.
    Measured,
    /// The call lies among calls that were timed.
    Interpolated,
    /// The call lies beyond those that were timed.
    Extrapolated,
    /// The estimate is the sum of only some of a composite's parts.
    Partial,
}

impl Origin {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        ["measured", "interpolated", "extrapolated", "partial"][self as usize]
    }
}

/// A latency with its 90% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The likeliest latency.
    pub latency_us: f64,
    /// The interval's lower end.
    pub low_us: f64,
    /// The interval's upper end.
    pub high_us: f64,
    /// The confidence in the estimate, from 0 to 1.
    pub confidence: f64,
    /// What the estimate rests on.
    pub source: Origin,
}

impl Estimate {
    /// Whether its interval holds a latency.
    pub fn covers(&self, latency_us: f64) -> bool {
        (self.low_us..=self.high_us).contains(&latency_us)
    }

    /// How it breaks the contract, if it does.
    #[cfg(not(target_arch = "wasm32"))]
    pub(crate) fn check(&self) -> Result<(), String> {
        let Self { latency_us, low_us, high_us, confidence, .. } = *self;
        if !(low_us >= 0.0 && high_us.is_finite() && self.covers(latency_us)) {
            return Err(format!("it gave {latency_us} µs within {low_us} to {high_us} µs"));
        }
        match (0.0..=1.0).contains(&confidence) {
            true => Ok(()),
            false => Err(format!("its confidence is {confidence}, not from 0 to 1")),
        }
    }
}

/// How one kernel was found, or why it was not.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Part {
    /// The kernel that answered, or that was looked for.
    pub kernel: String,
    /// The shapes that were looked for.
    pub query_shapes: Vec<Vec<u64>>,
    /// The shapes that matched, or the nearest row's axes. A miss has none.
    pub matched_shapes: Vec<Vec<u64>>,
    /// The rule that matched, such as `transpose`, or a miss's reason, such as `unmapped`.
    pub rule: String,
    /// The rule or the reason, worded for a person to read.
    pub note: String,
    /// Its latency, unless it was missed.
    #[serde(flatten)]
    pub estimate: Option<Estimate>,
}

/// The answer to a call.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// The whole call's latency, unless all of its parts were missed.
    pub estimate: Option<Estimate>,
    /// One for each kernel of a composite, and otherwise just one.
    pub parts: Vec<Part>,
    /// Whether the operator is a composite.
    pub composite: bool,
}

impl Answer {
    /// The parts that have no latency, each with its reason.
    pub fn missing(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| part.estimate.is_none())
    }

    /// How it breaks the contract, if it does.
    #[cfg(not(target_arch = "wasm32"))]
    pub(crate) fn check(&self) -> Result<(), String> {
        let (parts, missing) = (self.parts.len(), self.missing().count());
        if parts == 0 || parts > 1 && !self.composite {
            return Err(format!("its answer has {parts} parts"));
        }
        let estimates = self.parts.iter().map(|part| part.estimate).chain([self.estimate]);
        estimates.flatten().try_for_each(|estimate| estimate.check())?;
        let source = self.estimate.map(|estimate| estimate.source);
        let is_candid = match source {
            None => missing == parts,
            Some(Origin::Partial) => (1..parts).contains(&missing),
            Some(_) => missing == 0,
        };
        if is_candid {
            return Ok(());
        }
        let source = source.map_or("a miss", Origin::name);
        Err(format!("it calls an answer {source} that lacks {missing} of its {parts} parts"))
    }
}
