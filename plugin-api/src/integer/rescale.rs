//! Multiplying an integer by a real number.

use crate::ops::Rounding;

/// A non-negative real number, as `mantissa * 2^-shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Multiplier {
    /// Below `2^31`; from [`new`](Self::new), either zero or at least `2^30`.
    pub mantissa: i32,
    /// At most 62. It is 31 or more for numbers below one.
    pub shift: i32,
}

impl Multiplier {
    const ZERO: Self = Self {
        mantissa: 0,
        shift: 31,
    };
    /// With this shift, every non-zero input already saturates. So larger multipliers are capped at
    /// it.
    const LEAST_SHIFT: i32 = -2;

    /// The nearest multiplier to `real`. One below `2^-32` is zero.
    pub fn new(real: f64) -> Self {
        let (fraction, exponent) = libm::frexp(real.min(f64::MAX));
        let (mantissa, shift) = match (fraction * 2f64.powi(31)).round() as i64 {
            0x8000_0000 => (1 << 30, 30 - exponent),
            mantissa => (mantissa as i32, 31 - exponent),
        };
        if mantissa == 0 || shift > 62 {
            Self::ZERO
        } else {
            Self {
                mantissa,
                shift: shift.max(Self::LEAST_SHIFT),
            }
        }
    }

    /// `x` times this number by [`Rounding::Double`], saturated.
    #[inline]
    pub fn double(self, x: i64) -> i32 {
        let nudge = if self.shift <= 31 {
            0
        } else if x >= 0 {
            1 << 30
        } else {
            -(1 << 30)
        };
        self.rounded(x, nudge)
    }

    /// `x` times this number by [`Rounding::Single`], saturated.
    #[inline]
    pub fn single(self, x: i64) -> i32 {
        self.rounded(x, 0)
    }

    /// `(x * mantissa + nudge) * 2^-shift` with ties upwards, saturated to 32 bits.
    #[inline]
    fn rounded(self, x: i64, nudge: i64) -> i32 {
        // Most products fit 64 bits, in which loops vectorize.
        if let (Ok(x), 1..=62) = (i32::try_from(x), self.shift) {
            let sum = i64::from(x) * i64::from(self.mantissa) + nudge + (1 << (self.shift - 1));
            return (sum >> self.shift).clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        }
        let product = i128::from(x) * i128::from(self.mantissa);
        rounding_shift(product + i128::from(nudge), self.shift)
    }

    /// This number with its mantissa rounded to 15 bits, as [`Rounding::Narrow`] uses it.
    #[inline]
    pub fn narrowed(self) -> Self {
        let mantissa = if self.mantissa < 0x7FFF_0000 {
            (self.mantissa + (1 << 15)) >> 16
        } else {
            0x7FFF
        };
        Self {
            mantissa,
            shift: self.shift - 16,
        }
    }
}

/// `value * 2^-shift` with ties upwards, saturated to 32 bits.
fn rounding_shift(value: i128, shift: i32) -> i32 {
    let shifted = if shift > 0 {
        (value + (1 << (shift - 1))) >> shift
    } else {
        value << -shift
    };
    shifted.clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

/// A real multiplier together with the rule that rounds its products.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rescale {
    real: f64,
    multiplier: Multiplier,
    rounding: Rounding,
}

impl Rescale {
    /// Multiplies by `real`, which is zero or more.
    pub fn new(real: f64, rounding: Rounding) -> Self {
        Self {
            real,
            multiplier: Multiplier::new(real),
            rounding,
        }
    }

    /// Takes a value from one scale to another, as [`Requantize`](crate::Op::Requantize) and a sum along axes do.
    pub fn between(input_scale: f32, output_scale: f32, rounding: Rounding) -> Self {
        Self::new(f64::from(input_scale) / f64::from(output_scale), rounding)
    }

