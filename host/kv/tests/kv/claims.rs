//! What every store promises of claims.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::Duration;

use tensormill::kv::{Claim, ClaimOptions, Wanted};

use super::*;

const FIELDS: [&str; 2] = ["a", "b"];

/// Random calls, beside a model that looks at every sample each time. The indexes cross the places
/// where a float, a script's halves of an index and an integer's sign would go wrong.
pub fn follow_a_plain_model(store: &Store) {
    let mut state = 1u64;
    let mut below = |bound: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % bound
    };
    for base in [0, 9_999_999_990, (1 << 63) - 10, u64::MAX - 23] {
        let mut cells = BTreeSet::<(u64, &str)>::new();
        let (mut taken, mut held) =
            (BTreeMap::<(&str, u64), String>::new(), Vec::<(&str, Claim)>::new());
        let mut asked = BTreeSet::<(&str, &str)>::new();
        for _ in 0..300 {
            let start = below(24);
            let some = Vec::from_iter((start..24.min(start + 1 + below(8))).map(|at| base + at));
            let fields = [&FIELDS[..], &FIELDS[..1], &FIELDS[1..]][below(3) as usize];
            let has = |index: u64| fields.iter().all(|&field| cells.contains(&(index, field)));
            match below(9) {
                0..3 => {
                    let column = scalars(&some);
                    put(store, &some, &Vec::from_iter(fields.iter().map(|&it| (it, &column))))
                        .unwrap();
                    cells
                        .extend(fields.iter().flat_map(|&it| some.iter().map(move |&at| (at, it))));
                }
                3 => {
                    store.clear(Some(&some), Some(fields)).unwrap();
                    cells.retain(|(index, field)| !some.contains(index) || !fields.contains(field));
                    taken.retain(|&(_, index), _| cells.iter().any(|&(other, _)| other == index));
                }
                4..7 => {
                    let (task, group) =
                        (["x", "y"][below(2) as usize], [1, 3, 4][below(3) as usize]);
                    asked.extend(fields.iter().map(|&field| (task, field)));
                    let count = group * (1 + below(2));
                    let is_free = |index: u64| has(index) && !taken.contains_key(&(task, index));
                    let is_in_free_group = |index: &u64| {
                        (0..group)
                            .all(|at| (index - index % group).checked_add(at).is_some_and(is_free))
                    };
                    let free = (base..=base + 23).filter(is_in_free_group).take(count as usize);
                    let (free, options) = (Vec::from_iter(free), ClaimOptions::new(task, count));
                    match store.claim(fields, options.group(group), Duration::ZERO).unwrap() {
                        Ok(claim) => {
                            assert_eq!((claim.indexes(), free.len() as u64), (&free[..], count));
                            taken.extend(free.iter().map(|&at| ((task, at), claim.id().into())));
                            held.push((task, claim));
                        }
                        Err(late) => assert!(late.ready == free && (free.len() as u64) < count),
                    }
                }
                7 if !held.is_empty() => {
                    let (task, claim) = held.swap_remove(below(held.len() as u64) as usize);
                    let is_replaced = claim.indexes().iter().any(|&at| {
                        let is_there = |&(of, field)| of == task && cells.contains(&(at, field));
                        taken.get(&(task, at)).is_none_or(|id| id != claim.id())
                            && asked.iter().any(is_there)
                    });
                    let is_done = below(3) == 0;
                    match is_done {
                        true => assert_eq!(claim.done().unwrap().is_err(), is_replaced),
                        false => claim.release().unwrap(),
                    }
                    if is_replaced || !is_done {
                        taken.retain(|_, id| id != claim.id());
                    }
                }
                _ => {
                    let ready = Vec::from_iter((base..=base + 23).filter(|&at| has(at)).take(5));
                    let found = store.wait(Some(fields), Wanted::Count(5), Duration::ZERO).unwrap();
                    assert_eq!(found.unwrap_or_else(|late| late.ready), ready);
                }
            }
        }
        store.clear(None, None).unwrap();
    }
}

pub fn have_leases(store: &Store) {
    let (brief, long) = (Duration::from_millis(1), Duration::from_secs(60));
    let claim = |lease, limit| {
        store.claim(&["x"], ClaimOptions::new("train", 2).lease(lease), limit).unwrap()
    };
    put(store, &[0, 1], &[("x", &scalars(&[0u8, 1]))]).unwrap();
    let lapsed = claim(brief, long).unwrap();
    thread::sleep(brief * 5);
    assert!(lapsed.done().unwrap().is_err() && lapsed.renew(long).unwrap().is_err());

    let second = claim(long, long).unwrap();
    lapsed.release().unwrap();
    assert!(claim(long, brief).is_err());
    second.renew(brief).unwrap().unwrap();
    let third = claim(long, long).unwrap();
    assert!(second.done().unwrap().is_err() && third.indexes() == [0, 1]);

    (0..2).for_each(|_| third.done().unwrap().unwrap());
    assert_fails(third.release(), "is done cannot be released");
    put(store, &[0, 1, 2], &[("x", &scalars(&[0u8; 3]))]).unwrap();
    let late = claim(long, Duration::ZERO).map(drop).unwrap_err().to_string();
    assert!(late.ends_with("had 1 of 2 samples free for task 'train' after 0ns"), "{late}");

    // More samples than a server skips in one script.
    let many = Vec::from_iter(10..5000);
    put(store, &many, &[("y", &scalars(&many))]).unwrap();
    let claim_both = || store.claim(&["x", "y"], ClaimOptions::new("both", 1), Duration::ZERO);
    assert!(claim_both().unwrap().is_err());
    put(store, &many, &[("y", &scalars(&many))]).unwrap();
    put(store, &[4999], &[("x", &scalars(&[0u8]))]).unwrap();
    assert_eq!(claim_both().unwrap().unwrap().indexes(), [4999]);
    assert_eq!(store.first_ready(Some(&["y"]), usize::MAX).unwrap(), many);
}
