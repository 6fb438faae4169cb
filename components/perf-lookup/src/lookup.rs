//! Answering a call: by a measurement if there is one, and else by the surest estimate.

use libm::log;
use tensormill_sdk::perf_lookup::{Answer, Call, Estimate, Origin, Part};

use crate::catalog::{Catalog, has_operands, signature};
use crate::choice::Wanted;
use crate::kernels::{Search, Signature};
use crate::mapping::{Kind, Mapping, Route, Target};
use crate::miss::{Miss, Reason, listed};
use crate::names;
use crate::table::{Table, banded};
use crate::tensor::{Tensor, shapes, tensors};
use crate::view::{ENCODER, PREFILL, View, product};

struct Lookup<'a> {
    catalog: &'a Catalog,
    mapping: &'a Mapping,
    operator: &'a str,
    has_operands: bool,
    /// As its caller gave them.
    query_shapes: Vec<Vec<u64>>,
}

pub fn answer(catalog: &Catalog, mapping: &Mapping, call: &Call) -> Answer {
    let operator = &names::operator(&call.operator);
    let (has_operands, query_shapes) = (has_operands(call), shapes(&tensors(&call.inputs)));
    let lookup = Lookup { catalog, mapping, operator, has_operands, query_shapes };
    let asked = &signature(operator, call);
    let route = mapping.route(&call.operator);
    // What was measured of the operator itself counts for more than what a mapping says of it.
    if !matches!(route, Route::Single(_)) {
        let own = Target { kernels: vec![operator.clone()], is_mapped: true, input_count: None };
        let part = lookup.part(&own, asked);
        if part.estimate.is_some_and(|estimate| estimate.source == Origin::Measured) {
            return part.into();
        }
    }
    match route {
        Route::ZeroCost => {
            let nothing = Some(banded(0.0, 0.0, Origin::Measured));
            lookup.describe(operator, "zero_cost", "it launches no kernel".into(), nothing).into()
        }
        Route::Single(target) => lookup.part(&target, asked).into(),
        Route::Composite(targets) => {
            let parts = Vec::from_iter(targets.iter().map(|it| lookup.sub_kernel(it, asked)));
            Answer { estimate: total(&parts), parts, composite: true }
        }
    }
}

