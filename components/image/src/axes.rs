//! Moving the channels from the last axis to before the rows, or back.

use tensormill_sdk::{Tensor, with_element};

use crate::Channels;

pub fn move_in_shape(shape: &mut [u64], to: Channels) {
    let image = shape.last_chunk_mut::<3>().map_or(&mut [][..], |axes| axes);
    match to {
        Channels::First => image.rotate_right(image.len().min(1)),
        Channels::Last => image.rotate_left(image.len().min(1)),
    }
}

pub fn move_channels(tensor: &mut Tensor, to: Channels) {
    let [a, b, c] = tensor.shape.last_chunk().map_or([1; 3], |axes| axes.map(|it| it as usize));
    let (rows, columns) = if to == Channels::First { (a * b, c) } else { (a, b * c) };
    move_in_shape(&mut tensor.shape, to);
    if !tensor.data.is_empty() {
        let mut moved = vec![0; tensor.data.len()];
        let transpose: fn(&[u8], &mut [u8], usize, usize) =
            with_element!(tensor.dtype, T => transpose_each::<{ size_of::<T>() }>);
        transpose(&tensor.data, &mut moved, rows, columns);
        tensor.data = moved;
    }
}

/// Transposes each matrix, whose cells have `SIZE` bytes.
fn transpose_each<const SIZE: usize>(from: &[u8], to: &mut [u8], rows: usize, columns: usize) {
    let from = from.as_chunks::<SIZE>().0.chunks_exact(rows * columns);
    for (from, to) in from.zip(to.as_chunks_mut::<SIZE>().0.chunks_exact_mut(rows * columns)) {
        if columns == 3 {
            // One pass over the pixels, which is the usual case and several times as fast.
            let (red, rest) = to.split_at_mut(rows);
            let (green, blue) = rest.split_at_mut(rows);
            let planes = red.iter_mut().zip(green).zip(blue);
            for (((red, green), blue), pixel) in planes.zip(from.as_chunks().0) {
                [*red, *green, *blue] = *pixel;
            }
        } else {
            for (column, to) in to.chunks_exact_mut(rows).enumerate() {
                to.iter_mut()
                    .zip(from[column..].iter().step_by(columns))
                    .for_each(|(a, b)| *a = *b);
            }
        }
    }
}
