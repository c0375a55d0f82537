//! Operators of other runtimes that are composed here from smaller ones, so that backends never see
//! them.

mod activation;
mod blocks;
mod codes;
mod elementary;
mod indices;
mod layout;
mod normalization;
mod sampling;
mod slicing;
mod tables;

pub use activation::Activation;
use armnn_plugin_api::ops::{Bounds, Window};
use armnn_plugin_api::{ElementType, TensorId};
pub(crate) use codes::BlockMatrix;
pub use slicing::SliceItem;
pub(crate) use tables::power_of_two;

use super::{GraphBuilder, GraphError, Violation};

type Result<T = TensorId> = std::result::Result<T, GraphError>;

/// Returns a [`GraphError`] about `$operator` unless the condition holds. The expectation is a format string.
macro_rules! ensure {
    ($builder:expr, $operator:expr, $condition:expr, $subject:expr, $expected:literal, $found:expr) => {
        let holds: bool = $condition;
        if !holds {
            let found = format!("{:?}", $found);
            let violation =
                $crate::graph::Violation::mismatch($subject, format_args!($expected), found);
            return Err($builder.error($operator, violation));
        }
    };
}
use ensure;

/// `window` with TensorFlow's `SAME` padding, with which `input_size` cells give
/// `ceil(input_size / stride)`. If the total padding is odd, the extra cell goes at the end.
pub fn same_padding(window: Window, input_size: usize) -> Window {
    let last_start = input_size.saturating_sub(1) / window.stride.max(1) * window.stride;
    let total = last_start
        .saturating_add(window.extent())
        .saturating_sub(input_size);
    Window {
        pad_before: total / 2,
        pad_after: total - total / 2,
        ..window
    }
}

/// The stored values of `element` that are nearest to the real bounds `min` and `max`.
pub fn stored_bounds(element: &ElementType, min: f32, max: f32) -> Bounds {
    let stored = |real: f32| match element.per_tensor() {
        Some((scale, zero_point)) => f64::from((real / scale).round()) + f64::from(zero_point),
        None => real.into(),
    };
    Bounds {
        min: stored(min),
        max: stored(max),
    }
}

impl GraphBuilder {
    /// Checks an axis against `rank`. A negative axis counts from the end.
    pub fn axis(&self, axis: i64, rank: usize) -> Result<usize> {
        let counted = if axis < 0 { axis + rank as i64 } else { axis };
        usize::try_from(counted)
            .ok()
            .filter(|&counted| counted < rank)
            .ok_or_else(|| {
                self.error(
                    "an axis",
                    Violation::mismatch("the axis", format_args!("one of {rank} axes"), axis),
                )
            })
    }

    /// As [`axis`](Self::axis) for a list, which is sorted and freed of duplicates.
    pub fn axes(&self, listed: &[i64], rank: usize) -> Result<Vec<usize>> {
        let axes = listed
            .iter()
            .map(|&axis| self.axis(axis, rank))
            .collect::<Result<Vec<_>>>()?;
        Ok((0..rank).filter(|axis| axes.contains(axis)).collect())
    }
}

/// The permutation that undoes another.
pub(crate) fn inverse(permutation: &[usize]) -> Vec<usize> {
    let mut axes: Vec<_> = (0..permutation.len()).collect();
    axes.sort_by_key(|&axis| permutation[axis]);
    axes
}

/// The product of some dimensions. On overflow it saturates, so that validation refuses the
/// resulting shape.
fn product(dims: &[usize]) -> usize {
    dims.iter().fold(1, |count, &dim| count.saturating_mul(dim))
}

#[cfg(test)]
mod tests {
    use armnn_plugin_api::DataType;

    use super::*;

    #[test]
    fn same_padding_puts_the_odd_cell_last() {
        let pads = |size, stride, dilation, input| {
            let window = same_padding(
                Window {
                    stride,
                    dilation,
                    ..Window::new(size)
                },
                input,
            );
            (window.pad_before, window.pad_after)
        };
        assert_eq!(
            [
                pads(3, 2, 1, 8),
                pads(3, 2, 1, 7),
                pads(2, 1, 3, 5),
                pads(1, 3, 1, 6)
            ],
            [(0, 1), (1, 1), (1, 2), (0, 0)]
        );
    }

    #[test]
    fn real_bounds_become_stored_values() {
        let bounds = stored_bounds(
            &ElementType::quantized(DataType::I8, 4.0, -3),
            -6.0,
            f32::INFINITY,
        );
        assert_eq!(
            bounds,
            Bounds {
                min: -5.0,
                max: f64::INFINITY
            }
        );
    }
}
