//! The rule by which two results agree.

use std::fmt;

use armnn_plugin_api::{DataType, TensorInfo};

use crate::TensorView;

/// How a tensor differs from the expected one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages say what each variant and field is.
pub enum Difference {
    Form { found: Box<TensorInfo>, expected: Box<TensorInfo> },
    Values { index: Vec<usize>, found: f64, expected: f64, count: usize, total: usize },
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Form { found, expected } => write!(f, "it is {found}, expected {expected}"),
            Self::Values { index, found, expected, count, total } => {
                write!(f, "element {index:?} is {found}, expected {expected} ({count} of {total} differ)")
            }
        }
    }
}

impl TensorView<'_> {
    /// The first element in which it differs from `expected`, if it does.
    ///
    /// Integers must be equal. Floats agree when `|actual - expected| <= 1e-4 * max|expected| + 1e-3 * |expected|`, where
    /// `atol` replaces the first term, and NaN matches NaN. In bf16, whose steps are coarser than that, neighbours agree.
    pub fn difference(&self, expected: &TensorView<'_>, atol: Option<f64>) -> Option<Difference> {
        let (own, wanted) = (self.info(), expected.info());
        if (own.data_type(), own.shape) != (wanted.data_type(), wanted.shape) {
            return Some(Difference::Form { found: own.clone().into(), expected: wanted.clone().into() });
        } else if self.bytes() == expected.bytes() {
            return None;
        }
        let (exact, a, b) = (self.to_integers().zip(expected.to_integers()), self.to_f64(), expected.to_f64());
        let peak = b.iter().filter(|value| value.is_finite()).fold(0f64, |peak, value| peak.max(value.abs()));
        let relative = if wanted.data_type() == DataType::Bf16 { 2f64.powi(-7) } else { 1e-3 };
        let agree = |at: usize| match (&exact, a[at], b[at]) {
            (Some((a, b)), ..) => a[at] == b[at],
            (None, a, b) if b.is_finite() => (a - b).abs() <= atol.unwrap_or(1e-4 * peak) + relative * b.abs(),
            (None, a, b) => a == b || (a.is_nan() && b.is_nan()),
        };
        let mut wrong = (0..a.len()).filter(|&at| !agree(at));
        let first = wrong.next()?;
        let index =
            own.shape.iter().zip(own.shape.strides().iter()).map(|(size, stride)| first / stride % size).collect();
        Some(Difference::Values {
            index,
            found: a[first],
            expected: b[first],
            count: 1 + wrong.count(),
            total: a.len(),
        })
    }
}