impl Lookup<'_> {
    /// A collective moves the result. Any other kernel takes as many leading inputs as it has.
    fn sub_kernel(&self, target: &Target, asked: &Signature) -> Part {
        let with = |inputs: &[Tensor]| {
            let asked = Signature { inputs: inputs.to_vec(), outputs: Vec::new(), ..asked.clone() };
            let part = self.part(target, &asked);
            let compared = target.input_count.and_then(|count| inputs.get(..count));
            Part { query_shapes: shapes(compared.unwrap_or(inputs)), ..part }
        };
        if self.mapping.kind(&target.kernels[0]) == Kind::Collective {
            let result = product(self.operator, &asked.inputs, &[]).map(|[batch, m, n, _]| {
                Tensor { shape: vec![(batch * m) as u64, n as u64], ..asked.inputs[0].clone() }
            });
            return with(result.as_ref().or(asked.outputs.first()).map_or(&asked.inputs, one));
        }
        let (whole, count) = (with(&asked.inputs), asked.inputs.len());
        if whole.rule != Reason::InputCountMismatch.name() {
            return whole;
        }
        let mut fewer = (1..count).rev().map(|count| with(&asked.inputs[..count]));
        fewer.find(|part| part.rule != whole.rule).unwrap_or(whole)
    }

    /// Two devices' tables may go by different names for one operator, and must not compete.
    fn part(&self, target: &Target, asked: &Signature) -> Part {
        let (devices, part) = (&self.catalog.devices, self.part_on_any_device(target, asked));
        let is_named = |name: &String| names::is_device(name);
        if devices.len() < 2
            || part.estimate.is_none()
            || asked.keys.iter().any(|it| is_named(&it.0))
            || asked.axes.iter().any(|it| is_named(&it.0))
        {
            return part;
        }
        let answering = Vec::from_iter(devices.iter().filter_map(|device| {
            let mut asked = asked.clone();
            asked.keys.push(device.clone());
            Some((device, self.part_on_any_device(target, &asked).estimate?.latency_us))
        }));
        if answering.iter().all(|(_, latency_us)| *latency_us == answering[0].1) {
            return part;
        }
        let choices = listed(answering.iter().map(|((name, value), _)| format!("{name}={value}")));
        let note = format!("several devices fit; choose with {choices}");
        self.describe(&target.kernels[0], Reason::Ambiguous.name(), note, None)
    }

    fn part_on_any_device(&self, target: &Target, asked: &Signature) -> Part {
        let mut asked = asked.clone();
        asked.inputs.truncate(target.input_count.unwrap_or(usize::MAX));
        let mut misses = Vec::new();
        let found = self.measured(target, &asked, &mut misses);
        found.or_else(|| self.estimated(target, &asked, &mut misses)).unwrap_or_else(|| {
            let miss = misses.into_iter().rev().max_by_key(|miss| miss.reason);
            let Miss { reason, note } = miss.unwrap_or_else(|| self.absence(target));
            self.describe(&target.kernels[0], reason.name(), note, None)
        })
    }

    fn measured(&self, target: &Target, asked: &Signature, misses: &mut Vec<Miss>) -> Option<Part> {
        let hits = target.kernels.iter().filter(|_| self.has_operands).filter_map(|kernel| {
            let is_matmul = self.mapping.kind(kernel) == Kind::Matmul;
            let search = Search { kernel, asked, input_count: target.input_count, is_matmul };
            let hit = search.among(self.catalog.rows_of.get(kernel)?);
            Some((kernel, hit.map_err(|miss| misses.push(miss)).ok()?))
        });
        let (kernel, hit) = hits.min_by_key(|(_, hit)| hit.rule)?;
        let note = match hit.repeats {
            1 => "measured once".into(),
            repeats => format!("the median of {repeats} measurements"),
        };
        let part = self.describe(kernel, &hit.rule.name(), note, Some(hit.estimate));
        Some(Part { matched_shapes: hit.shapes, ..part })
    }

    fn estimated(
        &self,
        target: &Target,
        asked: &Signature,
        misses: &mut Vec<Miss>,
    ) -> Option<Part> {
        if misses.iter().any(|miss| miss.reason == Reason::Ambiguous) {
            return None;
        }
        let Catalog { tables, tables_of, rows_of, .. } = self.catalog;
        let estimates = target.kernels.iter().filter_map(|kernel| {
            let kind = self.mapping.kind(kernel);
            // Only attention's shapes can lead to tables of another name.
            if kind != Kind::Attention && !tables_of.contains_key(kernel) {
                return None;
            }
            let view = || {
                View::of(kind, self.operator, &asked.inputs, &asked.outputs).with_keys(&asked.keys)
            };
            let view = (!asked.inputs.is_empty()).then(view);
            let name = view.as_ref().and_then(|view| view.operator).unwrap_or(kernel);
            let is_causal_instead = name == ENCODER && !tables_of.contains_key(name);
            let name = if is_causal_instead { PREFILL } else { name };
            let may_omit_axes = !self.has_operands || target.input_count.is_some();
            let (axes, keys, view) = (&asked.axes, &asked.keys, view.as_ref());
            let misfit = view.and_then(|view| view.misfit);
            let explain =
                |it| Reason::ShapeMismatch.because(format!("{:?} {it}", self.query_shapes));
            let own = tables_of.get(name);
            let wanted = Wanted { axes, keys, view, may_omit_axes, is_measured: false };
            let place = own.map(|own| wanted.choose(tables, own));
            let place = place.or_else(|| misfit.map(|it| Err(explain(it))))?;
            let place = place.map_err(|miss| misfit.map_or(miss, explain));
            let place =
                place.and_then(|(at, point)| tables[at].check(&point).map(|()| (at, point)));
            let (at, point) = place.map_err(|miss| misses.push(miss)).ok()?;
            let (mut estimate, row) = tables[at].estimate(&point).next()?;
            if is_causal_instead || wanted.conversion(&tables[at]).is_some() {
                estimate.source = estimate.source.max(Origin::Interpolated);
            }
            if is_causal_instead {
                // Without the causal mask there is up to twice the work.
                estimate =
                    banded(estimate.latency_us, log(2.0 / estimate.confidence), estimate.source);
            }
            Some((&tables[at], (estimate, row)))
        });
        let surest =
            estimates.reduce(|a, b| if b.1.0.confidence > a.1.0.confidence { b } else { a });
        let (table, (mut estimate, row)) = surest?;
        // Other shapes than the call's have led to that row, or they would have matched.
        let is_of_other_shapes = self.has_operands && rows_of.contains_key(&table.rows.operator);
        if estimate.source == Origin::Measured && is_of_other_shapes {
            estimate.source = Origin::Interpolated;
        }
        Some(self.describe_estimate(table, estimate, row))
    }

    fn describe_estimate(&self, table: &Table, estimate: Estimate, row: usize) -> Part {
        let (title, axes) = (table.title(), table.rows.axes.join(", "));
        let by_model = || format!("by {} over {axes} in {title}", table.model().method());
        let (rule, note) = match estimate.source {
            Origin::Measured => ("axes", format!("a row over {axes} in {title}")),
            Origin::Extrapolated => ("extrapolation", by_model()),
            _ => ("interpolation", by_model()),
        };
        let matched_shapes = vec![table.point(row).iter().map(|&value| value as u64).collect()];
        Part { matched_shapes, ..self.describe(&table.rows.operator, rule, note, Some(estimate)) }
    }

    fn absence(&self, target: &Target) -> Miss {
        let (operator, Catalog { tables_of, rows_of, .. }) = (self.operator, self.catalog);
        if target.is_mapped {
            let kernels = listed(target.kernels.iter().cloned());
            return Reason::NoData.because(format!("nothing is measured of {kernels}"));
        }
        let known = listed(tables_of.keys().chain(rows_of.keys()).cloned());
        let hint = if known.is_empty() { known } else { format!("; the source has {known}") };
        Reason::Unmapped.because(format!("{operator} is neither mapped nor measured{hint}"))
    }

    fn describe(&self, kernel: &str, rule: &str, note: String, estimate: Option<Estimate>) -> Part {
        let (kernel, rule, query_shapes) = (kernel.into(), rule.into(), self.query_shapes.clone());
        Part { kernel, query_shapes, matched_shapes: Vec::new(), rule, note, estimate }
    }
}

fn one(tensor: &Tensor) -> &[Tensor] {
    std::slice::from_ref(tensor)
}

/// The intervals add up, since the errors of one device's kernels are far from independent.
fn total(parts: &[Part]) -> Option<Estimate> {
    let found = Vec::from_iter(parts.iter().filter_map(|part| part.estimate));
    let weakest = found.iter().map(|estimate| estimate.source).max()?;
    let sum = |value: fn(&Estimate) -> f64| found.iter().map(value).sum::<f64>();
    let (latency_us, low_us) = (sum(|it| it.latency_us), sum(|it| it.low_us));
    Some(Estimate {
        latency_us,
        low_us,
        high_us: sum(|it| it.high_us),
        confidence: low_us / latency_us * found.len() as f64 / parts.len() as f64,
        source: if found.len() < parts.len() { Origin::Partial } else { weakest },
    })
}
