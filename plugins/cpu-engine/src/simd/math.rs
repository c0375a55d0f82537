//! Elementary functions without branches, so that loops over them vectorize. They are good to about
//! 1e-6.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use super::scalar::clamp;

/// Adding this rounds a small float to an integer, which is then in the low bits of the sum.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

/// Coefficients from the highest power down.
#[inline(always)]
pub(super) fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, *coefficient);
    }
    sum
}

/// `e^x` as `value * 2^power`, where the power is in the low bits.
#[inline(always)]
fn split_exp(x: f32) -> (f32, u32) {
    const LN_2_REST: f32 = (std::f64::consts::LN_2 - LN_2 as f64) as f32;
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let power = shifted - ROUNDER;
    let rest = power.mul_add(-LN_2_REST, power.mul_add(-LN_2, x));
    (
        polynomial(
            rest,
            [
                1.0 / 720.0,
                1.0 / 120.0,
                1.0 / 24.0,
                1.0 / 6.0,
                0.5,
                1.0,
                1.0,
            ],
        ),
        shifted.to_bits(),
    )
}

#[inline(always)]
fn two_to(power: u32) -> f32 {
    f32::from_bits(power.wrapping_add(127) << 23)
}

#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    let (value, power) = split_exp(clamp(x, [-104.0, 89.0]));
    // Two factors reach the subnormal numbers, and infinity.
    let half = power >> 1;
    value * two_to(half) * two_to(power - half)
}

/// `e^x` for `x <= 0`. Results that would be subnormal are zero.
#[inline(always)]
pub(crate) fn exp_of_negative(x: f32) -> f32 {
    const LEAST: f32 = -88.0;
    let (value, power) = split_exp(if x < LEAST { LEAST } else { x });
    value * two_to(power)
}

/// As [`exp_of_negative`] in f64, and good to about 1e-15.
#[inline(always)]
pub(crate) fn double_exp_of_negative(x: f64) -> f64 {
    use std::f64::consts::{LN_2, LOG2_E};
    /// The error of `LN_2`.
    const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
    /// It rounds, and adds the bias of an exponent.
    const ROUNDER: f64 = ((3u64 << 51) + 1023) as f64;
    let x = if x < -709.0 { -709.0 } else { x };
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let power = shifted - ROUNDER;
    let rest = power.mul_add(-LN_2_REST, power.mul_add(-LN_2, x));
    let mut coefficient = 1.0 / 479_001_600.0;
    let mut series = coefficient;
    for degree in (1..13).rev() {
        coefficient *= f64::from(degree);
        series = series.mul_add(rest, coefficient);
    }
    series * f64::from_bits(shifted.to_bits() << 52)
}

#[inline(always)]
pub(crate) fn log(x: f32) -> f32 {
    let subnormal = x < f32::MIN_POSITIVE;
    let bits = if subnormal { x * 8_388_608.0 } else { x }.to_bits() as i32;
    // The mantissa is taken to between the roots of 1/2 and 2.
    let power = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits(bits.wrapping_sub(power << 23) as u32);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = ratio * polynomial(ratio * ratio, [2.0 / 9.0, 2.0 / 7.0, 0.4, 2.0 / 3.0, 2.0]);
    let result = (power as f32 - if subnormal { 23.0 } else { 0.0 }).mul_add(LN_2, series);
    let special = if x == 0.0 {
        f32::NEG_INFINITY
    } else {
        x.sqrt()
    };
    if (x > 0.0) & (x < f32::INFINITY) {
        result
    } else {
        special
    }
}

#[inline(always)]
pub(crate) fn sigmoid(x: f32) -> f32 {
    let small = exp(-x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

#[inline(always)]
pub(crate) fn tanh(x: f32) -> f32 {
    let small = exp_of_negative(-2.0 * x.abs());
    let series = x * polynomial(x * x, [2.0 / 15.0, -1.0 / 3.0, 1.0]);
    if x.abs() < 0.125 {
        series
    } else {
        ((1.0 - small) / (1.0 + small)).copysign(x)
    }
}

/// `1 - erf(x)` for `x >= 0`, by formula 7.1.26 of Abramowitz and Stegun.
#[inline(always)]
fn erfc(x: f32) -> f32 {
    let t = 1.0 / x.mul_add(0.327_591_1, 1.0);
    t * polynomial(
        t,
        [
            1.061_405_4,
            -1.453_152,
            1.421_413_7,
            -0.284_496_74,
            0.254_829_6,
        ],
    ) * exp_of_negative(-x * x)
}

#[inline(always)]
pub(crate) fn erf(x: f32) -> f32 {
    let series = FRAC_2_SQRT_PI * x * polynomial(x * x, [-1.0 / 42.0, 0.1, -1.0 / 3.0, 1.0]);
    if x.abs() < 0.25 {
        series
    } else {
        (1.0 - erfc(x.abs())).copysign(x)
    }
}

#[inline(always)]
pub(crate) fn elu(x: f32) -> f32 {
    let series = x * polynomial(x, [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0]);
    let below = if x > -0.0625 {
        series
    } else {
        exp_of_negative(x) - 1.0
    };
    if x > 0.0 { x } else { below }
}

#[inline(always)]
pub(crate) fn softplus(x: f32) -> f32 {
    let small = exp(-x.abs());
    let ratio = small / (2.0 + small);
    let series = polynomial(
        ratio * ratio,
        [2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 0.4, 2.0 / 3.0, 2.0],
    );
    ratio.mul_add(series, if x > 0.0 { x } else { 0.0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exponential_of_f64_has_its_precision() {
        for x in (0..7000).map(|step| f64::from(step) * -0.1009) {
            assert!(
                (double_exp_of_negative(x) / x.exp() - 1.0).abs() < 2e-15,
                "{x}"
            );
        }
        assert_eq!(double_exp_of_negative(f64::NEG_INFINITY), 0.0);
        assert!(double_exp_of_negative(f64::NAN).is_nan());
    }

    #[test]
    fn functions_are_close_and_keep_special_values() {
        type Pair = (&'static str, fn(f32) -> f32, fn(f64) -> f64);
        let pairs: [Pair; 6] = [
            ("exp", exp, f64::exp),
            ("log", log, f64::ln),
            ("sigmoid", sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
            ("tanh", tanh, f64::tanh),
            ("elu", elu, |x| if x > 0.0 { x } else { x.exp_m1() }),
            ("softplus", softplus, |x| {
                if x > 700.0 { x } else { x.exp().ln_1p() }
            }),
        ];
        let magnitudes = (0..0x7F80_0000u32)
            .step_by(40_009)
            .map(f32::from_bits)
            .chain([f32::INFINITY, f32::NAN]);
        for x in magnitudes.flat_map(|x| [x, -x]) {
            for (name, ours, exact) in pairs {
                let actual = ours(x);
                let expected = exact(x.into()) as f32;
                let close = (actual - expected).abs() <= 2e-6 * expected.abs() + 3e-45;
                assert!(
                    close || actual == expected || (actual.is_nan() && expected.is_nan()),
                    "{name}({x}) is {actual}"
                );
            }
        }
    }
}
