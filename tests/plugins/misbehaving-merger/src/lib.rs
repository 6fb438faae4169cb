//! A merger that does wrong on request, for tests of hosts. It is not embedded in any.
//!
//! A field's name chooses the fault. With none, it merges `uint8[*]` as it should.

use tensormill_sdk::kv_merge::{BatchMeta, Blobs, CellMeta, Merger, Padding, Plan};
use tensormill_sdk::{Field, Result};

struct Mismerging;

tensormill_sdk::export_kv_merge!(Mismerging);

impl Merger for Mismerging {
    fn keys(fields: Vec<String>, indexes: &[u64]) -> Result<Blobs> {
        let mut keys = Blobs { data: Vec::new(), offsets: vec![0] };
        for field in &fields {
            for index in indexes.iter().skip((field == "few-keys").into()) {
                keys.data.extend(
                    format!("{}@{field}", index ^ u64::from(field == "other-keys")).bytes(),
                );
                keys.offsets.push(keys.data.len() as u64 + u64::from(field == "keys-outside"));
            }
        }
        Ok(keys)
    }

    fn cells(_: BatchMeta) -> Result<Vec<CellMeta>> {
        Ok(Vec::new())
    }

    fn split(field: &Field, _: &[u64], offsets: &[u64]) -> Result<Plan> {
        let lengths = offsets.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
        Self::merge(field, &Vec::from_iter(lengths), None)
    }

    fn merge(field: &Field, lengths: &[u64], padding: Option<Padding>) -> Result<Plan> {
        let mut plan = if padding.is_some() { padded(lengths) } else { joined(lengths) };
        match field.name.as_str() {
            "outside" => plan.starts[1] += 100,
            "overflowing" => plan.starts[1] = u64::MAX,
            "overlapping" => plan.starts[1] = 0,
            "partial" => plan.sizes[0] -= 1,
            "few-cells" => plan.starts.clear(),
            "many-rows" => plan.rows = u64::MAX,
            "narrow" => plan.stride = 1,
            "huge" => plan.shape.iter_mut().rev().take(1).for_each(|axis| *axis = 1 << 50),
            "flat" => plan.shape.clear(),
            "unmarked" => (plan.offsets, plan.mask) = (vec![0; 3], vec![0; plan.mask.len()]),
            "panic" => panic!("as asked"),
            _ => {}
        }
        Ok(plan)
    }

    fn select(batch: &BatchMeta, _: &[u64], _: Vec<String>) -> Result<BatchMeta> {
        Ok(batch.clone())
    }

    fn concat(mut batches: Vec<BatchMeta>) -> Result<BatchMeta> {
        Ok(batches.remove(0))
    }

    fn union(mut first: BatchMeta, _: BatchMeta) -> Result<BatchMeta> {
        first.columns.iter_mut().for_each(|column| column.lengths.clear());
        Ok(first)
    }

    fn chunk(batch: &BatchMeta, count: usize) -> Result<Vec<BatchMeta>> {
        Ok(vec![batch.clone(); count])
    }
}

fn joined(lengths: &[u64]) -> Plan {
    let offsets = Vec::from_iter((0..=lengths.len()).map(|end| lengths[..end].iter().sum()));
    let (starts, total) = (offsets[..lengths.len()].into(), offsets[lengths.len()]);
    let (sizes, mask) = (lengths.into(), Vec::new());
    Plan { shape: vec![total], rows: 1, stride: total, starts, sizes, offsets, mask }
}

fn padded(lengths: &[u64]) -> Plan {
    let (samples, width) = (lengths.len() as u64, lengths.iter().copied().max().unwrap_or(0));
    let mask = lengths.iter().flat_map(|&length| (0..width).map(move |at| u8::from(at < length)));
    let starts = (0..samples).map(|sample| sample * width).collect();
    Plan {
        shape: vec![samples, width],
        stride: width,
        starts,
        mask: mask.collect(),
        ..joined(lengths)
    }
}
