//! The functions of a power of two on which networks spend the most time. Unlike those of [`math`](super::math) they are
//! written in vectors, since some processors have instructions for that power.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use crate::simd::Simd;

/// Fits of `2^x` from -1/2 to 1/2, from the highest power down. They are good to about 4e-6 and 2e-7.
const ROUGH: [f32; 5] = [0.009_582_85, 0.055_906_43, 0.240_240_99, 0.693_124_2, 1.0];
const FINE: [f32; 6] = [0.001_339_086, 0.009_676_032, 0.055_503_57, 0.240_221_07, LN_2, 1.0];

/// The same fit, for the fractions that `S` gives.
const fn moved<S: Simd, const N: usize>(mut fit: [f32; N]) -> [f32; N] {
    if !S::ROUNDS_EXPONENTS_DOWN {
        return fit;
    }
    // `2^x` is the root of 2 times `2^(x - 1/2)`. Each division by `x + 1/2` leaves one coefficient of that.
    let mut left = N;
    while left > 0 {
        let mut place = 1;
        while place < left {
            fit[place] -= 0.5 * fit[place - 1];
            place += 1;
        }
        left -= 1;
        fit[left] /= FRAC_1_SQRT_2;
    }
    fit
}

/// Coefficients from the highest power down.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: S::Vector, coefficients: [f32; N]) -> S::Vector {
    let mut sum = simd.splat_f32(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = simd.mul_add_f32(sum, x, simd.splat_f32(coefficient));
    }
    sum
}

/// `2^x`. Results that would be subnormal are zero.
#[inline(always)]
pub(crate) fn exp2<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let (fraction, power) = simd.split_exponent(x);
    // Adding minus zero costs nothing.
    simd.scale_add_f32(polynomial(simd, fraction, const { moved::<S, _>(FINE) }), power, simd.splat_f32(-0.0))
}

/// `x / (1 + 2^exponent)`, good to about 1e-5.
#[inline(always)]
fn gated<S: Simd>(simd: S, x: S::Vector, exponent: S::Vector) -> S::Vector {
    let (fraction, power) = simd.split_exponent(exponent);
    let value = polynomial(simd, fraction, const { moved::<S, _>(ROUGH) });
    simd.div_f32(x, simd.scale_add_f32(value, power, simd.splat_f32(1.0)))
}

#[inline(always)]
pub(super) fn sigmoid<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let one = simd.splat_f32(1.0);
    simd.div_f32(one, simd.add_f32(one, exp2(simd, simd.mul_f32(x, simd.splat_f32(-LOG2_E)))))
}

#[inline(always)]
pub(super) fn silu<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    gated(simd, x, simd.mul_f32(x, simd.splat_f32(-LOG2_E)))
}

#[inline(always)]
pub(super) fn gelu_tanh<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    const FACTOR: f32 = -2.0 * LOG2_E * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    gated(simd, x, simd.mul_f32(x, polynomial(simd, simd.mul_f32(x, x), [0.044_715 * FACTOR, FACTOR])))
}

#[inline(always)]
pub(super) fn gelu<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    // A fit of the binary logarithm of the normal distribution's tail. It falls steadily, to where the power is zero.
    const FIT: [f32; 8] = [
        -1.321_133_6e-6,
        5.139_706_6e-5,
        -8.543_950_4e-4,
        0.008_241_497,
        -0.053_510_822,
        -0.458_805_68,
        -1.151_156_4,
        -1.0,
    ];
    let tail = exp2(simd, polynomial(simd, simd.abs_f32(x), FIT));
    simd.mul_f32(x, simd.select_negative(x, tail, simd.sub_f32(simd.splat_f32(1.0), tail)))
}
