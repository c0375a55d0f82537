//! The packed form of block-quantized weights.
//!
//! A panel is two vectors of filters, and has one record for each block:
//!
//! ```text
//! codes        for each step of 8 inputs, for each vector: one vector of nibbles, or two of bytes
//! scales       one for each filter
//! zero points  a byte for each filter, if the weights have them
//! ```
//!
//! A lane holds four codes of its filter, as dot instructions take them. The low nibbles, or the
//! first vector of bytes, meet the step's first four inputs.

use std::ops::Range;

use armnn_plugin_api::f16;
use bytemuck::pod_read_unaligned;

use crate::simd::BLOCK_STEP;

/// The narrowest type that holds every scale of a matrix exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScaleType {
    Bf16,
    F16,
    F32,
}

impl ScaleType {
    pub(crate) fn of(scales: &[f32]) -> Self {
        let holds_all = |own: &Self| {
            let is_kept = |&scale: &f32| own.decode(own.encode(scale)).to_bits() == scale.to_bits();
            scales.iter().all(is_kept)
        };
        let narrow = [Self::Bf16, Self::F16].into_iter().find(holds_all);
        narrow.unwrap_or(Self::F32)
    }

    #[inline]
    pub(super) fn size(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }

    fn encode(self, scale: f32) -> u32 {
        match self {
            Self::Bf16 => scale.to_bits() >> 16,
            Self::F16 => f16::from_f32(scale).to_bits().into(),
            Self::F32 => scale.to_bits(),
        }
    }

    fn decode(self, bits: u32) -> f32 {
        match self {
            Self::Bf16 => f32::from_bits(bits << 16),
            Self::F16 => f16::from_bits(bits as u16).to_f32(),
            Self::F32 => f32::from_bits(bits),
        }
    }

    fn write(self, scale: f32, to: &mut [u8]) {
        let bytes = self.encode(scale).to_le_bytes();
        match self {
            Self::F32 => to[..4].copy_from_slice(&bytes),
            _ => to[..2].copy_from_slice(&bytes[..2]),
        }
    }

    fn read(self, from: &[u8]) -> f32 {
        self.decode(match self {
            Self::F32 => pod_read_unaligned(&from[..4]),
            _ => pod_read_unaligned::<u16>(&from[..2]).into(),
        })
    }
}

/// The sizes of a block-quantized matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BlockShape {
    /// Of a code: 4 or 8.
    pub(crate) bits: usize,
    pub(crate) filters: usize,
    /// Of one filter.
    pub(crate) blocks: usize,
    /// The codes in a block: a multiple of 16.
    pub(crate) block_size: usize,
}

impl BlockShape {
    /// The codes of a filter, with those that pad its last block.
    #[inline]
    pub(crate) fn padded_depth(&self) -> usize {
        self.blocks * self.block_size
    }

    /// The zero point of weights that have none of their own.
    #[inline]
    pub(super) fn middle_code(&self) -> i32 {
        1 << (self.bits - 1)
    }
}

/// A matrix as the operators take it: `[filters, blocks]`, and then the bytes of a block.
pub(crate) struct PlainBlocks<'a> {
    pub(crate) codes: &'a [u8],
    pub(crate) scales: &'a [f32],
    pub(crate) zero_points: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockLayout {
    pub(crate) shape: BlockShape,
    pub(super) lanes: usize,
    pub(super) scale_type: ScaleType,
    pub(super) has_zero_points: bool,
}

impl BlockLayout {
    pub(crate) fn new(shape: BlockShape, lanes: usize, plain: &PlainBlocks<'_>) -> Self {
        assert!(matches!(shape.bits, 4 | 8) && shape.block_size.is_multiple_of(2 * BLOCK_STEP));
        Self {
            shape,
            lanes,
            scale_type: ScaleType::of(plain.scales),
            has_zero_points: plain.zero_points.is_some(),
        }
    }

    #[inline]
    pub(crate) fn panel_filters(&self) -> usize {
        2 * self.lanes
    }

    /// Where the scales start in a record.
    #[inline]
    pub(super) fn scales_offset(&self) -> usize {
        self.panel_filters() * self.shape.block_size * self.shape.bits / 8
    }

    /// Where the zero points start in a record.
    #[inline]
    pub(super) fn zero_points_offset(&self) -> usize {
        self.scales_offset() + self.panel_filters() * self.scale_type.size()
    }

    #[inline]
    pub(super) fn record_bytes(&self) -> usize {
        self.zero_points_offset() + self.panel_filters() * usize::from(self.has_zero_points)
    }

    #[inline]
    pub(super) fn panel_bytes(&self) -> usize {
        self.shape.blocks * self.record_bytes()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes_of(0..self.shape.filters).end
    }

    /// Where the panels are that have some filters. The range must start at a panel.
    pub(crate) fn bytes_of(&self, filters: Range<usize>) -> Range<usize> {
        let panel_filters = self.panel_filters();
        assert!(filters.start.is_multiple_of(panel_filters));
        let panels = filters.start / panel_filters..filters.end.div_ceil(panel_filters);
        panels.start * self.panel_bytes()..panels.end * self.panel_bytes()
    }

