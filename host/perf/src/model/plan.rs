//! The calls of one step of a transformer, as a serving engine makes them on one device.

use serde::{Deserialize, Serialize};
use tensormill_core::{Error, Result};

use super::{Transformer, tables};
use crate::{Call, Table};

/// Within this bound, no product of sizes overflows.
const MOST_TOKENS: u64 = 1 << 32;

/// What a step does with each sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// It reads the whole prompt.
    Prefill,
    /// It adds one token.
    Decode,
}

/// One forward pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// What it does with each sequence.
    pub phase: Phase,
    /// The number of sequences.
    pub batch: u64,
    /// Each sequence's tokens, with the new one when decoding.
    pub length: u64,
    /// The number of devices that share each layer, by tensor parallelism.
    pub tp: u64,
}

/// A call that a model makes several times.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Planned {
    /// The part of the model that makes it, such as `attention.qkv`.
    pub module: &'static str,
    /// The call, with its operands where it has any.
    pub call: Call,
    /// The same call as the row of a table.
    pub row: Call,
    /// How often a step makes it.
    pub count: u64,
}

impl Transformer {
    /// The calls of a step. Each gets those of `keys` that choose among its operator's `tables`.
    pub fn plan(
        &self,
        step: Step,
        tables: &[Table],
        keys: &[(String, String)],
    ) -> Result<Vec<Planned>> {
        self.check(step).map_err(Error::usage)?;
        let dtype = self.dtype.clone().unwrap_or_else(|| tables::usual_dtype(tables));
        let tokens = step.batch * if step.phase == Phase::Prefill { step.length } else { 1 };
        let mut plan = Plan { model: self, step, tokens, dtype: &dtype, calls: Vec::new() };
        plan.all();
        plan.calls.retain(|it| it.count > 0);
        tables::check_keys(tables, keys)?;
        tables::choose(&mut plan.calls, tables, keys);
        Ok(plan.calls)
    }

    fn check(&self, Step { batch, length, tp, .. }: Step) -> Result<(), String> {
        if !(1..=MOST_TOKENS).contains(&batch.saturating_mul(length)) {
            return Err(format!("a step cannot have {batch} sequences of {length} tokens"));
        }
        let Self { heads, kv_heads, .. } = *self;
        // Where the devices outnumber the key heads, engines repeat those.
        let is_even = tp > 0 && heads % tp == 0 && (kv_heads % tp == 0 || tp % kv_heads == 0);
        let uneven = || format!("{tp} devices cannot share {heads} heads and {kv_heads} key heads");
        is_even.then_some(()).ok_or_else(uneven)
    }
}

struct Plan<'a> {
    model: &'a Transformer,
    step: Step,
    tokens: u64,
    dtype: &'a str,
    calls: Vec<Planned>,
}

