//! Float convolutions with one filter for each channel, forward or transposed, over up to three
//! axes. Each tap is added to a segment of an output row, which stays in L1.

use std::ops::Range;

use armnn_plugin_api::ops::Window;
use armnn_plugin_api::sdk::{Call, Result, Workload};
use armnn_plugin_api::{NodeRef, Op};

use super::Kernel;
use crate::parallel::{Scratch, ScratchSize, for_each_piece};
use crate::simd::scalar::{clamp, map};
use crate::simd::{Simd, slices};

/// The floats of a segment.
const SEGMENT: usize = 2048;
/// With more, a running sum in f32 could drift beyond the float rule.
const MAX_TAPS: usize = 1 << 15;
/// The weights of so few channels are repeated until they fill whole vectors.
const MAX_REPEATED: usize = 64;
/// The taps that are added in one pass over the sums.
const GROUP: usize = 3;

/// One tap's weights, and the input from the start of its line on.
#[derive(Clone, Copy)]
struct Term<'a> {
    input: &'a [f32],
    weights: &'a [f32],
}

#[derive(Clone, Copy)]
struct Axis {
    window: Window,
    input: usize,
    output: usize,
    is_transposed: bool,
}

/// The pairs of an input and an output cell that one tap joins.
struct Line {
    first_input: usize,
    first_output: usize,
    count: usize,
}

impl Axis {
    /// The steps of a [`Line`] through the input and through the output.
    fn steps(&self) -> [usize; 2] {
        match self.is_transposed {
            true => [1, self.window.stride],
            false => [self.window.stride, 1],
        }
    }

    /// The part of a tap's line that lies in some outputs.
    #[inline(always)]
    fn line(&self, tap: usize, outputs: Range<usize>) -> Option<Line> {
        let stride = self.window.stride;
        let shift = (tap * self.window.dilation) as isize - self.window.pad_before as isize;
        // Cell `i` of the coarse side meets cell `i * stride + shift` of the fine side.
        let (coarse, fine) = match self.is_transposed {
            true => (0..self.input, outputs),
            false => (outputs, 0..self.input),
        };
        let reaching = |cell: usize| {
            let distance = (cell as isize - shift).max(0) as usize;
            if stride == 1 {
                distance
            } else {
                distance.div_ceil(stride)
            }
        };
        let first = reaching(fine.start).max(coarse.start);
        let end = reaching(fine.end).min(coarse.end);
        let met = (first * stride).wrapping_add_signed(shift);
        let (first_input, first_output) = if self.is_transposed {
            (first, met)
        } else {
            (met, first)
        };
        (first < end).then(|| Line {
            first_input,
            first_output,
            count: end - first,
        })
    }

    /// Each tap that reaches an output, with its input.
    #[inline(always)]
    fn taps(&self, output: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..self.window.size)
            .filter_map(move |tap| Some((tap, self.line(tap, output..output + 1)?.first_input)))
    }
}

struct Channelwise<S> {
    simd: S,
    axes: [Axis; 3],
    channels: usize,
    taps: usize,
    /// Between the weights of successive taps, and of successive channels.
    weight_strides: [usize; 2],
    /// The floats of one tap's repeated weights.
    period: usize,
    bounds: [f32; 2],
}

pub(super) fn convolution<S: Simd>(simd: S, node: NodeRef<'_>) -> Option<Kernel> {
    let (Op::Conv { window, clamp, .. }
    | Op::DepthwiseConv { window, clamp, .. }
    | Op::TransposeConv { window, clamp, .. }) = node.op()
    else {
        return None;
    };
    let is_transposed = matches!(node.op(), Op::TransposeConv { .. });
    let (input, output) = (node.input(0).shape, node.output(0).shape);
    let channels = *input.last()?;
    let taps = node.input(1).shape.element_count() / channels;
    (taps <= MAX_TAPS).then_some(())?;
    // Axes of one cell go first, so that a signal is a row.
    let mut axes = [Axis {
        window: Window::new(1),
        input: 1,
        output: 1,
        is_transposed,
    }; 3];
    for (&window, (&input, &output)) in window.iter().zip(input[1..].iter().zip(&output[1..])) {
        if (window, input, output) != (Window::new(1), 1, 1) {
            axes = [
                axes[1],
                axes[2],
                Axis {
                    window,
                    input,
                    output,
                    is_transposed,
                },
            ];
        }
    }
    Some(Box::new(Channelwise {
        simd,
        axes,
        channels,
        taps,
        weight_strides: match node.op() {
            Op::DepthwiseConv { .. } => [channels, 1],
            _ => [1, taps],
        },
        period: channels
            * if channels <= MAX_REPEATED {
                S::LANES
            } else {
                1
            },
        bounds: [clamp.min as f32, clamp.max as f32],
    }))
}