    /// Takes a sum of products to the output's scale, as convolutions and matrix products do.
    pub fn of_products(
        input_scale: f32,
        weight_scale: f32,
        output_scale: f32,
        rounding: Rounding,
    ) -> Self {
        let product = match rounding {
            Rounding::F32Even => f64::from(input_scale * weight_scale),
            _ => f64::from(input_scale) * f64::from(weight_scale),
        };
        Self::new(product / f64::from(output_scale), rounding)
    }

    /// The real multiplier.
    pub fn real(&self) -> f64 {
        self.real
    }

    /// The multiplier in fixed point.
    pub fn multiplier(&self) -> Multiplier {
        self.multiplier
    }

    /// The rule.
    pub fn rounding(&self) -> Rounding {
        self.rounding
    }

    /// `x` times the multiplier, rounded and saturated.
    #[inline]
    pub fn apply(&self, x: i64) -> i32 {
        match self.rounding {
            Rounding::Double => self.multiplier.double(x),
            Rounding::Single => self.multiplier.single(x),
            Rounding::SingleAway => self.multiplier.single(x.saturating_abs()) * x.signum() as i32,
            Rounding::Narrow => self.multiplier.narrowed().single(x),
            Rounding::F64Away => (x as f64 * self.real).round() as i32,
            Rounding::F32Even => (x as f32 * self.real as f32).round_ties_even() as i32,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn apply(real: f64, rounding: Rounding, values: [i64; 4]) -> [i32; 4] {
        values.map(|x| Rescale::new(real, rounding).apply(x))
    }

    #[test]
    fn the_rules_differ_at_ties() {
        // 1.25, 1.5, -1.5 and 2.5. Rounding twice takes 1.25 to 1.5 and then to 2.
        let quarters = [5, 6, -6, 10];
        assert_eq!(apply(0.25, Rounding::Double, quarters), [2, 2, -2, 3]);
        assert_eq!(apply(0.25, Rounding::Single, quarters), [1, 2, -1, 3]);
        assert_eq!(apply(0.25, Rounding::Narrow, quarters), [1, 2, -1, 3]);
        assert_eq!(apply(0.25, Rounding::SingleAway, quarters), [1, 2, -2, 3]);
        assert_eq!(apply(0.25, Rounding::F64Away, quarters), [1, 2, -2, 3]);
        assert_eq!(apply(0.25, Rounding::F32Even, quarters), [1, 2, -2, 2]);
    }

    #[test]
    fn the_rule_says_how_precisely_scales_multiply() {
        let of = |rounding| Rescale::of_products(0.1, 0.3, 0.5, rounding);
        assert_eq!(
            of(Rounding::Double).real(),
            f64::from(0.1f32) * f64::from(0.3f32) * 2.0
        );
        assert_eq!(of(Rounding::F32Even).real(), f64::from(0.1f32 * 0.3) * 2.0);
    }

    #[test]
    fn huge_multipliers_saturate_and_tiny_ones_give_zero() {
        for &rounding in Rounding::ALL {
            let [zero, up, down, _] = apply(1e30, rounding, [0, 1, -1, i64::MAX]);
            assert!(
                zero == 0 && up == i32::MAX && down <= -i32::MAX,
                "{rounding:?}"
            );
            assert_eq!(
                apply(1e-35, rounding, [0, 1, i32::MIN.into(), i32::MAX.into()]),
                [0; 4],
                "{rounding:?}"
            );
        }
    }

    proptest! {
        #[test]
        fn double_rounding_is_a_rounded_high_half_then_a_shift_with_ties_away(
            x in any::<i32>(), mantissa in 1 << 30..i32::MAX, shift in 32..=62,
        ) {
            let high = (i64::from(x) * i64::from(mantissa) + (1 << 30)) >> 31;
            let expected = ((high.abs() + (1i64 << (shift - 32))) >> (shift - 31)) * high.signum();
            prop_assert_eq!(i64::from(Multiplier { mantissa, shift }.double(x.into())), expected);
        }
    }
}
