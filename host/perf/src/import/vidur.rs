//! Vidur's tables, in which each row times several operators, in milliseconds.

use crate::Call;

use super::sheet::Sheet;
use super::{Format, Outcome, Reading, Timed};

/// None of these columns is a property of the call.
const IGNORED: [&str; 3] = ["rank", "max_devices_per_node", "max_model_len"];
/// Vidur profiles in no other type.
const DTYPE: &str = "float16";
/// The table of a scheduler's overheads has this column, and no `time_stats`.
pub const OVERHEADS_MARK: &str = "ray_comm_time_mean";

pub fn recognizes(sheet: &Sheet) -> bool {
    sheet.names.iter().any(|name| name.starts_with("time_stats.") && operator(name).is_some())
        || sheet.find(OVERHEADS_MARK).is_some()
}

pub fn read(path: &str, sheet: &Sheet) -> Outcome<Reading> {
    let is_result = |it: &str| {
        it.starts_with("time_stats.") || it.ends_with("_mean") || it.ends_with("_median")
    };
    let columns = sheet.columns(|it| !is_result(it) && !IGNORED.contains(&it))?;
    let medians = sheet.names.iter().enumerate().filter_map(|(at, it)| Some((at, operator(it)?)));
    // Vidur files its collectives under `network/NAME/`, and the rows do not repeat that name.
    let network = match Vec::from_iter(path.rsplit(['/', '\\']).take(3))[..] {
        [_, name, "network"] => Some(name),
        _ => None,
    };
    let mut reading = Reading::new(Format::Vidur);
    for (at, operator) in medians {
        for row in sheet.rows.iter().filter(|row| !row.cells[at].is_empty()) {
            let parsed = sheet.latency_us(row, (at, 1e3));
            let parsed = parsed.and_then(|took| Ok((sheet.call(operator, row, &columns)?, took)));
            let (call, took) = match parsed {
                Ok(parsed) => parsed,
                Err(reason) => {
                    reading.add_or_skip(row.place, Err(reason));
                    continue;
                }
            };
            let timed =
                |call: Call| Timed { call: call.key("dtype", DTYPE), latency_us: Some(took) };
            if call.value("kv_cache_size").is_some() {
                // Each row has the timers of both phases, and of reshapes that launch nothing.
                let is_idle = took == 0.0 && operator.ends_with("reshape");
                if let Some(call) = as_attention(&call).filter(|_| !is_idle) {
                    reading.add_or_skip(row.place, Ok(timed(call)));
                }
            } else if sheet.find(OVERHEADS_MARK).is_some() {
                let call = as_overhead(call);
                reading.add_or_skip(row.place, Ok(Timed { call, latency_us: Some(took) }));
            } else if let Some(call) = as_collective(&call, network).or_else(|| as_gemm(&call)) {
                reading.add_or_skip(row.place, Ok(timed(call)));
            } else {
                let (common, before) = (as_streaming(&call), reading.rows.len());
                reading.add_or_skip(row.place, Ok(timed(call)));
                let common = common.filter(|it| reading.rows.len() > before && it.check().is_ok());
                reading.restated.extend(common.map(timed));
            }
        }
    }
    Ok(reading)
}

fn operator(column: &str) -> Option<&str> {
    match column.strip_prefix("time_stats.") {
        Some(rest) => rest.strip_suffix(".median"),
        None if column == OVERHEADS_MARK => column.strip_suffix("_mean"),
        None => column.strip_suffix("_median"),
    }
}

fn is_true(call: &Call, name: &str) -> bool {
    call.value(name) == Some(1.0)
        || call.text(name).is_some_and(|it| it.eq_ignore_ascii_case("true"))
}

fn as_overhead(mut call: Call) -> Call {
    for (name, _) in &mut call.axes {
        match name.as_str() {
            "batch_size" => *name = "batch".into(),
            "tensor_parallel_degree" => *name = "devices".into(),
            _ => {}
        }
    }
    call
}

fn as_collective(call: &Call, network: Option<&str>) -> Option<Call> {
    let topology = format!("per-node-{}", call.value("devices_per_node")?);
    let (devices, size) = (call.value("num_workers")?, call.value("size")?);
    let mut collective = Call::new(&call.operator).axis("devices", devices).axis("size", size);
    collective.keys.extend(network.map(|name| ("network".into(), name.into())));
    Some(with_device_of(call, collective.key("topology", &topology).key("size_unit", "bytes")))
}

