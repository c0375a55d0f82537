//! What the checks of all microkernels share, and the checks of the smallest ones.
//!
//! Operands are small whole numbers, so that float sums are exact in any order. Buffers have just
//! the lengths that the entry points ask for, and outputs have guard elements that must survive.

use armnn_plugin_api::integer::{Multiplier, Rescale};
use armnn_plugin_api::ops::Rounding;
use bytemuck::{cast_slice, cast_slice_mut};

use super::Sums;
pub(crate) use super::attention::check::attention;
pub(crate) use super::blocks::check::blocks;
use super::convert::ConvertKernel;
pub(crate) use super::depthwise::check::{buffered_depthwise, sliding_depthwise};
pub(crate) use super::gemm::check::gemm;
use super::narrow_groups::{NARROW_GROUPS_TAPS, NarrowGroupsKernel, NarrowGroupsRow};
use super::requantize::{Requantization, RequantizeKernel};
use super::store_sums::{Dequantization, Int16Rescale, StoreSumsKernel};
use super::transpose::Pitched;
pub(crate) use super::winograd::check::winograd;
use crate::parallel::{OffsetTable, OutputTile};
use crate::simd::{ChannelScale, Half, LookUp, Narrowing, mode};

/// What an output holds where nothing may be written.
pub(super) const GUARD: u8 = 0x5A;
pub(super) const WHOLE_INT8: Narrowing = Narrowing {
    min: i8::MIN,
    max: i8::MAX,
    flip: 0,
};

/// Numbers from `min` to `max` that look random, and differ with `salt`.
pub(super) fn numbers(count: usize, min: i32, max: i32, salt: usize) -> Vec<i32> {
    (0..count)
        .map(|index| number(index, min, max, salt))
        .collect()
}

