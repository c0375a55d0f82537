//! Functions of several elements, with broadcasting.

use std::ops::{BitAnd, BitXor};

use armnn_plugin_api::ops::{BinaryFunction, Bounds, Comparison, Rounding};
use armnn_plugin_api::{DataType, NodeRef};
use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::chunk_kernel::{ChunkKernel, ScalarFunction, pairwise};
use super::{double, integer, quantized, with_type};
use crate::ops::target::Baseline;
use crate::simd::scalar::{clamp, greater, lesser};
use crate::simd::{Simd, slices, trigonometry};

pub(crate) fn binary<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    function: BinaryFunction,
    rounding: Rounding,
    bounds: Bounds,
) -> Option<ChunkKernel> {
    let input = node.input(0);
    let keeps_values = matches!(function, BinaryFunction::Max | BinaryFunction::Min);
    match input.data_type() {
        DataType::F32 => Some(ChunkKernel {
            of_scalar: of_scalar(simd, function).filter(|_| bounds == Bounds::NONE),
            ..floats(simd, function, [bounds.min as f32, bounds.max as f32])?
        }),
        DataType::F64 => double::binary(function, bounds),
        _ if input.quantization().is_some() && !keeps_values => {
            quantized::binary(simd, node, function, rounding, bounds)
        }
        data_type => integer::binary(simd, data_type, function, bounds),
    }
}

fn floats<S: Simd>(simd: S, function: BinaryFunction, bounds: [f32; 2]) -> Option<ChunkKernel> {
    macro_rules! bounded {
        (|$a:ident, $b:ident| $result:expr) => {
            pairwise(
                simd,
                #[inline(always)]
                move |$a: f32, $b: f32| clamp($result, bounds),
            )
        };
    }
    match function {
        BinaryFunction::Add => bounded!(|a, b| a + b),
        BinaryFunction::Sub => bounded!(|a, b| a - b),
        BinaryFunction::Mul => bounded!(|a, b| a * b),
        BinaryFunction::Div => bounded!(|a, b| a / b),
        BinaryFunction::Max => bounded!(|a, b| greater(a, b)),
        BinaryFunction::Min => bounded!(|a, b| lesser(a, b)),
        BinaryFunction::Pow => power(bounds),
        BinaryFunction::Atan2 => bounded!(|a, b| trigonometry::atan2(a, b)),
        BinaryFunction::Rem => remainder(simd, false, bounds),
        BinaryFunction::FloorMod => remainder(simd, true, bounds),
        // In f32, a quotient just below a whole number could round up to it.
        BinaryFunction::FloorDiv => bounded!(|a, b| (f64::from(a) / f64::from(b)).floor() as f32),
        BinaryFunction::SquaredDifference => bounded!(|a, b| (a - b) * (a - b)),
        BinaryFunction::Prelu => bounded!(|a, b| if a >= 0.0 { a } else { a * b }),
        _ => None,
    }
}

/// The functions with which normalizations apply a statistic to a row or a plane.
fn of_scalar<S: Simd>(simd: S, function: BinaryFunction) -> Option<Box<ScalarFunction>> {
    macro_rules! with {
        ($method:ident) => {
            Box::new(move |input, scalar, output| {
                simd.vectorize(
                    #[inline(always)]
                    move || {
                        let scalar = simd.splat_f32(scalar);
                        slices::zip(
                            simd,
                            [input],
                            output,
                            #[inline(always)]
                            |[x]| simd.$method(x, scalar),
                        );
                    },
                )
            })
        };
    }
    Some(match function {
        BinaryFunction::Add => with!(add_f32),
        BinaryFunction::Sub => with!(sub_f32),
        BinaryFunction::Mul => with!(mul_f32),
        BinaryFunction::Div => with!(div_f32),
        _ => return None,
    })
}

/// It does not vectorize, since whole powers must be exact.
fn power(bounds: [f32; 2]) -> Option<ChunkKernel> {
    let kernel = pairwise(Baseline, move |a: f32, b| clamp(a.powf(b), bounds))?;
    Some(ChunkKernel { cost: 16, ..kernel })
}

