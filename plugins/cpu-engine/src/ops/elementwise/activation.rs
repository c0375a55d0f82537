//! Functions that are applied in place, as a convolution does to its output while that is still in
//! cache.

use std::ops::Range;
use std::sync::Arc;

use armnn_plugin_api::ops::UnaryFunction;
use bytemuck::cast_slice_mut;

use crate::config::Config;
use crate::pack::flush_negligible;
use crate::plan::Activation;
use crate::simd::scalar::{clamp, map};
use crate::simd::{Simd, exponential, hyperbolic, math, slices, trigonometry};

/// It is given whole pixels, which each have this range of channels. The last few of those may be
/// spare lanes.
pub(crate) type InPlaceFn = Arc<dyn Fn(&mut [u8], Range<usize>) + Send + Sync>;

/// The most spare lanes of a pixel.
const MAX_SPARE: usize = 64;

/// Makes an [`InPlaceFn`] of an expression of one float, or of a function in [`exponential`].
macro_rules! in_place {
    ($simd:ident, |$x:ident| $result:expr) => {
        in_place!($simd, @values => map(values, #[inline(always)] move |$x: f32| $result))
    };
    ($simd:ident, exponential::$function:ident) => {
        in_place!($simd, @values => slices::map_pipelined::<S, exponential::$function>($simd, values))
    };
    ($simd:ident, @$values:ident => $work:expr) => {
        Arc::new(move |values: &mut [u8], _| {
            let $values = cast_slice_mut(values);
            $simd.vectorize(#[inline(always)] move || $work);
        })
    };
}

/// `None` if the engine lacks the function.
pub(crate) fn activation_fn<S: Simd>(
    simd: S,
    config: &Config,
    activation: &Activation<'_>,
) -> Option<InPlaceFn> {
    let flushed = |constants: &[f32]| {
        let mut constants = constants.to_vec();
        flush_negligible(config, &mut constants);
        constants
    };
    Some(match *activation {
        Activation::Unary(function) => unary_fn(simd, function)?,
        Activation::Silu => in_place!(simd, exponential::Silu),
        Activation::Clamp(bounds) => in_place!(simd, |x| clamp(x, bounds)),
        Activation::Prelu(slopes) => per_channel(simd, flushed(slopes), |x, slope| {
            x * if x >= 0.0 { 1.0 } else { slope }
        }),
        Activation::Scale(factors) => per_channel(simd, flushed(factors), |x, factor| x * factor),
        Activation::Offset(terms) => per_channel(simd, flushed(terms), |x, term| x + term),
        Activation::Table(ref table) => {
            let kernel = config.kernels.look_up.clone();
            let table = **table;
            Arc::new(move |bytes, _| kernel.look_up_all(&table, bytes))
        }
    })
}

/// The functions of one float. Without an arm here, the engine declines the node.
pub(super) fn unary_fn<S: Simd>(simd: S, function: UnaryFunction) -> Option<InPlaceFn> {
    use UnaryFunction::*;
    Some(match function {
        Abs => in_place!(simd, |x| x.abs()),
        Neg => in_place!(simd, |x| -x),
        Sign => in_place!(simd, |x| if x == 0.0 { 0.0 } else { x.signum() }),
        Ceil => in_place!(simd, |x| x.ceil()),
        Floor => in_place!(simd, |x| x.floor()),
        Round => in_place!(simd, |x| x.round_ties_even()),
        Exp => in_place!(simd, |x| math::exp(x)),
        Log => in_place!(simd, |x| math::log(x)),
        Sqrt => in_place!(simd, |x| x.sqrt()),
        Rsqrt => in_place!(simd, |x| 1.0 / x.sqrt()),
        Sin => in_place!(simd, @angles => trigonometry::sines(angles)),
        Cos => in_place!(simd, @angles => trigonometry::cosines(angles)),
        Atan => in_place!(simd, |x| trigonometry::atan(x)),
        Tan => in_place!(simd, @angles => trigonometry::tangents(angles)),
        Asin => in_place!(simd, |x| trigonometry::asin(x)),
        Acos => in_place!(simd, |x| trigonometry::acos(x)),
        Sinh => in_place!(simd, |x| hyperbolic::sinh(x)),
        Cosh => in_place!(simd, |x| hyperbolic::cosh(x)),
        Asinh => in_place!(simd, |x| hyperbolic::asinh(x)),
        Acosh => in_place!(simd, |x| hyperbolic::acosh(x)),
        Atanh => in_place!(simd, |x| hyperbolic::atanh(x)),
        Tanh => in_place!(simd, |x| math::tanh(x)),
        Sigmoid => in_place!(simd, exponential::Sigmoid),
        Erf => in_place!(simd, |x| math::erf(x)),
        Gelu => in_place!(simd, exponential::Gelu),
        GeluTanh => in_place!(simd, exponential::GeluTanh),
        HardSwish => in_place!(simd, |x| x * (clamp(x + 3.0, [0.0, 6.0]) * (1.0 / 6.0))),
        Elu => in_place!(simd, |x| math::elu(x)),
        Softplus => in_place!(simd, |x| math::softplus(x)),
        _ => return None,
    })
}

/// Applies a function of each value and of its channel's constant.
fn per_channel<S: Simd>(
    simd: S,
    constants: Vec<f32>,
    function: impl Fn(f32, f32) -> f32 + Copy + Send + Sync + 'static,
) -> InPlaceFn {
    // Whole pixels are taken many at a time, so that few channels still fill vectors.
    let count = constants.len();
    let period = constants.len() * if constants.len() < 256 { 16 } else { 1 };
    let repeated: Vec<f32> = constants
        .into_iter()
        .cycle()
        .take(period + MAX_SPARE)
        .collect();
    Arc::new(move |values, channels| {
        let values = cast_slice_mut::<u8, f32>(values);
        simd.vectorize(
            #[inline(always)]
            || {
                if count == 1 {
                    let constant = repeated[0];
                    return map(values, |x| function(x, constant));
                }
                let constants = if channels == (0..count) {
                    &repeated[..period]
                } else {
                    &repeated[channels]
                };
                for values in values.chunks_mut(constants.len()) {
                    for (x, &constant) in values.iter_mut().zip(constants) {
                        *x = function(*x, constant);
                    }
                }
            },
        );
    })
}

/// One function and then another, on so few pixels at a time that they stay in L1.
pub(crate) fn compose(first: InPlaceFn, second: InPlaceFn) -> InPlaceFn {
    const CHUNK_VALUES: usize = 4 << 10;
    Arc::new(move |values, channels| {
        for chunk in values.chunks_mut(4 * CHUNK_VALUES.next_multiple_of(channels.len())) {
            first(chunk, channels.clone());
            second(chunk, channels.clone());
        }
    })
}
