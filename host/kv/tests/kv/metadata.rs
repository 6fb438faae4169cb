//! The order of keys and cells, and what is known of a batch without its values.

use std::sync::{Arc, Mutex};

use tensormill::DType;
use tensormill::kv::{Backend, BackendMeta, BatchMeta, Schema};

use super::*;

/// What a [`Recording`] store was given.
#[derive(Default)]
struct Log {
    cells: Vec<(String, Cell)>,
    handed_back: Vec<BackendMeta>,
}

/// A store whose metadata is a function of the keys.
struct Recording {
    inner: MemoryBackend,
    say: fn(&[&str]) -> Option<Vec<BackendMeta>>,
    log: Arc<Mutex<Log>>,
}

impl Backend for Recording {
    fn name(&self) -> &str {
        "recording"
    }

    fn put(
        &self,
        at: &str,
        schema: &Schema,
        cells: &[(&str, Cell)],
    ) -> Result<Option<Vec<BackendMeta>>> {
        self.log
            .lock()
            .unwrap()
            .cells
            .extend(cells.iter().map(|(key, it)| (key.to_string(), it.clone())));
        self.inner.put(at, schema, cells)?;
        Ok((self.say)(&Vec::from_iter(cells.iter().map(|(key, _)| *key))))
    }

    fn get(&self, at: &str, keys: &[&str], backend: &[BackendMeta]) -> Result<Vec<Option<Cell>>> {
        self.log.lock().unwrap().handed_back = backend.into();
        self.inner.get(at, keys, backend)
    }

    fn schema(&self, at: &str) -> Result<Schema> {
        self.inner.schema(at)
    }

    fn keys(&self, at: &str) -> Result<Vec<String>> {
        self.inner.keys(at)
    }

    fn clear(&self, at: &str, keys: Option<&[&str]>) -> Result<u64> {
        self.inner.clear(at, keys)
    }

    fn partitions(&self) -> Result<Vec<String>> {
        self.inner.partitions()
    }
}

const KEYS: [&str; 6] = ["12@answer", "4@answer", "9@answer", "12@prompt", "4@prompt", "9@prompt"];
const ROWS: [&[i64]; 6] = [&[7], &[], &[8, 9], &[1, 2, 3], &[4], &[5, 6]];

/// Puts the cells above, with the fields out of order.
fn put_rollouts(
    say: fn(&[&str]) -> Option<Vec<BackendMeta>>,
) -> (Store, Result<BatchMeta>, Arc<Mutex<Log>>) {
    let log = Arc::<Mutex<Log>>::default();
    let backend = Recording { inner: MemoryBackend::default(), say, log: log.clone() };
    let store = Store::new(backend, &Host::new()).unwrap();
    let (answers, prompts) = (rows(&ROWS[..3]), rows(&ROWS[3..]));
    let meta = store.put(&[12, 4, 9], [("prompt", prompts.view()), ("answer", answers.view())]);
    (store, meta, log)
}

fn echo(keys: &[&str]) -> Option<Vec<BackendMeta>> {
    Some(keys.iter().map(|key| Some(key.to_string())).collect())
}

fn said(batch: &BatchMeta) -> Vec<String> {
    MERGER
        .cells(batch)
        .unwrap()
        .into_iter()
        .map(|cell| cell.backend.unwrap_or("-".into()))
        .collect()
}

#[test]
fn keys_sort_the_fields_and_keep_the_order_of_samples() {
    assert!(MERGER.keys(&["prompt", "answer"], &[12, 4, 9]).unwrap().iter().eq(KEYS));
    let odd = MERGER.keys(&["é", "a@b", "Z"], &[u64::MAX]).unwrap();
    assert!(odd.iter().eq(["Z", "a@b", "é"].map(|name| format!("18446744073709551615@{name}"))));
    assert_fails(MERGER.keys(&["a", "a"], &[0]), "field 'a': kv-merge: it is named twice");
}

#[test]
fn a_store_gets_the_cells_in_key_order_and_they_merge_back() {
    let (store, _, log) = put_rollouts(|_| None);
    let expected =
        KEYS.iter().zip(ROWS).map(|(key, row)| (key.to_string(), cell(&[row.len()], row)));
    assert_eq!(log.lock().unwrap().cells, Vec::from_iter(expected));
    let batch = store.get(&[12, 4, 9], None).unwrap();
    assert_eq!(
        batch,
        [("answer".into(), rows(&ROWS[..3])), ("prompt".into(), rows(&ROWS[3..]))].into()
    );
}

