//! Checks the depthwise microkernels against a scalar loop, with tails of channels and of pixels.

use armnn_plugin_api::DataType;
use bytemuck::{cast_slice, cast_slice_mut};

use super::{BufferedKernel, BufferedRows, InputRow, RowWindow, SlidingKernel, SlidingRow};
use crate::microkernel::check::{
    Elements, GUARD, WHOLE_INT8, bits, number, numbers, rescale, scale,
};
use crate::microkernel::requantize::RequantizeKernel;
use crate::parallel::OutputTile;
use crate::simd::{ChannelScale, Narrowing, mode};

/// One row of the output, from a square window.
#[derive(Debug)]
struct Case {
    taps: usize,
    stride: usize,
    width: usize,
    channels: usize,
    /// The columns on each side.
    padding: usize,
}

impl Case {
    fn all(taps: &[usize], channels: &[usize]) -> Vec<Self> {
        let mut cases = Vec::new();
        for (&taps, stride) in taps.iter().flat_map(|taps| [(taps, 1), (taps, 2)]) {
            for &channels in channels {
                cases.extend([1, 2, 7, 8, 15].map(|width| Self {
                    taps,
                    stride,
                    width,
                    channels,
                    padding: taps / 2,
                }));
            }
        }
        cases
    }

    /// Rows that end in each way, with no padding, the usual one, and more than a window of it.
    fn of_any_padding(channels: usize) -> Vec<Self> {
        let mut cases = Vec::new();
        for (taps, stride) in [(3, 1), (3, 2), (5, 1), (5, 2)] {
            for padding in [0, taps / 2, taps] {
                cases.extend([5, 6, 10, 13, 19, 28, 30].map(|width| Self {
                    taps,
                    stride,
                    width,
                    channels,
                    padding,
                }));
            }
        }
        cases
    }

    fn outputs(&self) -> usize {
        (self.width + 2 * self.padding - self.taps) / self.stride + 1
    }

    fn row_len(&self) -> usize {
        self.width * self.channels
    }

    fn weight(&self, row: usize, column: usize, channel: usize) -> i32 {
        number(0, -127, 127, (row * self.taps + column) * 200 + channel)
    }

    /// The bias is the channel's number.
    fn sum(&self, input: &[i32], pixel: usize, channel: usize) -> i32 {
        let term = |tap: usize| {
            let row = tap / self.taps;
            let column = tap % self.taps;
            let x = (pixel * self.stride + column)
                .checked_sub(self.padding)
                .filter(|&x| x < self.width)?;
            Some(
                input[row * self.row_len() + x * self.channels + channel]
                    * self.weight(row, column, channel),
            )
        };
        channel as i32 + (0..self.taps * self.taps).filter_map(term).sum::<i32>()
    }
}

pub(crate) fn buffered_depthwise(kernel: &dyn BufferedKernel) {
    let layout = kernel.layout();
    let is_float = layout.element_size == 4;
    for case in Case::all(
        &[1, 3, 4, 5],
        &[1, layout.lanes, layout.lanes + 1, layout.slice],
    ) {
        let Case {
            taps,
            stride,
            width,
            channels,
            padding,
        } = case;
        let input = numbers(taps * case.row_len(), -128, 127, width);
        let (data_type, size) = if is_float {
            (DataType::F32, 4)
        } else {
            (DataType::I8, 1)
        };
        let elements = Elements::new(&input, size);

        let window = RowWindow {
            taps: taps.div_ceil(layout.taps_per_lane()),
            stride,
            dilation: layout.taps_per_lane(),
        };
        let pitch = window.positions(case.outputs()) * layout.slice;
        let mut buffer = vec![0; taps * pitch];
        for (source, packed) in elements
            .bytes()
            .chunks(size * case.row_len())
            .zip(buffer.chunks_mut(pitch))
        {
            let row = InputRow {
                source,
                data_type,
                zero_point: 0,
                width,
                channels,
                multiplier: 1,
                filters: 0..channels,
                step: 1,
                padding,
                dilation: 1,
            };
            kernel.pack_row(&row, packed);
        }
        let mut weights = vec![0; kernel.weight_lanes(taps, taps)];
        let bias: Vec<_> = (0..channels as i32)
            .map(|bias| bits(bias, is_float))
            .collect();
        kernel.pack_weights(
            taps,
            taps,
            &bias,
            &|row, column, channel| bits(case.weight(row, column, channel), is_float),
            &mut weights,
        );

        let written = if is_float {
            channels
        } else {
            channels.next_multiple_of(layout.lanes)
        };
        let guard = u32::from_ne_bytes([GUARD; 4]);
        let mut output = vec![guard; case.outputs() * (written + 1)];
        let row_offsets: Vec<_> = (0..taps).map(|row| row * pitch).collect();
        let rows = BufferedRows {
            buffer: &buffer,
            row_offsets: &row_offsets,
            window_rows: taps,
            window,
            weights: &weights,
            channels,
            width: case.outputs(),
            clamp: [-9000.0, 9000.0],
        };
        kernel.convolve(
            &rows,
            &mut OutputTile::new(&mut output, written + 1).columns(0..written),
        );

        for (pixel, actual) in output.chunks(written + 1).enumerate() {
            let sums = (0..channels).map(|channel| case.sum(&input, pixel, channel));
            let expected: Vec<_> = sums
                .map(|sum| {
                    if is_float {
                        bits(sum.clamp(-9000, 9000), true)
                    } else {
                        sum as u32
                    }
                })
                .collect();
            assert_eq!(
                (&actual[..channels], actual[written]),
                (&expected[..], guard),
                "buffered {case:?}, pixel {pixel}"
            );
        }
    }
}

