//! All that a source is made of.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Call, Measurement, Table};
use serde::Serialize;
use serde_json::{Map, Value};
use tensormill_core::{Error, Result};

use crate::import::{self, Format, Reading, Skipped, Timed};
use crate::saved;

/// Measurements with every repeat, and what a component needs to answer from them. The fields are
/// the arguments of `source.create` in `wit/perf-lookup.wit`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// The component's configuration, which holds any `operator_mappings`.
    pub config: Map<String, Value>,
    /// The rows with named axes.
    pub tables: Vec<Table>,
    /// The calls that were timed with their operands, or stored one by one.
    pub measurements: Vec<Measurement>,
    /// What a component has fitted. Losing them costs only time.
    pub models: Vec<Vec<u8>>,
}

/// What came of one file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The file's name.
    pub file: String,
    /// The format that the file turned out to have.
    pub format: Format,
    /// How many latencies were taken, or how many operators were mapped.
    pub rows: usize,
    /// How many of those repeat another in the file, and so only count towards a median.
    pub repeats: usize,
    /// The rows that were left out.
    pub skipped: Vec<Skipped>,
    /// The columns that were left out.
    pub ignored: Vec<String>,
}

impl Report {
    /// What was left out of the file, for people to read.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let ignored = (!self.ignored.is_empty()).then(|| {
            let names = self.ignored.join(", ");
            format!("ignoring the columns {names}; to keep one, put `keep ` before its name")
        });
        self.skipped.iter().map(|it| format!("skipping {it}")).chain(ignored)
    }
}

impl Profile {
    /// Adds a profile, a mapping or a saved source. After an error it is unchanged.
    pub fn import(&mut self, name: &str, bytes: &[u8]) -> Result<Report> {
        let report = |format, rows| Report {
            file: name.into(),
            format,
            rows,
            repeats: 0,
            skipped: vec![],
            ignored: vec![],
        };
        if saved::is_saved(bytes) {
            let (other, extent) = saved::read(name, bytes)?;
            let rows = other.len();
            self.absorb(other);
            self.join_spellings();
            let reason = "the writing was cut short".into();
            let torn = (extent.whole < bytes.len()).then_some(Skipped {
                reason,
                rows: 1,
                first: rows + 1,
            });
            return Ok(Report {
                skipped: torn.into_iter().collect(),
                ..report(Format::Saved, rows)
            });
        }
        if import::is_mapping(name) {
            let mappings = import::mappings(bytes).map_err(|cause| Error::file(name, cause))?;
            let rows = mappings.len();
            self.configure(Map::from_iter([("operator_mappings".into(), mappings.into())]));
            return Ok(report(Format::Mapping, rows));
        }
        let Reading { format, rows, skipped, ignored, restated } =
            import::read(name, bytes)?.measured(name)?;
        let timed =
            |rows: Vec<Timed>| rows.into_iter().filter_map(|it| Some((it.call, it.latency_us?)));
        let (count, other) = (rows.len(), Self::from_rows(timed(rows)));
        let repeats = count - other.distinct();
        self.absorb(other);
        self.absorb(Self::from_rows(timed(restated)));
        self.join_spellings();
        Ok(Report { repeats, skipped, ignored, ..report(format, count) })
    }

    /// A profile of these calls and their latencies, which must have been checked.
    pub fn from_rows(rows: impl IntoIterator<Item = (Call, f64)>) -> Self {
        let (mut profile, mut tables, mut calls) =
            (Self::default(), BTreeMap::new(), BTreeMap::new());
        for (call, latency_us) in rows {
            if call.inputs.is_empty() && !call.axes.is_empty() {
                let Call { operator, keys, axes, .. } = call;
                let (axes, point): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
                let at = *tables.entry((operator, keys, axes)).or_insert_with_key(|names| {
                    let (operator, keys, axes) = names.clone();
                    profile.tables.push(Table { operator, keys, axes, ..Table::default() });
                    profile.tables.len() - 1
                });
                profile.tables[at].points.extend(point);
                profile.tables[at].latencies_us.push(latency_us);
            } else {
                let at = *calls.entry(format!("{call:?}")).or_insert_with(|| {
                    profile.measurements.push(Measurement { call, latencies_us: Vec::new() });
                    profile.measurements.len() - 1
                });
                profile.measurements[at].latencies_us.push(latency_us);
            }
        }
        profile
    }

    /// How many latencies it holds.
    pub fn len(&self) -> usize {
        let of_tables = self.tables.iter().map(|table| table.latencies_us.len());
        of_tables.chain(self.measurements.iter().map(|it| it.latencies_us.len())).sum()
    }

    /// Whether it holds no latency.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What is wrong with it, if anything.
    pub fn check(&self) -> Result<(), String> {
        self.tables.iter().try_for_each(Table::check)?;
        self.measurements.iter().try_for_each(|Measurement { call, latencies_us }| {
            call.check()?;
            let odd = latencies_us.iter().find(|&&it| !crate::is_latency(it));
            odd.map_or(Ok(()), |it| Err(format!("{} cannot have taken {it} µs", call.operator)))
        })
    }

    fn distinct(&self) -> usize {
        let points = |table: &Table| {
            let bits = |point: &[f64]| Vec::from_iter(point.iter().map(|value| value.to_bits()));
            BTreeSet::from_iter(table.rows().map(|(point, _)| bits(point))).len()
        };
        self.tables.iter().map(points).sum::<usize>() + self.measurements.len()
    }

    fn absorb(&mut self, other: Self) {
        self.configure(other.config);
        for mut table in other.tables {
            // Two files may have the same columns in different orders.
            let places = |earlier: &Table| {
                let place = |axis| table.axes.iter().position(|own| own == axis);
                let is_alike = earlier.operator.eq_ignore_ascii_case(&table.operator)
                    && earlier.axes.len() == table.axes.len();
                earlier.axes.iter().map(place).collect::<Option<Vec<_>>>().filter(|_| is_alike)
            };
            if let Some(places) = self.tables.iter().find_map(places) {
                let points = table.rows().flat_map(|(point, _)| places.iter().map(|&at| point[at]));
                table.points = points.collect();
                table.axes = places.iter().map(|&at| table.axes[at].clone()).collect();
            }
            self.tables.push(table);
        }
        self.measurements.extend(other.measurements);
        self.models.extend(other.models);
    }

    /// Tables whose operators differ only in their case get the one in lower case.
    fn join_spellings(&mut self) {
        let mut spellings = BTreeMap::<_, BTreeSet<_>>::new();
        for Table { operator, .. } in &self.tables {
            spellings.entry(operator.to_ascii_lowercase()).or_default().insert(operator.clone());
        }
        for Table { operator, .. } in &mut self.tables {
            if spellings[&operator.to_ascii_lowercase()].len() > 1 {
                operator.make_ascii_lowercase();
            }
        }
    }

    /// Later settings win, and later mappings operator by operator.
    fn configure(&mut self, config: Map<String, Value>) {
        for (name, value) in config {
            match (self.config.entry(name).or_insert(Value::Null), value) {
                (Value::Object(earlier), Value::Object(later)) => earlier.extend(later),
                (earlier, later) => *earlier = later,
            }
        }
    }
}
