//! Softmax and its logarithm, a row at a time. Rows are iterators over stored values, so they can have any stride.

use super::Multiplier;
use super::fixed::{self, LONG, SHORT, shift_right};
use crate::DataType;

/// The softmax of 8-bit values, in fixed point.
///
/// Each value's distance below the row's greatest is scaled to Q5.26, where it has a Q0.31 exponential. Those are
/// rounded to 19 fractional bits and summed. A distance that might not fit in Q5.26 counts as infinite.
#[derive(Clone, Debug, PartialEq)]
pub struct Softmax8 {
    /// For each distance, its negation in Q5.26. One that counts as infinite has the least value.
    exponents: [i32; 256],
    exponentials: [i32; 256],
    /// The exponentials as they are summed.
    terms: [i32; 256],
}

impl Softmax8 {
    /// The fractional bits of the sum.
    const SUM_BITS: i32 = 19;

    /// The rule for an input of this scale.
    pub fn new(input_scale: f32, beta: f32) -> Self {
        let to_q5 = Multiplier::new(
            libm::ldexp(f64::from(beta) * f64::from(input_scale), 26).min(i32::MAX.into()),
        );
        let reach = libm::ldexp(31.0, to_q5.shift - 5) as i32;
        let exponent =
            |distance: usize| (distance as i32 <= reach).then(|| to_q5.double(-(distance as i64)));
        let exponentials = std::array::from_fn(|distance| {
            exponent(distance).map_or(0, |exponent| LONG.exp(exponent.into(), 5) as i32)
        });
        Self {
            exponents: std::array::from_fn(|distance| exponent(distance).unwrap_or(i32::MIN)),
            exponentials,
            terms: exponentials.map(|own| shift_right(own.into(), 31 - Self::SUM_BITS) as i32),
        }
    }

    /// The Q0.31 exponential for each distance below a row's greatest value.
    pub fn exponentials(&self) -> &[i32; 256] {
        &self.exponentials
    }

    /// The sum of a row's exponentials, from the distances of its values below the greatest.
    #[inline(always)]
    pub fn sum(&self, distances: impl Iterator<Item = u8>) -> i64 {
        let terms = distances.map(|distance| i64::from(self.terms[usize::from(distance)]));
        terms.sum::<i64>().max(1 << Self::SUM_BITS)
    }

    /// The function from a distance to its stored probability, in a row with this [`sum`](Self::sum).
    #[inline(always)]
    pub fn probability(&self, sum: i64, output: DataType) -> impl Fn(u8) -> i32 {
        let (inverse, exponent) = fixed::reciprocal(sum);
        let bits = 8 * output.size() as i32;
        let least = output.integer_range().map_or(0, |(least, _)| least as i32);
        let shift = (exponent - Self::SUM_BITS + 31 - bits).min(62);
        move |distance| {
            let share = LONG.mul(inverse, self.exponentials[usize::from(distance)].into());
            least + (((share + (1 << shift >> 1)) >> shift) as i32).min((1 << bits) - 1)
        }
    }

    /// As [`probability`](Self::probability), for the centred logarithm.
    #[inline(always)]
    pub fn log_probability(&self, sum: i64) -> impl Fn(u8) -> i32 {
        let log_sum = fixed::log(sum, Self::SUM_BITS);
        move |distance| {
            let magnitude = log_sum - i64::from(self.exponents[usize::from(distance)]);
            -((magnitude + (1 << 21)) >> 22).clamp(0, 255) as i32
        }
    }

    /// The stored probabilities. `output` has 8 or 16 bits, and its whole range stands for 0 to 1.
    #[inline(always)]
    pub fn row(
        &self,
        row: impl Iterator<Item = i32> + Clone,
        output: DataType,
    ) -> impl Iterator<Item = i32> {
        let distances = distances(row);
        let probability = self.probability(self.sum(distances.clone()), output);
        distances.map(probability)
    }