/// Modes, each with an output that suits it: its zero point and its bounds.
const BYTE_OUTPUTS: [(u8, i32, Narrowing); 4] = [
    (mode::SIGNED, 3, WHOLE_INT8),
    (mode::POSITIVE, -128, WHOLE_INT8),
    (
        mode::POSITIVE,
        -128,
        Narrowing {
            flip: 0x80,
            ..WHOLE_INT8
        },
    ),
    (
        mode::DOUBLE,
        -7,
        Narrowing {
            min: -100,
            max: 90,
            flip: 0,
        },
    ),
];

pub(crate) fn sliding_depthwise(
    kernel: &dyn SlidingKernel,
    requantize: &dyn RequantizeKernel,
    supports_fast_modes: fn(ChannelScale) -> bool,
) {
    let layout = kernel.layout();
    let is_float = layout.element_size == 4;
    let size = if is_float { 4 } else { 1 };
    let mut cases = Case::all(
        &[3, 5],
        &[1, layout.slice - 1, layout.slice, 2 * layout.slice + 3],
    );
    cases.extend(Case::of_any_padding(layout.slice + 1));
    for (turn, case) in cases.into_iter().enumerate() {
        let Case {
            taps,
            stride,
            width,
            channels,
            padding,
        } = case;
        let is_signed = is_float || turn % 3 > 0;
        let (mode, zero_point, narrowing) = BYTE_OUTPUTS[turn % BYTE_OUTPUTS.len()];
        // A microkernel that multiplies bytes flips those of the other sign.
        let multiplies_unsigned = match layout.element_size {
            1 => layout.unsigned_input,
            _ => !is_signed,
        };
        let min = if multiplies_unsigned { 0 } else { -128 };
        let flip = 0x80 * i32::from(multiplies_unsigned == is_signed);
        let stored = |values: &[i32]| {
            Elements::new(&values.iter().map(|x| x ^ flip).collect::<Vec<_>>(), size)
        };
        let input = numbers(taps * case.row_len() + layout.slice, min, min + 255, width);
        let elements = stored(&input);
        let zeros = stored(&vec![0; channels.next_multiple_of(layout.slice)]);

        let mut constants = Vec::new();
        let mut modes = Vec::new();
        for first in (0..channels).step_by(layout.slice) {
            let filters: Vec<_> = kernel
                .lane_channels()
                .iter()
                .map(|channel| first + channel)
                .collect();
            let bias: Vec<_> = filters
                .iter()
                .map(|&filter| bits(filter as i32, is_float))
                .collect();
            kernel.pack_slice(
                taps,
                &bias,
                &|row, column, lane| bits(case.weight(row, column, filters[lane]), is_float),
                &mut constants,
            );
            if !is_float {
                let scales: Vec<_> = filters.iter().map(|&own| scale(own, zero_point)).collect();
                let is_fast = scales.iter().copied().all(supports_fast_modes);
                let mode = if is_fast { mode } else { mode::SIGNED };
                constants.extend(requantize.prepare(&scales, mode, narrowing).scalers);
                modes.push(mode);
            }
        }
        let row = SlidingRow {
            rows: std::array::from_fn(|row| {
                &elements.bytes()[row.min(taps - 1) * case.row_len() * size..]
            }),
            column_step: channels * size,
            columns: width,
            pad_before: padding,
            padding: zeros.bytes(),
            is_signed,
            taps,
            stride,
            constants: &constants,
            modes: &modes,
            channels,
            outputs: case.outputs(),
            narrowing,
            clamp: [-9000.0, 9000.0],
        };
        let count = case.outputs() * channels;
        let mut output = vec![u32::from_ne_bytes([GUARD; 4]); count + 16];
        kernel.convolve(&row, &mut cast_slice_mut(&mut output)[..count * size]);

        for (index, actual) in cast_slice::<u32, u8>(&output).chunks(size).enumerate() {
            let sum = || case.sum(&input, index / channels, index % channels);
            let expected = match is_float {
                _ if index >= count => [GUARD; 4],
                true => bits(sum().clamp(-9000, 9000), true).to_ne_bytes(),
                false => {
                    let scaled = rescale(index % channels).apply(sum().into()) + zero_point;
                    let Narrowing { min, max, flip } = narrowing;
                    [scaled.clamp(min.into(), max.into()) as u8 ^ flip; 4]
                }
            };
            assert_eq!(
                actual,
                &expected[..size],
                "sliding {case:?}, element {index}"
            );
        }
    }
}
