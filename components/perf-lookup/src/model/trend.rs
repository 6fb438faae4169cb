//! The part of a model that spans the whole table: a roofline, and trees on the ratio to it.

use libm::log;
use serde::{Deserialize, Serialize};

use super::boosting;
use super::family::{Family, fill};
use super::forest::{Features, Forest, LANES};
use super::roofline::Roofline;
use super::rows::{Rows, mean};
use super::space::Space;

/// More rows than this are not worth the trees' time.
const MOST_ROWS: usize = 50_000;
/// The numbers of processors that a device might have.
const PROCESSORS: std::ops::RangeInclusive<u16> = 8..=320;

#[derive(Clone, Serialize, Deserialize)]
pub struct Trend {
    pub family: Family,
    pub space: Space,
    pub roofline: Roofline,
    /// How many blocks run at once. A last wave that is partly empty takes as long as a full one.
    processors: f64,
    forest: Forest,
}

/// The two terms of a latency's logarithm.
#[derive(Clone, Copy)]
pub struct Terms {
    pub roofline: f64,
    pub trees: f64,
}

impl Terms {
    pub fn sum(self, trust_in_trees: f64) -> f64 {
        self.roofline + trust_in_trees * self.trees
    }
}

impl Trend {
    pub fn fit(family: Family, rows: &Rows, with_trees: bool) -> Self {
        let space = Space::new(rows);
        let roofline = Roofline::fit(family, &space, rows);
        let mut trend = Self { family, space, roofline, processors: 1.0, forest: <_>::default() };
        if with_trees {
            let rows = rows.shuffled(MOST_ROWS);
            let rooflines = Vec::from_iter(rows.iter().map(|(point, _)| trend.roofline_us(point)));
            let ratios = Vec::from_iter(rows.logs.iter().zip(&rooflines).map(|(y, r)| y - log(*r)));
            trend.processors = count_processors(family, &rows, &ratios);
            let features = rows.iter().zip(rooflines).map(|((at, _), r)| trend.features(at, r));
            trend.forest = boosting::grow(&Vec::from_iter(features), &ratios);
        }
        trend
    }

    pub fn has_trees(&self) -> bool {
        !self.forest.is_empty()
    }

    pub fn roofline_us(&self, point: &[f64]) -> f64 {
        self.roofline.latency_us(point, &self.space.coordinates(point))
    }

    /// The terms at the nearest place, within the range of every axis, to each of these points.
    pub fn terms_within(&self, points: &[f64]) -> Vec<Terms> {
        let points = points.chunks(self.space.axes.len());
        self.terms_by(points.map(|point| self.space.clamp(point)))
    }

    pub fn terms(&self, point: &[f64]) -> Terms {
        self.terms_by([point].into_iter())[0]
    }

    fn terms_by(&self, points: impl Iterator<Item = impl AsRef<[f64]>>) -> Vec<Terms> {
        let mut terms = Vec::with_capacity(points.size_hint().0);
        let features = points.map(|point| {
            let point = &point.as_ref()[..self.space.axes.len()];
            let roofline_us = self.roofline_us(point);
            terms.push(Terms { roofline: log(roofline_us), trees: 0.0 });
            self.features(point, roofline_us)
        });
        let trees = self.forest.predict(features);
        terms.iter_mut().zip(trees).for_each(|(terms, trees)| terms.trees = trees.into());
        terms
    }

    fn features(&self, point: &[f64], roofline_us: f64) -> Features {
        let mut features = [0.0; LANES];
        let mut places = features.iter_mut();
        let mut add = |value: f64| places.next().map_or((), |place| *place = value as f32);
        add(roofline_us);
        point.iter().zip(&self.space.axes).filter(|it| it.1.varies()).for_each(|it| add(*it.0));
        if let Some(blocks) = self.family.blocks(point) {
            let work = self.family.work(point);
            add(work.multiply_adds / work.elements_moved);
            add(blocks);
            add(fill(blocks, self.processors));
        }
        self.family.hints(point, add);
        features
    }
}

/// The number for which empty places in the last wave best explain the ratios.
fn count_processors(family: Family, rows: &Rows, ratios: &[f64]) -> f64 {
    let blocks = rows.iter().zip(ratios).filter_map(|((at, _), &r)| Some((family.blocks(at)?, r)));
    let sample = Vec::from_iter(blocks.take(4096));
    let correlation = |processors: f64| {
        // The first wave says little, since it is partly empty for any number.
        let later = sample.iter().filter(|(blocks, _)| *blocks > processors);
        let pairs = Vec::from_iter(later.map(|&(blocks, r)| (fill(blocks, processors), r)));
        let (x, y) = (mean(pairs.iter().map(|it| it.0)), mean(pairs.iter().map(|it| it.1)));
        let covariance: f64 = pairs.iter().map(|it| (x - it.0) * (it.1 - y)).sum();
        covariance / pairs.iter().fold(1e-9, |sum, it| sum + (x - it.0) * (x - it.0)).sqrt()
    };
    let scored = PROCESSORS.map(f64::from).map(|count| (correlation(count), count));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |(_, count)| count)
}