impl Plan<'_> {
    fn all(&mut self) {
        let (model, Step { batch, tp, .. }, tokens) = (self.model, self.step, self.tokens);
        let Transformer { layers, width, head_dim, .. } = *model;
        let (heads, kv_heads) = (model.heads / tp, model.kv_heads.div_ceil(tp));
        let vocabulary = model.vocabulary.div_ceil(tp);

        let embedding = self.shaped("embedding", &[&[vocabulary, width]]).input([tokens], "int64");
        self.add("embedding", 1, embedding, &[("elements", tokens * width)]);
        self.norm("norm", layers * model.norms_per_layer + 1, tokens, width);
        self.projection("attention.qkv", (heads + 2 * kv_heads) * head_dim, width);
        for count in [heads, kv_heads].into_iter().filter(|_| model.norms_heads) {
            self.norm("attention.norm", layers, tokens * count, head_dim);
        }
        if model.is_rotary {
            self.streaming("attention.rope", "rope", (heads + kv_heads) * head_dim);
        }
        let (window, windowed) =
            model.window.filter(|it| it.0 < self.step.length).unwrap_or((0, 0));
        self.attention(layers - windowed, 0, [heads, kv_heads]);
        self.attention(windowed, window, [heads, kv_heads]);
        self.projection("attention.out", width, heads * head_dim);
        self.mlp();
        let residual = self.shaped("add", &[&[tokens, width], &[tokens, width]]);
        self.add("residual", 2 * layers, residual, &[("elements", tokens * width)]);
        if tp > 1 {
            // After the embedding, and after each layer's attention and MLP.
            let sum = self.shaped("all_reduce", &[&[tokens, width]]).axis("devices", tp as f64);
            self.add(
                "all_reduce",
                2 * layers + 1,
                sum,
                &[("devices", tp), ("size", tokens * width)],
            );
        }
        // Only each sequence's last token needs logits.
        self.gemm("lm_head", 1, [batch, vocabulary, width], self.dtype);
    }

    fn mlp(&mut self) {
        let (model, tp, tokens) = (self.model, self.step.tp, self.tokens);
        if let Some(experts) = &model.experts {
            self.gemm("mlp.router", model.layers, [tokens, experts.count, model.width], self.dtype);
            let sizes = [
                ("num_tokens", tokens),
                ("hidden_size", model.width),
                ("inter_size", experts.inner),
                ("topk", experts.chosen),
                ("num_experts", experts.count),
                ("moe_tp_size", tp),
                ("moe_ep_size", 1),
            ];
            let call = row("moe", model.weights.as_deref().unwrap_or(self.dtype), &sizes);
            let (module, count) = ("mlp.experts", model.layers);
            self.calls.push(Planned { module, row: call.clone(), call, count });
        }
        let dense = model.experts.as_ref().map_or(Some(model.inner), |it| it.shared_inner);
        if let Some(inner) = dense.map(|inner| inner.div_ceil(tp)) {
            let up = if model.is_gated { 2 * inner } else { inner };
            self.projection("mlp.up", up, model.width);
            self.streaming("mlp.activation", model.activation, up);
            self.projection("mlp.down", model.width, inner);
        }
    }

    fn attention(&mut self, count: u64, window: u64, [heads, kv_heads]: [u64; 2]) {
        let (Step { phase, batch, length, .. }, dim) = (self.step, self.model.head_dim);
        let (operator, new, seq, window) = match phase {
            Phase::Prefill => ("attention-prefill", length, length, window),
            // A new token reads the window and no more, as it would a sequence of that length.
            Phase::Decode => ("attention-decode", 1, if window > 0 { window } else { length }, 0),
        };
        let (queries, keys) = ([batch, heads, new, dim], [batch, kv_heads, seq, dim]);
        let call = self.shaped("attention", &[&queries, &keys, &keys]);
        let sizes = [
            ("batch", batch),
            ("seq", seq),
            ("heads", heads),
            ("kv_heads", kv_heads),
            ("head_dim", dim),
        ];
        let mut row = row(operator, self.dtype, &sizes);
        row.keys.extend((window > 0).then(|| ("window".into(), window.to_string())));
        let call = call.key("window", &window.to_string());
        self.calls.push(Planned { module: "attention.core", call, row, count });
    }

    fn projection(&mut self, module: &'static str, n: u64, k: u64) {
        let dtype = self.model.weights.as_deref().unwrap_or(self.dtype);
        self.gemm(module, self.model.layers, [self.tokens, n, k], dtype);
    }

    fn gemm(&mut self, module: &'static str, count: u64, [m, n, k]: [u64; 3], dtype: &str) {
        let call = Call::new("gemm").input([m, k], dtype).input([k, n], dtype);
        self.add(module, count, call, &[("m", m), ("n", n), ("k", k)]);
    }

    fn norm(&mut self, module: &'static str, count: u64, rows: u64, width: u64) {
        let call = match self.model.is_gated {
            true => self.shaped("rms_norm", &[&[rows, width], &[width]]),
            false => self.shaped("layer_norm", &[&[rows, width], &[width], &[width]]),
        };
        self.add(module, count, call, &[("elements", rows * width)]);
    }

    fn streaming(&mut self, module: &'static str, operator: &str, width: u64) {
        let call = self.shaped(operator, &[&[self.tokens, width]]);
        self.add(module, self.model.layers, call, &[("elements", self.tokens * width)]);
    }

    fn shaped(&self, operator: &str, shapes: &[&[u64]]) -> Call {
        shapes.iter().fold(Call::new(operator), |call, &shape| call.input(shape, self.dtype))
    }

    fn add(&mut self, module: &'static str, count: u64, call: Call, sizes: &[(&str, u64)]) {
        let row = row(&call.operator, &call.inputs[0].dtype, sizes);
        self.calls.push(Planned { module, call, row, count });
    }
}

fn row(operator: &str, dtype: &str, sizes: &[(&str, u64)]) -> Call {
    let call = Call::new(operator).key("dtype", dtype);
    sizes.iter().fold(call, |call, &(name, size)| call.axis(name, size as f64))
}
