//! Which of an operator's tables a call belongs to, and where in it.

use crate::miss::{Miss, Reason, listed};
use crate::model::family::GEMM_AXES;
use crate::names::{self, value_of};
use crate::table::Table;
use crate::view::View;

pub const ALL_GATHER: &str = "all_gather";

/// A call as tables see it.
pub struct Wanted<'a> {
    /// What its caller has named.
    pub axes: &'a [(String, f64)],
    pub keys: &'a [(String, String)],
    /// What its operands imply, if it has any. Whatever else is named may then be beside the point.
    pub view: Option<&'a View>,
    /// Whether it may leave out an axis that has only one value.
    pub may_omit_axes: bool,
    /// Whether it is a measurement, which joins only a table of its own type and device.
    pub is_measured: bool,
}

/// A table's place among all, and a point in it.
pub type Place = (usize, Vec<f64>);

impl Wanted<'_> {
    /// The one table among the candidates that fits. There must be a candidate.
    pub fn choose(&self, tables: &[Table], candidates: &[usize]) -> Result<Place, Miss> {
        let all = || candidates.iter().map(|&at| &tables[at]);
        let keyed = successes(candidates, |at| self.check_keys(&tables[at], all).map(|()| at))?;
        let mut fits = successes(&keyed, |at| Ok((at, self.point(&tables[at])?)))?;
        let mut prefer = |test: &dyn Fn(&Table, &[f64]) -> bool| {
            if fits.len() > 1 && fits.iter().any(|(at, point)| test(&tables[*at], point)) {
                fits.retain(|(at, point)| test(&tables[*at], point));
            }
        };
        prefer(&|table, _| self.key("dtype").is_none() || key(table, "dtype").is_some());
        let bytes = |dtype: Option<&String>| names::bytes_of(dtype?);
        prefer(&|table, _| self.conversion(table).is_none());
        prefer(&|table, _| self.conversion(table).is_none_or(|ratio| ratio == 1.0));
        let widest =
            |table: &Table| all().all(|it| bytes(key(it, "dtype")) <= bytes(key(table, "dtype")));
        prefer(&|table, _| self.conversion(table).is_none() || widest(table));
        for (name, device) in self.keys.iter().filter(|(name, _)| names::is_device(name)) {
            prefer(&|table, _| key(table, name).is_some());
            prefer(&|table, _| key(table, name) == Some(device));
        }
        prefer(&|table, _| !self.is_one_product() || !table.has("batch"));
        prefer(&|table, _| table.rows.keys.iter().all(|(name, _)| self.key(name).is_some()));
        prefer(&|table, _| key(table, "window").is_none_or(|window| window == "0"));
        prefer(&|table, _| key(table, "kv_dtype").is_none_or(|it| Some(it) == key(table, "dtype")));
        // One table for each layer, say, is told apart by the sizes that do not vary in it.
        prefer(&|table, point| {
            let mut axes = table.ranges.iter().zip(point);
            axes.all(|(&(least, most), &value)| least < most || least == value)
        });
        match fits.len() {
            1 => Ok(fits.remove(0)),
            _ => Err(ambiguity(&Vec::from_iter(fits.iter().map(|&(at, _)| &tables[at])))),
        }
    }

    /// A collective costs by its bytes, so a table of another type will do. This is how many of that
    /// table's elements one of the call's is.
    pub fn conversion(&self, table: &Table) -> Option<f64> {
        let (asked, own) = (self.key("dtype")?, key(table, "dtype")?);
        if asked == own || self.is_measured || !table.is_collective() {
            return None;
        }
        Some(names::bytes_of(asked)? / names::bytes_of(own)?)
    }

    /// A product of two matrices is a batch of one, for a table that has such an axis.
    fn is_one_product(&self) -> bool {
        self.view.is_some_and(|view| view.axes.iter().map(|(name, _)| name).eq(GEMM_AXES))
    }

    fn key(&self, name: &str) -> Option<&String> {
        names::key(self.keys, name).or_else(|| value_of(&self.view?.keys, name))
    }

    fn check_keys<'t, All: Iterator<Item = &'t Table>>(
        &self,
        table: &Table,
        all: impl Fn() -> All,
    ) -> Result<(), Miss> {
        let operator = &table.rows.operator;
        for (name, own) in &table.rows.keys {
            // A key that reads as a number, such as a window, may have been named as one.
            let as_axis = || value_of(self.axes, name).map(f64::to_string);
            let Some(wanted) = self.key(name).cloned().or_else(as_axis) else { continue };
            let is_converted = name == "dtype" && self.conversion(table).is_some();
            // A device's whole name may be the start of another's, as with `NVIDIA H200 NVL`.
            let is_loose = !self.is_measured || !wanted.contains(' ');
            let is_same = wanted == *own || is_loose && names::is_same(name, own, &wanted);
            if !is_same && !is_converted {
                let reason = match name.as_str() {
                    "dtype" if all().all(|it| key(it, name) != Some(&wanted)) => {
                        dtype_miss(&wanted)
                    }
                    _ => Reason::KeyMismatch,
                };
                let known = listed(all().filter_map(|table| key(table, name).cloned()));
                let note = format!("no table of {operator} fits {name}={wanted}; it has {known}");
                return Err(reason.because(note));
            }
        }
        let is_foreign = |name: &str| name != "dtype" && key(table, name).is_none();
        // Beside operands, a key that the table lacks is mostly beside the point.
        let matters = |name: &str, value: &str| {
            self.view.is_none()
                || name == "window" && value != "0"
                || self.is_measured && names::is_device(name)
        };
        match self.keys.iter().find(|(name, value)| matters(name, value) && is_foreign(name)) {
            Some((name, value)) if table.rows.axes.contains(name) => {
                Err(Reason::InvalidAxis.because(format!("{name} is a number, not '{value}'")))
            }
            Some((name, _)) => {
                Err(Reason::KeyMismatch.because(format!("{operator} has no key '{name}'")))
            }
            None => Ok(()),
        }
    }

    fn point(&self, table: &Table) -> Result<Vec<f64>, Miss> {
        let (operator, axes) = (&table.rows.operator, &table.rows.axes);
        let needed = self.view.map_or(self.axes, |view| view.axes_for(axes));
        if let Some((name, _)) = needed.iter().find(|(name, _)| !table.has(name)) {
            let note = format!("{operator} has no axis '{name}'; it has {}", axes.join(", "));
            return Err(Reason::AxisMismatch.because(note));
        }
        let value = |(name, &(least, most)): (&String, &(f64, f64))| {
            let implied = || {
                value_of(self.view.map(|_| needed)?, name)
                    .map(|it| it * self.unit(table, name) * self.shards(table, name))
            };
            let is_in_elements =
                name == "size" && key(table, "size_unit").is_none_or(|it| it != "bytes");
            let scale = self.conversion(table).filter(|_| is_in_elements).unwrap_or(1.0);
            let only = (self.may_omit_axes && least == most).then_some(least);
            let only = only.or((name == "batch" && self.is_one_product()).then_some(1.0));
            value_of(self.axes, name)
                .copied()
                .or_else(implied)
                .map(|it| it * scale)
                .or(only)
                .ok_or_else(|| {
                    let is_of_shapes = name == "batch" || name.starts_with("elements");
                    let reason = match self.view.is_some() && is_of_shapes {
                        true => Reason::AxisMismatch,
                        false => Reason::MissingAxis,
                    };
                    reason.because(format!("{operator} needs a value for '{name}'"))
                })
        };
        axes.iter().zip(&table.ranges).map(value).collect()
    }

    /// NCCL's tables count all that is gathered, and a call's input is one device's part of that.
    fn shards(&self, table: &Table, axis: &str) -> f64 {
        let is_total = axis == "size"
            && table.rows.operator == ALL_GATHER
            && key(table, "size_unit").is_none_or(|it| it != "bytes");
        let at = table.rows.axes.iter().position(|it| it == "devices").filter(|_| is_total);
        let devices =
            |at: usize| value_of(self.axes, "devices").copied().unwrap_or(table.ranges[at].0);
        at.map_or(1.0, devices)
    }

    /// What one element counts for on an axis.
    fn unit(&self, table: &Table, axis: &str) -> f64 {
        let is_in_bytes = axis == "size" && key(table, "size_unit").is_some_and(|it| it == "bytes");
        let dtype = self.key("dtype").or(key(table, "dtype")).filter(|_| is_in_bytes);
        dtype.and_then(|dtype| names::bytes_of(dtype)).unwrap_or(1.0)
    }
}

