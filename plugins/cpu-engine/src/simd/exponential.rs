//! The functions of an exponential on which networks spend the most time. Unlike those of
//! [`math`](super::math) they are written in vectors, since some processors have instructions for
//! powers of two.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use super::Simd;
use super::slices::Pipelined;

/// Fits of `2^x` from -1/2 to 1/2, from the highest power down. They are good to about 4e-6 and
/// 2e-7.
const ROUGH: [f32; 5] = [0.009_582_85, 0.055_906_43, 0.240_240_99, 0.693_124_2, 1.0];
const FINE: [f32; 6] = [
    0.001_339_086,
    0.009_676_032,
    0.055_503_57,
    0.240_221_07,
    LN_2,
    1.0,
];

/// The same fit, for the fractions that `S` gives.
const fn moved<S: Simd, const N: usize>(mut fit: [f32; N]) -> [f32; N] {
    if !S::ROUNDS_EXPONENTS_DOWN {
        return fit;
    }
    // `2^x` is the root of 2 times `2^(x - 1/2)`. Each division by `x + 1/2` leaves one coefficient
    // of that.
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

/// `2^x + addend`, from what [`Simd::split_exponent`] made of `x`. Powers that would be subnormal
/// are zero.
#[inline(always)]
fn power_plus<S: Simd, const N: usize>(
    simd: S,
    (fraction, power): Split<S>,
    fit: [f32; N],
    addend: f32,
) -> S::Vector {
    simd.scale_add_f32(
        polynomial(simd, fraction, fit),
        power,
        simd.splat_f32(addend),
    )
}

type Split<S> = (<S as Simd>::Vector, <S as Simd>::Vector);

/// `2^x`.
#[inline(always)]
pub(crate) fn exp2<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    // Adding minus zero costs nothing.
    power_plus(
        simd,
        simd.split_exponent(x),
        const { moved::<S, _>(FINE) },
        -0.0,
    )
}

/// Declares a function by an exponent, the fit and addend of its power, and what is made of that
/// sum.
macro_rules! pipelined {
    ($(#[$doc:meta])* $name:ident: |$simd:ident, $x:ident| $exponent:expr, $fit:ident + $addend:expr, |$sum:ident| $result:expr) => {
        $(#[$doc])*
        pub(crate) struct $name;

        impl<S: Simd> Pipelined<S> for $name {
            type Begun = Split<S>;

            #[inline(always)]
            fn begin($simd: S, $x: S::Vector) -> Split<S> {
                $simd.split_exponent($exponent)
            }

            #[inline(always)]
            fn advance(simd: S, split: Split<S>) -> S::Vector {
                power_plus(simd, split, const { moved::<S, _>($fit) }, $addend)
            }

            #[inline(always)]
            #[allow(unused_variables)]
            fn finish($simd: S, $x: S::Vector, $sum: S::Vector) -> S::Vector {
                $result
            }
        }
    };
}

/// Powers are moved by so many binary places, so that they neither overflow nor vanish where the
/// result is a subnormal number.
const HEADROOM: f32 = 23.0;
/// `2^-HEADROOM`.
const UNIT: f32 = f32::EPSILON;

/// `x * rate`, less the headroom.
#[inline(always)]
fn lowered<S: Simd>(simd: S, x: S::Vector, rate: S::Vector) -> S::Vector {
    simd.mul_add_f32(x, rate, simd.splat_f32(-HEADROOM))
}

/// `1 / (1 + power)`, from their sum in [`UNIT`]s.
#[inline(always)]
fn logistic<S: Simd>(simd: S, sum: S::Vector) -> S::Vector {
    simd.div_f32(simd.splat_f32(UNIT), sum)
}

pipelined!(Sigmoid: |simd, x| lowered(simd, x, simd.splat_f32(-LOG2_E)), FINE + UNIT, |sum| logistic(simd, sum));

pipelined!(
    /// It is good to about 1e-5, as is [`GeluTanh`].
    Silu: |simd, x| lowered(simd, x, simd.splat_f32(-LOG2_E)),
    ROUGH + UNIT,
    |sum| simd.mul_f32(x, logistic(simd, sum))
);

const TANH_FACTOR: f32 = -2.0 * LOG2_E * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

pipelined!(
    GeluTanh: |simd, x| lowered(simd, x, polynomial(simd, simd.mul_f32(x, x), [0.044_715 * TANH_FACTOR, TANH_FACTOR])),
    ROUGH + UNIT,
    |sum| simd.mul_f32(x, logistic(simd, sum))
);

/// GELU needs more, since its result is up to 15 times the tail.
const TAIL_HEADROOM: u32 = 32;
const TAIL_UNIT: f32 = 1.0 / (1u64 << TAIL_HEADROOM) as f32;

/// A fit of the binary logarithm of the normal distribution's tail, in [`TAIL_UNIT`]s. The tail is
/// good to 4e-4 of itself as far as 14.3, and the fit falls steadily from there.
const TAIL: [f32; 10] = [
    -1.042_821_9e-9,
    9.211_145e-8,
    -3.441_894_7e-6,
    7.219_287e-5,
    -9.527_977e-4,
    0.008_467_123,
    -0.053_748_343,
    -0.458_706_14,
    -1.151_168_7,
    TAIL_HEADROOM as f32 - 1.0,
];

pipelined!(
    Gelu: |simd, x| polynomial(simd, simd.abs_f32(x), TAIL),
    FINE + -0.0,
    |units| {
        let one = simd.splat_f32(1.0);
        let rest = simd.mul_add_f32(units, simd.splat_f32(-TAIL_UNIT), one);
        // Scaling comes last, so that a subnormal result is rounded once.
        let product = simd.mul_f32(x, simd.select_negative(x, units, rest));
        simd.mul_f32(product, simd.select_negative(x, simd.splat_f32(TAIL_UNIT), one))
    }
);
