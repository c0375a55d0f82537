//! Hyperbolic functions without branches, so that loops over them vectorize. They are good to about
//! 1e-6.

use std::f32::consts::LN_2;

use super::math::{exp, log, polynomial};

/// Beyond this, 1 is lost beside a square, which may soon overflow.
const LARGE: f32 = 1e9;

/// `e^|x| / 2`, which is finite a little further than `e^|x|`.
#[inline(always)]
fn half_exp(x: f32) -> f32 {
    let root = exp(0.5 * x.abs());
    root * (0.5 * root)
}

/// `log(1 + x)`, with what the sum rounds away added back.
#[inline(always)]
fn log_1p(x: f32) -> f32 {
    let sum = 1.0 + x;
    log(sum)
        + if x < LARGE {
            (x - (sum - 1.0)) / sum
        } else {
            0.0
        }
}

#[inline(always)]
pub(crate) fn sinh(x: f32) -> f32 {
    let half = half_exp(x);
    let series = x * polynomial(x * x, [1.0 / 5040.0, 1.0 / 120.0, 1.0 / 6.0, 1.0]);
    if x.abs() < 0.5 {
        series
    } else {
        (half - 0.25 / half).copysign(x)
    }
}

#[inline(always)]
pub(crate) fn cosh(x: f32) -> f32 {
    let half = half_exp(x);
    half + 0.25 / half
}

/// `log(1 + excess)`, where that is `log(2 * x)` for a large `x`.
#[inline(always)]
fn area(x: f32, excess: f32) -> f32 {
    log_1p(if x > LARGE { x } else { excess }) + if x > LARGE { LN_2 } else { 0.0 }
}

#[inline(always)]
pub(crate) fn asinh(x: f32) -> f32 {
    let square = x * x;
    area(x.abs(), x.abs() + square / (1.0 + (1.0 + square).sqrt())).copysign(x)
}

#[inline(always)]
pub(crate) fn acosh(x: f32) -> f32 {
    let above = if x < 1.0 { f32::NAN } else { x - 1.0 };
    area(x, above + (above * (x + 1.0)).sqrt())
}

#[inline(always)]
pub(crate) fn atanh(x: f32) -> f32 {
    let magnitude = if x.abs() > 1.0 { f32::NAN } else { x.abs() };
    (0.5 * log_1p(2.0 * magnitude / (1.0 - magnitude))).copysign(x)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_close_and_keep_special_values() {
        type Pair = (&'static str, fn(f32) -> f32, fn(f64) -> f64);
        let pairs: [Pair; 5] = [
            ("sinh", sinh, f64::sinh),
            ("cosh", cosh, f64::cosh),
            ("asinh", asinh, f64::asinh),
            (
                "acosh",
                acosh,
                |x| if x < 1.0 { f64::NAN } else { x.acosh() },
            ),
            ("atanh", atanh, |x| {
                if x.abs() > 1.0 { f64::NAN } else { x.atanh() }
            }),
        ];
        let magnitudes = (0..0x7F80_0000u32).step_by(40_009).map(f32::from_bits);
        let edges = [
            1f32.next_down(),
            1.0,
            1f32.next_up(),
            89.0,
            f32::MAX,
            f32::INFINITY,
            f32::NAN,
        ];
        for x in magnitudes.chain(edges).flat_map(|x| [x, -x]) {
            for (name, ours, exact) in pairs {
                let actual = ours(x);
                let expected = exact(x.into()) as f32;
                let close = (actual - expected).abs() <= 2e-6 * expected.abs() + 1e-37;
                assert!(
                    close || actual == expected || (actual.is_nan() && expected.is_nan()),
                    "{name}({x}) is {actual}"
                );
            }
        }
    }
}