/// The exact remainder, with the dividend's sign or else the divisor's.
fn remainder<S: Simd>(simd: S, follows_divisor: bool, bounds: [f32; 2]) -> Option<ChunkKernel> {
    /// Below this, a rounded quotient exceeds the true whole part by at most 1.
    const MAX_QUOTIENT: f32 = (1 << 22) as f32;
    let finish = move |rest: f32, b: f32| {
        let turns = follows_divisor & (rest != 0.0) & ((rest < 0.0) != (b < 0.0));
        clamp(if turns { rest + b } else { rest }, bounds)
    };
    ChunkKernel::elementwise(4, move |[a, b], output| {
        let pairs = cast_slice::<u8, f32>(a)
            .iter()
            .zip(cast_slice::<u8, f32>(b));
        let output = cast_slice_mut::<u8, f32>(output);
        let is_done = simd.vectorize(
            #[inline(always)]
            || {
                // A copy, which can stay in registers.
                let finish = { finish };
                let mut is_done = true;
                for (to, (&a, &b)) in output.iter_mut().zip(pairs.clone()) {
                    let quotient = (a / b).abs().trunc();
                    let rest = quotient.mul_add(-b.abs(), a.abs());
                    let rest = if rest < 0.0 { rest + b.abs() } else { rest };
                    let is_exact = (quotient < MAX_QUOTIENT) & !rest.is_nan();
                    *to = if is_exact {
                        finish(rest.copysign(a), b)
                    } else {
                        f32::NAN
                    };
                    is_done &= is_exact;
                }
                is_done
            },
        );
        if !is_done {
            for (to, (&a, &b)) in output.iter_mut().zip(pairs).filter(|(to, _)| to.is_nan()) {
                *to = finish(a % b, b);
            }
        }
    })
}

pub(crate) fn compare<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    function: Comparison,
) -> Option<ChunkKernel> {
    // One loop serves every relation: which of less, equal and greater count, and whether to invert
    // that.
    let [less, equal, more, invert]: [u8; 4] = match function {
        Comparison::Equal => [0, 1, 0, 0],
        Comparison::NotEqual => [0, 1, 0, 1],
        Comparison::Less => [1, 0, 0, 0],
        Comparison::LessOrEqual => [1, 1, 0, 0],
        Comparison::Greater => [0, 0, 1, 0],
        Comparison::GreaterOrEqual => [0, 1, 1, 0],
        _ => return None,
    };
    let data_type = match node.input(0).data_type() {
        DataType::Bool => DataType::U8,
        other => other,
    };
    macro_rules! on {
        ($target:expr, $types:tt) => {
            with_type!(data_type, T in $types => pairwise($target, move |a: T, b: T| {
                (u8::from(a < b) & less | u8::from(a == b) & equal | u8::from(a > b) & more) ^ invert
            }))
        };
    }
    on!(simd, [f32, f64, i8, u8, i32, i64]).or_else(|| on!(Baseline, [i16, u16, u32, u64]))
}

pub(crate) fn select<S: Simd>(simd: S, node: NodeRef<'_>) -> Option<ChunkKernel> {
    fn of<S: Simd, T: Pod + BitAnd<Output = T> + BitXor<Output = T> + From<i8>>(
        simd: S,
    ) -> Option<ChunkKernel> {
        let chunk = move |[condition, a, b]: [&[u8]; 3], output: &mut [u8]| {
            let choices = cast_slice::<u8, T>(a)
                .iter()
                .zip(cast_slice(b))
                .zip(condition);
            simd.vectorize(
                #[inline(always)]
                move || {
                    for (to, ((&a, &b), &condition)) in
                        cast_slice_mut(output).iter_mut().zip(choices)
                    {
                        // An `if` would choose which to load, and not vectorize.
                        *to = b ^ ((a ^ b) & T::from(-i8::from(condition != 0)));
                    }
                },
            );
        };
        ChunkKernel::elementwise(1, chunk)
    }
    match node.output(0).data_type().size() {
        1 => of::<S, i8>(simd),
        2 => of::<S, i16>(simd),
        4 => of::<S, i32>(simd),
        _ => of::<S, i64>(simd),
    }
}
