//! What is known of an operator before anything is measured: how its work grows with its axes.

use serde::{Deserialize, Serialize};

pub const GEMM_AXES: [&str; 3] = ["m", "n", "k"];
pub const ATTENTION_AXES: [&str; 5] = ["batch", "seq", "heads", "kv_heads", "head_dim"];
pub const COLLECTIVE_AXES: [&str; 2] = ["devices", "size"];

/// A kind of operator, with the places of its axes in a point.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Family {
    Gemm {
        axes: [usize; 3],
        batch: Option<usize>,
    },
    Attention {
        axes: [usize; 5],
        is_decode: bool,
        window: Option<f64>,
    },
    Collective {
        axes: [usize; 2],
    },
    /// Each axis counts elements that pass through memory once.
    Streaming,
    /// Nothing is known, so a power of each axis is fitted.
    Unknown,
}

/// What a call has to do.
pub struct Work {
    pub multiply_adds: f64,
    pub elements_moved: f64,
    /// Blocks of threads, each of which has a cost however little it does.
    pub blocks: f64,
}

impl Family {
    /// Recognizes a family by a table's axes. It must account for every one of them.
    pub fn of(operator: &str, names: &[String], window: Option<f64>) -> Self {
        let place = |name: &str| names.iter().position(|it| it == name);
        let batch = place("batch");
        let is_decode = operator.contains("decode");
        if let Some(axes) = places(GEMM_AXES, names, batch.is_some().into()) {
            Self::Gemm { axes, batch }
        } else if let Some(axes) = places(ATTENTION_AXES, names, 0)
            && (is_decode || operator.contains("prefill") || operator.ends_with("encoder"))
        {
            Self::Attention { axes, is_decode, window }
        } else if let Some(axes) = places(COLLECTIVE_AXES, names, 0) {
            Self::Collective { axes }
        } else if !names.is_empty() && names.iter().all(|name| name.starts_with("elements")) {
            Self::Streaming
        } else {
            Self::Unknown
        }
    }

    pub fn work(self, point: &[f64]) -> Work {
        let (multiply_adds, elements_moved) = match self {
            Self::Gemm { axes, batch } => {
                let ([m, n, k], batch) = (axes.map(|at| point[at]), batch.map(|at| point[at]));
                let batch = batch.unwrap_or(1.0);
                (batch * m * n * k, batch * (m * k + k * n + m * n))
            }
            Self::Attention { axes, is_decode, window } => {
                let [batch, seq, heads, kv_heads, head_dim] = axes.map(|at| point[at]);
                let seen = window.map_or(seq, |window| seq.min(window));
                let (pairs, queries, keys) = match is_decode {
                    true => (seen, 1.0, seen),
                    false => (seen * (seq - seen / 2.0), seq, seq),
                };
                let both = 2.0 * batch * head_dim;
                (both * heads * pairs, both * (heads * queries + kv_heads * keys))
            }
            Self::Collective { axes } => {
                let [devices, size] = axes.map(|at| point[at]);
                (0.0, size * (1.0 - 1.0 / devices.max(1.01)))
            }
            Self::Streaming => (0.0, point.iter().sum()),
            Self::Unknown => (0.0, 0.0),
        };
        Work { multiply_adds, elements_moved, blocks: self.blocks(point).unwrap_or(0.0) }
    }

    /// The axis that kernels round up to whole tiles.
    pub fn tiled_axis(self) -> Option<usize> {
        match self {
            Self::Gemm { axes: [m, ..], .. } => Some(m),
            Self::Attention { axes: [_, seq, ..], .. } => Some(seq),
            _ => None,
        }
    }

    /// Whether libraries choose another kernel as this axis grows, however large it is already.
    /// Attention's kernels split and schedule their work by the batch and the heads, and a
    /// collective's algorithm follows the number of devices.
    pub fn switches_kernels(self, axis: usize) -> bool {
        match self {
            Self::Attention { axes: [_, seq, ..], .. } => axis != seq,
            Self::Collective { axes: [devices, _] } => axis == devices,
            _ => false,
        }
    }

    /// How many blocks of threads a kernel with the usual tiles would launch.
    pub fn blocks(self, point: &[f64]) -> Option<f64> {
        match self {
            Self::Gemm { axes: [m, n, _], batch } => {
                let batch = batch.map_or(1.0, |at| point[at]);
                Some(batch * tiles(point[m], 128.0) * tiles(point[n], 256.0))
            }
            Self::Attention { axes, is_decode, .. } => {
                let [batch, seq, heads, kv_heads, _] = axes.map(|at| point[at]);
                Some(batch * if is_decode { kv_heads } else { heads * tiles(seq, 128.0) })
            }
            _ => None,
        }
    }

    /// Quantities at whose thresholds libraries tend to change kernels.
    pub fn hints(self, point: &[f64], mut add: impl FnMut(f64)) {
        match self {
            Self::Gemm { axes, .. } => {
                let [m, n, k] = axes.map(|at| point[at]);
                let least_aligned = fill(n, 8.0).min(fill(k, 8.0));
                [fill(m, 8.0), fill(m, 128.0), m * n, n * k, m * k, n / k, least_aligned]
                    .into_iter()
                    .for_each(&mut add);
                add(tiles(m, 64.0) * tiles(n, 64.0));
            }
            Self::Attention { axes, .. } => {
                let [batch, seq, heads, kv_heads, _] = axes.map(|at| point[at]);
                let tokens = batch * seq;
                [heads / kv_heads, batch * heads, tokens, tokens * heads, tokens * kv_heads]
                    .into_iter()
                    .for_each(&mut add);
                add(fill(seq, 128.0));
            }
            _ => {}
        }
    }
}

fn places<const N: usize>(
    wanted: [&str; N],
    names: &[String],
    others: usize,
) -> Option<[usize; N]> {
    let found = wanted.iter().filter_map(|name| names.iter().position(|it| it == name));
    Vec::from_iter(found).try_into().ok().filter(|_| names.len() == N + others)
}

pub fn tiles(size: f64, tile: f64) -> f64 {
    (size / tile).ceil()
}

/// The share of its tiles that a size fills.
pub fn fill(size: f64, tile: f64) -> f64 {
    size / (tiles(size, tile) * tile)
}