/// The reason why no row has a type: it was not measured, or it is no type at all.
pub fn dtype_miss(dtypes: &str) -> Reason {
    let is_known = dtypes.split('+').all(|dtype| names::bytes_of(dtype).is_some());
    if is_known { Reason::DtypeMismatch } else { Reason::DtypeUnmapped }
}

/// What passes a test, or the most telling miss if nothing does.
fn successes<T>(places: &[usize], test: impl Fn(usize) -> Result<T, Miss>) -> Result<Vec<T>, Miss> {
    let (mut passed, mut worst) = (Vec::new(), Reason::NoData.because(String::new()));
    for &at in places {
        match test(at) {
            Ok(it) => passed.push(it),
            Err(miss) if miss.reason > worst.reason => worst = miss,
            Err(_) => {}
        }
    }
    if passed.is_empty() { Err(worst) } else { Ok(passed) }
}

fn key<'a>(table: &'a Table, name: &str) -> Option<&'a String> {
    names::key(&table.rows.keys, name)
}

fn ambiguity(tables: &[&Table]) -> Miss {
    let keys = tables.iter().flat_map(|table| &table.rows.keys);
    let telling = keys.filter(|pair| tables.iter().any(|table| !table.rows.keys.contains(pair)));
    let choices = listed(telling.map(|(name, value)| format!("{name}={value}")));
    let (count, operator) = (tables.len(), &tables[0].rows.operator);
    Reason::Ambiguous.because(match choices.is_empty() {
        true => format!("{count} tables of {operator} fit; give a value for every axis"),
        false => format!("{count} tables of {operator} fit; choose with {choices}"),
    })
}