/// Vidur writes no device, but users add a column for it.
fn with_device_of(row: &Call, mut call: Call) -> Call {
    call.keys.extend(row.keys.iter().filter(|it| crate::devices::is_key(&it.0)).cloned());
    call
}

/// Attention as one worker has it. The table gives the whole model's heads.
fn as_attention(call: &Call) -> Option<Call> {
    let (all_heads, workers) =
        (call.value("n_q_head")?, call.value("num_tensor_parallel_workers")?);
    let (heads, head_dim) = (all_heads / workers, call.value("n_embd")? / all_heads);
    let kv_heads = (call.value("n_kv_head")? / workers).max(1.0);
    let (batch, cached) = (call.value("batch_size")?, call.value("kv_cache_size")?);
    let chunk = call.value("prefill_chunk_size")?;
    let is_prefill = is_true(call, "is_prefill") || chunk > 0.0;
    let attention = |operator: &str, seq: f64| {
        let call = Call::new(operator).axis("batch", batch).axis("seq", seq).axis("heads", heads);
        call.axis("kv_heads", kv_heads).axis("head_dim", head_dim)
    };
    let token_dims = batch * chunk.max(1.0) * head_dim;
    let mut common = match (call.operator.as_str(), is_prefill) {
        ("attn_prefill", false) | ("attn_decode", true) => return None,
        ("attn_prefill", true) if cached == 0.0 => attention("attention-prefill", chunk),
        ("attn_prefill", true) => attention("attention-chunk", chunk).axis("cached", cached),
        ("attn_decode", false) => attention("attention-decode", cached + 1.0),
        ("attn_kv_cache_save", _) => {
            Call::new("kv_cache_save").axis("elements", 2.0 * kv_heads * token_dims)
        }
        (other, _) => Call::new(other).axis("elements", heads * token_dims),
    };
    let backend = call.text("attention_backend").and_then(|it| it.rsplit('.').next());
    common.keys.extend(backend.map(|it| ("backend".into(), it.to_lowercase())));
    common.keys.extend(call.value("block_size").map(|it| ("block_size".into(), it.to_string())));
    Some(with_device_of(call, common))
}

/// The width of the queries and of the keys, and the MLP's inner width, as one worker has them.
fn widths(call: &Call) -> Option<[f64; 3]> {
    let (width, workers) = (call.value("n_embd")?, call.value("num_tensor_parallel_workers")?);
    let kv_share = call.value("n_kv_head").zip(call.value("n_head")).map_or(1.0, |(kv, q)| kv / q);
    Some([width, width * kv_share, call.value("n_expanded_embd")?].map(|it| it / workers))
}

/// A transformer's four projections.
fn as_gemm(call: &Call) -> Option<Call> {
    let (width, [queries, keys, inner]) = (call.value("n_embd")?, widths(call)?);
    let (n, k) = match call.operator.as_str() {
        "attn_pre_proj" => (queries + 2.0 * keys, width),
        "attn_post_proj" => (width, queries),
        "mlp_up_proj" => (if is_true(call, "use_gated_mlp") { 2.0 * inner } else { inner }, width),
        "mlp_down_proj" => (width, inner),
        _ => return None,
    };
    let gemm = Call::new("gemm").axis("m", call.value("num_tokens")?).axis("n", n).axis("k", k);
    Some(with_device_of(call, gemm))
}

/// The rest of a layer. The table does not name its norm, which is RMS in Vidur's gated models.
fn as_streaming(call: &Call) -> Option<Call> {
    let (width, [queries, keys, inner]) = (call.value("n_embd")?, widths(call)?);
    let (operator, width) = match (call.operator.as_str(), is_true(call, "use_gated_mlp")) {
        ("input_layernorm" | "post_attention_layernorm", true) => ("rms_norm", width),
        ("input_layernorm" | "post_attention_layernorm", false) => ("layer_norm", width),
        ("mlp_act", true) => ("silu_and_mul", 2.0 * inner),
        ("mlp_act", false) => ("gelu", inner),
        ("attn_rope", _) => ("rope", queries + keys),
        ("emb", _) => ("embedding", width),
        ("add", _) => ("add", width),
        _ => return None,
    };
    let common = Call::new(operator).axis("elements", call.value("num_tokens")? * width);
    Some(with_device_of(call, common))
}
