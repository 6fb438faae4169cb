//! Each misbehaving plugin ends in a typed error that names it, and the host goes on.

use std::sync::Arc;

use tensormill::{Error, Fault, Host, Limit, Loader};

use crate::support::*;

#[test]
fn endless_loops_end_at_the_time_limit() {
    let host = || limited("time", "200ms");
    for error in [
        misbehave("loop", 0, host()).unwrap_err(),
        misbehave("fill-loop", 0, host()).unwrap_err(),
        as_step(starting_with("(func $start (loop (br 0)))"), host()),
        as_step(starting_with("(func $start (call $drop (call $new (i32.const 0))))"), host()),
    ] {
        assert_eq!(
            error.to_string(),
            "plugin 'misbehaving' went over its time limit of 200ms; raise it with \
             `--limit time=VALUE`, or `time` in the host's limits"
        );
    }
    misbehave("none", 0, Host::new()).unwrap();
}

#[test]
fn the_host_never_waits_for_a_destructor() {
    misbehave("loop-when-dropped", 0, limited("time", "1000min")).unwrap();
}

#[test]
fn deep_recursion_on_a_small_host_thread_is_only_an_error() {
    let small = std::thread::Builder::new().stack_size(96 << 10).spawn(|| {
        misbehave("recursion", 5_000, Host::new()).unwrap();
        misbehave("recursion", 1 << 30, Host::new()).unwrap_err()
    });
    assert_eq!(limit_of(&small.unwrap().join().unwrap()), Some(Limit::Stack));
}

#[test]
fn crashes_and_refusals_are_told_apart() {
    let error = |name| misbehave(name, 0, Host::new()).unwrap_err();
    assert_eq!(
        error("out-of-bounds").to_string(),
        "plugin 'misbehaving' crashed: out of bounds memory access"
    );
    assert!(matches!(error("panic"), Error::Plugin { fault: Fault::Panic(said), .. }
        if said.contains("<img src=x>") && said.contains("transform.rs:")));
    assert!(matches!(error("refuse"), Error::Refused { plugin, field: Some(field), .. }
        if plugin == "misbehaving" && field == "action"));
}

#[test]
fn a_flood_of_empty_messages_ends_at_the_log_limit() {
    let flood = misbehave("log-flood", 0, Host::new().observer(Arc::new(Silent)));
    assert_eq!(limit_of(&flood.unwrap_err()), Some(Limit::Log));
}

fn breach(error: Error) -> String {
    match error {
        Error::Plugin { plugin, fault: Fault::Contract(cause) } if plugin == "misbehaving" => cause,
        other => panic!("{other}"),
    }
}

#[test]
fn a_result_must_be_what_was_declared() {
    for (name, cause) in [
        (
            "shape-against-bytes",
            "in field 'action', 32768 bytes do not make float32 [1099511627776, 16, 2]",
        ),
        (
            "wrong-dtype",
            "it returned field 'action' as int32 [256, 16, 2], not float32 [256, 16, 2]",
        ),
        ("no-result", "it did not return field 'action'"),
        ("terabytes", "a frame of field 'huge' has over 268 MB or 30 axes"),
        ("unknown-field", "it reads field 'secret', which does not reach it"),
    ] {
        assert_eq!(breach(misbehave(name, 0, Host::new()).unwrap_err()), cause);
    }
}

#[test]
fn a_plan_must_be_in_bounds() {
    let host = Host::new().component("sampler", MISBEHAVING.clone()).unwrap();
    let recipe = tensormill::Recipe::new().window("frame", 0..3);
    let first = |seed| {
        loader(&numbered(&[4, 10]), &recipe.clone().seed(seed), &host)?.epoch(0).next().unwrap()
    };
    assert_eq!(first(0).unwrap()["frame"].to_f64()[..3], [7.0, 8.0, 9.0]);
    for (seed, cause) in [
        (101, "its plan for field 'frame' has a run from frame 8, outside the 10 frames"),
        (
            102,
            "its plan for field 'frame' has runs of 4294967295000 steps, or empty ones, for a window of 3",
        ),
        (103, "it claims 1152921504606846976 samples from 10 frames"),
        (104, "its episodes are not ascending numbers below 2"),
        (105, "its plan has (7, 1) samples and fields, and not (8, 1)"),
    ] {
        assert_eq!(breach(first(seed).unwrap_err()), cause);
    }
}

#[test]
fn a_loader_outlives_a_trap_and_an_error_ends_only_its_epoch() {
    let recipe = chunks().batch_size(4000).transform(fault("out-of-bounds", 0));
    let broken =
        loader(&demo(), &recipe, &Host::new().threads(2).plugin(MISBEHAVING.clone())).unwrap();
    for epoch in 0..2 {
        let results = Vec::from_iter(broken.epoch(epoch));
        assert!(matches!(results[..], [Err(Error::Plugin { fault: Fault::Trap(_), .. })]));
    }
    assert!(Loader::new(&demo(), &chunks()).unwrap().epoch(0).all(|batch| batch.is_ok()));
}
