//! The plans that samplers and mergers return.

use tensormill_core::component::{Outline, Window};
use tensormill_core::plan::{FieldPlan, Plan, Starts};
use tensormill_core::{Cpu, DType, Tensor, byte_len};
use tensormill_kv::{self as kv, Cell, Column, FieldType, Padding, Scalar, Side};

use crate::MOST_VALUES;

/// A byte is a small number, or one near a power of two at which arithmetic overflows.
struct Numbers<'a>(std::slice::Iter<'a, u8>);

impl Numbers<'_> {
    fn next(&mut self) -> u64 {
        match self.0.next().map_or(0, |&byte| u64::from(byte)) {
            small @ ..0xe0 => small,
            large => {
                let power = [1 << 31, 1 << 32, 1 << 63, 0][large as usize / 8 % 4];
                (large % 8).wrapping_add(power).wrapping_sub(4)
            }
        }
    }

    /// A count below 8, and then that many numbers.
    fn list<T>(&mut self, convert: fn(u64) -> T) -> Vec<T> {
        (0..self.next() % 8).map(|_| convert(self.next())).collect()
    }
}

/// A plan that passes its checks must be safe to execute.
pub fn plan(input: &[u8]) -> Option<()> {
    let mut numbers = Numbers(input.iter());
    if numbers.next().is_multiple_of(2) { of_windows(numbers) } else { of_cells(numbers) }
}

fn of_windows(mut numbers: Numbers) -> Option<()> {
    let (frames, steps, padded) = (numbers.next() >> 2, numbers.next() % 9 + 1, numbers.next() > 0);
    let ids = numbers.list(|id| id);
    let starts = match numbers.next() {
        0 => Starts::FromIds(numbers.next() as i64),
        _ => Starts::Listed(numbers.list(|start| start)),
    };
    let [lengths, before, after] = [(); 3].map(|()| numbers.list(|it| it as u32));
    let plan = Plan { ids, fields: vec![FieldPlan { lengths, starts, before, after }] };
    let window = Window { field: "x".into(), offsets: (0..steps as i64).collect() };
    let outline = Outline { episodes: vec![], short_episodes: 0, windows: 0, samples: 0, padded };
    plan.check(plan.ids.len(), &[window], &outline, frames).ok()?;

    for sample in 0..plan.ids.len() {
        let runs = plan.fields[0].runs(&plan.ids, sample..sample + 1);
        assert!(runs.iter().all(|run| run.last() < frames));
        let planned: usize = runs.iter().map(|run| run.before + run.real + run.after).sum();
        assert_eq!(planned as u64, steps);
    }
    Some(())
}

fn of_cells(mut numbers: Numbers) -> Option<()> {
    let (dtype, shape) = (DType::Int16, numbers.list(|it| it as usize));
    let field_type = FieldType::ragged(dtype, &shape, numbers.next() as usize)
        .unwrap_or_else(|_| FieldType::dense(dtype, &shape));
    let lengths = numbers.list(|it| it);
    let lengths = if field_type.ragged_axis().is_some() { lengths } else { vec![1; lengths.len()] };
    let padding = Some(Padding { multiple: numbers.next(), ..Padding::new(Side::Right) });
    let padding = padding.filter(|padding| padding.multiple > 0);
    let plan = kv::Plan {
        shape: numbers.list(|it| it as usize),
        rows: numbers.next(),
        stride: numbers.next(),
        starts: numbers.list(|it| it),
        sizes: numbers.list(|it| it),
        offsets: numbers.list(|it| it),
        mask: numbers.0.copied().collect(),
    };
    let checked = || plan.clone().check(&field_type, &lengths, padding.as_ref()).ok();
    let first = checked()?;
    byte_len(dtype, &plan.shape).filter(|&bytes| bytes <= MOST_VALUES)?;

    let mut count = 0..;
    let cells = lengths.iter().map(|&length| {
        let shape = field_type.shape_at(length);
        let values = Vec::<i16>::from_iter(count.by_ref().take(byte_len(dtype, &shape)? / 2));
        Cell::tensor(&Tensor::from_slice(&shape, &values).ok()?.view()).ok()
    });
    let cells = cells.collect::<Option<Vec<_>>>()?;
    let merged = first.merge(&cells, Scalar::Int(-1)).expect("a checked plan merges");
    assert_eq!(checked()?.merge_on(&Cpu, &cells, Scalar::Int(-1)).ok().as_ref(), Some(&merged));
    let (Column::Dense(values) | Column::Ragged { values, .. } | Column::Padded { values, .. }) =
        merged
    else {
        panic!("tensors merge into a tensor");
    };
    assert_eq!(checked()?.split(values.bytes()).expect("and splits"), cells);
    Some(())
}
