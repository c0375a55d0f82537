//! Elementary functions in fixed point. Each rounding in them is part of the definition of the
//! rules that use them.
//!
//! Values are held in `i64`, but have only as many bits as their [`Width`] says.

use super::Multiplier;

/// `sqrt(1/2)` in Q0.31.
const SQRT_HALF: i64 = 1_518_500_250;

/// The number of bits in a fixed-point number, not counting its sign.
#[derive(Clone, Copy)]
pub(super) struct Width(i32);

pub(super) const SHORT: Width = Width(15);
pub(super) const LONG: Width = Width(31);

/// `x * 2^-shift`, with ties away from zero.
#[inline]
pub(super) fn shift_right(x: i64, shift: i32) -> i64 {
    if shift > 62 {
        0
    } else {
        ((x.abs() + (1 << shift >> 1)) >> shift) * x.signum()
    }
}

impl Width {
    /// The greatest value of a number without integer bits, which stands for 1.
    #[inline]
    pub(super) const fn almost_one(self) -> i64 {
        (1 << self.0) - 1
    }

    #[inline]
    pub(super) fn saturate(self, x: i64) -> i64 {
        x.clamp(-1 << self.0, self.almost_one())
    }

    /// A product, with as many integer bits as both factors together. Ties round upwards.
    #[inline]
    pub(super) fn mul(self, a: i64, b: i64) -> i64 {
        self.saturate((a * b + (1 << (self.0 - 1))) >> self.0)
    }

    /// A 32-bit constant at this width.
    fn constant(self, long: i64) -> i64 {
        shift_right(long, LONG.0 - self.0)
    }

    /// `e^x` as a number without integer bits. `x` must be at most 0, and has `integer_bits`
    /// integer bits.
    pub(super) fn exp(self, x: i64, integer_bits: i32) -> i64 {
        /// `e^(-1/4)`, `e^(-1/2)` and so on to `e^-16`.
        const POWERS: [i64; 7] = [
            1_672_461_947,
            1_302_514_674,
            790_015_084,
            290_630_308,
            39_332_535,
            720_401,
            242,
        ];
        let quarter = 1 << (self.0 - integer_bits - 2);
        if x == 0 {
            return self.almost_one();
        } else if x < -128 * quarter {
            return 0;
        }
        let near_zero = (x & (quarter - 1)) - quarter;
        let quarters = (near_zero - x) / quarter;
        let factors = POWERS
            .iter()
            .enumerate()
            .filter(|(bit, _)| quarters >> bit & 1 == 1);
        let start = self.exp_of_last_quarter(near_zero << integer_bits);
        factors.fold(start, |result, (_, &power)| {
            self.mul(result, self.constant(power))
        })
    }

    /// `e^x` for `-1/4 <= x < 0`, by Taylor's series of degree four around `-1/8`.
    fn exp_of_last_quarter(self, x: i64) -> i64 {
        let at_centre = self.constant(1_895_147_668);
        let third = self.constant(715_827_883);
        let x = x + (1 << (self.0 - 3));
        let square = self.mul(x, x);
        let cube = self.mul(square, x);
        let fourth = self.mul(square, square);
        let higher_terms = shift_right(self.mul(shift_right(fourth, 2) + cube, third) + square, 1);
        self.saturate(at_centre + self.mul(at_centre, x + higher_terms))
    }

    /// `2 / (1 + x)` with two integer bits, for `0 <= x < 1`, by three steps of Newton's method
    /// from the best linear estimate.
    fn two_over_one_plus(self, x: i64) -> i64 {
        let one = 1 << (self.0 - 2);
        let divisor = shift_right(x + self.almost_one(), 1);
        // 48/17 - 32/17 * divisor.
        let guess = self.constant(1_515_870_810) + self.mul(divisor, self.constant(-1_010_580_540));
        (0..3).fold(guess, |guess, _| {
            guess + self.saturate(self.mul(guess, one - self.mul(divisor, guess)) << 2)
        })
    }

    /// `1 / (1 + x)` for `0 <= x < 1`.
    fn one_over_one_plus(self, x: i64) -> i64 {
        self.saturate(self.two_over_one_plus(x) << 1)
    }

    /// `1 / (1 + e^-x)` without integer bits.
    pub(super) fn sigmoid(self, x: i64, integer_bits: i32) -> i64 {
        let of_magnitude = self.one_over_one_plus(self.exp(-x.abs(), integer_bits));
        match x {
            0 => 1 << (self.0 - 1),
            1.. => of_magnitude,
            _ => self.almost_one() - of_magnitude,
        }
    }

    /// `tanh(x)` without integer bits, as `2 / (1 + e^(-2x)) - 1`.
    pub(super) fn tanh(self, x: i64, integer_bits: i32) -> i64 {
        let ratio = self.two_over_one_plus(self.exp(-x.abs(), integer_bits + 1));
        self.saturate((ratio - (1 << (self.0 - 2))) << 2) * x.signum()
    }
}

