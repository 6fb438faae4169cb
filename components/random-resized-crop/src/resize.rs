//! Bilinear resizing with antialiasing, as Pillow and torchvision do it.

use tensormill_pictures::Planes;

/// The input pixels that make one output pixel along an axis.
struct Taps {
    first: usize,
    weights: Vec<f32>,
}

fn taps(from: usize, to: usize) -> Vec<Taps> {
    let scale = from as f64 / to as f64;
    let reach = scale.max(1.0);
    let of_pixel = |pixel: usize| {
        let centre = (pixel as f64 + 0.5) * scale;
        let first = (centre - reach + 0.5) as usize;
        let inputs = first..from.min((centre + reach + 0.5) as usize);
        let weights = inputs.map(|at| (1.0 - (at as f64 + 0.5 - centre).abs() / reach).max(0.0));
        let sum: f64 = weights.clone().sum();
        Taps { first, weights: weights.map(|weight| (weight / sum) as f32).collect() }
    };
    (0..to).map(of_pixel).collect()
}

/// Holds the memory for results.
#[derive(Default)]
pub struct Resizer {
    resized: Planes,
}

impl Resizer {
    pub fn resize(&mut self, picture: &Planes, size: [usize; 2]) -> &Planes {
        let [height, width] = picture.size;
        let (of_rows, of_columns) = (taps(height, size[0]), taps(width, size[1]));
        self.resized.reshape(picture.values.len() / picture.area(), size);
        let mut rows = self.resized.values.chunks_exact_mut(size[1]);
        // Rows are mixed first, since that vectorizes and leaves fewer for the slower pass.
        let mut mixed = vec![0.0; width];
        for plane in picture.values.chunks_exact(picture.area()) {
            for (Taps { first, weights }, row) in of_rows.iter().zip(&mut rows) {
                mixed.fill(0.0);
                for (weight, line) in weights.iter().zip(plane[first * width..].chunks(width)) {
                    mixed.iter_mut().zip(line).for_each(|(sum, value)| *sum += weight * value);
                }
                for (Taps { first, weights }, pixel) in of_columns.iter().zip(row) {
                    *pixel = weights.iter().zip(&mixed[*first..]).map(|(a, b)| a * b).sum();
                }
            }
        }
        &self.resized
    }
}
