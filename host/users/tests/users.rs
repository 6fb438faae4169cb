//! The user store under damage, and under rules that misbehave. pytest has crashes and the rule.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use tensormill::users::{Feedback, ImportOptions, Query};
use tensormill::{Error, Fault, Host, Limit, Result, UserRule, UserState, UserStore};
use tensormill_testing::{Noise, Silent, limit_of, limited, plugin};

const K: usize = 2;
const CANDIDATES: [f32; 6] = [1.0, 0.0, 0.0, 1.0, -1.0, 0.5];

fn states(count: usize, k: usize) -> Vec<UserState> {
    let mut noise = Noise(1);
    let mut vector = || Vec::from_iter((0..k).map(|_| noise.below(2000) as f32 / 7.0 - 100.0));
    let state = |at| UserState {
        user_id: format!("user{at:03}"),
        z_long: vector(),
        z_short: vector(),
        reward_ma: at as f64 / 3.0,
    };
    (0..count).map(state).collect()
}

fn filled(path: &Path, states: &[UserState]) -> UserStore {
    let mut store = UserStore::open(states[0].z_long.len(), path).unwrap();
    states.iter().for_each(|state| store.save_state(state.clone()).unwrap());
    store.persist().unwrap();
    store
}

/// Each read of a damaged file must fail or give the truth. Returns whether any failed.
fn is_noticed(path: &Path, bytes: &[u8], states: &[UserState], rule: &UserRule) -> bool {
    fn fails<T: PartialEq + std::fmt::Debug>(read: Result<T>, truth: T) -> bool {
        match read {
            Ok(found) => assert_eq!(found, truth),
            Err(Error::Data { .. }) => return true,
            Err(other) => panic!("{other}"),
        }
        false
    }
    fs::write(path, bytes).unwrap();
    let is_noticed = match UserStore::open_with(path, rule.clone()) {
        Err(error) => fails(Err(error), ()),
        Ok(mut store) => {
            let ids = Vec::from_iter(states.iter().map(|state| state.user_id.clone()));
            let count = store.population().map(|population| population.count as usize);
            let whole = fails(store.list(), ids) | fails(count, states.len());
            let user = |state: &UserState| fails(store.peek(&state.user_id), state.clone());
            states.iter().map(user).fold(whole, |any, one| any | one)
        }
    };
    assert!(fs::read(path).unwrap() == bytes);
    is_noticed
}

