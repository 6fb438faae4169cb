//! Calls of operators, and what they were measured to take.

use serde::{Deserialize, Serialize};

use crate::agreement::same_dtype;
use crate::devices;

/// The most axes that a call or a table can have.
pub const MOST_AXES: usize = 16;

/// Whether an axis can have this value. Within the bound, no product of sizes overflows.
pub fn is_axis_value(value: f64) -> bool {
    value.abs() <= 1e18
}

/// Whether a measurement can have taken this many microseconds.
pub fn is_latency(latency_us: f64) -> bool {
    (1e-9..=1e15).contains(&latency_us)
}

/// A tensor that an operator reads or writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operand {
    /// The length of each axis, as it is laid out.
    pub shape: Vec<u64>,
    /// Its element type in any tool's spelling, or empty for any.
    pub dtype: String,
    /// Its layout, such as `FRACTAL_NZ`. Empty is the plain one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub format: String,
}

impl Operand {
    /// A tensor in the plain layout.
    pub fn new(shape: impl Into<Vec<u64>>, dtype: &str) -> Self {
        Self { shape: shape.into(), dtype: dtype.into(), format: String::new() }
    }
}

/// One use of an operator, described by its operands, by named values, or by both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// The operator's name, such as `aten.mm.default`, `MatMulV3` or `gemm`.
    pub operator: String,
    /// The tensors that the call reads.
    pub inputs: Vec<Operand>,
    /// The tensors that the call writes, if they are known.
    pub outputs: Vec<Operand>,
    /// Sizes by name, such as `m` or `devices`.
    pub axes: Vec<(String, f64)>,
    /// Text by name, such as `dtype`.
    pub keys: Vec<(String, String)>,
}

impl Call {
    /// A call of which nothing more is said yet.
    pub fn new(operator: &str) -> Self {
        Self { operator: operator.into(), ..Self::default() }
    }

    /// Adds an input.
    pub fn input(mut self, shape: impl Into<Vec<u64>>, dtype: &str) -> Self {
        self.inputs.push(Operand::new(shape, dtype));
        self
    }

    /// Adds a size.
    pub fn axis(mut self, name: &str, value: impl Into<f64>) -> Self {
        self.axes.push((name.into(), value.into()));
        self
    }

    /// Adds text that must match exactly.
    pub fn key(mut self, name: &str, value: &str) -> Self {
        self.keys.push((name.into(), value.into()));
        self
    }

    /// The value of one of its axes.
    pub fn value(&self, axis: &str) -> Option<f64> {
        self.axes.iter().find(|(name, _)| name == axis).map(|&(_, value)| value)
    }

    /// The text of one of its keys.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.keys.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub(crate) fn set(&mut self, axis: &str, value: f64) {
        match self.axes.iter_mut().find(|(name, _)| name == axis) {
            Some(own) => own.1 = value,
            None => self.axes.push((axis.into(), value)),
        }
    }

    /// What is wrong with it, if anything.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.operator.is_empty() {
            return Err("the operator has no name".into());
        }
        if self.axes.len() > MOST_AXES {
            return Err(format!("there are {} axes, of {MOST_AXES} at most", self.axes.len()));
        }
        if let Some((name, value)) = self.axes.iter().find(|(_, value)| !is_axis_value(*value)) {
            return Err(format!("{name} cannot be {value:e}"));
        }
        let names = || self.axes.iter().map(|it| &it.0).chain(self.keys.iter().map(|it| &it.0));
        let repeated =
            names().enumerate().find(|&(at, name)| names().take(at).any(|it| it == name));
        repeated.map_or(Ok(()), |(_, name)| Err(format!("'{name}' is given twice")))
    }
}

/// A call that was timed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// What was timed.
    pub call: Call,
    /// What it took each time.
    pub latencies_us: Vec<f64>,
}

/// Measurements of one operator that differ only in their axes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// What was timed.
    pub operator: String,
    /// What all its rows share.
    pub keys: Vec<(String, String)>,
    /// The names of its axes.
    pub axes: Vec<String>,
    /// For each row a value for each axis, joined.
    pub points: Vec<f64>,
    /// What each row took.
    pub latencies_us: Vec<f64>,
}

impl Table {
    /// Each row's point and latency.
    pub fn rows(&self) -> impl Iterator<Item = (&[f64], f64)> {
        self.points.chunks(self.axes.len().max(1)).zip(self.latencies_us.iter().copied())
    }

    /// The text of one of its keys.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.keys.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub(crate) fn device(&self) -> Option<&str> {
        self.keys.iter().find(|(name, _)| devices::is_key(name)).map(|(_, value)| value.as_str())
    }

    /// Whether it has a key, with a type in any spelling and a device by any of its words.
    pub fn has_key(&self, name: &str, value: &str) -> bool {
        self.text(name).or(self.device().filter(|_| devices::is_key(name))).is_some_and(|own| {
            match name {
                _ if name.ends_with("dtype") => same_dtype(own) == same_dtype(value),
                _ => own == value || devices::is_key(name) && devices::is_named(own, value),
            }
        })
    }

    /// The call that a point stands for.
    pub fn call(&self, point: &[f64]) -> Call {
        let axes = self.axes.iter().cloned().zip(point.iter().copied()).collect();
        Call { axes, keys: self.keys.clone(), ..Call::new(&self.operator) }
    }

    /// What is wrong with it, if anything.
    pub(crate) fn check(&self) -> Result<(), String> {
        let (axes, rows) = (self.axes.len(), self.latencies_us.len());
        let fault = if !(1..=MOST_AXES).contains(&axes) || self.points.len() != axes * rows {
            "does not fit its axes"
        } else if !self
            .rows()
            .all(|(at, took)| is_latency(took) && at.iter().all(|&it| is_axis_value(it)))
        {
            "holds a number that cannot be"
        } else {
            return Ok(());
        };
        Err(format!("a table of {} {fault}", self.operator))
    }
}
