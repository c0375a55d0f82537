//! The rules for results.

use armnn::{DataType, TensorView};

use crate::array::{Array, indices};
use crate::case::Slack;
use crate::draw::{mapping_at, nearest};

/// Describes the first element in which two tensors differ, if one does.
///
/// Integers must be equal. Floats agree when `|actual - expected| <= 1e-4 * max|expected| + 1e-3 * |expected|`, where
/// `atol` replaces the first term, and NaN matches NaN. In bf16, whose steps are coarser than that, neighbours agree.
pub fn first_difference(actual: &TensorView<'_>, expected: &TensorView<'_>, atol: Option<f64>) -> Option<String> {
    let (found, wanted) = (actual.info(), expected.info());
    if (found.data_type(), found.shape) != (wanted.data_type(), wanted.shape) {
        return Some(format!("it is {found}, expected {wanted}"));
    }
    if let (Some(actual), Some(expected)) = (actual.to_integers(), expected.to_integers()) {
        let agree = |a: i128, b: i128| a == b || atol.is_some_and(|atol| (a - b).abs() as f64 <= atol);
        return describe(&wanted.shape, &actual, &expected, agree);
    }
    let expected = expected.to_f64();
    let (absolute, relative) = (atol.unwrap_or(1e-4 * peak(&expected)), relative_tolerance(wanted.data_type()));
    describe(&wanted.shape, &actual.to_f64(), &expected, |a, b| floats_agree(a, b, absolute + relative * b.abs()))
}

/// As [`first_difference`], against the real numbers that a definition gives.
pub(crate) fn difference_from_definition(actual: &TensorView<'_>, worked: &Array, slack: Slack) -> Option<String> {
    let info = actual.info();
    if *info.shape != *worked.shape {
        return Some(format!("its shape is {}, expected {:?}", info.shape, worked.shape));
    }
    let Some((least, greatest)) = info.quantization().and(info.data_type().integer_range()) else {
        let atol =
            (slack.share > 0.0 && info.data_type().is_float()).then(|| slack.share * peak(&worked.values).max(1.0));
        return first_difference(actual, &nearest(&info.element, worked).view(), atol);
    };
    let unrounded = indices(&worked.shape).zip(&worked.values).map(|(index, real)| {
        let (scale, zero_point) = mapping_at(info.quantization(), &index);
        (real / scale + zero_point).clamp(least as f64, greatest as f64)
    });
    describe(&info.shape, &actual.to_f64(), &unrounded.collect::<Vec<_>>(), |a, b| (a - b).abs() <= slack.steps + 1e-6)
}

fn relative_tolerance(data_type: DataType) -> f64 {
    if data_type == DataType::Bf16 { 2f64.powi(-7) } else { 1e-3 }
}

fn peak(values: &[f64]) -> f64 {
    values.iter().filter(|value| value.is_finite()).fold(0.0, |peak, value| peak.max(value.abs()))
}

fn floats_agree(actual: f64, expected: f64, tolerance: f64) -> bool {
    actual == expected
        || (actual.is_nan() && expected.is_nan())
        || (expected.is_finite() && (actual - expected).abs() <= tolerance)
}

fn describe<T: Copy + std::fmt::Debug>(
    shape: &[usize],
    actual: &[T],
    expected: &[T],
    agree: impl Fn(T, T) -> bool,
) -> Option<String> {
    let mut wrong = (0..actual.len()).filter(|&at| !agree(actual[at], expected[at]));
    let first = wrong.next()?;
    let (index, count, total) = (indices(shape).nth(first)?, 1 + wrong.count(), actual.len());
    Some(format!(
        "element {index:?} is {:?}, expected {:?} ({count} of {total} differ)",
        actual[first], expected[first]
    ))
}
