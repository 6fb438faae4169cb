//! Splitting and merging, against answers written out and a model that moves one element at a time.

use tensormill::kv::{FieldType, Padding, Scalar, Side};
use tensormill::{Cpu, DType, Device, Gpu, TensorView};

use super::*;

fn merge(field_type: &str, cells: &[Cell], padding: Option<Padding>) -> Result<Column> {
    MERGER.merge("x", &field_type.parse()?, cells, padding.as_ref())
}

#[test]
fn the_layout_comes_from_the_schema_and_not_from_the_batch() {
    let store = memory();
    put(&store, &[0, 1], &[("ids", &rows(&[&[1, 2], &[3, 4]])), ("r", &scalars(&[0f32, 1.0]))])
        .unwrap();
    assert_eq!(get(&store, &[0, 1], "ids"), rows(&[&[1, 2], &[3, 4]]));
    assert_eq!(get(&store, &[1], "ids"), rows(&[&[3, 4]]));
    assert_eq!(get(&store, &[0, 1], "r"), Column::Dense(tensor(&[2], &[0f32, 1.0])));

    put(&store, &[2], &[("ids", &Column::Dense(tensor(&[1, 3], &[5i64, 6, 7])))]).unwrap();
    assert_eq!(get(&store, &[2, 2], "ids"), rows(&[&[5, 6, 7], &[5, 6, 7]]));
    assert_eq!(get(&store, &[], "ids"), rows(&[]));
    assert_eq!(get(&store, &[], "r"), scalars::<f32>(&[]));
}

#[test]
fn cells_of_one_shape_join_on_their_last_axis() {
    let cells = [cell(&[4, 5], &[1u8; 20]), cell(&[4, 5], &[2u8; 20])];
    let values = tensor(&[4, 10], &[1u8, 1, 1, 1, 1, 2, 2, 2, 2, 2].repeat(4));
    let expected = Column::Ragged { values, axis: 1, offsets: vec![0, 5, 10] };
    assert_eq!(merge("uint8[4,*]", &cells, None).unwrap(), expected);
}

#[test]
fn padding_is_checked_against_the_cells_and_their_type() {
    let (cells, right) = ([cell(&[3], &[1u8, 2, 3])], Padding::new(Side::Right));
    let exact = merge("uint8[*]", &cells, Some(Padding { length: Some(3), ..right })).unwrap();
    let (values, mask) = (tensor(&[1, 3], &[1u8, 2, 3]), tensor(&[1, 3], &[true; 3]));
    assert_eq!(exact, Column::Padded { values, mask });
    for (field_type, padding, expected) in [
        ("uint8[*]", Padding { length: Some(2), ..right }, "padded to 2, since a cell has 3"),
        ("uint8[*]", Padding { multiple: 0, ..right }, "a multiple of 0"),
        ("uint8[*]", Padding { length: Some(u64::MAX), ..right }, "too large"),
        ("uint8[*]", Padding { value: Scalar::Int(-1), ..right }, "uint8 cannot hold -1"),
        ("uint8[3]", right, "only a ragged field can be padded"),
        ("int8[*]", right, "field 'x' is int8[*], but cell 0 is uint8 [3]"),
    ] {
        assert_fails(merge(field_type, &cells, Some(padding)), expected);
    }
}

#[test]
fn types_are_read_as_they_are_written() {
    for text in ["any", "bool[]", "bfloat16[3,0]", "int64[*]", "float32[4,*,2]"] {
        assert_eq!(text.parse::<FieldType>().unwrap().to_string(), text);
    }
    assert_eq!(" int8[ 2 , * ]".parse::<FieldType>().unwrap().to_string(), "int8[2,*]");
    for text in ["", "int[]", "int8[*,*]", "int8[-1]", "int8[2", "any[]"] {
        assert_fails(text.parse::<FieldType>(), "a type is written like");
    }
    let with_axes = |count: usize| format!("int8[{}]", "1,".repeat(count)).parse::<FieldType>();
    with_axes(31).unwrap();
    assert_fails(with_axes(32), "31 axes, not 32");
}

