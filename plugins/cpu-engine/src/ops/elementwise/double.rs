//! Functions of f64, which models use for a few sensitive steps.

use armnn_plugin_api::ops::{BinaryFunction, Bounds, UnaryFunction};
use bytemuck::cast_slice_mut;

use super::chunk_kernel::{ChunkKernel, each, pairwise};
use crate::ops::target::Baseline;
use crate::simd::scalar::{clamp, greater, lesser, map};

pub(super) fn unary(function: UnaryFunction) -> Option<ChunkKernel> {
    use UnaryFunction::*;
    let by_call: fn(f64) -> f64 = match function {
        Abs => return each(Baseline, f64::abs),
        Neg => return each(Baseline, |x: f64| -x),
        Sqrt => return each(Baseline, f64::sqrt),
        Rsqrt => return each(Baseline, |x: f64| 1.0 / x.sqrt()),
        Sign => |x| if x == 0.0 { 0.0 } else { x.signum() },
        Ceil => f64::ceil,
        Floor => f64::floor,
        Round => f64::round_ties_even,
        Exp => f64::exp,
        Log => f64::ln,
        Sin => f64::sin,
        Cos => f64::cos,
        Tanh => f64::tanh,
        Sigmoid => |x| 1.0 / (1.0 + (-x).exp()),
        _ => return None,
    };
    each(Baseline, by_call)
}

pub(super) fn binary(function: BinaryFunction, bounds: Bounds) -> Option<ChunkKernel> {
    use BinaryFunction::*;
    let kernel = match function {
        Add => pairwise(Baseline, |a: f64, b| a + b),
        Sub => pairwise(Baseline, |a: f64, b| a - b),
        Mul => pairwise(Baseline, |a: f64, b| a * b),
        Div => pairwise(Baseline, |a: f64, b| a / b),
        Max => pairwise(Baseline, greater::<f64>),
        Min => pairwise(Baseline, lesser::<f64>),
        Pow => pairwise(Baseline, f64::powf),
        SquaredDifference => pairwise(Baseline, |a: f64, b| (a - b) * (a - b)),
        _ => None,
    }?;
    if bounds == Bounds::NONE {
        return Some(kernel);
    }
    kernel.then(move |output| {
        map(cast_slice_mut(output), |x| {
            clamp(x, [bounds.min, bounds.max])
        })
    })
}
