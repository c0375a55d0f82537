//! Copies inputs into the forms that the kernels read.

use std::ops::Range;

use armnn_plugin_api::DataType;
use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::simd::Simd;

/// One row of an image, and how a slice of its channels is staged for a depthwise convolution.
pub(crate) struct LaneRow<'a> {
    /// From the row's first element to the end of its tensor.
    pub(crate) source: &'a [u8],
    pub(crate) data_type: DataType,
    pub(crate) zero_point: i16,
    pub(crate) width: usize,
    pub(crate) channels: usize,
    /// Filter `f` reads channel `f / multiplier`.
    pub(crate) multiplier: usize,
    pub(crate) filters: Range<usize>,
    /// Position `p` has pixel `p * step - padding`, and for integers also the one `pair_distance` after it.
    pub(crate) step: usize,
    pub(crate) padding: usize,
    pub(crate) pair_distance: usize,
}

pub(crate) trait Stage: Send + Sync {
    /// Takes the zero point off 8-bit integers.
    fn widen(&self, source: &[u8], signed: bool, zero_point: i16, target: &mut [i16]);

    /// Turns int8 into uint8, or back.
    fn flip(&self, source: &[u8], target: &mut [u8]);

    /// Gives each position a slice of lanes: floats, or pairs of centred integers. Padding is zero.
    fn lanes(&self, row: &LaneRow<'_>, target: &mut [u32]);
}

impl<S: Simd> Stage for S {
    fn widen(&self, source: &[u8], signed: bool, zero_point: i16, target: &mut [i16]) {
        let (flip, zero_point) = if signed { (0x80, zero_point + 128) } else { (0, zero_point) };
        self.vectorize(
            #[inline(always)]
            || convert(source, target, |byte| i16::from(byte ^ flip).wrapping_sub(zero_point)),
        );
    }

    fn flip(&self, source: &[u8], target: &mut [u8]) {
        self.vectorize(
            #[inline(always)]
            || convert(source, target, |byte| byte ^ 0x80),
        );
    }

    fn lanes(&self, row: &LaneRow<'_>, target: &mut [u32]) {
        let (zero, pairs) = (row.zero_point, cast_slice_mut::<u32, [i16; 2]>);
        let centred = move |a: i16, b: i16| [a.wrapping_sub(zero), b.wrapping_sub(zero)];
        match row.data_type {
            DataType::I8 => lanes(*self, row, zero as i8, pairs(target), move |a, b| centred(a.into(), b.into())),
            DataType::U8 => lanes(*self, row, zero as u8, pairs(target), move |a, b| centred(a.into(), b.into())),
            DataType::I16 => lanes(*self, row, zero, pairs(target), centred),
            _ => lanes(*self, row, 0u32, target, |a, _| a),
        }
    }
}

/// The last block overlaps the one before, since rows are short and a scalar tail would cost as much as the rest.
#[inline(always)]
fn convert<T>(source: &[u8], target: &mut [T], function: impl Fn(u8) -> T) {
    const BLOCK: usize = 32;
    let (Some(last_source), Some(last_target)) = (source.last_chunk::<BLOCK>(), target.last_chunk_mut::<BLOCK>())
    else {
        return target.iter_mut().zip(source).for_each(|(to, &from)| *to = function(from));
    };
    *last_target = last_source.map(&function);
    let whole = source.len() / BLOCK * BLOCK;
    for (to, &from) in target[..whole].iter_mut().zip(source) {
        *to = function(from);
    }
}

#[inline(never)]
fn lanes<S: Simd, T: Pod, Lane>(simd: S, row: &LaneRow<'_>, pad: T, target: &mut [Lane], lane: impl Fn(T, T) -> Lane) {
    const MOST_LANES: usize = 64;
    let LaneRow { width, channels, multiplier, step, padding, pair_distance, .. } = *row;
    let (source, first) = (cast_slice::<u8, T>(row.source), row.filters.start);
    // A slice with too few channels reads on into the next pixel, wherever there is one.
    let direct = multiplier == 1 && (width - 1) * channels + first + S::LANES * S::PANEL <= source.len();
    if !direct {
        for (position, lanes) in target.chunks_exact_mut(S::LANES * S::PANEL).enumerate() {
            let pixel = (position * step).wrapping_sub(padding);
            let read =
                |pixel: usize, filter| if pixel < width { source[pixel * channels + filter / multiplier] } else { pad };
            for (to, filter) in lanes.iter_mut().zip(row.filters.clone().cycle()) {
                *to = lane(read(pixel, filter), read(pixel.wrapping_add(pair_distance), filter));
            }
        }
        return;
    }
    simd.vectorize(
        #[inline(always)]
        move || {
            let (slice, outside) = (S::LANES * S::PANEL, [pad; MOST_LANES]);
            let at = |pixel: usize| {
                if pixel < width { &source[pixel * channels + first..][..slice] } else { &outside[..slice] }
            };
            let mut pixel = padding.wrapping_neg();
            for lanes in target.chunks_exact_mut(slice) {
                let second = if size_of::<T>() == 4 { pixel } else { pixel.wrapping_add(pair_distance) };
                fill_lanes(lanes, at(pixel), at(second), &lane);
                pixel = pixel.wrapping_add(step);
            }
        },
    );
}

/// A function of its own, so that the compiler knows that the slices do not overlap.
#[inline(always)]
fn fill_lanes<T: Copy, Lane>(lanes: &mut [Lane], a: &[T], b: &[T], lane: &impl Fn(T, T) -> Lane) {
    for index in 0..lanes.len() {
        lanes[index] = lane(a[index], b[index]);
    }
}
