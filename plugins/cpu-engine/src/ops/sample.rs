//! Samples images at places that a tensor gives. The cells and weights of a block of points are
//! worked out with a lane for each point, and then blended with a lane for each channel.

use armnn_plugin_api::ops::{Interpolation, PadMode};
use armnn_plugin_api::sdk::Call;
use armnn_plugin_api::{DataType, NodeRef};

use super::Kernel;
use crate::parallel::for_each_piece;
use crate::simd::scalar::{clamp, to_integer};
use crate::simd::{Simd, slices};

const BLOCK: usize = 32;
/// For so few, a whole vector would mostly load cache lines that are not needed.
const FEW_CHANNELS: usize = 4;
/// The most cells that a point reads along one axis.
const MAX_TAPS: usize = 4;
/// The most cells of an axis that [`to_integer`] takes.
const MAX_CELLS: usize = 1 << 22;
/// The offset of padding. It outweighs the offsets along the other axes, and three fit an `i32`.
const OUTSIDE: i32 = -(1 << 29);

/// One of the cells that each point of a block reads.
#[derive(Clone, Copy)]
struct Tap {
    /// In floats, and negative for padding.
    offsets: [i32; BLOCK],
    weights: [f32; BLOCK],
}

impl Tap {
    const UNIT: Self = Self {
        offsets: [0; BLOCK],
        weights: [1.0; BLOCK],
    };

    #[inline(always)]
    fn joined(mut self, other: &Self) -> Self {
        for point in 0..BLOCK {
            self.offsets[point] += other.offsets[point];
            self.weights[point] *= other.weights[point];
        }
        self
    }
}

#[derive(Clone, Copy)]
struct Axis {
    last: f32,
    stride: i32,
    pads_with_zeros: bool,
    /// If the image is mirrored, how far outside its outer cells the mirrors stand.
    margin: Option<f64>,
}

struct Sampler {
    /// Innermost first, as the coordinates of a place are.
    axes: Vec<Axis>,
    taps: usize,
    channels: usize,
    points: usize,
    image_len: usize,
}

pub(super) fn sample<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    method: Interpolation,
    padding: PadMode,
) -> Option<Kernel> {
    let shape = node.input(0).shape;
    let strides = shape.strides();
    let spatial = 1..shape.rank() - 1;
    let fits = strides[0] <= OUTSIDE.unsigned_abs() as usize
        && shape[spatial.clone()].iter().all(|&size| size <= MAX_CELLS);
    (fits && node.input(0).data_type() == DataType::F32).then_some(())?;
    let margin = match padding {
        PadMode::Constant | PadMode::Edge => None,
        PadMode::Reflect => Some(0.0),
        PadMode::Symmetric => Some(0.5),
        _ => return None,
    };
    let axis = |axis: usize| Axis {
        last: (shape[axis] - 1) as f32,
        stride: strides[axis] as i32,
        pads_with_zeros: padding == PadMode::Constant,
        margin: margin.filter(|_| shape[axis] > 1),
    };
    let sampler = Sampler {
        axes: spatial.rev().map(axis).collect(),
        taps: match method {
            Interpolation::Nearest => 1,
            Interpolation::Linear => 2,
            Interpolation::Cubic => MAX_TAPS,
            _ => return None,
        },
        channels: *shape.last()?,
        points: node.input(1).shape[1],
        image_len: strides[0],
    };
    Some(Box::new(move |mut call: Call<'_>| {
        let [images, places] = [0, 1].map(|port| call.inputs.get::<f32>(port));
        let fill = |start: usize, piece: &mut [f32]| {
            simd.vectorize(
                #[inline(always)]
                || sampler.fill(simd, images, places, start / sampler.channels, piece),
            );
        };
        let cost = sampler.taps.pow(sampler.axes.len() as u32);
        for_each_piece(
            call.threads,
            call.outputs.get(0),
            sampler.channels,
            cost,
            &fill,
        );
        Ok(())
    }))
}

