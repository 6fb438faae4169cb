//! The sizes in a Hugging Face `config.json`.

use serde_json::Value;
use tensormill_core::{Error, Result, text};

use crate::agreement::same_dtype;

/// Decoders with RMS norms, rotary positions and a gated MLP.
const LIKE_LLAMA: &str = "llama mistral ministral mixtral qwen2 qwen2_moe qwen3 qwen3_moe gemma \
    gemma2 gemma3_text phi3 granite internlm2 smollm3";
/// Decoders with layer norms and a plain MLP.
const LIKE_GPT: &str = "gpt2 gpt_bigcode gpt_neox gptj opt phi starcoder2";
/// Within this bound on each size, no product of them overflows.
const LARGEST_SIZE: u64 = 1 << 24;

/// A decoder-only transformer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Transformer {
    /// The type of its activations, if its configuration names one.
    pub dtype: Option<String>,
    /// The type of its layers' weights, if they are quantized.
    pub weights: Option<String>,
    pub(super) layers: u64,
    pub(super) width: u64,
    pub(super) inner: u64,
    pub(super) heads: u64,
    pub(super) kv_heads: u64,
    pub(super) head_dim: u64,
    pub(super) vocabulary: u64,
    pub(super) is_gated: bool,
    pub(super) activation: &'static str,
    pub(super) is_rotary: bool,
    pub(super) norms_per_layer: u64,
    pub(super) norms_heads: bool,
    /// A sliding window's length, and how many layers have it.
    pub(super) window: Option<(u64, u64)>,
    pub(super) experts: Option<Experts>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Experts {
    pub count: u64,
    pub chosen: u64,
    pub inner: u64,
    /// The inner width of an expert that every token passes.
    pub shared_inner: Option<u64>,
}

impl Transformer {
    /// Reads a `config.json`. It refuses an architecture that it does not know.
    pub fn from_config(name: &str, bytes: &[u8]) -> Result<Self> {
        let read = text::decode(bytes).map_err(String::from).and_then(|text| {
            let config = serde_json::from_str(&text);
            Self::from_json(&config.map_err(|error| format!("it is not JSON: {error}"))?)
        });
        read.map_err(|cause| Error::file(name, text::shortened(&cause)))
    }

    fn from_json(outer: &Value) -> Result<Self, String> {
        let config = Some(&outer["text_config"]).filter(|it| it.is_object()).unwrap_or(outer);
        let kind = config["model_type"].as_str().ok_or("it has no model_type")?;
        let is = |kinds: &str| kinds.split(' ').any(|it| it == kind);
        if !is(LIKE_LLAMA) && !is(LIKE_GPT) {
            return Err(format!(
                "the architecture '{kind}' is not known; price it with price_model in Python"
            ));
        }
        let optional = |names: &str| {
            let mut given = names.split(' ').filter(|&name| !config[name].is_null());
            let size = |name| config[name].as_u64().filter(|it| (1..=LARGEST_SIZE).contains(it));
            let odd = |name| format!("its {name} cannot be {}", config[name]);
            given.next().map(|name| size(name).ok_or_else(|| odd(name))).transpose()
        };
        let size = |names: &str| {
            optional(names)?.ok_or_else(|| format!("it has no {}", names.replace(' ', " or ")))
        };
        let (layers, width) = (size("num_hidden_layers n_layer")?, size("hidden_size n_embd")?);
        let (heads, is_gated) = (size("num_attention_heads n_head")?, is(LIKE_LLAMA));
        let all_kv_heads = if config["multi_query"] == true { 1 } else { heads };
        let inner = match is_gated {
            true => size("intermediate_size")?,
            false => optional("intermediate_size n_inner ffn_dim")?.unwrap_or(4 * width),
        };
        let has_dense_layers =
            config["mlp_only_layers"].as_array().is_some_and(|it| !it.is_empty())
                || config["decoder_sparse_step"].as_u64().is_some_and(|step| step != 1);
        if has_dense_layers {
            return Err("only some of its layers have experts, which cannot be priced".into());
        }
        let experts = match optional("num_local_experts num_experts")? {
            None if is("mixtral qwen2_moe qwen3_moe") => {
                return Err("it has no num_local_experts or num_experts".into());
            }
            None => None,
            Some(count) => Some(Experts {
                count,
                chosen: size("num_experts_per_tok")?,
                inner: optional("moe_intermediate_size")?.unwrap_or(inner),
                shared_inner: optional("shared_expert_intermediate_size")?,
            }),
        };
        let windowed = match config["layer_types"].as_array() {
            Some(types) => types.iter().filter(|it| *it == "sliding_attention").count() as u64,
            None if is("gemma2") => layers.div_ceil(2),
            None if is("gemma3_text") => {
                layers - layers / optional("sliding_window_pattern")?.unwrap_or(6)
            }
            None if config["use_sliding_window"] == true => {
                layers.saturating_sub(config["max_window_layers"].as_u64().unwrap_or(0))
            }
            None if kind.starts_with("qwen") || config["use_sliding_window"] == false => 0,
            None => layers,
        };
        let window = if windowed > 0 { optional("sliding_window")? } else { None };
        let activation = ["hidden_activation", "hidden_act", "activation_function"];
        let activation = activation.iter().find_map(|&name| config[name].as_str());
        let dtype = [config, outer].map(|it| it["dtype"].as_str().or(it["torch_dtype"].as_str()));
        Ok(Self {
            dtype: dtype.into_iter().flatten().next().map(same_dtype),
            weights: quantized(&outer["quantization_config"]),
            layers,
            width,
            inner,
            heads,
            kv_heads: optional("num_key_value_heads")?.unwrap_or(all_kv_heads),
            head_dim: optional("head_dim")?.unwrap_or(width.div_ceil(heads)),
            vocabulary: size("vocab_size")?,
            is_gated,
            activation: match (
                activation.unwrap_or(if is_gated && !kind.starts_with("gemma") {
                    "silu"
                } else {
                    "gelu"
                }),
                is_gated,
            ) {
                (name, true) if name.contains("gelu") => "gelu_and_mul",
                (_, true) => "silu_and_mul",
                ("relu", false) => "relu",
                (_, false) => "gelu",
            },
            is_rotary: !is("gpt2 gpt_bigcode opt"),
            norms_per_layer: if is("gemma2 gemma3_text") {
                4
            } else {
                2 - u64::from(is("gptj phi"))
            },
            norms_heads: is("qwen3 qwen3_moe gemma3_text"),
            window: window.map(|length| (length, windowed.min(layers))),
            experts,
        })
    }
}

/// aiconfigurator's name for the type of quantized weights, or else the method's own name.
fn quantized(config: &Value) -> Option<String> {
    let method =
        config.as_object().map(|_| config["quant_method"].as_str().unwrap_or("quantized"))?;
    let has_blocks = method == "fp8" && config["weight_block_size"].is_array();
    Some(if has_blocks { "fp8_block" } else { method }.into())
}
