//! A source answers within bounds, repeatably, and the same in a batch as alone. One that lists
//! tables also returns what was measured, and says when it goes beyond that.

use anyhow::{Context, Result, ensure};
use tensormill::Host;
use tensormill::perf::{Call, Lookup, Origin, Profile, Source};

use crate::report::Checks;

const SIZES: [f64; 6] = [256.0, 512.0, 1024.0, 2048.0, 4096.0, 8192.0];
const BETWEEN: f64 = 3000.0;
const BEYOND: f64 = 1e6;

pub fn check(host: &Host, checks: &mut Checks<'_>) -> Result<()> {
    let calls = Vec::from_iter([SIZES[2], BETWEEN, BEYOND].map(gemm).into_iter().chain([
        Call::new("aten.mm").input([64, 512], "float16").input([512, 512], "float16"),
        Call::new("aten.add").input([0], "float32").input([], "float32"),
        Call::new("no such operator"),
    ]));
    let open =
        || Source::from_profile(Profile::from_rows(SIZES.map(|m| (gemm(m), measured_us(m)))), host);
    let first_run = || {
        let source = open()?;
        Ok((source.lookup_many(&calls)?, source.tables()?, source))
    };
    let Some((answers, tables, source)) = checks.needs("runs as it declares", first_run)? else {
        return Ok(());
    };
    checks.check("same bits on a second run", || {
        ensure!(open()?.lookup_many(&calls)? == answers, "the two runs differ");
        ensure!(source.lookup_many(&calls)? == answers, "it keeps state between calls");
        Ok(())
    });
    checks.check("same bits alone as in a batch", || {
        for (call, answer) in calls.iter().zip(&answers) {
            ensure!(
                open()?.lookup(call)? == *answer,
                "an answer depends on the others in the call"
            );
        }
        Ok(())
    });
    let Some(table) = tables.iter().position(|table| table.axes == ["m", "n", "k"]) else {
        checks.skip("known answers", "it lists no table of the rows that it was given");
        return Ok(());
    };
    checks.check("known answers", || {
        let found =
            |at: usize| answers[at].estimate.context("it misses a call that its table fits");
        let (on, between, beyond) = (found(0)?, found(1)?, found(2)?);
        let sources = [on, between, beyond].map(|estimate| estimate.source);
        let expected = [Origin::Measured, Origin::Interpolated, Origin::Extrapolated];
        ensure!(sources == expected, "on, between and beyond the rows it says {sources:?}");
        ensure!(on.latency_us == measured_us(SIZES[2]), "it does not return what was measured");
        let is_between =
            (measured_us(SIZES[3])..measured_us(SIZES[4])).contains(&between.latency_us);
        ensure!(is_between, "{} µs does not lie between the rows around it", between.latency_us);
        ensure!(
            beyond.confidence < between.confidence,
            "its confidence does not fall with distance"
        );
        Ok(())
    });
    checks.check("same bits by table as by lookup", || {
        let by_table = source.estimate(table, &[BETWEEN, 512.0, 512.0])?;
        ensure!(by_table.first() == answers[1].estimate.as_ref(), "the two estimates differ");
        Ok(())
    });
    Ok(())
}

fn gemm(m: f64) -> Call {
    Call::new("gemm").axis("m", m).axis("n", 512).axis("k", 512).key("dtype", "float16")
}

fn measured_us(m: f64) -> f64 {
    4.0 + m / 64.0
}
