//! A merger's answers are not trusted.

use tensormill::kv::{Padding, Side};
use tensormill::{Error, Fault};

use super::*;
use tensormill_testing::plugin;

fn misbehaving() -> Merger {
    Merger::new(&Host::new().component("kv-merge", plugin("misbehaving-merger")).unwrap()).unwrap()
}

#[track_caller]
fn assert_breach<T>(outcome: Result<T>, fault: &str) {
    let outcome = outcome.map(drop);
    let is_breach = matches!(outcome, Err(Error::Plugin { fault: Fault::Contract(_), .. }));
    assert!(is_breach, "{fault}: {outcome:?}");
}

#[test]
fn a_bad_plan_is_never_executed_and_the_merger_stays_usable() {
    let (merger, field_type) = (misbehaving(), "uint8[*]".parse().unwrap());
    let cells = [cell(&[2], &[1u8, 2]), cell(&[1], &[3u8])];
    let column =
        Column::Ragged { values: tensor(&[3], &[1u8, 2, 3]), axis: 0, offsets: vec![0, 2, 3] };
    let padding = Padding::new(Side::Right);
    let faults =
        "outside overflowing overlapping partial few-cells many-rows narrow huge flat unmarked";
    for fault in faults.split(' ') {
        assert_breach(merger.merge(fault, &field_type, &cells, None), fault);
        assert_breach(merger.merge(fault, &field_type, &cells, Some(&padding)), fault);
        assert_breach(merger.split(fault, column.view()), fault);
    }
    assert_fails(merger.merge("panic", &field_type, &cells, None), "panicked: as asked");
    assert_eq!(merger.merge("fine", &field_type, &cells, None).unwrap(), column);
    merger.merge("fine", &field_type, &cells, Some(&padding)).unwrap();
    assert_eq!(merger.split("fine", column.view()).unwrap(), cells);
}

#[test]
fn wrong_keys_and_metadata_are_breaches() {
    let merger = misbehaving();
    merger.keys(&["fine"], &[4, 5]).unwrap();
    for fault in ["few-keys", "other-keys", "keys-outside"] {
        assert_breach(merger.keys(&[fault], &[4, 5]), fault);
    }
    assert_breach(merger.keys(&["b", "a"], &[4]), "unsorted");

    let batch = memory().put(&[0, 1], [("x", scalars(&[1u8, 2]).view())]).unwrap();
    assert_breach(merger.cells(&batch), "cells");
    assert_breach(merger.select(&batch, &[0], &["x"]), "select");
    assert_breach(merger.concat(&[&batch, &batch]), "concat");
    assert_breach(merger.union(&batch, &batch), "union");
    assert_breach(merger.chunk(&batch, 2), "chunk");
}
