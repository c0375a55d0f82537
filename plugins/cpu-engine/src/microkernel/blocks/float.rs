//! Block-quantized weights with inputs that stay floats.
//!
//! Codes are centred before they are multiplied. Taking the zero point's share from the sums
//! afterwards would be faster, but would cancel most of their digits.
#![allow(
    clippy::needless_range_loop,
    reason = "steps are indexed along both axes"
)]

use std::ops::Range;

use bytemuck::pod_read_unaligned;

use super::prefetch::PrefetchShares;
use super::{BlockFilters, BlockLayout, load_bias, load_scales, load_zero_points, store_panel};
use crate::simd::{BLOCK_STEP, BlockVectors, PanelVectors};

/// With a code in its low bits, this float is that much greater.
const CODE_ORIGIN: f32 = (1 << 23) as f32;

/// One block of a panel.
struct Record<'a, S: BlockVectors, const BITS: usize> {
    simd: S,
    codes: &'a [u8],
    scales: PanelVectors<S>,
    /// [`CODE_ORIGIN`] plus the zero points.
    origins: PanelVectors<S>,
}

impl<'a, S: BlockVectors, const BITS: usize> Record<'a, S, BITS> {
    /// The codes of one step for one vector of filters.
    const VECTOR_BYTES: usize = BITS * S::LANES;

    #[inline(always)]
    fn new(simd: S, layout: &BlockLayout, record: &'a [u8]) -> Self {
        let [first, second] = match layout.has_zero_points {
            true => load_zero_points(simd, &record[layout.zero_points_offset()..]),
            false => [simd.splat(1 << (BITS - 1)); 2],
        };
        let origin = simd.splat_f32(CODE_ORIGIN);
        let (codes, scales) = record.split_at(layout.scales_offset());
        Self {
            simd,
            codes,
            scales: load_scales(simd, layout.scale_type, scales),
            origins: [simd.or_bits(first, origin), simd.or_bits(second, origin)],
        }
    }

    #[inline(always)]
    fn step(&self, index: usize) -> &'a [u8] {
        &self.codes[index * 2 * Self::VECTOR_BYTES..][..2 * Self::VECTOR_BYTES]
    }

    /// The codes that meet one input of a step, less their zero points.
    #[inline(always)]
    fn centred(&self, step: &[u8], vector: usize, input: usize) -> S::Vector {
        let simd = self.simd;
        let (offset, shift) = match BITS {
            4 => (0, input % 4 * 8 + input / 4 * 4),
            _ => (input / 4 * 4 * S::LANES, input % 4 * 8),
        };
        let words = &step[vector * Self::VECTOR_BYTES + offset..][..4 * S::LANES];
        let shifted = simd.shift_right(pod_read_unaligned(words), shift as u32);
        let codes = simd.and_bits(shifted, simd.splat((1 << BITS) - 1));
        let floats = simd.or_bits(codes, simd.splat_f32(CODE_ORIGIN));
        simd.sub_f32(floats, self.origins[vector])
    }
}

pub(super) fn multiply_row<S: BlockVectors, const BITS: usize>(
    simd: S,
    row: &[f32],
    filters: BlockFilters<'_>,
    bias: Option<&[f32]>,
    output: &mut [f32],
) {
    let layout = &{ *filters.layout };
    assert!(row.len() == layout.shape.padded_depth() && output.len() == filters.count);
    let shares = PrefetchShares::new(simd, layout, 1);
    simd.vectorize(
        #[inline(always)]
        || {
            for (panel, columns) in filters.panels::<S>() {
                let mut prefetch = shares.of_tile(panel, 0);
                let mut totals = load_bias(simd, bias, columns.clone());
                let records = panel.chunks(layout.record_bytes());
                for (record, inputs) in records.zip(row.chunks(layout.shape.block_size)) {
                    prefetch.for_block(simd);
                    let record = Record::<S, BITS>::new(simd, layout, record);
                    // Even and odd inputs have their own sums, which then wait less for each other.
                    let mut sums = [[simd.splat(0); 2]; 2];
                    for (index, inputs) in inputs.as_chunks::<BLOCK_STEP>().0.iter().enumerate() {
                        let step = record.step(index);
                        for input in 0..BLOCK_STEP {
                            let value = simd.splat_f32(inputs[input]);
                            for vector in 0..2 {
                                let codes = record.centred(step, vector, input);
                                let sum = &mut sums[vector][input % 2];
                                *sum = simd.mul_add_f32(codes, value, *sum);
                            }
                        }
                    }
                    for vector in 0..2 {
                        let sum = simd.add_f32(sums[vector][0], sums[vector][1]);
                        totals[vector] =
                            simd.mul_add_f32(sum, record.scales[vector], totals[vector]);
                    }
                }
                store_panel(simd, &mut output[columns], totals);
            }
        },
    );
}

pub(super) fn dequantize<S: BlockVectors, const BITS: usize>(
    simd: S,
    filters: BlockFilters<'_>,
    depth: Range<usize>,
    target: &mut [f32],
) {
    let layout = &{ *filters.layout };
    let block_size = layout.shape.block_size;
    let width = filters.count.next_multiple_of(S::LANES);
    assert!(depth.start.is_multiple_of(BLOCK_STEP) && depth.end.is_multiple_of(BLOCK_STEP));
    assert!(depth.end <= layout.shape.padded_depth() && target.len() == depth.len() * width);
    let blocks = depth.start / block_size..depth.end.div_ceil(block_size);
    simd.vectorize(
        #[inline(always)]
        || {
            for (panel, columns) in filters.panels::<S>() {
                for block in blocks.clone() {
                    let record = &panel[block * layout.record_bytes()..];
                    let record = Record::<S, BITS>::new(simd, layout, record);
                    let first = block * block_size;
                    let inputs = depth.start.max(first)..depth.end.min(first + block_size);
                    for index in 0..inputs.len() / BLOCK_STEP {
                        let k = inputs.start + index * BLOCK_STEP;
                        let step = record.step((k - first) / BLOCK_STEP);
                        let rows = &mut target[(k - depth.start) * width + columns.start..];
                        dequantize_step(&record, step, 0, rows, width);
                        if columns.len() > S::LANES {
                            dequantize_step(&record, step, 1, &mut rows[S::LANES..], width);
                        }
                    }
                }
            }
        },
    );
}

/// Writes a vector of weights for each input of a step, `pitch` floats apart.
#[inline(always)]
fn dequantize_step<S: BlockVectors, const BITS: usize>(
    record: &Record<'_, S, BITS>,
    step: &[u8],
    vector: usize,
    rows: &mut [f32],
    pitch: usize,
) {
    let rows = rows[..pitch.strict_mul(BLOCK_STEP - 1).strict_add(S::LANES)].as_mut_ptr();
    for input in 0..BLOCK_STEP {
        let codes = record.centred(step, vector, input);
        let weights = record.simd.mul_f32(codes, record.scales[vector]);
        // SAFETY: the slice reaches the end of the last of these vectors.
        unsafe {
            rows.add(input * pitch)
                .cast::<S::Vector>()
                .write_unaligned(weights)
        };
    }
}