impl<S: Simd> Channelwise<S> {
    /// Adds the products for some pixels of a row, which counts through the whole output.
    #[inline(always)]
    fn add_taps(
        &self,
        input: &[f32],
        weights: &[f32],
        row: usize,
        columns: Range<usize>,
        sums: &mut [f32],
    ) {
        let [z, y, x] = &self.axes;
        let channels = self.channels;
        let image = row / (z.output * y.output);
        let (own_plane, own_row) = (row / y.output % z.output, row % y.output);
        for x_tap in 0..x.window.size {
            let Some(line) = x.line(x_tap, columns.clone()) else {
                continue;
            };
            let sums = &mut sums[(line.first_output - columns.start) * channels..];
            let mut group = [Term { input, weights }; GROUP];
            let mut waiting = 0;
            for (z_tap, plane) in z.taps(own_plane) {
                for (y_tap, source_row) in y.taps(own_row) {
                    let tap = (z_tap * y.window.size + y_tap) * x.window.size + x_tap;
                    let source_row = (image * z.input + plane) * y.input + source_row;
                    group[waiting] = Term {
                        input: &input[(source_row * x.input + line.first_input) * channels..],
                        weights: &weights[tap * self.period..][..self.period],
                    };
                    waiting += 1;
                    if waiting == GROUP {
                        self.add_lines(group, line.count, sums);
                        waiting = 0;
                    }
                }
            }
            for &term in &group[..waiting] {
                self.add_lines([term], line.count, sums);
            }
        }
    }

    /// Adds the terms in order to so many pixels.
    #[inline(always)]
    fn add_lines<const N: usize>(&self, terms: [Term<'_>; N], pixels: usize, sums: &mut [f32]) {
        let simd = self.simd;
        let x = &self.axes[2];
        // Without a stride, many pixels at a time are like one of more channels.
        let (len, [input_step, output_step]) = match x.window.stride {
            1 => (self.period, [self.period; 2]),
            _ => (self.channels, x.steps().map(|step| step * self.channels)),
        };
        let end = ((pixels - 1) * x.steps()[1] + 1) * self.channels;
        let (mut from, mut to) = (0, 0);
        while to < end {
            let sums = &mut sums[to..end.min(to + len)];
            let mut own = terms;
            for term in &mut own {
                term.input = &term.input[from..][..sums.len()];
                term.weights = &term.weights[..sums.len()];
            }
            macro_rules! add {
                ($lanes:expr) => {{
                    let mut sum = slices::load(simd, &sums[$lanes]);
                    for term in &own {
                        let x = slices::load(simd, &term.input[$lanes]);
                        sum = simd.mul_add_f32(x, slices::load(simd, &term.weights[$lanes]), sum);
                    }
                    slices::store(simd, &mut sums[$lanes], sum);
                }};
            }
            let mut done = 0;
            while done + S::LANES <= sums.len() {
                add!(done..done + S::LANES);
                done += S::LANES;
            }
            if done < sums.len() {
                add!(done..);
            }
            (from, to) = (from + input_step, to + output_step);
        }
    }

    /// Fills the pixels from `first` on. `weights` has the bias after the last tap.
    fn fill(&self, input: &[f32], weights: &[f32], mut first: usize, mut piece: &mut [f32]) {
        let width = self.axes[2].output;
        let bias = &weights[self.taps * self.period..];
        while !piece.is_empty() {
            let column = first % width;
            let most = SEGMENT.div_ceil(self.channels).min(width - column);
            let count = most.min(piece.len() / self.channels);
            let sums;
            (sums, piece) = piece.split_at_mut(count * self.channels);
            for sums in sums.chunks_mut(self.period) {
                sums.copy_from_slice(&bias[..sums.len()]);
            }
            self.simd.vectorize(
                #[inline(always)]
                || {
                    self.add_taps(input, weights, first / width, column..column + count, sums);
                    let bounds = self.bounds;
                    map(sums, |sum| clamp(sum, bounds));
                },
            );
            first += count;
        }
    }

    fn weights_len(&self) -> usize {
        (self.taps + 1) * self.period
    }
}

impl<S: Simd> Workload for Channelwise<S> {
    fn scratch_bytes(&self) -> usize {
        ScratchSize::default()
            .with::<f32>(self.weights_len())
            .for_threads(1)
    }

    fn run(&self, mut call: Call<'_>) -> Result<()> {
        let [input, given, bias] = [0, 1, 2].map(|port| call.inputs.get::<f32>(port));
        let channels = self.channels;
        let [tap_stride, channel_stride] = self.weight_strides;
        let weights = Scratch::new(call.scratch).take::<f32>(self.weights_len());
        for (tap, weights) in weights.chunks_exact_mut(self.period).enumerate() {
            for (channel, weight) in weights[..channels].iter_mut().enumerate() {
                *weight = match tap < self.taps {
                    true => given[tap * tap_stride + channel * channel_stride],
                    false => bias.get(channel).copied().unwrap_or(0.0),
                };
            }
            for copy in (channels..self.period).step_by(channels) {
                weights.copy_within(..channels, copy);
            }
        }
        let fill =
            |start: usize, piece: &mut [f32]| self.fill(input, weights, start / channels, piece);
        for_each_piece(
            call.threads,
            call.outputs.get(0),
            channels,
            self.taps.div_ceil(4),
            &fill,
        );
        Ok(())
    }
}