    /// Where a filter's first four bytes of codes start in each step, and the bytes of a step.
    fn place_in_step(&self, column: usize) -> (usize, usize) {
        let vector_bytes = self.shape.bits * self.lanes;
        let start = column / self.lanes * vector_bytes + column % self.lanes * 4;
        (start, 2 * vector_bytes)
    }

    /// Fills zeroed bytes. The filters that pad the last panel stay zero.
    pub(crate) fn pack(&self, plain: &PlainBlocks<'_>, packed: &mut [u8]) {
        let BlockShape { bits, blocks, .. } = self.shape;
        let block_bytes = self.shape.block_size * bits / 8;
        let record_bytes = self.record_bytes();
        let scales_offset = self.scales_offset();
        let zero_points_offset = self.zero_points_offset();
        let first_filters = (0..self.shape.filters).step_by(self.panel_filters());
        for (panel, first) in packed.chunks_mut(self.panel_bytes()).zip(first_filters) {
            for column in 0..self.panel_filters().min(self.shape.filters - first) {
                let (start, step_bytes) = self.place_in_step(column);
                let first_block = (first + column) * blocks;
                for (record, block) in panel.chunks_mut(record_bytes).zip(first_block..) {
                    let codes = &plain.codes[block * block_bytes..][..block_bytes];
                    let steps = record[start..].chunks_mut(step_bytes);
                    if bits == 4 {
                        for (step, codes) in steps.zip(codes.as_chunks::<4>().0) {
                            step[..4].copy_from_slice(codes);
                        }
                    } else {
                        for (step, codes) in steps.zip(codes.as_chunks::<8>().0) {
                            step[..4].copy_from_slice(&codes[..4]);
                            step[4 * self.lanes..][..4].copy_from_slice(&codes[4..]);
                        }
                    }
                    let scale = &mut record[scales_offset + column * self.scale_type.size()..];
                    self.scale_type.write(plain.scales[block], scale);
                    if let Some(zero_points) = plain.zero_points {
                        record[zero_points_offset + column] = zero_points[block];
                    }
                }
            }
            if bits == 4 {
                for record in panel.chunks_mut(record_bytes) {
                    interleave_halves(record[..scales_offset].as_chunks_mut().0);
                }
            }
        }
    }

    /// Writes the weights of one filter, with those that pad its last block.
    pub(crate) fn unpack_filter(&self, packed: &[u8], filter: usize, weights: &mut [f32]) {
        let column = filter % self.panel_filters();
        let (start, step_bytes) = self.place_in_step(column);
        let panel = &packed[filter / self.panel_filters() * self.panel_bytes()..];
        let records = panel.chunks(self.record_bytes());
        for (record, block) in records.zip(weights.chunks_mut(self.shape.block_size)) {
            let scale = &record[self.scales_offset() + column * self.scale_type.size()..];
            let scale = self.scale_type.read(scale);
            let zero_point = match self.has_zero_points {
                true => record[self.zero_points_offset() + column].into(),
                false => self.shape.middle_code(),
            };
            let steps = record[start..].chunks(step_bytes);
            for (step, weights) in steps.zip(block.as_chunks_mut::<BLOCK_STEP>().0) {
                let word = |at: usize| pod_read_unaligned::<u32>(&step[at..][..4]);
                let halves = match self.shape.bits {
                    4 => [word(0), word(0) >> 4].map(|half| half & 0x0F0F_0F0F),
                    _ => [word(0), word(4 * self.lanes)],
                };
                let codes: [u8; BLOCK_STEP] = bytemuck::cast(halves);
                *weights = codes.map(|code| (i32::from(code) - zero_point) as f32 * scale);
            }
        }
    }
}

/// Reorders the eight nibbles of each word from 0 1 2 3 4 5 6 7 to 0 4 1 5 2 6 3 7.
fn interleave_halves(words: &mut [[u8; 4]]) {
    let swap = |word: u32, mask: u32, distance: u32| {
        let difference = (word ^ word >> distance) & mask;
        word ^ difference ^ difference << distance
    };
    for word in words {
        let bytes_swapped = swap(u32::from_le_bytes(*word), 0x0000_FF00, 8);
        *word = swap(bytes_swapped, 0x00F0_00F0, 4).to_le_bytes();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scales_are_narrowed_only_if_none_changes() {
        let fine = 1.0 + 1.0 / 1024.0;
        assert_eq!(ScaleType::of(&[-1.5, 0.0, 2f32.powi(90)]), ScaleType::Bf16);
        assert_eq!(ScaleType::of(&[fine, 2f32.powi(-24)]), ScaleType::F16);
        assert_eq!(ScaleType::of(&[fine, 2f32.powi(-25)]), ScaleType::F32);
        assert_eq!(ScaleType::of(&[1.0, 0.1]), ScaleType::F32);
    }
}
