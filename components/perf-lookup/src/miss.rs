//! Why a call has no answer.

/// Where several apply, the last of these says most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Unmapped,
    NoData,
    AxisMismatch,
    KeyMismatch,
    InputCountMismatch,
    DtypeMismatch,
    DtypeUnmapped,
    ShapeMismatch,
    MissingAxis,
    InvalidAxis,
    Ambiguous,
}

pub struct Miss {
    pub reason: Reason,
    pub note: String,
}

impl Reason {
    pub fn because(self, note: String) -> Miss {
        Miss { reason: self, note }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unmapped => "unmapped",
            Self::NoData => "no_data",
            Self::AxisMismatch => "axis_mismatch",
            Self::KeyMismatch => "key_mismatch",
            Self::InputCountMismatch => "input_count_mismatch",
            Self::DtypeMismatch => "dtype_mismatch",
            Self::DtypeUnmapped => "dtype_unmapped",
            Self::ShapeMismatch => "shape_mismatch",
            Self::MissingAxis => "missing_axis",
            Self::InvalidAxis => "invalid_axis",
            Self::Ambiguous => "ambiguous",
        }
    }
}

/// The first few of some values, each once.
pub fn listed(values: impl IntoIterator<Item = String>) -> String {
    const MOST: usize = 8;
    let mut distinct: Vec<String> = Vec::new();
    for value in values {
        if !distinct.contains(&value) {
            if distinct.len() == MOST {
                return distinct.join(", ") + ", …";
            }
            distinct.push(value);
        }
    }
    distinct.join(", ")
}
