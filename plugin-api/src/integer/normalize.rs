//! Scaling a row to unit length.

use super::Multiplier;
use super::fixed::inverse_sqrt;
use crate::DataType;

/// Divides centred 8-bit values by their norm, and gives centred values of scale `2^-7`.
///
/// The multiplier is the fixed-point inverse square root of the sum of squares, applied with double
/// rounding. For uint8 the factor `2^7` is applied to the value first; for int8 it is folded into
/// the multiplier.
#[inline(always)]
pub fn l2_normalize(
    data_type: DataType,
    row: impl Iterator<Item = i32> + Clone,
) -> impl Iterator<Item = i32> {
    let inverse = inverse_sqrt(row.clone().map(|value| i64::from(value).pow(2)).sum());
    let on_value = if data_type == DataType::U8 { 7 } else { 0 };
    let multiplier = Multiplier {
        shift: inverse.shift - (7 - on_value),
        ..inverse
    };
    row.map(move |value| multiplier.double(i64::from(value) << on_value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_get_a_length_of_128() {
        for data_type in [DataType::I8, DataType::U8] {
            assert!(l2_normalize(data_type, [30, -40, 0].into_iter()).eq([77, -102, 0]));
            assert!(l2_normalize(data_type, [0, 0].into_iter()).eq([0, 0]));
        }
    }
}