impl Sampler {
    /// Fills the points from `first` on, which counts through all the images.
    #[inline(always)]
    fn fill<S: Simd>(
        &self,
        simd: S,
        images: &[f32],
        places: &[f32],
        mut first: usize,
        mut piece: &mut [f32],
    ) {
        let rank = self.axes.len();
        let mut corners = [Tap::UNIT; MAX_TAPS.pow(3)];
        while !piece.is_empty() {
            let in_image = self.points - first % self.points;
            let count = BLOCK.min(in_image).min(piece.len() / self.channels);
            let corners = self.locate(&places[first * rank..][..count * rank], &mut corners);
            let image = &images[first / self.points * self.image_len..];
            // Spare lanes spill into the next points, which are written afterwards.
            for point in 0..count {
                if self.channels <= FEW_CHANNELS
                    && let Some(sums) = blend_few(corners, point, image)
                    && let Some(pixel) = piece[point * self.channels..].first_chunk_mut()
                {
                    *pixel = sums;
                    continue;
                }
                for channel in (0..self.channels).step_by(S::LANES) {
                    let mut sum = simd.splat(0);
                    for corner in corners {
                        if let Ok(offset) = usize::try_from(corner.offsets[point]) {
                            let values = slices::load(simd, &image[offset + channel..]);
                            sum = simd.mul_add_f32(
                                values,
                                simd.splat_f32(corner.weights[point]),
                                sum,
                            );
                        }
                    }
                    slices::store(simd, &mut piece[point * self.channels + channel..], sum);
                }
            }
            piece = &mut piece[count * self.channels..];
            first += count;
        }
    }

    /// Every combination of one tap along each axis.
    #[inline(always)]
    fn locate<'a>(&self, places: &[f32], corners: &'a mut [Tap]) -> &'a [Tap] {
        corners[0] = Tap::UNIT;
        let mut count = 1;
        for (number, axis) in self.axes.iter().enumerate() {
            let mut own = [0.0; BLOCK];
            for (to, place) in own.iter_mut().zip(places.chunks_exact(self.axes.len())) {
                *to = place[number];
            }
            // The first tap comes last, since it overwrites the corners that all start from.
            for index in (0..self.taps).rev() {
                let tap = axis.tap(&own, self.taps, index);
                for earlier in 0..count {
                    corners[index * count + earlier] = corners[earlier].joined(&tap);
                }
            }
            count *= self.taps;
        }
        &corners[..count]
    }
}

/// `None` if the last lanes would read past the images.
#[inline(always)]
fn blend_few(corners: &[Tap], point: usize, image: &[f32]) -> Option<[f32; FEW_CHANNELS]> {
    let mut sums = [0.0; FEW_CHANNELS];
    for corner in corners {
        if let Ok(offset) = usize::try_from(corner.offsets[point]) {
            let values = image.get(offset..offset + FEW_CHANNELS)?;
            for lane in 0..FEW_CHANNELS {
                sums[lane] = values[lane].mul_add(corner.weights[point], sums[lane]);
            }
        }
    }
    Some(sums)
}

impl Axis {
    /// Tap `index` of so many.
    #[inline(always)]
    fn tap(self, places: &[f32; BLOCK], taps: usize, index: usize) -> Tap {
        let mut tap = Tap::UNIT;
        let mut cells = [0.0; BLOCK];
        if taps == 1 {
            for point in 0..BLOCK {
                cells[point] = places[point].round_ties_even();
            }
        } else {
            let shift = index as f32 + 1.0 - (taps / 2) as f32;
            let is_outer = taps == MAX_TAPS && (index == 0 || index == MAX_TAPS - 1);
            for point in 0..BLOCK {
                let floor = places[point].floor();
                let fraction = places[point] - floor;
                // The distances to the nearest cell on this tap's side, and on the other.
                let (own, other) = if shift > 0.0 {
                    (1.0 - fraction, fraction)
                } else {
                    (fraction, 1.0 - fraction)
                };
                let inner = (own * own).mul_add(own.mul_add(1.25, -2.25), 1.0);
                let cubic = if is_outer {
                    -0.75 * own * other * other
                } else {
                    inner
                };
                cells[point] = floor + shift;
                tap.weights[point] = if taps == MAX_TAPS { cubic } else { other };
            }
        }
        if let Some(margin) = self.margin {
            let span = f64::from(self.last) + 2.0 * margin;
            for cell in &mut cells {
                let distance = f64::from(*cell) + margin;
                let phase = (distance / (2.0 * span))
                    .floor()
                    .mul_add(-2.0 * span, distance);
                *cell = (span - margin - (phase - span).abs()) as f32;
            }
        }
        for (offset, cell) in tap.offsets.iter_mut().zip(cells) {
            let is_padding = self.pads_with_zeros & (clamp(cell, [0.0, self.last]) != cell);
            let inside = to_integer(cell, [0.0, self.last]) * self.stride;
            *offset = if is_padding { OUTSIDE } else { inside };
        }
        tap
    }
}
