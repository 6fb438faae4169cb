//! What every store promises.

use std::time::Duration;
use std::{fs, thread};

use tensormill::kv::{Schema, Wanted};
use tensormill::{DType, TensorView, UserStore};
use tensormill_testing::valkey::Valkey;

use super::*;

fn keeps_every_promise(store: &Store) {
    let promises: [fn(&Store); 9] = [
        every_kind_of_column_comes_back,
        fields_arrive_at_different_times,
        a_rejected_put_leaves_nothing,
        partitions_share_nothing,
        a_waiting_consumer_sees_a_late_producer,
        a_reader_sees_a_put_whole,
        rivals_agree_on_one_type,
        claims::follow_a_plain_model,
        claims::have_leases,
    ];
    for promise in promises {
        promise(store);
        for name in store.partitions().unwrap() {
            store.in_partition(&name).unwrap().clear(None, None).unwrap();
        }
        assert_eq!(store.partitions().unwrap(), [""; 0]);
    }
}

#[test]
fn in_memory() {
    keeps_every_promise(&memory());
}

#[test]
fn in_a_file() {
    let folder = tempfile::tempdir().unwrap();
    keeps_every_promise(&Store::open(folder.path().join("new/kv"), &Host::new()).unwrap());
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn on_a_server() {
    let folder = tempfile::tempdir().unwrap();
    let server = Valkey::start(folder.path(), "");
    keeps_every_promise(&Store::open(server.url(), &Host::new()).unwrap());
    assert_eq!(server.ask("KEYS *"), "");
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn on_a_cluster() {
    let folder = tempfile::tempdir().unwrap();
    let nodes = Valkey::cluster(folder.path(), "");
    keeps_every_promise(&Store::open(nodes[1].url(), &Host::new()).unwrap());
    assert_eq!(nodes.map(|node| node.ask("KEYS *")), [""; 3]);
}

fn every_kind_of_column_comes_back(store: &Store) {
    let deep = [cell(&[2, 3, 1], &[1u8, 2, 3, 4, 5, 6]), cell(&[2, 3, 2], &[7u8; 12])];
    let joined = [1u8, 7, 7, 2, 7, 7, 3, 7, 7, 4, 7, 7, 5, 7, 7, 6, 7, 7];
    let joined =
        Column::Ragged { values: tensor(&[2, 3, 3], &joined), axis: 2, offsets: vec![0, 1, 3] };
    let halves =
        Tensor::from_bytes(DType::BFloat16, vec![2, 1], vec![0xc1, 0x7f, 0, 0x80]).unwrap();
    let columns = [
        ("deep", joined),
        ("empty", rows(&[&[], &[]])),
        ("flags", scalars(&[true, false])),
        ("halves", Column::Dense(halves)),
        (
            "mixed",
            Column::Cells(vec![cell(&[1], &[8f32]), Cell::json(r#"{"a": [null]}"#).unwrap()]),
        ),
        ("user@host", Column::Cells(vec![Cell::text(""), Cell::bytes(b"\0\r\n\xff")])),
    ];
    let indexes = [u64::MAX, 0];
    store.put(&indexes, columns.iter().map(|(name, column)| (*name, column.view()))).unwrap();
    assert_eq!(
        store.get(&indexes, None).unwrap(),
        columns.map(|(name, it)| (name.into(), it)).into()
    );
    assert_eq!(store.schema().unwrap()["deep"].to_string(), "uint8[2,3,*]");
    assert_eq!(store.fetch(&indexes, None).unwrap().fields().next().unwrap().2, deep);
    assert_eq!(store.ready(Some(&["user@host"])).unwrap(), [0, u64::MAX]);
    put(store, &[], &[("empty", &rows(&[])), ("untyped", &Column::Cells(Vec::new()))]).unwrap();
    assert_eq!(store.get(&[], None).unwrap().len(), 6);
}

fn fields_arrive_at_different_times(store: &Store) {
    put(store, &[5, 3, 4], &[("ids", &rows(&[&[5], &[3, 3], &[]]))]).unwrap();
    assert_eq!(store.ready(Some(&["ids", "reward"])).unwrap(), [0; 0]);
    put(store, &[5, 3], &[("reward", &scalars(&[0.5, 0.3]))]).unwrap();
    assert_eq!(store.ready(None).unwrap(), [3, 5]);
    assert_eq!(
        store.list().unwrap(),
        [("ids".into(), vec![3, 4, 5]), ("reward".into(), vec![3, 5])].into()
    );
    assert_fails(
        store.get(&[4, 5, 6], None),
        "partition 'default' lacks '6@ids', '4@reward', '6@reward'",
    );
    assert_fails(
        store.get(&[5], Some(&["rewrd"])),
        "'5@rewrd', and has no field 'rewrd'; did you mean 'reward'?",
    );

    put(store, &[3], &[("ids", &rows(&[&[9]]))]).unwrap();
    assert_eq!(get(store, &[3, 5, 3], "ids"), rows(&[&[9], &[5], &[9]]));
    assert_eq!(store.clear(Some(&[4, 5, 5, 77]), Some(&["ids"])).unwrap(), 2);
    assert_eq!(store.clear(None, Some(&["reward"])).unwrap(), 2);
    assert_eq!(store.clear(Some(&[]), None).unwrap(), 0);
    assert_eq!(store.list().unwrap(), [("ids".into(), vec![3]), ("reward".into(), vec![])].into());
}

fn a_rejected_put_leaves_nothing(store: &Store) {
    put(store, &[0], &[("x", &rows(&[&[1]]))]).unwrap();
    let (fine, with) = (scalars(&[1u8, 2]), |offsets: &[u64]| Column::Ragged {
        values: tensor(&[2], &[1i64, 2]),
        axis: 0,
        offsets: offsets.into(),
    });
    for (indexes, column, expected) in [
        (
            [0, 1],
            Column::Dense(tensor(&[2, 1], &[1i32, 2])),
            "is int64[*], but sample 0 is int32 [1]",
        ),
        ([0, 1], Column::Cells(vec![cell(&[1], &[1i64]), Cell::text("")]), "sample 1 is text"),
        ([0, 1], rows(&[&[1]]), "field 'x' has 1 sample, not 2"),
        ([0, 1], with(&[0, 3, 2]), "its offsets fall from 3 to 2"),
        ([0, 1], with(&[0, 1, 1]), "its offsets must run from 0 to 2"),
        ([1, 1], with(&[0, 1, 2]), "index 1 is given twice"),
    ] {
        assert_fails(put(store, &indexes, &[("new", &fine), ("x", &column)]), expected);
    }
    let short =
        Column::Dense(TensorView { dtype: DType::Int64, shape: vec![1, 2], bytes: &[0; 15] });
    assert_fails(store.put(&[1], [("x", short)]), "15 bytes do not make int64 [1, 2]");
    assert_fails(put(store, &[1, 2], &[("", &fine)]), "a field's name cannot be empty");
    let retyped = Schema::from(["new", "x"].map(|name| (name.into(), "uint8[]".parse().unwrap())));
    let outcome = store.put_fields(&retyped, [("new", &[0, 1][..], fine.view())]);
    assert_fails(outcome, "field 'x' is int64[*] until its partition is cleared");
    assert_eq!(store.list().unwrap(), [("x".into(), vec![0])].into());
    assert_eq!(get(store, &[0], "x"), rows(&[&[1]]));
}

fn partitions_share_nothing(store: &Store) {
    let names = ["'; --", "*", "a", "a}:index", "{a}", "}"];
    let partitions = names.map(|name| store.in_partition(name).unwrap());
    for (number, partition) in (0u8..).zip(&partitions) {
        put(partition, &[0], &[("x", &scalars(&[number]))]).unwrap();
    }
    assert_eq!(store.partitions().unwrap(), names);
    assert_eq!(partitions[1].clear(None, None).unwrap(), 1);
    put(&partitions[2], &[0], &[("x", &scalars(&[2u8]))]).unwrap();
    assert!(partitions[1].list().unwrap().is_empty());
    assert_fails(partitions[1].get(&[0], None), "partition '*' is empty");
    put(&partitions[1], &[0], &[("x", &rows(&[&[1]]))]).unwrap();
    for number in [0, 2, 3, 4, 5] {
        assert_eq!(get(&partitions[number], &[0], "x"), scalars(&[number as u8]));
    }
}

fn a_waiting_consumer_sees_a_late_producer(store: &Store) {
    let wait =
        |wanted, millis| store.wait(Some(&["x"]), wanted, Duration::from_millis(millis)).unwrap();
    put(store, &[7], &[("x", &scalars(&[7u8]))]).unwrap();
    let late = wait(Wanted::Indexes(&[8, 7]), 20).unwrap_err();
    assert_eq!(late.ready, [7]);
    assert!(
        late.to_string().ends_with("had 1 of 2 samples ready after 20ms; it lacks '8@x'"),
        "{late}"
    );
    thread::scope(|scope| {
        let consumer = scope.spawn(|| wait(Wanted::Count(2), 60_000));
        thread::sleep(Duration::from_millis(20));
        put(store, &[9, 8], &[("x", &scalars(&[9u8, 8]))]).unwrap();
        assert_eq!(consumer.join().unwrap().unwrap(), [7, 8]);
    });
    assert_eq!(wait(Wanted::Indexes(&[9, 7]), 0).unwrap(), [9, 7]);
}

/// There are enough cells to lie on several nodes.
fn a_reader_sees_a_put_whole(store: &Store) {
    let indexes = Vec::from_iter(0..400);
    let write = |round: u8| put(store, &indexes, &[("x", &scalars(&[round; 400]))]).unwrap();
    write(0);
    thread::scope(|scope| {
        let writers = [1, 2].map(|round| scope.spawn(move || (0..8).for_each(|_| write(round))));
        while !writers.iter().all(|writer| writer.is_finished()) {
            let read = get(store, &indexes, "x");
            assert!((0..3u8).any(|round| read == scalars(&[round; 400])));
        }
    });
}

fn rivals_agree_on_one_type(store: &Store) {
    let columns = [scalars(&[1u8]), scalars(&[1f32])];
    for round in 0..10 {
        let (name, columns) = (&format!("x{round}"), &columns);
        let won = thread::scope(|scope| {
            let rival =
                |at: usize| scope.spawn(move || put(store, &[at as u64], &[(name, &columns[at])]));
            [rival(0), rival(1)].map(|rival| rival.join().unwrap().is_ok())
        });
        assert_ne!(won[0], won[1]);
        assert_eq!(store.ready(Some(&[name])).unwrap(), [u64::from(won[1])]);
    }
}

#[test]
fn a_file_outlasts_its_store_and_its_damage_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let (path, host) = (folder.path().join("kv"), Host::new());
    let open = || Store::open(&path, &host);
    let texts = Column::Cells(vec![Cell::text("first text"), Cell::text("second text")]);
    put(&open().unwrap(), &[0, 1], &[("x", &texts)]).unwrap();
    assert_eq!(get(&open().unwrap(), &[0, 1], "x"), texts);

    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.windows(6).position(|window| window == b"second").unwrap();
    bytes[at] = b'S';
    fs::write(&path, &bytes).unwrap();
    assert_fails(
        open().unwrap().get(&[0, 1], None),
        "cell '1@x' of partition 'default' cannot be read: it is damaged",
    );
    fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    assert_fails(open(), "truncated");
    // The last byte of `user_version`.
    bytes[63] = 3;
    fs::write(&path, &bytes).unwrap();
    assert_fails(open(), "its format is version 3, and this host reads up to 2");

    let users = folder.path().join("users");
    UserStore::open(2, &users).unwrap().persist().unwrap();
    assert_fails(Store::open(users, &host), "it is a SQLite database, but no key-value store");
}
