//! Operators that compute each element alone.

mod binary;
mod chain;
mod convert;
mod linear;
mod local;
pub(crate) mod math;
mod quantized;
mod unary;

pub(crate) use binary::{binary, compare, select};
pub(crate) use chain::Chain;
pub(crate) use convert::{byte_map, cast, dequantize, quantize, requantize, table};
pub(crate) use local::Local;
pub(crate) use unary::{FloatFunction, Map, bound, float_map, unary};

/// Expands to `$body` with `$name` standing for the Rust type of a data type among those listed, and else to `None`.
macro_rules! with_type {
    ($data_type:expr, $name:ident in [$($type:ty),+] => $body:expr) => {
        match $data_type {
            $(<$type as armnn_plugin_api::Element>::DATA_TYPE => {
                type $name = $type;
                $body
            })+
            _ => None,
        }
    };
}
pub(crate) use with_type;

/// Keeps NaN.
#[inline(always)]
pub(crate) fn clamp<T: PartialOrd + Copy>(x: T, [min, max]: [T; 2]) -> T {
    let x = if x < min { min } else { x };
    if x > max { max } else { x }
}

/// The greater, or NaN if either is.
#[inline(always)]
#[allow(clippy::eq_op, reason = "only NaN differs from itself")]
pub(crate) fn greater<T: PartialOrd>(a: T, b: T) -> T {
    if (a > b) | (a != a) { a } else { b }
}

/// The lesser, or NaN if either is.
#[inline(always)]
#[allow(clippy::eq_op, reason = "only NaN differs from itself")]
pub(crate) fn lesser<T: PartialOrd>(a: T, b: T) -> T {
    if (a < b) | (a != a) { a } else { b }
}

/// The nearest integer, with ties away from zero.
#[inline(always)]
pub(crate) fn round_away(x: f32) -> f32 {
    (x + 0.5f32.next_down().copysign(x)).trunc()
}

/// A whole number as an integer, within bounds of at most 22 bits. NaN gives 0. Unlike `as`, this vectorizes.
#[inline(always)]
pub(crate) fn to_integer(x: f32, bounds: [f32; 2]) -> i32 {
    let x = if x.is_nan() { 0.0 } else { clamp(x, bounds) };
    (x + math::ROUNDER).to_bits() as i32 - math::ROUNDER.to_bits() as i32
}

#[inline(always)]
pub(crate) fn map<T: Copy>(values: &mut [T], function: impl Fn(T) -> T) {
    for value in values {
        *value = function(*value);
    }
}

/// Folds in many independent lanes, so `combine` must not mind the order, and `start` must be neutral.
#[inline(always)]
pub(crate) fn fold_lanes<T: Copy>(values: &[T], start: T, combine: impl Fn(T, T) -> T) -> T {
    map_fold(values, start, |value| value, combine)
}

/// As [`fold_lanes`], over a function of each value.
#[inline(always)]
pub(crate) fn map_fold<T: Copy, U: Copy>(
    values: &[T],
    start: U,
    term: impl Fn(T) -> U,
    combine: impl Fn(U, U) -> U,
) -> U {
    const LANES: usize = 32;
    let (blocks, rest) = values.as_chunks::<LANES>();
    let mut total = start;
    if !blocks.is_empty() {
        let mut lanes = [start; LANES];
        for block in blocks {
            for lane in 0..LANES {
                lanes[lane] = combine(lanes[lane], term(block[lane]));
            }
        }
        for half in [16, 8, 4, 2, 1] {
            for lane in 0..half {
                lanes[lane] = combine(lanes[lane], lanes[lane + half]);
            }
        }
        total = lanes[0];
    }
    for &value in rest {
        total = combine(total, term(value));
    }
    total
}

/// Gives the values mean 0 and variance 1.
#[inline(always)]
pub(crate) fn normalize_row(values: &mut [f32], epsilon: f32) {
    let count = values.len() as f32;
    let mean = fold_lanes(values, 0.0, |a, b| a + b) / count;
    let variance = map_fold(values, 0.0, |x| (x - mean) * (x - mean), |a, b| a + b) / count;
    let factor = 1.0 / (variance + epsilon).sqrt();
    map(values, |x| (x - mean) * factor);
}
