//! Other people's profiles. The benchmark has all the splits.

use std::sync::Arc;

use tensormill::Host;
use tensormill::perf::{self, Origin, Source};
use tensormill_testing::fixture;

use super::{estimate, rule, shaped};
use tensormill_testing::Silent;

fn host() -> Host {
    Host::new().observer(Arc::new(Silent))
}

#[test]
#[ignore = "needs TENSORMILL_FIXTURES"]
fn estimates_beat_aiconfigurator_and_their_bands_hold() {
    for (split, engine, coverages) in [
        ("h100-prefill.random", 5.4, 85.0..=95.0),
        ("h100-prefill.beyond", 5.4, 75.0..=100.0),
        ("h100-nccl.random", 9.4, 85.0..=95.0),
        ("h100-nccl.beyond", 13.7, 75.0..=100.0),
    ] {
        let [train, test] =
            ["train", "test"].map(|it| fixture(&format!("data/perf/splits/{split}.{it}.csv")));
        let found = perf::validate(&train, Some(&test), &host()).unwrap();
        let is_good =
            found.mape.unwrap() < engine && coverages.contains(&found.coverage90.unwrap());
        assert!(is_good && found.answered == 100.0, "{split}: {found:?}");
    }
}

#[test]
#[ignore = "needs TENSORMILL_FIXTURES"]
fn a_profile_has_measured_every_call_of_its_own() {
    for file in [
        "ascend/FusedInferAttentionScore.csv",
        "ascend/kernel_details_a.csv",
        "ascend/kernel_details_level2_rank0.csv",
        "pytorch/a100_rank0.json.gz",
        "pytorch/mi250_minitoy.json.gz",
        "aiconfigurator/h100_nccl_2.27.3_nccl_perf.parquet",
    ] {
        let path = fixture("data/perf/tables").join(file);
        let (source, trace) = (Source::open_with(&path, &host()), perf::read(&path, &host()));
        let (source, trace) = (source.unwrap(), trace.unwrap().rows);
        let bill = perf::price(&source, &trace).unwrap();
        assert_eq!(bill.by_source[&Origin::Measured].calls, trace.len(), "{file}: {bill:?}");
        // Medians leave out the stragglers.
        let share = bill.total.latency_us / bill.total.recorded_us.unwrap();
        assert!((0.85..1.05).contains(&share), "{file}: {share}");
    }
}

#[test]
#[ignore = "needs TENSORMILL_FIXTURES"]
fn tensorcast_s_attention_needs_the_length_of_its_sequences() {
    let path = fixture("data/perf/tables/ascend/FusedInferAttentionScore.csv");
    let source = Source::open_with(path, &host()).unwrap();
    let cache: &[u64] = &[12307, 128, 128];
    let shapes = [&[128, 4, 128], cache, cache, &[2048, 2048], &[128], &[128], &[128, 512]];
    let call = shaped("FusedInferAttentionScore", &shapes, "");
    assert_eq!(rule(&source, &call), "ambiguous");
    let at = |length: u32| estimate(&source, &call.clone().axis("avg_seq_len", length)).latency_us;
    assert_eq!([at(4096), at(8192)], [58.2, 120.5]);
    assert!((58.2..120.5).contains(&at(6000)));
}
