//! Scalar functions without branches, so that loops over them vectorize.

use super::math::ROUNDER;

/// Keeps NaN.
#[inline(always)]
pub(crate) fn clamp<T: PartialOrd + Copy>(x: T, [min, max]: [T; 2]) -> T {
    let x = if x < min { min } else { x };
    if x > max { max } else { x }
}

/// The greater, or NaN if either is. Of two zeros it is the first.
#[inline(always)]
#[allow(clippy::eq_op, reason = "only NaN differs from itself")]
pub(crate) fn greater<T: PartialOrd>(a: T, b: T) -> T {
    if (b > a) | (b != b) { b } else { a }
}

/// The lesser, or NaN if either is. Of two zeros it is the first.
#[inline(always)]
#[allow(clippy::eq_op, reason = "only NaN differs from itself")]
pub(crate) fn lesser<T: PartialOrd>(a: T, b: T) -> T {
    if (b < a) | (b != b) { b } else { a }
}

/// The nearest integer, with ties away from zero.
#[inline(always)]
pub(crate) fn round_away(x: f32) -> f32 {
    (x + 0.5f32.next_down().copysign(x)).trunc()
}

/// A whole number as an integer, within bounds of at most 22 bits. NaN gives 0. Unlike `as`, this
/// vectorizes.
#[inline(always)]
pub(crate) fn to_integer(x: f32, bounds: [f32; 2]) -> i32 {
    let x = if x.is_nan() { 0.0 } else { clamp(x, bounds) };
    (x + ROUNDER).to_bits() as i32 - ROUNDER.to_bits() as i32
}

/// A whole number of at most 51 bits as an integer. Unlike `as`, this vectorizes.
#[inline(always)]
pub(crate) fn to_i64(x: f64) -> i64 {
    const ROUNDER: f64 = (3u64 << 51) as f64;
    (x + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64
}

/// Replaces each value by a function of it.
#[inline(always)]
pub(crate) fn map<T: Copy>(values: &mut [T], function: impl Fn(T) -> T) {
    for value in values {
        *value = function(*value);
    }
}
