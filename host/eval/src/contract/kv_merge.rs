//! A merger gives known answers, undoes its own splits, and refuses what makes no column.

use anyhow::{Result, bail, ensure};
use tensormill::kv::{
    BatchMeta, Cell, CellMeta, Column, ColumnMeta, FieldType, Merger, Padding, Scalar, Side,
};
use tensormill::{DType, Error, Host, Tensor};

use crate::report::Checks;

pub fn check(host: &Host, checks: &mut Checks<'_>) -> Result<()> {
    let merger = &Merger::new(host)?;
    // The host itself holds each key to its cell.
    checks.check("keys", || Ok(merger.keys(&["b@", "é", "B"], &[10, 0, u64::MAX]).map(drop)?));
    checks.check("known answers", || merges(merger));
    checks.check("splitting undoes merging", || splits(merger));
    checks.check("padding", || pads(merger));
    checks.check("batch metadata", || describes(merger));
    checks.check("refuses what makes no column", || refuses(merger));
    checks.check("keeps nothing between calls", || {
        let fresh = Merger::new(host)?;
        examples()?.iter().try_for_each(|(field_type, cells, _)| {
            let [used, fresh] = [merger, &fresh].map(|it| it.merge("x", field_type, cells, None));
            ensure!(used? == fresh?, "a used instance merges {field_type} unlike a new one");
            Ok(())
        })
    });
    Ok(())
}

fn tensor(shape: &[usize], values: &[i16]) -> Result<Tensor> {
    Ok(Tensor::from_slice(shape, values)?)
}

fn cells(tensors: &[(&[usize], &[i16])]) -> Result<Vec<Cell>> {
    tensors
        .iter()
        .map(|(shape, values)| Ok(Cell::tensor(&tensor(shape, values)?.view())?))
        .collect()
}

/// Two rows each, with one value and with two.
fn wide_cells() -> Result<Vec<Cell>> {
    cells(&[(&[2, 1], &[1, 2]), (&[2, 2], &[3, 4, 5, 6])])
}

fn examples() -> Result<Vec<(FieldType, Vec<Cell>, Column)>> {
    let dense = |shape, values| tensor(shape, values).map(Column::Dense);
    let ragged = |shape, values, axis, offsets: &[u64]| {
        tensor(shape, values).map(|values| Column::Ragged { values, axis, offsets: offsets.into() })
    };
    let pairs = cells(&[(&[2], &[1, 2]), (&[2], &[3, 4])])?;
    let examples = [
        ("int16[]", cells(&[(&[], &[0]), (&[], &[1])])?, dense(&[2], &[0, 1])?),
        ("int16[2]", pairs.clone(), dense(&[2, 2], &[1, 2, 3, 4])?),
        ("int16[2]", Vec::new(), dense(&[0, 2], &[])?),
        ("int16[*]", pairs, ragged(&[4], &[1, 2, 3, 4], 0, &[0, 2, 4])?),
        ("int16[*]", cells(&[(&[0], &[]), (&[1], &[7])])?, ragged(&[1], &[7], 0, &[0, 0, 1])?),
        ("int16[*]", Vec::new(), ragged(&[0], &[], 0, &[0])?),
        ("int16[2,*]", wide_cells()?, ragged(&[2, 3], &[1, 3, 4, 2, 5, 6], 1, &[0, 1, 3])?),
    ];
    examples.into_iter().map(|(text, cells, column)| Ok((text.parse()?, cells, column))).collect()
}

fn merges(merger: &Merger) -> Result<()> {
    examples()?.into_iter().try_for_each(|(field_type, cells, expected)| {
        let merged = merger.merge("x", &field_type, &cells, None)?;
        ensure!(merged == expected, "the cells {cells:?} of {field_type} merge wrongly");
        Ok(())
    })
}

fn splits(merger: &Merger) -> Result<()> {
    examples()?.into_iter().try_for_each(|(field_type, cells, column)| {
        ensure!(
            merger.split("x", column.view())? == cells,
            "a column of {field_type} splits wrongly"
        );
        Ok(())
    })
}