/// These bytes are version 1 of the format, which must stay readable.
#[test]
fn a_stored_cell_has_the_documented_bytes_and_is_verified() {
    let stored = b"\x01\x02\x01\0\0\0\0\0\x02\0\0\0\0\0\0\0\x01\0\xfe\xff";
    assert_eq!(cell(&[2], &[1i16, -2]).stored(), stored);
    assert_eq!(Cell::text("é").stored(), b"\x01\x80\0\0\0\0\0\0\xc3\xa9");
    assert_eq!(Cell::bytes(b"a").stored(), b"\x01\x81\0\0\0\0\0\0a");
    assert_eq!(Cell::json("1").unwrap().stored(), b"\x01\x82\0\0\0\0\0\x001");
    assert!((0..stored.len()).all(|len| Cell::from_stored(stored[..len].into()).is_err()));
    for (bytes, expected) in [
        (&stored[..19], "3 bytes do not make int16 [2]"),
        (b"\x03\x80\0\0\0\0\0\0", "its format is version 3, and this host reads up to 2"),
        (b"\x02\x83\0\0\0\0\0\0\x06\xff\xff\0\0\0\0\0\0", "it is cut short"),
        (b"\x02\x83\0\0\0\0\0\0\0\0", "it goes on after its end"),
        (b"\x02\x83\0\0\0\0\0\0\x0a", "its tag 10 is unknown"),
        (b"\x01\0\0\0\0\0\0\0\x02", "a bool is neither 0 nor 1"),
        (b"\x01\x80\0\0\0\0\0\0\xff", "its text is not UTF-8"),
        (b"\x01\x7f\0\0\0\0\0\0", "its kind, 127, is unknown"),
    ] {
        assert_eq!(Cell::from_stored(bytes.into()).unwrap_err(), expected);
    }
}

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }
}

/// Cells of `[outer, length, inner]` elements, whatever axes make up the first and the last.
struct Model {
    dtype: DType,
    /// With 0 for the ragged axis.
    shape: Vec<usize>,
    axis: usize,
    cells: Vec<(usize, Vec<u8>)>,
}

impl Model {
    fn new(random: &mut Random) -> Self {
        let dtype = [DType::Bool, DType::BFloat16, DType::Float32, DType::Int64][random.below(4)];
        let shape = Vec::from_iter((0..=random.below(3)).map(|_| random.below(9).div_ceil(3)));
        let mut model = Self { dtype, axis: random.below(shape.len()), shape, cells: Vec::new() };
        for _ in 0..random.below(6) {
            let length = random.below(5);
            let size = model.shape_at(length).iter().product::<usize>() * dtype.size();
            let most = if dtype == DType::Bool { 2 } else { 256 };
            model.cells.push((length, (0..size).map(|_| random.below(most) as u8).collect()));
        }
        model
    }

    fn shape_at(&self, length: usize) -> Vec<usize> {
        [&self.shape[..self.axis], &[length], &self.shape[self.axis + 1..]].concat()
    }

    fn step(&self, cell: usize, outer: usize, at: usize) -> &[u8] {
        let size = self.shape[self.axis + 1..].iter().product::<usize>() * self.dtype.size();
        let (length, bytes) = &self.cells[cell];
        &bytes[(outer * length + at) * size..][..size]
    }

    fn joined(&self) -> Column {
        let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
        for outer in 0..self.shape[..self.axis].iter().product() {
            for (cell, (length, _)) in self.cells.iter().enumerate() {
                (0..*length).for_each(|at| bytes.extend(self.step(cell, outer, at)));
            }
        }
        self.cells.iter().for_each(|it| offsets.push(offsets[offsets.len() - 1] + it.0 as u64));
        let shape = self.shape_at(offsets[self.cells.len()] as usize);
        let values = Tensor::from_bytes(self.dtype, shape, bytes).unwrap();
        Column::Ragged { values, axis: self.axis, offsets }
    }

