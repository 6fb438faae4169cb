//! Vidur's tables, in which each row times several operators, in milliseconds.

use crate::Call;

use super::sheet::Sheet;
use super::{Format, Outcome, Reading, Timed};

/// Neither of these columns is a property of the call.
const IGNORED: [&str; 2] = ["rank", "max_devices_per_node"];
/// Vidur profiles in no other type.
const DTYPE: &str = "float16";

pub fn recognizes(sheet: &Sheet) -> bool {
    sheet.names.iter().any(|name| operator(name).is_some())
}

pub fn read(sheet: &Sheet) -> Outcome<Reading> {
    let columns = sheet.columns(|it| !it.starts_with("time_stats.") && !IGNORED.contains(&it))?;
    let medians = sheet.names.iter().enumerate().filter_map(|(at, it)| Some((at, operator(it)?)));
    let mut reading = Reading::new(Format::Vidur);
    for (at, operator) in medians {
        for row in sheet.rows.iter().filter(|row| !row.cells[at].is_empty()) {
            let timed = sheet.latency_us(row, (at, 1e3)).and_then(|latency_us| {
                let call = sheet.call(operator, row, &columns)?;
                let call = as_collective(&call).or_else(|| as_gemm(&call)).unwrap_or(call);
                Ok(Timed { call: call.key("dtype", DTYPE), latency_us: Some(latency_us) })
            });
            reading.add_or_skip(row.place, timed);
        }
    }
    Ok(reading)
}

fn operator(column: &str) -> Option<&str> {
    column.strip_prefix("time_stats.")?.strip_suffix(".median")
}

fn axis(call: &Call, name: &str) -> Option<f64> {
    call.axes.iter().find(|(own, _)| own == name).map(|&(_, value)| value)
}

fn as_collective(call: &Call) -> Option<Call> {
    let topology = format!("per-node-{}", axis(call, "devices_per_node")?);
    let (devices, size) = (axis(call, "num_workers")?, axis(call, "size")?);
    let collective = Call::new(&call.operator).axis("devices", devices).axis("size", size);
    Some(collective.key("topology", &topology).key("size_unit", "bytes"))
}

/// A transformer's four projections, as one worker has them.
fn as_gemm(call: &Call) -> Option<Call> {
    let (width, expanded) = (axis(call, "n_embd")?, axis(call, "n_expanded_embd")?);
    let workers = axis(call, "num_tensor_parallel_workers")?;
    let kv_width = || Some(width / axis(call, "n_head")? * axis(call, "n_kv_head")?);
    let is_gated =
        call.keys.iter().any(|it| it.0 == "use_gated_mlp" && it.1.eq_ignore_ascii_case("true"));
    let (n, k) = match call.operator.as_str() {
        "attn_pre_proj" => ((width + 2.0 * kv_width()?) / workers, width),
        "attn_post_proj" => (width, width / workers),
        "mlp_up_proj" => (if is_gated { 2.0 } else { 1.0 } * expanded / workers, width),
        "mlp_down_proj" => (width, expanded / workers),
        _ => return None,
    };
    Some(Call::new("gemm").axis("m", axis(call, "num_tokens")?).axis("n", n).axis("k", k))
}