fn pads(merger: &Merger) -> Result<()> {
    for (side, values, mask) in [
        (Side::Left, [9, 9, 1, 9, 9, 2, 9, 3, 4, 9, 5, 6], [0, 0, 1, 0, 1, 1]),
        (Side::Right, [1, 9, 9, 2, 9, 9, 3, 4, 9, 5, 6, 9], [1, 0, 0, 1, 1, 0]),
    ] {
        let padding = Padding { side, multiple: 3, length: None, value: Scalar::Int(9) };
        let mask = Tensor::from_bytes(DType::Bool, vec![2, 3], mask.into())?;
        let expected = Column::Padded { values: tensor(&[2, 2, 3], &values)?, mask };
        let padded = merger.merge("x", &"int16[2,*]".parse()?, &wide_cells()?, Some(&padding))?;
        ensure!(padded == expected, "it pads wrongly on the {side}");
    }
    Ok(())
}

/// A batch in which each cell's length is its index, and its metadata its key.
fn batch(indexes: &[u64], fields: &[&str]) -> BatchMeta {
    let column = |&name: &&str| {
        let field_type = FieldType::Tensor { dtype: DType::Int16, shape: vec![0], ragged: Some(0) };
        let backend = indexes.iter().map(|index| Some(format!("{index}@{name}"))).collect();
        (name.into(), ColumnMeta { field_type, lengths: indexes.into(), backend })
    };
    let columns = fields.iter().map(column).collect();
    BatchMeta { partition: "p".into(), indexes: indexes.into(), columns }
}

fn describes(merger: &Merger) -> Result<()> {
    let both = ["a", "b"];
    let (whole, parts) = (batch(&[7, 3, 5], &both), [batch(&[7, 3], &both), batch(&[5], &both)]);
    let cell = |(index, name): (usize, &str)| CellMeta {
        dtype: Some(DType::Int16),
        shape: vec![index],
        backend: Some(format!("{index}@{name}")),
    };
    let expected = [(7, "a"), (3, "a"), (7, "b"), (3, "b")].map(cell);
    ensure!(merger.cells(&parts[0])? == expected, "it lists cells wrongly");
    let selected = merger.select(&whole, &[2, 0, 2], &["b"])?;
    ensure!(selected == batch(&[5, 7, 5], &["b"]), "it selects wrongly");
    ensure!(merger.chunk(&whole, 2)? == parts, "it chunks wrongly");
    ensure!(merger.concat(&parts.each_ref())? == whole, "it concatenates wrongly");
    let united = merger.union(&batch(&[5], &["b"]), &batch(&[5], &["a"]))?;
    ensure!(united == parts[1], "it unites wrongly");
    Ok(())
}

fn refuses(merger: &Merger) -> Result<()> {
    let values = tensor(&[3], &[1, 2, 3])?;
    let split = |offsets: &[u64]| {
        let column = Column::Ragged { values: values.view(), axis: 0, offsets: offsets.into() };
        merger.split("x", column).map(drop)
    };
    let short = Padding { length: Some(1), ..Padding::new(Side::Right) };
    let too_short = merger.merge("x", &"int16[2,*]".parse()?, &wide_cells()?, Some(&short));
    let (first, second) = (batch(&[1], &["a"]), batch(&[2], &["b"]));
    for (what, outcome) in [
        ("offsets that fall", split(&[0, 2, 1, 3])),
        ("offsets that end early", split(&[0, 2])),
        ("a padded length below a cell's", too_short.map(drop)),
        ("a field that is named twice", merger.keys(&["a", "a"], &[0]).map(drop)),
        ("a position outside the batch", merger.select(&first, &[1], &[]).map(drop)),
        ("batches of other fields", merger.concat(&[&first, &second]).map(drop)),
        ("a union of other samples", merger.union(&first, &second).map(drop)),
    ] {
        match outcome {
            Err(Error::Refused { .. }) => {}
            Err(error) => bail!("given {what}, {error}"),
            Ok(()) => bail!("it accepts {what}"),
        }
    }
    Ok(())
}
