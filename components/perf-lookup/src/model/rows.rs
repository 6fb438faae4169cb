//! The measurements that a model learns from.

/// The most axes that a table can have.
pub const MOST_AXES: usize = 16;

/// Points and the logarithms of their latencies.
#[derive(Clone)]
pub struct Rows {
    pub axes: usize,
    pub points: Vec<f64>,
    pub logs: Vec<f64>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.logs.len()
    }

    pub fn point(&self, row: usize) -> &[f64] {
        &self.points[row * self.axes..][..self.axes]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[f64], f64)> {
        (0..self.len()).map(|row| (self.point(row), self.logs[row]))
    }

    /// The values of an axis, ascending and each once.
    pub fn distinct(&self, axis: usize) -> Vec<f64> {
        let mut values = Vec::from_iter(self.iter().map(|(point, _)| point[axis]));
        values.sort_unstable_by(f64::total_cmp);
        values.dedup();
        values
    }

    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let mut selected = Self { axes: self.axes, points: Vec::new(), logs: Vec::new() };
        for row in rows {
            selected.points.extend_from_slice(self.point(row));
            selected.logs.push(self.logs[row]);
        }
        selected
    }

    /// The rows that are kept, and those that are held out.
    pub fn split(&self, is_held: impl Fn(usize) -> bool) -> (Self, Self) {
        let half = |held| self.select((0..self.len()).filter(|&row| is_held(row) == held));
        (half(false), half(true))
    }

    /// Up to `most` rows, in an order that looks random and is always the same.
    pub fn shuffled(&self, most: usize) -> Self {
        let mut order = Vec::from_iter(0..self.len());
        order.sort_by_cached_key(|&row| scramble(row as u64));
        self.select(order.into_iter().take(most))
    }
}

/// SplitMix64's output function.
pub fn scramble(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, n), x| (sum + x, n + 1.0));
    if count > 0.0 { sum / count } else { 0.0 }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

/// The value that `share` of these, and of one more like them, would not exceed.
pub fn quantile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let rank = (share * (values.len() + 1) as f64).ceil() as usize;
    values.get(rank.saturating_sub(1)).or(values.last()).copied()
}
