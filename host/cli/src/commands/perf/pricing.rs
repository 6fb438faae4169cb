//! The report on a whole trace.

use anyhow::Result;
use tensormill::front::text::{counted, grouped};
use tensormill::perf::{Bill, Total};

use super::microseconds;
use crate::table::table;
use crate::terminal::Terminal;

/// The text report shows this many misses, and the JSON report all.
const MOST_MISSES_SHOWN: usize = 12;

pub fn report(bill: &Bill, terminal: &Terminal) -> Result<()> {
    terminal.report(bill, || {
        let line = |label: &str, total: &Total| {
            let Total { calls, latency_us, low_us, high_us, recorded_us, .. } = *total;
            let latencies = [Some(latency_us), Some(low_us), Some(high_us), recorded_us];
            let latencies = latencies.map(|it| it.map(microseconds).unwrap_or_default());
            [label.into(), grouped(calls as u64)].into_iter().chain(latencies).collect()
        };
        let sources = bill.by_source.iter().map(|(source, total)| line(source.name(), total));
        let header = ["source", "calls", "latency", "low", "high", "recorded"];
        let totals = table(&header, 1, sources.chain([line("total", &bill.total)]));
        if bill.missed.is_empty() {
            return totals;
        }
        let misses = bill.missed.iter().take(MOST_MISSES_SHOWN).map(|it| {
            vec![
                it.operator.clone(),
                it.kernel.clone(),
                it.reason.clone(),
                grouped(it.calls as u64),
            ]
        });
        let misses = table(&["operator", "kernel", "reason", "calls"], 3, misses);
        let more = match bill.missed.len().saturating_sub(MOST_MISSES_SHOWN) {
            0 => String::new(),
            more => format!("and {more} more, which --json lists"),
        };
        let missed = counted(bill.missed_calls as u64, "call");
        format!(
            "{totals}\n\nThe total leaves out {missed}, and any kernel below.\n\n{misses}\n{more}"
        )
    })
}