    /// The centred logarithms of the probabilities, of scale `2^-4`: from -255 to 0.
    #[inline(always)]
    pub fn log_row(&self, row: impl Iterator<Item = i32> + Clone) -> impl Iterator<Item = i32> {
        let distances = distances(row);
        let log_probability = self.log_probability(self.sum(distances.clone()));
        distances.map(log_probability)
    }
}

/// How far each 8-bit value is below the greatest.
#[inline(always)]
fn distances(row: impl Iterator<Item = i32> + Clone) -> impl Iterator<Item = u8> + Clone {
    let greatest = row.clone().fold(i32::MIN, i32::max);
    row.map(move |value| (greatest - value) as u8)
}

/// The softmax of int16 values, which interpolates in two tables of Q0.15 numbers. The output's scale is `2^-15`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Softmax16 {
    /// Rescales a distance so that 10, the range of the table, becomes 65535.
    to_table: Multiplier,
}

impl Softmax16 {
    /// The entries of each table: the ends of 512 intervals.
    pub const TABLE_SIZE: usize = 513;

    /// The rule for an input of this scale.
    pub fn new(input_scale: f32, beta: f32) -> Self {
        Self {
            to_table: Multiplier::new(f64::from(input_scale * beta) / (10.0 / 65535.0)),
        }
    }

    /// `e^x` from -10 to 0.
    pub fn exp_table() -> Vec<i16> {
        table(libm::exp, -10.0, 0.0)
    }

    /// `1 / (1 + x)` from 0 to 1.
    pub fn reciprocal_table() -> Vec<i16> {
        table(|x| 1.0 / (1.0 + x), 0.0, 1.0)
    }

    /// The stored probabilities.
    ///
    /// # Panics
    /// If a table has fewer than [`TABLE_SIZE`](Self::TABLE_SIZE) entries.
    pub fn row(
        self,
        row: impl Iterator<Item = i32> + Clone,
        exp_table: &[i16],
        reciprocal_table: &[i16],
    ) -> impl Iterator<Item = i32> {
        let greatest = row.clone().max().unwrap_or(0);
        let exponential =
            move |value: i32| interpolate(exp_table, self.table_position(value - greatest));
        let share = Self::share(row.clone().map(exponential).sum(), reciprocal_table);
        row.map(move |value| share(exponential(value)))
    }

    /// As [`row`](Self::row), and quicker, since `output` holds the exponentials meanwhile.
    #[inline(always)]
    pub fn row_into(
        self,
        row: &[i16],
        exp_table: &[i16],
        reciprocal_table: &[i16],
        output: &mut [i16],
    ) {
        let exp_table = &exp_table[..Self::TABLE_SIZE];
        let greatest = row.iter().copied().fold(i16::MIN, i16::max);
        // The look-ups have a loop of their own, so that the others vectorize.
        for (to, &value) in output.iter_mut().zip(row) {
            *to = self.table_position(i32::from(value) - i32::from(greatest));
        }
        let mut sum = 0;
        for value in &mut *output {
            let exponential = interpolate(exp_table, *value);
            *value = exponential as i16;
            sum += exponential;
        }
        let share = Self::share(sum, reciprocal_table);
        for value in output {
            *value = share((*value).into()) as i16;
        }
    }

    /// Where the table has the exponential of a value that exceeds its row's greatest by `excess`, which is at most 0.
    #[inline(always)]
    fn table_position(self, excess: i32) -> i16 {
        // Any shift below 1 saturates every non-zero excess, and so does 1. Known bounds let a loop vectorize.
        let to_table = Multiplier {
            shift: self.to_table.shift.clamp(1, 62),
            ..self.to_table
        };
        SHORT.saturate(i64::from(to_table.double(excess.into())) + 32767) as i16
    }

    /// The function from an exponential to its stored probability.
    #[inline(always)]
    fn share(sum: i64, reciprocal_table: &[i16]) -> impl Fn(i64) -> i32 + use<> {
        let sum = sum.max(1);
        let exponent = sum.ilog2();
        // The sum as a number from 1 to 2, with 16 fractional bits.
        let mantissa = (((i128::from(sum) << 17 >> exponent) + 1) >> 1) as i64;
        let inverse = interpolate(
            reciprocal_table,
            SHORT.saturate(mantissa - (3 << 15)) as i16,
        );
        move |exponential| {
            ((exponential * inverse + (1 << exponent >> 1)) >> exponent).clamp(0, 32767) as i32
        }
    }
}

