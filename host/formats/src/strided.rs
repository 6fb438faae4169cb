//! Copies between arrays that lay their elements out differently.

/// One axis of a copy, with the distance in bytes between its elements on either side.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub len: usize,
    pub from_stride: usize,
    pub to_stride: usize,
}

/// The strides in bytes of an array in C order.
pub(crate) fn strides(shape: &[usize], element_bytes: usize) -> Vec<usize> {
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() * element_bytes;
    (0..shape.len()).map(stride).collect()
}

/// Copies a box of elements, which starts at the first byte of each slice.
pub(crate) fn copy(from: &[u8], to: &mut [u8], axes: &[Axis], element_bytes: usize) {
    let mut axes: Vec<Axis> = axes.iter().copied().filter(|axis| axis.len != 1).collect();
    let mut run = element_bytes;
    while let Some(axis) = axes.pop_if(|axis| axis.from_stride == run && axis.to_stride == run) {
        run *= axis.len;
    }
    copy_runs(from, to, &axes, run);
}

fn copy_runs(from: &[u8], to: &mut [u8], axes: &[Axis], run: usize) {
    #[inline(always)]
    fn copy_line(from: &[u8], to: &mut [u8], axis: Axis, run: usize) {
        for at in 0..axis.len {
            to[at * axis.to_stride..][..run].copy_from_slice(&from[at * axis.from_stride..][..run]);
        }
    }
    match (axes, run) {
        ([], _) => to[..run].copy_from_slice(&from[..run]),
        // A constant length turns each copy from a call into a move.
        (&[axis], 1) => copy_line(from, to, axis, 1),
        (&[axis], 2) => copy_line(from, to, axis, 2),
        (&[axis], 4) => copy_line(from, to, axis, 4),
        (&[axis], 8) => copy_line(from, to, axis, 8),
        (&[axis], _) => copy_line(from, to, axis, run),
        ([axis, inner @ ..], _) => (0..axis.len).for_each(|at| {
            copy_runs(&from[at * axis.from_stride..], &mut to[at * axis.to_stride..], inner, run);
        }),
    }
}

/// Puts an array of `shape` in C order. `from` holds its axes in `stored_order`, slowest first.
pub(crate) fn untranspose(
    from: &[u8],
    to: &mut [u8],
    shape: &[usize],
    stored_order: &[usize],
    element_bytes: usize,
) {
    let mut axes: Vec<Axis> = (shape.iter().zip(strides(shape, element_bytes)))
        .map(|(&len, to_stride)| Axis { len, from_stride: 0, to_stride })
        .collect();
    let mut stride = element_bytes;
    for &axis in stored_order.iter().rev() {
        axes[axis].from_stride = stride;
        stride *= shape[axis];
    }
    copy(from, to, &axes, element_bytes);
}
