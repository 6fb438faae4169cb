//! Each limit, just under and just over.

use tensormill::{Host, Limit, Plugin};

use crate::support::*;

const PAGE: u64 = 65_536;

/// Checks that `run` stays within a limit of `needed`, and goes over one that is 1 less.
fn needs(limit: Limit, needed: u64, run: impl Fn(Host) -> Option<tensormill::Error>) {
    let over = |value: u64| run(limited(&limit.to_string(), value)).as_ref().and_then(limit_of);
    assert_eq!([over(needed), over(needed - 1)], [None, Some(limit)]);
}

fn starts(plugin: Plugin) -> impl Fn(Host) -> Option<tensormill::Error> {
    move |host| Some(as_step(plugin.clone(), host))
}

#[test]
fn memories_are_summed() {
    let memories = "(memory 10)".repeat(8);
    let grow =
        String::from_iter((0..8).map(|at| format!("(drop (memory.grow {at} (i32.const 90)))")));
    needs(
        Limit::Memory,
        800 * PAGE,
        starts(starting_with(&format!("{memories} (func $start {grow})"))),
    );
    let greedy = misbehave("allocate", 2_100_000_000, Host::new());
    assert_eq!(limit_of(&greedy.unwrap_err()), Some(Limit::Memory));
}

#[test]
#[cfg(target_os = "linux")]
fn memory_that_the_system_refuses_is_no_fault_of_the_plugin() {
    let name = "limits::memory_that_the_system_refuses_is_no_fault_of_the_plugin";
    alone(name, "ulimit -v 1800000", || {
        let grow = "(memory 0) (func $start (drop (memory.grow (i32.const 30000))))";
        let error = as_step(starting_with(grow), Host::new().threads(1));
        assert!(matches!(error, tensormill::Error::Memory(_)), "{error}");
        assert!(error.to_string().contains("cannot allocate 1.97 GB for misbehaving"), "{error}");
    });
}

#[test]
fn tables_count_as_memory() {
    let grow =
        "(table 0 funcref) (func $start (drop (table.grow (ref.null func) (i32.const 1000000))))";
    needs(Limit::Memory, 8_000_000, starts(starting_with(grow)));
}

#[test]
fn handles() {
    let leak = format!("(func $start {})", "(drop (call $new (i32.const 0)))".repeat(50));
    needs(Limit::Handles, 50, starts(starting_with(&leak)));
    let endless = starting_with("(func $start (loop (drop (call $new (i32.const 0))) (br 0)))");
    assert_eq!(limit_of(&as_step(endless, Host::new())), Some(Limit::Handles));
}

#[test]
fn log() {
    needs(Limit::Log, 700, |host| {
        misbehave("log", 7, host.observer(std::sync::Arc::new(Silent))).err()
    });
}

#[test]
fn result() {
    // The lists around the tensor's bytes count too, and take less than 1 kB.
    let over = |limit| {
        limit_of(&misbehave("huge-result", 5_000_000, limited("result", limit)).unwrap_err())
    };
    assert_eq!([over(5_001_000), over(4_999_999)], [None, Some(Limit::Result)]);
}

#[test]
fn file() {
    needs(Limit::File, MISBEHAVING.bytes().len() as u64, |host| misbehave("none", 0, host).err());
}

#[test]
fn fuel() {
    // A turn of this loop is 8 instructions that cost fuel.
    let count = "(func $start (local $n i32) (loop
        (local.set $n (i32.add (local.get $n) (i32.const 1)))
        (br_if 0 (i32.lt_u (local.get $n) (i32.const 1000000)))))";
    let over = |limit| limit_of(&as_step(starting_with(count), limited("fuel", limit)));
    assert_eq!([over(8_000_100), over(7_999_900)], [None, Some(Limit::Fuel)]);
}

#[test]
fn time() {
    // No clock makes "just" repeatable, so the same work gets no time and all the time it needs.
    let count = "(func $start (local $n i32) (loop
        (local.set $n (i32.add (local.get $n) (i32.const 1)))
        (br_if 0 (i32.lt_u (local.get $n) (i32.const 50000000)))))";
    let over = |limit| limit_of(&as_step(starting_with(count), limited("time", limit)));
    assert_eq!([over("60s"), over("1ms")], [None, Some(Limit::Time)]);
}
