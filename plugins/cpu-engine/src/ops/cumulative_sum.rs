//! Running sums along an axis.

use armnn_plugin_api::sdk::Call;
use armnn_plugin_api::{DataType, Element, NodeRef};

use super::Kernel;
use super::target::{Baseline, Target};
use crate::parallel::for_each_piece;
use crate::simd::Simd;

/// The neighbouring sums that run side by side, where the axis is not the last.
const COLUMNS: usize = 256;

/// An element, and the type in which it is summed.
trait Summand: Element + Send + Sync {
    type Total: Copy + Default;

    fn add_to(self, total: Self::Total) -> Self::Total;
    fn from_total(total: Self::Total) -> Self;
}

/// In f64, long sums do not drift.
impl Summand for f32 {
    type Total = f64;

    #[inline]
    fn add_to(self, total: f64) -> f64 {
        total + f64::from(self)
    }

    #[inline]
    fn from_total(total: f64) -> Self {
        total as f32
    }
}

impl Summand for f64 {
    type Total = Self;

    fn add_to(self, total: Self) -> Self {
        total + self
    }

    fn from_total(total: Self) -> Self {
        total
    }
}

macro_rules! wrapping_summands {
    ($($type:ty),+) => {$(
        impl Summand for $type {
            type Total = Self;

            fn add_to(self, total: Self) -> Self {
                total.wrapping_add(self)
            }

            fn from_total(total: Self) -> Self {
                total
            }
        }
    )+};
}
wrapping_summands!(i32, i64);

/// Sums along the first axis of `[size, inner]`.
#[derive(Clone, Copy)]
struct Scan {
    size: usize,
    inner: usize,
    exclusive: bool,
    reverse: bool,
}

pub(super) fn cumulative_sum<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    axis: usize,
    exclusive: bool,
    reverse: bool,
) -> Option<Kernel> {
    let input = node.input(0);
    let [_, size, inner] = input.shape.around(axis);
    let scan = Scan {
        size,
        inner,
        exclusive,
        reverse,
    };
    match input.data_type() {
        _ if input.quantization().is_some() => None,
        DataType::F32 => Some(scan.kernel::<f32>(simd)),
        DataType::F64 => Some(scan.kernel::<f64>(Baseline)),
        DataType::I32 => Some(scan.kernel::<i32>(Baseline)),
        DataType::I64 => Some(scan.kernel::<i64>(Baseline)),
        _ => None,
    }
}

impl Scan {
    fn kernel<T: Summand>(self, target: impl Target) -> Kernel {
        let len = self.size * self.inner;
        Box::new(move |mut call: Call<'_>| {
            let input = call.inputs.get::<T>(0);
            let sum_matrices = |start: usize, piece: &mut [T]| {
                let inputs = input[start..].chunks_exact(len);
                for (input, output) in inputs.zip(piece.chunks_exact_mut(len)) {
                    match self.inner {
                        1 => self.sum_row(input, output),
                        _ => target.run(
                            #[inline(always)]
                            || self.sum_columns(input, output),
                        ),
                    }
                }
            };
            for_each_piece(call.threads, call.outputs.get(0), len, 2, &sum_matrices);
            Ok(())
        })
    }

    fn sum_row<T: Summand>(self, input: &[T], output: &mut [T]) {
        let mut total = T::Total::default();
        let step = |(to, &value): (&mut T, &T)| *to = self.step(&mut total, value);
        let pairs = output.iter_mut().zip(input);
        if self.reverse {
            pairs.rev().for_each(step);
        } else {
            pairs.for_each(step);
        }
    }

    #[inline(always)]
    fn sum_columns<T: Summand>(self, input: &[T], output: &mut [T]) {
        for first in (0..self.inner).step_by(COLUMNS) {
            let totals = &mut [T::Total::default(); COLUMNS][..COLUMNS.min(self.inner - first)];
            for turn in 0..self.size {
                let row = if self.reverse {
                    self.size - 1 - turn
                } else {
                    turn
                };
                let start = row * self.inner + first;
                let pairs = output[start..].iter_mut().zip(&input[start..]);
                for (total, (to, &value)) in totals.iter_mut().zip(pairs) {
                    *to = self.step(total, value);
                }
            }
        }
    }

    /// Adds a value to a total, and gives that value's output.
    #[inline(always)]
    fn step<T: Summand>(self, total: &mut T::Total, value: T) -> T {
        let before = std::mem::replace(total, value.add_to(*total));
        T::from_total(if self.exclusive { before } else { *total })
    }
}
