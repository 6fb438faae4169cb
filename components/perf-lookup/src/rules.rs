//! The ways in which a framework's shape and a kernel's can differ and still mean the same work.

const BLOCKS: [u64; 3] = [16, 32, 64];

/// The last of these is the most telling.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Reshape {
    #[default]
    Identity,
    BatchStrip,
    Transpose,
    BatchedTranspose,
    Flatten3d,
    MergeLastDims,
}

/// A lesser rule is a closer match.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    is_padded: bool,
    reshape: Reshape,
}

impl Rule {
    /// The closest rule that leads from one shape to the other.
    pub fn between(asked: &[u64], measured: &[u64], may_transpose: bool) -> Option<Self> {
        let (bare, bare_measured) = (strip_batch(asked), strip_batch(measured));
        let mut forms = vec![
            (Reshape::Identity, asked.to_vec(), measured),
            (Reshape::BatchStrip, bare.to_vec(), bare_measured),
            (Reshape::BatchStrip, bare.to_vec(), measured),
            (Reshape::BatchStrip, asked.to_vec(), bare_measured),
        ];
        if let ([batch @ .., rows, columns], true) = (bare, may_transpose) {
            let rule =
                if batch.is_empty() { Reshape::Transpose } else { Reshape::BatchedTranspose };
            forms.push((rule, [batch, &[*columns, *rows]].concat(), bare_measured));
        }
        for shape in [asked, bare] {
            if let &[a, b, c] = shape {
                forms.push((Reshape::Flatten3d, vec![a.saturating_mul(b), c], measured));
                forms.push((Reshape::MergeLastDims, vec![a, b.saturating_mul(c)], measured));
            }
        }
        let rules = forms.into_iter().filter_map(|(reshape, form, measured)| {
            let fits = form.len() == measured.len() && form.iter().zip(measured).all(is_padding_of);
            fits.then(|| Self { is_padded: form != measured, reshape })
        });
        rules.min()
    }

    /// The rule for a call whose inputs need both.
    pub fn and(self, other: Self) -> Self {
        let reshape = self.reshape.max(other.reshape);
        Self { is_padded: self.is_padded || other.is_padded, reshape }
    }

    pub fn name(self) -> String {
        let reshape = match self.reshape {
            Reshape::Identity if self.is_padded => return "padding".into(),
            Reshape::Identity => "identity",
            Reshape::BatchStrip => "batch_strip",
            Reshape::Transpose => "transpose",
            Reshape::BatchedTranspose => "batched_transpose",
            Reshape::Flatten3d => "flatten_3d",
            Reshape::MergeLastDims => "merge_last_dims",
        };
        [reshape, if self.is_padded { "+padding" } else { "" }].concat()
    }
}

fn strip_batch(shape: &[u64]) -> &[u64] {
    match shape {
        [1, rest @ ..] if !rest.is_empty() => rest,
        _ => shape,
    }
}

fn is_padding_of((&asked, &measured): (&u64, &u64)) -> bool {
    let is_rounded_to = |&block: &u64| measured.checked_next_multiple_of(block) == Some(asked);
    asked == measured || BLOCKS.iter().any(is_rounded_to)
}