#[test]
fn a_truncated_store_or_npz_does_not_open() {
    let folder = tempfile::tempdir().unwrap();
    let (database, npz) = (folder.path().join("users"), folder.path().join("users.npz"));
    filled(&database, &states(20, 256)).export_npz(&npz).unwrap();
    for path in [database, npz] {
        let whole = fs::read(&path).unwrap();
        for len in (0..whole.len()).step_by(4096).chain([1, 99, 100, whole.len() - 1]) {
            fs::write(&path, &whole[..len]).unwrap();
            let error = UserStore::open(256, &path).err().unwrap().to_string();
            assert!(error.contains("truncated") || error.contains("damaged"), "{len}: {error}");
            assert!(fs::read(&path).unwrap() == whole[..len]);
        }
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn no_flipped_bit_changes_or_hides_a_user() {
    let (folder, mut noise) = (tempfile::tempdir().unwrap(), Noise(2));
    // Every byte in use of a small store, and a sample of one whose table has several levels.
    for (states, one_in) in [(states(3, K), 1), (states(24, 256), 200)] {
        let path = folder.path().join(one_in.to_string());
        let rule = filled(&path, &states).rule().clone();
        let mut bytes = fs::read(&path).unwrap();
        let is_in_use = |at: usize| bytes[at.saturating_sub(4)..=at].iter().any(|&byte| byte != 0);
        let places = Vec::from_iter((0..bytes.len()).filter(|&at| is_in_use(at)));
        let (mut flips, mut noticed) = (0, 0);
        for at in places {
            let is_page_header = at % 16_384 < 16;
            if is_page_header || noise.below(one_in) == 0 {
                let bit = 1 << noise.below(8);
                bytes[at] ^= bit;
                noticed += usize::from(is_noticed(&path, &bytes, &states, &rule));
                flips += 1;
                bytes[at] ^= bit;
            }
        }
        assert!(noticed > flips * 2 / 3, "{noticed} of {flips}");
    }
}

#[test]
fn no_flipped_bit_in_an_npz_imports_other_users() {
    let (folder, states) = (tempfile::tempdir().unwrap(), states(2, K));
    let npz = folder.path().join("users.npz");
    let mut store = filled(&folder.path().join("users"), &states);
    store.export_npz(&npz).unwrap();
    let (mut bytes, mut noise) = (fs::read(&npz).unwrap(), Noise(3));
    let directory_end = bytes.len() - 22;
    for at in 0..bytes.len() {
        let bit = noise.below(8);
        for bit in if at < directory_end { bit..bit + 1 } else { 0..8 } {
            bytes[at] ^= 1 << bit;
            fs::write(&npz, &bytes).unwrap();
            // Users that differ from the stored ones would be refused too, in other words.
            match store.import_npz(&npz, ImportOptions::default()) {
                Ok(count) => assert_eq!(count, states.len(), "byte {at}"),
                Err(error) => assert!(!error.to_string().contains("another state"), "byte {at}"),
            }
            bytes[at] ^= 1 << bit;
        }
    }
    assert_eq!(store.list().unwrap().len(), states.len());
}

#[test]
fn a_damaged_user_is_never_overwritten_and_the_others_can_be_salvaged() {
    let (folder, mut states) = (tempfile::tempdir().unwrap(), states(20, K));
    let (path, npz) = (folder.path().join("users"), folder.path().join("out.npz"));
    filled(&path, &states);
    let (mut bytes, lost) = (fs::read(&path).unwrap(), states.remove(7));
    let at = bytes.windows(8).position(|it| it == lost.reward_ma.to_le_bytes()).unwrap();
    bytes[at] ^= 1;
    fs::write(&path, &bytes).unwrap();

    let mut store =
        UserStore::open_existing(&path, &Host::new().observer(Arc::new(Silent))).unwrap();
    store.save_state(lost).unwrap();
    for error in
        [store.persist().err(), store.delete("user007").err(), store.export_npz(&npz).err()]
    {
        assert!(error.unwrap().to_string().ends_with("user 'user007' fails its checksum"));
    }
    assert_eq!(store.salvage_npz(&npz).unwrap(), 19);
    assert!(fs::read(&path).unwrap() == bytes);
    let mut rescued = UserStore::open(K, &npz).unwrap();
    states.iter().for_each(|state| assert_eq!(&rescued.peek(&state.user_id).unwrap(), state));
}

#[test]
fn the_users_on_both_sides_of_a_lost_page_are_salvaged() {
    let (folder, states) = (tempfile::tempdir().unwrap(), states(24, 256));
    let (path, npz) = (folder.path().join("users"), folder.path().join("out.npz"));
    filled(&path, &states);
    let mut bytes = fs::read(&path).unwrap();
    let place = |state: &UserState| {
        let start = Vec::from_iter(state.z_long[..4].iter().flat_map(|value| value.to_le_bytes()));
        bytes.windows(16).position(|it| it == start).unwrap() / 16_384
    };
    let page = place(&states[10]);
    let others =
        Vec::from_iter(states.iter().filter(|it| place(it) != page).map(|it| it.user_id.clone()));
    bytes[page * 16_384..][..16_384].fill(0);
    fs::write(&path, &bytes).unwrap();

    let strict =
        UserStore::open_existing(&path, &Host::new().strict(true)).unwrap().salvage_npz(&npz);
    assert!(strict.unwrap_err().to_string().ends_with("7 of its 24 users cannot be read"));
    let host = Host::new().observer(Arc::new(Silent));
    UserStore::open_existing(&path, &host).unwrap().salvage_npz(&npz).unwrap();
    assert_eq!(UserStore::open(256, &npz).unwrap().list().unwrap(), others);
}

#[test]
fn a_write_to_a_page_with_a_damaged_header_costs_no_other_user() {
    let (folder, states) = (tempfile::tempdir().unwrap(), states(24, 256));
    let (path, npz) = (folder.path().join("users"), folder.path().join("out.npz"));
    filled(&path, &states);
    let (whole, host) = (fs::read(&path).unwrap(), Host::new().observer(Arc::new(Silent)));
    // These bytes say where the last page's free space is, and no checksum covers them.
    for (at, bit) in [1, 2, 5, 6].into_iter().flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let mut bytes = whole.clone();
        bytes[whole.len() - 16_384 + at] ^= 1 << bit;
        fs::write(&path, &bytes).unwrap();
        let mut store = UserStore::open_existing(&path, &host).unwrap();
        let before = store.salvage_npz(&npz).unwrap();
        match store.reset("a new user") {
            Ok(_) => assert_eq!(store.salvage_npz(&npz).unwrap(), before + 1, "{at}, {bit}"),
            Err(_) => assert!(fs::read(&path).unwrap() == bytes),
        }
    }
}

#[test]
fn random_edits_and_deletes_agree_with_a_map() {
    let (folder, mut noise) = (tempfile::tempdir().unwrap(), Noise(4));
    let path = folder.path().join("users");
    let (mut store, mut model) =
        (UserStore::open(K, &path).unwrap(), std::collections::BTreeMap::new());
    for step in 0..200 {
        let (id, value) = (noise.below(12).to_string(), step as f32);
        match noise.below(3) {
            0 => assert_eq!(store.delete(&id).unwrap(), model.remove(&id).is_some()),
            1 => {
                store.get_state(&id).unwrap().z_long.fill(value);
                store.persist().unwrap();
                model.insert(id, value);
            }
            _ => {
                let fill = |state: &mut UserState| {
                    state.z_long.fill(value);
                    Ok(())
                };
                model.insert(store.update(&id, fill).unwrap().user_id, value);
            }
        }
        let mut other = UserStore::open(K, &path).unwrap();
        assert_eq!(other.list().unwrap(), Vec::from_iter(model.keys().cloned()));
        assert_eq!(other.population().unwrap().sum, [f64::from(model.values().sum::<f32>()); K]);
    }
}

#[test]
fn a_rules_wrong_answers_reach_neither_the_caller_nor_the_store() {
    let (folder, states) = (tempfile::tempdir().unwrap(), states(1, K));
    let path = folder.path().join("users");
    filled(&path, &states);
    let before = fs::read(&path).unwrap();
    let host = limited("fuel", "10M").component("user-state", plugin("misbehaving-rule")).unwrap();
    let attempt = |fault: &str| {
        let rule =
            UserRule::with(K, json!({ "fault": fault }).as_object().unwrap(), &host).unwrap();
        let mut store = UserStore::open_with(&path, rule).unwrap();
        let ranking = store.rank("user000", Query::new(&CANDIDATES));
        let learned =
            ranking.and_then(|it| store.learn("user000", Feedback::new(&CANDIDATES, &it, 1.0)));
        assert_eq!(store.peek("new").unwrap().z_long, [1.0; K], "the rule must stay usable");
        learned.unwrap_err()
    };
    for (fault, cause) in [
        ("short-state", "z_short has 1 value, not 2"),
        ("nan-state", "z_long[0] is NaN"),
        ("infinite-average", "reward_ma is inf"),
        ("short-scores", "scores has 1 value, not 3"),
        ("nan-score", "scores[0] is NaN"),
        ("negative-probability", "probabilities[0] is -0.5, not from 0 to 1"),
        ("too-few-chosen", "it chose 1, not 3"),
        ("absent-chosen", "candidate 3 is chosen, but there are only 3"),
        ("repeated-chosen", "candidate 0 is chosen twice"),
    ] {
        let expected = format!("plugin 'misbehaving-rule' broke its contract: {cause}");
        assert_eq!(attempt(fault).to_string(), expected);
    }
    assert!(matches!(attempt("panic"), Error::Plugin { fault: Fault::Panic(_), .. }));
    assert_eq!(limit_of(&attempt("loop")), Some(Limit::Fuel));
    assert!(fs::read(&path).unwrap() == before);
}
