//! Trigonometric functions and their inverses, whose loops vectorize. They are good to about 1e-6.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, SQRT_2};
use std::f64::consts::{FRAC_1_PI, PI};

use super::math::polynomial;

/// Up to this angle, two f64 hold enough of pi to find the remainder.
const MAX_ANGLE: f32 = 1e9;
/// The angles that are kept at once, in case one of them is larger.
const BLOCK: usize = 64;

#[inline(always)]
pub(crate) fn sines(angles: &mut [f32]) {
    periodic(
        angles,
        #[inline(always)]
        |angle| wave(angle, 0.0),
        f32::sin,
    );
}

#[inline(always)]
pub(crate) fn cosines(angles: &mut [f32]) {
    periodic(
        angles,
        #[inline(always)]
        |angle| wave(angle, 0.5),
        f32::cos,
    );
}

#[inline(always)]
pub(crate) fn tangents(angles: &mut [f32]) {
    periodic(
        angles,
        #[inline(always)]
        |angle| wave(angle, 0.0) / wave(angle, 0.5),
        f32::tan,
    );
}

/// Replaces each angle by its `quick` function, or by `exact` where it is too large for a [`wave`].
#[inline(always)]
fn periodic(angles: &mut [f32], quick: impl Fn(f32) -> f32, exact: fn(f32) -> f32) {
    for block in angles.chunks_mut(BLOCK) {
        let is_large = |angle: f32| angle.abs() > MAX_ANGLE;
        if block
            .iter()
            .fold(false, |any, &angle| any | is_large(angle))
        {
            for angle in block {
                *angle = if is_large(*angle) {
                    exact(*angle)
                } else {
                    quick(*angle)
                };
            }
        } else {
            for angle in block {
                *angle = quick(*angle);
            }
        }
    }
}

/// `sin(angle + phase * pi)`.
#[inline(always)]
fn wave(angle: f32, phase: f64) -> f32 {
    /// Adding this rounds an f64 to an integer, which is then in the low bits of the sum.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    /// The error of `PI`.
    const PI_REST: f64 = 1.224_646_799_147_353_2e-16;
    let angle = f64::from(angle);
    let rounded = angle.mul_add(FRAC_1_PI, phase) + ROUNDER;
    let half_turns = rounded - ROUNDER - phase;
    let rest = half_turns.mul_add(-PI_REST, half_turns.mul_add(-PI, angle)) as f32;
    let series = [
        -1.0 / 39_916_800.0,
        1.0 / 362_880.0,
        -1.0 / 5040.0,
        1.0 / 120.0,
        -1.0 / 6.0,
        1.0,
    ];
    let sine = (rest * polynomial(rest * rest, series)).clamp(-1.0, 1.0);
    f32::from_bits(sine.to_bits() ^ (rounded.to_bits() as u32) << 31)
}

#[inline(always)]
pub(crate) fn atan(x: f32) -> f32 {
    // The series is taken around the nearest of 0, 45 and 90 degrees.
    let slope = x.abs();
    let (centre, rise, run) = if slope > SQRT_2 + 1.0 {
        (FRAC_PI_2, -1.0, slope)
    } else if slope > SQRT_2 - 1.0 {
        (FRAC_PI_4, slope - 1.0, slope + 1.0)
    } else {
        (0.0, slope, 1.0)
    };
    let rest = rise / run;
    let series = [
        1.0 / 13.0,
        -1.0 / 11.0,
        1.0 / 9.0,
        -1.0 / 7.0,
        1.0 / 5.0,
        -1.0 / 3.0,
        1.0,
    ];
    rest.mul_add(polynomial(rest * rest, series), centre)
        .copysign(x)
}

#[inline(always)]
pub(crate) fn asin(x: f32) -> f32 {
    atan(x / ((1.0 - x) * (1.0 + x)).sqrt())
}

#[inline(always)]
pub(crate) fn acos(x: f32) -> f32 {
    2.0 * atan(((1.0 - x) / (1.0 + x)).sqrt())
}

/// The angle of the point `(x, y)`.
#[inline(always)]
pub(crate) fn atan2(y: f32, x: f32) -> f32 {
    // Two zeros and two infinities have no quotient.
    let diagonal = if y == 0.0 { 0.0 } else { 1.0 };
    let angle = atan(if y.abs() == x.abs() {
        diagonal
    } else {
        (y / x).abs()
    });
    (if x.is_sign_negative() {
        PI as f32 - angle
    } else {
        angle
    })
    .copysign(y)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_angle_of_a_point_is_right_on_every_axis_and_at_infinity() {
        let magnitudes = [0.0, 1e-30, 0.3, 1.0, 7.0, 1e30, f32::INFINITY, f32::NAN];
        let values = magnitudes.map(|x| [x, -x]).concat();
        for (&y, &x) in values
            .iter()
            .flat_map(|y| values.iter().map(move |x| (y, x)))
        {
            let (actual, expected) = (atan2(y, x), y.atan2(x));
            let close = (actual - expected).abs() <= 2e-6 * expected.abs();
            assert!(
                close || (actual.is_nan() && expected.is_nan()),
                "({x}, {y}) gives {actual}"
            );
        }
    }

    #[test]
    fn functions_are_close_and_keep_special_values() {
        let magnitudes = (0..0x7F80_0000u32).step_by(40_009).map(f32::from_bits);
        let zeros = (1..1000).map(|quarters| quarters as f32 * FRAC_PI_2);
        let magnitudes = magnitudes
            .chain(zeros)
            .chain([1.0, f32::INFINITY, f32::NAN]);
        let inputs: Vec<f32> = magnitudes.flat_map(|x| [x, -x]).collect();
        type Pair = (&'static str, fn(&mut [f32]), fn(f64) -> f64);
        let pairs: [Pair; 6] = [
            ("sin", sines, f64::sin),
            ("cos", cosines, f64::cos),
            ("tan", tangents, f64::tan),
            ("asin", |all| crate::simd::scalar::map(all, asin), f64::asin),
            ("acos", |all| crate::simd::scalar::map(all, acos), f64::acos),
            ("atan", |all| crate::simd::scalar::map(all, atan), f64::atan),
        ];
        for (name, ours, exact) in pairs {
            let mut results = inputs.clone();
            ours(&mut results);
            for (&x, actual) in inputs.iter().zip(results) {
                let expected = exact(x.into()) as f32;
                let close = (actual - expected).abs() <= 2e-6 * expected.abs();
                assert!(
                    close || (actual.is_nan() && expected.is_nan()),
                    "{name}({x}) is {actual}"
                );
            }
        }
    }
}