/// For `x > 0`, the Q0.31 number `r` and the exponent `e` for which `1 / x = r * 2^-e`.
pub(super) fn reciprocal(x: i64) -> (i64, i32) {
    let fraction = (x as u64) << x.leading_zeros() << 1 >> 33;
    (LONG.one_over_one_plus(fraction as i64), x.ilog2() as i32)
}

/// `1 / sqrt(x)`, by five steps of Newton's method in Q3.28. An `x` below 1 counts as 1.
pub fn inverse_sqrt(x: i64) -> Multiplier {
    if x <= 1 {
        return Multiplier {
            mantissa: i32::MAX,
            shift: 31,
        };
    }
    // Powers of four take `x` to between 2^27 and 2^29.
    let fours = (x.ilog2() as i32 - 27).div_euclid(2);
    let scaled = if fours > 0 {
        x >> (2 * fours)
    } else {
        x << (-2 * fours)
    };
    let half = shift_right(scaled >> 1, 1);
    let root = (0..5).fold(1 << 28, |guess, _| {
        let cube = LONG.saturate(LONG.mul(LONG.mul(guess, guess), guess) << 6);
        LONG.saturate((LONG.mul(3 << 27, guess) - LONG.mul(half, cube)) << 3)
    });
    Multiplier {
        mantissa: LONG.mul(root, SQRT_HALF) as i32,
        shift: 42 + fours,
    }
}

/// The natural logarithm in Q5.26, of an `x` that is at least 1 and has `fraction_bits`.
///
/// It splits `x` into a power of `sqrt(2)` and a rest near `2^(-1/4)`, for which it has a ratio of two polynomials.
pub(super) fn log(x: i64, fraction_bits: i32) -> i64 {
    const LN_2: i64 = 1_488_522_236;
    const CENTRE: i64 = 1_805_811_301;
    /// In Q6.25, like the exponents.
    const QUARTER: i64 = 1 << 23;

    let excess = (x.ilog2() as i32 - 30).max(0);
    let x = x >> excess;
    let integer_bits = i64::from(31 - fraction_bits + excess);
    let headroom = |value: i64| i64::from(30 - value.ilog2());
    let whole = headroom(x);
    let halved = headroom(LONG.mul(x, SQRT_HALF));
    let rest = LONG
        .saturate(LONG.mul(x << whole, SQRT_HALF) << 1)
        .min(LONG.saturate(x << halved));
    let exponent = (((integer_bits - whole - 1) << 25) + QUARTER)
        .max(((integer_bits - halved) << 25) - QUARTER);

    let mean = shift_right(rest + CENTRE, 1);
    let distance = 2 * (rest - CENTRE);
    let square = LONG.mul(distance, distance);
    let numerator = LONG.mul(distance, rest) + LONG.mul(LONG.mul(distance, square), 117_049_297);
    let slope = 1_057_819_769 + distance + LONG.mul(127_690_142, square);
    let divisor_less_one = LONG.mul(mean, slope) + LONG.mul(638_450_708, distance);
    let of_rest = LONG.mul(
        shift_right(numerator, 6),
        LONG.one_over_one_plus(divisor_less_one),
    );
    LONG.saturate((LONG.mul(exponent, LN_2) + of_rest) << 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn real(x: i64, fraction_bits: i32) -> f64 {
        libm::ldexp(x as f64, -fraction_bits)
    }

    #[test]
    fn short_functions_are_within_twelve_steps() {
        for x in i16::MIN.into()..=i16::MAX.into() {
            let sigmoid = 1.0 / (1.0 + (-real(x, 12)).exp());
            assert!(
                (SHORT.sigmoid(x, 3) as f64 - sigmoid * 32768.0).abs() <= 12.0,
                "sigmoid of {x}"
            );
            for bits in [0, 3, 6] {
                let error = SHORT.tanh(x, bits) as f64 - real(x, 15 - bits).tanh() * 32768.0;
                assert!(
                    error.abs() <= 12.0,
                    "tanh of {x} with {bits} integer bits is {error} off"
                );
            }
        }
    }

    #[test]
    fn long_functions_are_within_two_millionths() {
        for x in
            std::iter::successors(Some(2i64), |x| Some(x + x / 7 + 1)).take_while(|&x| x < 1 << 40)
        {
            let (inverse, exponent) = reciprocal(x);
            assert!(
                (real(inverse, 31 + exponent) * x as f64 - 1.0).abs() < 2e-6,
                "reciprocal of {x}"
            );
            let Multiplier { mantissa, shift } = inverse_sqrt(x);
            assert!(
                (real(mantissa.into(), shift) * (x as f64).sqrt() - 1.0).abs() < 2e-6,
                "root of {x}"
            );
            assert!(
                (real(log(x + (1 << 19), 19), 26) - real(x, 19).ln_1p()).abs() < 2e-6,
                "logarithm of {x}"
            );
            let negative = -x.min(1 << 31);
            assert!(
                (real(LONG.exp(negative, 5), 31) - real(negative, 26).exp()).abs() < 2e-6,
                "exponential of {x}"
            );
        }
    }
}