/// Samples a function. Each entry but the last is biased by half the interpolation error at the
/// middle of its interval.
fn table(function: fn(f64) -> f64, start: f64, end: f64) -> Vec<i16> {
    let intervals = Softmax16::TABLE_SIZE - 1;
    let at = |index: f64| function(start + index * (end - start) / intervals as f64) * 32768.0;
    let entry = |index: usize| {
        let index = index as f64;
        let sample = at(index).round();
        let error = ((sample + at(index + 1.0)) / 2.0).round() - at(index + 0.5).round();
        sample - (error / 2.0).round()
    };
    (0..intervals)
        .map(entry)
        .chain([at(intervals as f64).round()])
        .map(|value| value as i16)
        .collect()
}

/// The upper nine bits of `x` pick an interval, and the rest interpolate, with ties upwards.
#[inline(always)]
fn interpolate(table: &[i16], x: i16) -> i64 {
    let x = i64::from(x) + 32768;
    let interval = (x >> 7) as usize;
    let (start, end) = (i64::from(table[interval]), i64::from(table[interval + 1]));
    start + (((end - start) * (x & 127) + 64) >> 7)
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;

    // The probabilities of 0, 1 and 2 are 0.0900, 0.2447 and 0.6652.
    const ROW: [i32; 3] = [-10, 0, 10];

    #[test]
    fn eight_bits_in_give_any_width_out() {
        let rule = Softmax8::new(0.05, 2.0);
        assert!(rule.row(ROW.into_iter(), DataType::U8).eq([23, 63, 170]));
        assert!(rule.row(ROW.into_iter(), DataType::I8).eq([-105, -65, 42]));
        assert!(
            rule.row(ROW.into_iter(), DataType::I16)
                .eq([-26868, -16729, 10829])
        );
        assert!(rule.log_row(ROW.into_iter()).eq([-39, -23, -7]));
    }

    #[test]
    fn long_rows_and_extreme_scales_give_the_true_result() {
        let rule = Softmax8::new(0.1, 1.0);
        assert!(
            rule.row(repeat_n(7, 600), DataType::U8)
                .all(|value| value == 0)
        );
        assert!(
            rule.row(repeat_n(7, 16384), DataType::I16)
                .all(|value| value == -32764)
        );
        assert!(rule.log_row(repeat_n(7, 16384)).all(|value| value == -155));
        assert!(
            Softmax8::new(1e30, 1.0)
                .row(ROW.into_iter(), DataType::U8)
                .eq([0, 0, 255])
        );
        assert!(
            Softmax8::new(1e-35, 1.0)
                .row(ROW.into_iter(), DataType::U8)
                .eq([85; 3])
        );
    }

    #[test]
    fn sixteen_bits_take_extreme_scales() {
        for scale in [1e-35, 1e-12, 3e-4, 1e4, 1e6, 1e30] {
            let rule = Softmax16::new(scale, 1.0);
            for excess in [0, -1, -77, -65535] {
                let exact = i64::from(rule.to_table.double(excess.into())) + 32767;
                assert_eq!(
                    i64::from(rule.table_position(excess)),
                    SHORT.saturate(exact)
                );
            }
        }
    }

    #[test]
    fn sixteen_bits_are_within_three_steps() {
        let exp = Softmax16::exp_table();
        let reciprocal = Softmax16::reciprocal_table();
        assert_eq!(
            [exp[0], exp[512], reciprocal[0], reciprocal[512]],
            [2, 32767, 32767, 16384]
        );
        let row = Softmax16::new(0.1, 1.0).row(ROW.into_iter(), &exp, &reciprocal);
        assert!(
            row.zip([2950, 8019, 21799])
                .all(|(actual, exact)| (actual - exact).abs() <= 3)
        );
    }
}
