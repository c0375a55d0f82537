//! Local response normalization across channels.
//!
//! The squares of a block of pixels are laid out with zeros between the pixels. One loop then takes
//! all the windows, whatever the number of channels.

use armnn_plugin_api::sdk::Call;
use armnn_plugin_api::{DataType, NodeRef, Op};
use bytemuck::cast_slice_mut;

use super::Kernel;
use super::workload::with_scratch;
use crate::parallel::{Scratch, ScratchSize, for_each_piece_with_scratch};
use crate::simd::{Simd, math, slices};

/// Roughly the floats of a block.
const BLOCK: usize = 1024;
/// The windows whose sums stay in registers.
const GROUP: usize = 32;
/// Up to this magnitude of its logarithm, the divisor and its inverse are normal floats.
const MAX_LOGARITHM: f32 = 80.0;
/// A sum of more squares could drift in f32.
const MAX_TAPS: usize = 1 << 10;

#[derive(Clone, Copy)]
struct Response {
    channels: usize,
    before: usize,
    after: usize,
    bias: f32,
    alpha: f32,
    beta: f32,
}

pub(super) fn local_response<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    threads: usize,
) -> Option<Kernel> {
    let &Op::LocalResponseNorm {
        ref before,
        ref after,
        bias,
        alpha,
        beta,
    } = node.op()
    else {
        return None;
    };
    let input = node.input(0);
    let last = input.shape.rank().checked_sub(1)?;
    let stays_in_pixel = (0..last).all(|axis| before[axis] == 0 && after[axis] == 0);
    (stays_in_pixel && input.data_type() == DataType::F32).then_some(())?;
    let channels = input.shape[last];
    let response = Response {
        channels,
        before: before[last].min(channels - 1),
        after: after[last].min(channels - 1),
        bias,
        alpha,
        beta,
    };
    let [squares, factors] = response.scratch_lengths();
    let scratch = ScratchSize::default()
        .with::<f32>(squares)
        .with::<f32>(factors);
    Some(with_scratch(
        scratch.for_threads(threads),
        move |mut call: Call<'_>| {
            let input = call.inputs.get::<f32>(0);
            for_each_piece_with_scratch(
                call.threads,
                call.outputs.bytes(0),
                channels * size_of::<f32>(),
                1,
                scratch.of(call.scratch),
                &|start, piece, scratch| {
                    let input = &input[start / size_of::<f32>()..];
                    simd.vectorize(
                        #[inline(always)]
                        || response.normalize(simd, input, cast_slice_mut(piece), scratch),
                    );
                },
            );
            Ok(())
        },
    ))
}

impl Response {
    /// The distance between pixels in scratch.
    fn pitch(self) -> usize {
        self.channels + self.before.max(self.after)
    }

    fn block_pixels(self) -> usize {
        BLOCK.div_ceil(self.pitch())
    }

    /// Of the squares, and of the factors.
    fn scratch_lengths(self) -> [usize; 2] {
        let factors = (self.block_pixels() * self.pitch()).next_multiple_of(GROUP);
        [self.before + factors + self.after, factors]
    }

    #[inline(always)]
    fn normalize<S: Simd>(
        self,
        simd: S,
        input: &[f32],
        output: &mut [f32],
        mut scratch: Scratch<'_>,
    ) {
        let [squares, factors] = self.scratch_lengths().map(|len| scratch.take::<f32>(len));
        squares.fill(0.0);
        let (channels, pitch) = (self.channels, self.pitch());
        let block = self.block_pixels() * channels;
        for (input, output) in input.chunks(block).zip(output.chunks_mut(block)) {
            let pixels = input[..output.len()].chunks_exact(channels);
            for (pixel, squares) in pixels.clone().zip(squares[self.before..].chunks_mut(pitch)) {
                slices::zip(
                    simd,
                    [pixel],
                    &mut squares[..channels],
                    #[inline(always)]
                    |[x]| simd.mul_f32(x, x),
                );
            }
            let used = (pixels.len() * pitch).next_multiple_of(GROUP);
            let is_done = self.find_factors(squares, &mut factors[..used]);
            let results = output.chunks_exact_mut(channels).zip(factors.chunks(pitch));
            for (pixel, (output, factors)) in pixels.zip(results) {
                slices::zip(
                    simd,
                    [pixel, &factors[..channels]],
                    output,
                    #[inline(always)]
                    |[x, factor]| simd.mul_f32(x, factor),
                );
                if !is_done {
                    self.repair(pixel, factors, output);
                }
            }
        }
    }

    /// Writes NaN where f32 is not enough, and then gives false.
    #[inline(always)]
    fn find_factors(self, squares: &[f32], factors: &mut [f32]) -> bool {
        let taps = self.before + self.after + 1;
        // Squares that underflow do not show in a base of this size. Terms that cancel would.
        let least_base = match self.bias >= 0.0 && self.alpha >= 0.0 && taps <= MAX_TAPS {
            true => 1e-30 * self.alpha.max(1.0),
            false => f32::INFINITY,
        };
        for (group, bases) in factors.as_chunks_mut::<GROUP>().0.iter_mut().enumerate() {
            let mut sums = [0.0; GROUP];
            for tap in 0..taps {
                let squares = &squares[group * GROUP + tap..][..GROUP];
                for lane in 0..GROUP {
                    sums[lane] += squares[lane];
                }
            }
            for lane in 0..GROUP {
                let base = sums[lane].mul_add(self.alpha, self.bias);
                bases[lane] = if (base >= least_base) & (base < f32::INFINITY) {
                    base
                } else {
                    f32::NAN
                };
            }
        }
        let mut is_done = true;
        // Nearly every network has this exponent.
        if self.beta == 0.75 {
            for factor in factors {
                let root = factor.sqrt();
                *factor = 1.0 / (root * root.sqrt());
                is_done &= !factor.is_nan();
            }
        } else {
            for factor in factors {
                let logarithm = self.beta * math::log(*factor);
                let is_moderate = logarithm.abs() <= MAX_LOGARITHM;
                *factor = if is_moderate {
                    math::exp(-logarithm)
                } else {
                    f32::NAN
                };
                is_done &= is_moderate;
            }
        }
        is_done
    }

    /// Computes in f64 the outputs of a pixel that have no factor.
    fn repair(self, pixel: &[f32], factors: &[f32], output: &mut [f32]) {
        for channel in (0..self.channels).filter(|&channel| factors[channel].is_nan()) {
            let end = self.channels.min(channel + self.after + 1);
            let window = &pixel[channel.saturating_sub(self.before)..end];
            let sum: f64 = window.iter().map(|&x| f64::from(x) * f64::from(x)).sum();
            let base = f64::from(self.bias) + f64::from(self.alpha) * sum;
            output[channel] = (f64::from(pixel[channel]) / base.powf(self.beta.into())) as f32;
        }
    }
}