    /// With ones.
    fn padded(&self, side: Side, multiple: usize) -> Column {
        let one: &[u8] = match self.dtype {
            DType::BFloat16 => &[0x80, 0x3f],
            DType::Float32 => &[0, 0, 0x80, 0x3f],
            _ => &1u64.to_le_bytes()[..self.dtype.size()],
        };
        let fill = one.repeat(self.shape[self.axis + 1..].iter().product());
        let width = self.cells.iter().map(|it| it.0).max().unwrap_or(0).next_multiple_of(multiple);
        let (mut bytes, mut mask) = (Vec::new(), Vec::new());
        for (cell, &(length, _)) in self.cells.iter().enumerate() {
            let first = if side == Side::Left { width - length } else { 0 };
            let is_real = |at| (first..first + length).contains(&at);
            mask.extend((0..width).map(is_real));
            for outer in 0..self.shape[..self.axis].iter().product() {
                for at in 0..width {
                    bytes.extend(if is_real(at) {
                        self.step(cell, outer, at - first)
                    } else {
                        &fill
                    });
                }
            }
        }
        let shape = [vec![self.cells.len()], self.shape_at(width)].concat();
        let values = Tensor::from_bytes(self.dtype, shape, bytes).unwrap();
        Column::Padded { values, mask: tensor(&[self.cells.len(), width], &mask) }
    }
}

fn agrees_with_the_model<D: Device>(device: &D, cases: u64) {
    let download = |tensor| device.download(tensor).unwrap();
    for seed in 0..cases {
        let random = &mut Random(seed);
        let model = Model::new(random);
        let field_type = FieldType::ragged(model.dtype, &model.shape, model.axis).unwrap();
        let cells = Vec::from_iter(model.cells.iter().map(|(length, bytes)| {
            let view = TensorView { dtype: model.dtype, shape: model.shape_at(*length), bytes };
            Cell::tensor(&view).unwrap()
        }));
        assert_eq!(MERGER.split("x", model.joined().view()).unwrap(), cells, "seed {seed}");

        let (side, multiple) = ([Side::Left, Side::Right][random.below(2)], 1 + random.below(4));
        // Now and then, more padding than one block of it.
        let multiple = if seed % 20 == 0 { 5000 } else { multiple };
        let padding =
            Padding { side, multiple: multiple as u64, length: None, value: Scalar::Int(1) };
        for (padding, expected) in
            [(None, model.joined()), (Some(&padding), model.padded(side, multiple))]
        {
            assert_eq!(
                MERGER.merge("x", &field_type, &cells, padding).unwrap(),
                expected,
                "seed {seed}"
            );
            let on_device =
                match MERGER.merge_on(device, "x", &field_type, &cells, padding).unwrap() {
                    Column::Ragged { values, axis, offsets } => {
                        Column::Ragged { values: download(values), axis, offsets }
                    }
                    Column::Padded { values, mask } => {
                        Column::Padded { values: download(values), mask: download(mask) }
                    }
                    _ => panic!("seed {seed} gave no ragged column"),
                };
            assert_eq!(on_device, expected, "seed {seed}");
        }
    }
}

#[test]
fn random_columns_agree_with_the_model() {
    agrees_with_the_model(&Cpu, 400);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn random_columns_agree_with_the_model_on_a_gpu() {
    agrees_with_the_model(&Gpu::new().unwrap(), 100);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_batch_lands_in_gpu_buffers_and_its_padding_is_not_uploaded() {
    let (store, gpu) = (memory(), Gpu::new().unwrap());
    put(&store, &[0, 1], &[("ids", &rows(&[&[1], &[2, 3]])), ("r", &scalars(&[0.5f32, 2.0]))])
        .unwrap();
    let padding = Padding { length: Some(100_000), ..Padding::new(Side::Right) };
    let mut batch = store.fetch(&[1, 0], None).unwrap().pad_all(padding).merge_on(&gpu).unwrap();
    let Some(Column::Padded { values, .. }) = batch.remove("ids") else { panic!("not padded") };
    let Some(Column::Dense(rewards)) = batch.remove("r") else { panic!("not dense") };
    assert_eq!(values.buffer().size(), 1_600_000);
    assert!(gpu.usage().unwrap().uploaded_bytes < 250_000);
    assert_eq!(gpu.download(values).unwrap().as_slice::<i64>().unwrap()[..3], [2, 3, 0]);
    assert_eq!(gpu.download(rewards).unwrap(), tensor(&[2], &[2f32, 0.5]));
}
