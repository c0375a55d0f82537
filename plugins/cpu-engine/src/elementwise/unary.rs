//! Functions of one element.

use std::ops::Range;
use std::sync::Arc;

use armnn_plugin_api::ops::{Bounds, UnaryFunction};
use armnn_plugin_api::{DataType, NodeRef};
use bytemuck::cast_slice_mut;

use super::local::{Local, each};
use super::{clamp, map, math, with_type};
use crate::simd::Simd;

/// A function that is applied in place, to pixels that each have these channels. Some of those may be spare lanes.
pub(crate) type Map = Arc<dyn Fn(&mut [u8], Range<usize>) + Send + Sync>;

pub(crate) enum FloatFunction {
    Unary(UnaryFunction),
    /// `x * sigmoid(x)`.
    Silu,
    /// With this slope below zero.
    Leaky(f32),
    /// With a slope for each channel.
    Prelu(Vec<f32>),
}

pub(crate) fn float_map<S: Simd>(simd: S, function: FloatFunction) -> Option<Map> {
    use UnaryFunction::*;
    macro_rules! in_place {
        (|$x:ident| $result:expr) => {
            Arc::new(move |values: &mut [u8], _| {
                let values = cast_slice_mut(values);
                simd.vectorize(
                    #[inline(always)]
                    move || {
                        map(
                            values,
                            #[inline(always)]
                            move |$x: f32| $result,
                        )
                    },
                );
            })
        };
    }
    Some(match function {
        FloatFunction::Silu => in_place!(|x| math::gated(x, x)),
        FloatFunction::Leaky(slope) => in_place!(|x| if x >= 0.0 { x } else { x * slope }),
        FloatFunction::Prelu(slopes) => prelu(simd, &slopes),
        FloatFunction::Unary(function) => match function {
            Abs => in_place!(|x| x.abs()),
            Neg => in_place!(|x| -x),
            Sign => in_place!(|x| if x == 0.0 { 0.0 } else { x.signum() }),
            Ceil => in_place!(|x| x.ceil()),
            Floor => in_place!(|x| x.floor()),
            Round => in_place!(|x| x.round_ties_even()),
            Exp => in_place!(|x| math::exp(x)),
            Log => in_place!(|x| math::log(x)),
            Sqrt => in_place!(|x| x.sqrt()),
            Rsqrt => in_place!(|x| 1.0 / x.sqrt()),
            Sin => in_place!(|x| x.sin()),
            Cos => in_place!(|x| x.cos()),
            Tanh => in_place!(|x| math::tanh(x)),
            Sigmoid => in_place!(|x| math::sigmoid(x)),
            Erf => in_place!(|x| math::erf(x)),
            Gelu => in_place!(|x| math::gelu(x)),
            GeluTanh => in_place!(|x| math::gelu_tanh(x)),
            HardSwish => in_place!(|x| x * (clamp(x + 3.0, [0.0, 6.0]) * (1.0 / 6.0))),
            Elu => in_place!(|x| math::elu(x)),
            Softplus => in_place!(|x| math::softplus(x)),
            _ => return None,
        },
    })
}

fn prelu<S: Simd>(simd: S, slopes: &[f32]) -> Map {
    // Whole pixels are taken many at a time, so that few channels still fill vectors.
    let (count, period) = (slopes.len(), slopes.len() * if slopes.len() < 256 { 16 } else { 1 });
    let repeated: Vec<f32> = slopes.iter().copied().cycle().take(period + 64).collect();
    Arc::new(move |values, channels| {
        let slopes = if channels == (0..count) { &repeated[..period] } else { &repeated[channels] };
        simd.vectorize(
            #[inline(always)]
            || {
                for values in cast_slice_mut::<u8, f32>(values).chunks_mut(slopes.len()) {
                    for (x, slope) in values.iter_mut().zip(slopes) {
                        *x *= if *x >= 0.0 { 1.0 } else { *slope };
                    }
                }
            },
        );
    })
}

pub(crate) fn unary<S: Simd>(simd: S, node: NodeRef<'_>, function: UnaryFunction) -> Option<Local> {
    match (node.input(0).data_type(), function) {
        (DataType::F32, _) => {
            let map = float_map(simd, FloatFunction::Unary(function))?;
            let chunk = move |[input]: [&[u8]; 1], output: &mut [u8]| {
                output.copy_from_slice(input);
                map(output, 0..1);
            };
            Local::zip(4, chunk)
        }
        (DataType::Bool, UnaryFunction::Not) => each(simd, |x: u8| u8::from(x == 0)),
        (data_type, UnaryFunction::Neg) => {
            with_type!(data_type, T in [i8, i32, i64] => each(simd, T::wrapping_neg))
        }
        (data_type, UnaryFunction::Abs) => with_type!(data_type, T in [i32, i64] => each(simd, T::wrapping_abs)),
        _ => None,
    }
}

pub(crate) fn bound<S: Simd>(simd: S, node: NodeRef<'_>, bounds: Bounds) -> Option<Local> {
    let data_type = node.input(0).data_type();
    if data_type == DataType::F32 {
        let bounds = [bounds.min as f32, bounds.max as f32];
        return each(simd, move |x| clamp(x, bounds));
    }
    let (min, max) = bounds.integers(data_type);
    with_type!(data_type, T in [i8, u8, i16, i32, i64] => each(simd, move |x| clamp(x, [min as T, max as T])))
}
