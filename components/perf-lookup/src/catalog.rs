//! A source's measurements, by operator.

use std::collections::{BTreeMap, BTreeSet};

use tensormill_sdk::perf_lookup::{self as wit, Call, Measurement, Profile};
use tensormill_sdk::{Error, Result};

use crate::choice::{ALL_GATHER, Place, Wanted};
use crate::kernels::{Row, Signature};
use crate::mapping::{Kind, Mapping, Route};
use crate::model::MOST_AXES;
use crate::names::{self, value_of};
use crate::table::Table;
use crate::tensor;
use crate::view::View;

#[derive(Default)]
pub struct Catalog {
    pub tables: Vec<Table>,
    /// The places of each operator's tables.
    pub tables_of: BTreeMap<String, Vec<usize>>,
    /// The calls that were timed with their operands.
    pub rows_of: BTreeMap<String, Vec<Row>>,
    /// Each device that is named, with the key that names it.
    pub devices: BTreeSet<(String, String)>,
    /// How many of the tables were given as such. They come first.
    given_tables: usize,
}

impl Catalog {
    pub fn new(profile: Profile, mapping: &Mapping) -> Result<Self> {
        let mut catalog = Self::default();
        for wit::Table { operator, keys, axes, points, latencies_us } in profile.tables {
            let count = axes.len();
            if !(1..=MOST_AXES).contains(&count) || points.len() != count * latencies_us.len() {
                return Err(Error::new(format!("a table of {operator} does not fit its axes")));
            }
            if !latencies_us.is_empty() {
                let table = catalog.table(&names::operator(&operator), names::keys(&keys), axes);
                points.chunks(count).zip(latencies_us).for_each(|(at, took)| table.add(at, took));
            }
        }
        catalog.given_tables = catalog.tables.len();
        for Measurement { call, latencies_us } in profile.measurements {
            if !latencies_us.is_empty() {
                catalog.add(&call, latencies_us, mapping);
            }
        }
        catalog.tables.iter_mut().for_each(|table| table.finish(&profile.models));
        let keys = catalog.tables.iter().flat_map(|table| &table.rows.keys);
        catalog.devices = keys.filter(|(name, _)| names::is_device(name)).cloned().collect();
        Ok(catalog)
    }

    fn add(&mut self, call: &Call, latencies_us: Vec<f64>, mapping: &Mapping) {
        let operator = names::operator(&call.operator);
        let signature = signature(&operator, call);
        let Signature { inputs, outputs, axes, keys } = &signature;
        if !has_operands(call) {
            // It joins the table that would have answered it.
            let wanted = Wanted { axes, keys, view: None, may_omit_axes: true, is_measured: true };
            let tables = self.tables_of.get(&operator);
            return match tables.and_then(|it| wanted.choose(&self.tables, it).ok()) {
                Some((at, point)) => {
                    latencies_us.iter().for_each(|&took| self.tables[at].add(&point, took));
                }
                None => self.add_point(&operator, keys.clone(), axes, &latencies_us),
            };
        }
        if let Some((kernel, (at, point))) = self.stand_in(call, &signature, mapping) {
            let table = &mut self.tables[at];
            latencies_us.iter().for_each(|&took| table.add(&point, took));
            // A given table answers by itself, unless it cannot tell this call from others.
            let mut names = axes.iter().map(|it| &it.0).chain(keys.iter().map(|it| &it.0));
            let owner = match at < self.given_tables {
                true if table.has("dtype") && names.all(|name| table.has(name)) => return,
                true => operator,
                false => kernel,
            };
            return self.rows_of.entry(owner).or_default().push(Row { signature, latencies_us });
        }
        let kind = mapping.kind(&operator);
        let view = View::of(kind, &operator, inputs, outputs).with_keys(keys);
        let (name, mut all_keys) = (view.operator.unwrap_or(&operator), view.keys.clone());
        let mut all_axes = view.own_axes(kind);
        if let (ALL_GATHER, [(_, size)]) = (name, &mut all_axes[..]) {
            *size *= value_of(axes, "devices").unwrap_or(&1.0);
        }
        overlay(&mut all_axes, axes);
        overlay(&mut all_keys, keys);
        all_keys.retain(|(key, _)| kind != Kind::Attention || key != "causal");
        self.add_point(name, names::keys(&all_keys), &all_axes, &latencies_us);
        self.rows_of.entry(operator).or_default().push(Row { signature, latencies_us });
    }

    /// The kernel whose table would have answered for a framework's operator, and the place in it.
    /// Two kernels that do the same work stay apart, and so do two operators.
    fn stand_in(
        &self,
        call: &Call,
        asked: &Signature,
        mapping: &Mapping,
    ) -> Option<(String, Place)> {
        let is_operator = |name: &str| name.contains('.');
        let (operator, Signature { inputs, outputs, axes, keys }) =
            (names::operator(&call.operator), asked);
        let Route::Single(target) = mapping.route(&call.operator) else { return None };
        let kernels =
            target.kernels.into_iter().filter(|it| is_operator(&operator) && !is_operator(it));
        let places = kernels.filter_map(|kernel| {
            let view = View::of(mapping.kind(&kernel), &operator, inputs, outputs).with_keys(keys);
            let tables = self.tables_of.get(view.operator.unwrap_or(&kernel))?;
            let wanted =
                Wanted { axes, keys, view: Some(&view), may_omit_axes: false, is_measured: true };
            let place = wanted.choose(&self.tables, tables).ok()?;
            (view.operator.is_none() || place.0 < self.given_tables).then_some((kernel, place))
        });
        places.max_by_key(|(_, (at, point))| {
            let rows = &self.tables[*at].rows;
            (rows.points.chunks(point.len()).any(|own| own == point), rows.latencies_us.len())
        })
    }

    fn add_point(
        &mut self,
        operator: &str,
        keys: Vec<(String, String)>,
        axes: &[(String, f64)],
        latencies_us: &[f64],
    ) {
        if (1..=MOST_AXES).contains(&axes.len()) {
            let (names, point): (Vec<_>, Vec<_>) = axes.iter().cloned().unzip();
            let table = self.table(operator, keys, names);
            latencies_us.iter().for_each(|&took| table.add(&point, took));
        }
    }

    fn table(&mut self, name: &str, keys: Vec<(String, String)>, axes: Vec<String>) -> &mut Table {
        let (tables, places) = (&mut self.tables, self.tables_of.entry(name.into()).or_default());
        let is_it = |&at: &usize| tables[at].rows.keys == keys && tables[at].rows.axes == axes;
        let at = places.iter().copied().find(is_it).unwrap_or_else(|| {
            places.push(tables.len());
            tables.push(Table::new(name.into(), keys, axes));
            tables.len() - 1
        });
        &mut tables[at]
    }
}

/// Whether a call is described by its operands, which may be none, and not by axes alone.
pub fn has_operands(call: &Call) -> bool {
    !call.inputs.is_empty() || call.axes.is_empty()
}

pub fn signature(operator: &str, call: &Call) -> Signature {
    Signature {
        inputs: tensor::inputs(operator, &call.inputs),
        outputs: tensor::tensors(&call.outputs),
        axes: call.axes.clone(),
        keys: names::keys(&call.keys),
    }
}

/// What is named takes the place of what is implied.
fn overlay<T: Clone>(implied: &mut Vec<(String, T)>, named: &[(String, T)]) {
    implied.retain(|(name, _)| value_of(named, name).is_none());
    implied.extend_from_slice(named);
}