#[test]
fn shapes_and_dtypes_are_listed_in_key_order_without_backend_metadata() {
    let (store, meta, _) = put_rollouts(|_| None);
    let cells = MERGER.cells(meta.as_ref().unwrap()).unwrap();
    assert!(cells.iter().map(|cell| &cell.shape[..]).eq([[1], [0], [2], [3], [1], [2]]));
    assert!(cells.iter().all(|cell| cell.dtype == Some(DType::Int64) && cell.backend.is_none()));
    assert_eq!(store.fetch(&[12, 4, 9], None).unwrap().describe().unwrap(), meta.unwrap());

    let mixed = Column::Cells(vec![cell(&[1], &[8f32]), Cell::text("9")]);
    let meta = store.put(&[0, 1], [("mixed", mixed.view())]).unwrap();
    assert!(MERGER.cells(&meta).unwrap().iter().map(|cell| cell.dtype).eq([None, None]));
}

#[test]
fn backend_metadata_is_kept_for_each_cell_and_handed_back() {
    let (store, meta, log) = put_rollouts(echo);
    let meta = meta.unwrap();
    assert_eq!(said(&meta), KEYS);
    assert_eq!(meta.columns["prompt"].backend[1].as_deref(), Some("4@prompt"));

    let last = MERGER.select(&meta, &[2], &["prompt", "answer"]).unwrap();
    assert_eq!(store.fetch_batch(&last).unwrap().merge().unwrap()["answer"], rows(&[&[8, 9]]));
    assert_eq!(log.lock().unwrap().handed_back, echo(&["9@answer", "9@prompt"]).unwrap());
}

#[test]
fn backend_metadata_may_be_partial() {
    let some = |keys: &[&str]| {
        let keep = |said: BackendMeta| said.filter(|key| key == "12@answer" || key == "9@prompt");
        Some(echo(keys)?.into_iter().map(keep).collect())
    };
    assert_eq!(said(&put_rollouts(some).1.unwrap()), ["12@answer", "-", "-", "-", "-", "9@prompt"]);
}

#[test]
fn a_wrong_count_of_backend_metadata_is_an_error_and_nothing_is_ready() {
    let (store, meta, _) = put_rollouts(|keys| echo(&keys[..3]));
    assert_fails(meta, "metadata for 3 cells, which does not match the 6 that were put");
    assert_eq!(store.indexes().unwrap(), [0; 0]);
}

#[test]
fn metadata_is_selected_chunked_concatenated_and_united() {
    let meta = put_rollouts(echo).1.unwrap();
    let only = |field| MERGER.select(&meta, &[0, 1, 2], &[field]).unwrap();
    assert_eq!(
        said(&MERGER.select(&meta, &[2, 0, 2], &["prompt"]).unwrap()),
        ["9@prompt", "12@prompt", "9@prompt"]
    );
    assert_eq!(MERGER.union(&only("prompt"), &only("answer")).unwrap(), meta);
    let plain = put_rollouts(|_| None).1.unwrap();
    assert_eq!(said(&MERGER.union(&plain, &only("prompt")).unwrap())[2..4], ["-", "12@prompt"]);
    let parts = MERGER.chunk(&meta, 2).unwrap();
    assert!(parts.iter().map(|part| &part.indexes[..]).eq([&[12, 4][..], &[9]]));
    assert_eq!(MERGER.concat(&[&parts[0], &parts[1]]).unwrap(), meta);

    let (elsewhere, mut retyped) =
        (BatchMeta { partition: "other".into(), ..meta.clone() }, meta.clone());
    retyped.columns.get_mut("answer").unwrap().field_type = "int32[*]".parse().unwrap();
    assert_fails(
        MERGER.concat(&[&meta, &elsewhere]),
        "in partition 'default', and another in 'other'",
    );
    assert_fails(MERGER.concat(&[&meta, &retyped]), "field 'answer': kv-merge: its type differs");
    assert_fails(MERGER.concat(&[&meta, &only("answer")]), r#"another ["answer"]"#);
    assert_fails(MERGER.union(&parts[0], &parts[1]), "the same indexes");
    assert_fails(MERGER.select(&meta, &[3], &[]), "no position 3 in a batch of 3");
    assert_eq!(MERGER.chunk(&meta, 3).unwrap().len(), 3);
    assert_fails(MERGER.chunk(&meta, 4), "cannot be cut into 4 parts");
}