/// One of [`numbers`].
pub(super) fn number(index: usize, min: i32, max: i32, salt: usize) -> i32 {
    let hash = ((index + 1000 * salt + 1) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    min + (((hash ^ hash >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 40) % (max - min + 1) as u64)
        as i32
}

pub(super) fn floats(numbers: &[i32]) -> Vec<f32> {
    numbers.iter().map(|&number| number as f32).collect()
}

/// The bits of a number as a float, or as an integer.
pub(super) fn bits(number: i32, is_float: bool) -> u32 {
    if is_float {
        (number as f32).to_bits()
    } else {
        number as u32
    }
}

/// Each channel has its own multiplier, which rounds twice.
pub(super) fn rescale(channel: usize) -> Rescale {
    Rescale::new(0.0007 * (1.0 + (channel % 7) as f64), Rounding::Double)
}

pub(super) fn scale(channel: usize, zero_point: i32) -> ChannelScale {
    let Multiplier { mantissa, shift } = rescale(channel).multiplier();
    ChannelScale {
        mantissa,
        shift,
        twice: true,
        zero_point,
    }
}

/// With a zero point of 3.
pub(super) fn requantization(
    kernel: &dyn RequantizeKernel,
    channels: impl Iterator<Item = usize>,
) -> Requantization {
    let scales: Vec<_> = channels.map(|channel| scale(channel, 3)).collect();
    kernel.prepare(&scales, mode::SIGNED, WHOLE_INT8)
}

/// What [`requantization`] should make of a channel's sum.
pub(super) fn requantized(sum: i32, channel: usize) -> u8 {
    (rescale(channel).apply(sum.into()) + 3).clamp(-128, 127) as u8
}

pub(crate) fn requantize(kernel: &dyn RequantizeKernel, lanes: usize) {
    for (rows, columns) in
        (1..=5).flat_map(|rows| (1..=5 * lanes).map(move |columns| (rows, columns)))
    {
        let pitch = columns.next_multiple_of(lanes);
        let output_pitch = columns + 1;
        let values = numbers(rows * pitch, -40_000, 40_000, columns);
        let mut output = vec![GUARD; rows * output_pitch];
        let mut tile = OutputTile::new(&mut output, output_pitch);
        let offsets = OffsetTable::new(output_pitch, 0..rows);
        kernel.requantize(
            Sums {
                values: &values,
                pitch,
            },
            &requantization(kernel, 0..pitch),
            &mut tile.columns(0..columns),
            offsets.all(),
        );
        for (index, &actual) in output.iter().enumerate() {
            let row = index / output_pitch;
            let column = index % output_pitch;
            let expected = if column < columns {
                requantized(values[row * pitch + column], column)
            } else {
                GUARD
            };
            assert_eq!(
                actual, expected,
                "requantizing {rows} x {columns}, at {row}, {column}"
            );
        }
    }
}

pub(crate) fn store_sums(kernel: &dyn StoreSumsKernel) {
    for columns in 1..=19 {
        let values = numbers(3 * columns, -900, 900, columns);
        let rows = OffsetTable::new(columns, 0..3);
        let sums = Sums {
            values: &values,
            pitch: columns,
        };
        let factors = numbers(columns, 1, 9, 1);
        let expected = |function: fn(i32, i32) -> i32| -> Vec<_> {
            values
                .iter()
                .zip(factors.iter().cycle())
                .map(|(&sum, &factor)| function(sum, factor))
                .collect()
        };

        let mut integers = vec![0i32; values.len()];
        kernel.to_i32(
            sums,
            [-500, 600],
            &mut OutputTile::new(&mut integers, columns),
            rows.all(),
        );
        assert_eq!(integers, expected(|sum, _| sum.clamp(-500, 600)));

        let mut words = vec![0i16; values.len()];
        let rule = Int16Rescale {
            mantissas: factors.clone(),
            addends: vec![5; columns],
            shifts: vec![2; columns],
        };
        kernel.to_i16(
            sums,
            &rule,
            [-999, 999],
            &mut OutputTile::new(&mut words, columns),
            rows.all(),
        );
        assert_eq!(
            words.into_iter().map(i32::from).collect::<Vec<_>>(),
            expected(|sum, factor| ((sum * factor + 5) >> 2).clamp(-999, 999))
        );

        let mut reals = vec![0f32; values.len()];
        let scales = floats(&factors);
        let rule = Dequantization {
            before: 2.0,
            after: 3.0,
            scales: &scales,
            bias: &scales,
            clamp: [-9000.0, 9000.0],
        };
        kernel.to_f32(
            sums,
            rule,
            &mut OutputTile::new(&mut reals, columns),
            rows.all(),
        );
        assert_eq!(
            reals,
            floats(&expected(
                |sum, factor| (6 * sum * factor + factor).clamp(-9000, 9000)
            ))
        );
    }
}

/// Every float of 16 bits, and the f32 values at and around the ties between them.
pub(crate) fn halves(kernel: &dyn ConvertKernel, half: Half) {
    // The repeats make a tail that is not a whole vector.
    let all: Vec<_> = (0..=u16::MAX).chain([1, 0x3C01, 0xFFFF]).collect();
    let mut wide = vec![0.0; all.len()];
    kernel.widen_halves(half, &all, &mut wide);
    for (&bits, actual) in all.iter().zip(&wide) {
        let expected = half.to_f32(bits);
        let are_nan = actual.is_nan() && expected.is_nan();
        assert!(
            are_nan || actual.to_bits() == expected.to_bits(),
            "{half:?} {bits:#x}"
        );
    }

    let ties = wide.windows(2).map(|pair| pair[0].midpoint(pair[1]));
    let values: Vec<_> = (ties.chain(wide.iter().copied()).chain([65520.0]))
        .flat_map(|value| [value.next_down(), value, value.next_up()])
        .collect();
    let mut narrow = vec![0; values.len()];
    kernel.narrow_floats(half, &values, &mut narrow);
    for (&value, &actual) in values.iter().zip(&narrow) {
        let are_nan = value.is_nan() && half.to_f32(actual).is_nan();
        assert!(are_nan || actual == half.nearest(value), "{half:?} {value}");
    }
}

pub(crate) fn convert(kernel: &dyn ConvertKernel) {
    for len in 0..100 {
        let bytes: Vec<_> = numbers(len, 0, 255, len)
            .into_iter()
            .map(|number| number as u8)
            .collect();
        let mut words = vec![0; len];
        let mut flipped = vec![0; len];
        kernel.widen(&bytes, true, -7, &mut words);
        assert!(
            words
                .iter()
                .zip(&bytes)
                .all(|(&word, &byte)| word == i16::from(byte as i8) + 7)
        );
        kernel.widen(&bytes, false, 200, &mut words);
        assert!(
            words
                .iter()
                .zip(&bytes)
                .all(|(&word, &byte)| word == i16::from(byte) - 200)
        );
        kernel.flip(&bytes, &mut flipped);
        assert!(
            flipped
                .iter()
                .zip(&bytes)
                .all(|(flipped, byte)| *flipped == byte ^ 0x80)
        );

        let pixels = floats(&numbers(2 * len + 2, -9, 9, 1));
        let gate = floats(&numbers(len + 1, -9, 9, 2));
        let mut gated = vec![0.0; 2 * len + 2];
        kernel.gate(&pixels, &gate, &mut gated);
        assert!(
            gated
                .iter()
                .zip(pixels.iter().zip(gate.iter().cycle()))
                .all(|(&gated, (x, gate))| gated == x * gate)
        );
    }
    const SIZES: [usize; 9] = [1, 2, 3, 4, 5, 8, 15, 17, 35];
    for (rows, columns) in SIZES
        .into_iter()
        .flat_map(|rows| SIZES.map(|columns| (rows, columns)))
    {
        for pitch in [rows, rows + 1] {
            let source = (1..=(rows * columns) as u32).collect::<Vec<_>>();
            let mut target = vec![0; columns * pitch];
            kernel.transpose(
                Pitched {
                    values: &source,
                    pitch: columns,
                },
                Pitched {
                    values: &mut target,
                    pitch,
                },
                rows,
                columns,
            );
            let expected = |index: usize| {
                if index % pitch < rows {
                    source[index % pitch * columns + index / pitch]
                } else {
                    0
                }
            };
            assert_eq!(
                target,
                (0..columns * pitch).map(expected).collect::<Vec<_>>(),
                "transposing {rows} x {columns}"
            );
        }
    }
}

pub(crate) fn look_up(kernel: &dyn LookUp) {
    let table = std::array::from_fn(|index| (index * 37 + 11) as u8);
    for len in [0, 1, 15, 16, 63, 64, 65, 300] {
        let mut bytes: Vec<_> = (0..len).map(|index| index as u8).collect();
        kernel.look_up_all(&table, &mut bytes);
        assert!(
            bytes
                .iter()
                .enumerate()
                .all(|(index, &byte)| byte == table[index % 256]),
            "looking up {len} bytes"
        );
    }
}

pub(crate) fn narrow_groups(kernel: &dyn NarrowGroupsKernel, lanes: usize) {
    const WINDOW_ROWS: usize = 2;
    for (group_channels, stride, width) in [(1, 1, 7), (2, 2, 8), (4, 1, 15), (lanes, 2, 7)] {
        for channels in [lanes, lanes + group_channels, 3 * lanes] {
            let row_len = ((width - 1) * stride + NARROW_GROUPS_TAPS) * channels;
            let input = numbers(WINDOW_ROWS * row_len, -9, 9, 1);
            let bias = numbers(channels, -9, 9, 2);
            let k = WINDOW_ROWS * NARROW_GROUPS_TAPS * group_channels;
            let weights = numbers(channels * k, -9, 9, 3);
            let mut packed = Vec::new();
            for first in (0..channels)
                .step_by(lanes)
                .map(|first| first.min(channels - lanes))
            {
                packed.extend(
                    (0..k * lanes)
                        .map(|index| weights[(first + index % lanes) * k + index / lanes] as f32),
                );
            }
            let mut output = vec![0.0; width * channels];
            let row = NarrowGroupsRow {
                input: &floats(&input),
                rows: &[0, row_len],
                stride,
                channels,
                group_channels,
                weights: &packed,
                bias: &floats(&bias),
                clamp: [-200.0, 200.0],
            };
            kernel.convolve(&row, &mut output);

            let expected = |index: usize| {
                let pixel = index / channels;
                let filter = index % channels;
                let term = |at: usize| {
                    let tap = at / group_channels;
                    let channel = filter / group_channels * group_channels + at % group_channels;
                    let cell = tap / NARROW_GROUPS_TAPS * row_len
                        + (pixel * stride + tap % NARROW_GROUPS_TAPS) * channels;
                    input[cell + channel] * weights[filter * k + at]
                };
                (bias[filter] + (0..k).map(term).sum::<i32>()).clamp(-200, 200) as f32
            };
            assert_eq!(
                output,
                (0..width * channels).map(expected).collect::<Vec<_>>(),
                "groups of {group_channels} in {channels}"
            );
        }
    }
}

/// Numbers as elements of 1 or 2 bytes, or as floats of 4, in a buffer that is aligned for any of
/// those.
pub(super) struct Elements {
    words: Vec<u32>,
    len: usize,
}

impl Elements {
    pub(super) fn new(numbers: &[i32], size: usize) -> Self {
        let len = numbers.len() * size;
        let mut words = vec![0; len.div_ceil(4)];
        for (element, &number) in cast_slice_mut(&mut words)
            .chunks_exact_mut(size)
            .zip(numbers)
        {
            element.copy_from_slice(&bits(number, size == 4).to_le_bytes()[..size]);
        }
        Self { words, len }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &cast_slice(&self.words)[..self.len]
    }
}
