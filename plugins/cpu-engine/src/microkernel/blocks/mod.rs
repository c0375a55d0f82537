//! Microkernels for block-quantized weights, which they read at their own width.
//!
//! | Module | Job |
//! |---|---|
//! | [`layout`] | The packed form of the weights |
//! | [`quantize`] | Rounds each block of the inputs to int8 |
//! | [`integer`] | Multiplies those by the weights, for any number of rows |
//! | [`float`] | Multiplies one row of floats, or dequantizes weights for the float GEMM |

pub(super) mod check;
mod float;
mod integer;
mod layout;
mod prefetch;
mod quantize;

use std::ops::Range;

pub(crate) use integer::MAX_QUANTIZED_BLOCK;
use layout::ScaleType;
pub(crate) use layout::{BlockLayout, BlockShape, PlainBlocks};
pub(crate) use quantize::quantized_row_bytes;

use crate::parallel::OutputTile;
use crate::simd::{BlockDot, BlockVectors, PanelVectors, Simd, slices};

/// Most models have blocks of this size, so the loops that are short for it are unrolled.
const USUAL_BLOCK: usize = 32;

/// Some neighbouring filters of a packed matrix.
#[derive(Clone, Copy)]
pub(crate) struct BlockFilters<'a> {
    layout: &'a BlockLayout,
    /// Whole panels.
    panels: &'a [u8],
    count: usize,
}

impl<'a> BlockFilters<'a> {
    /// The range must start at a panel.
    pub(crate) fn new(layout: &'a BlockLayout, packed: &'a [u8], filters: Range<usize>) -> Self {
        Self {
            layout,
            count: filters.len(),
            panels: &packed[layout.bytes_of(filters)],
        }
    }

    /// The records of each panel, and which of these filters it has. It panics unless they were
    /// packed for vectors of `S`.
    #[inline(always)]
    fn panels<S: Simd>(self) -> impl Iterator<Item = (&'a [u8], Range<usize>)> {
        assert!(self.layout.lanes == S::LANES);
        let starts = (0..self.count).step_by(2 * S::LANES);
        let columns = starts.map(move |start| start..self.count.min(start + 2 * S::LANES));
        self.panels.chunks(self.layout.panel_bytes()).zip(columns)
    }
}

/// Each method panics unless its operands have the sizes that the weights call for.
pub(crate) trait BlockKernel: Send + Sync {
    /// The rows that [`multiply_quantized`](Self::multiply_quantized) takes at once.
    fn tile_rows(&self) -> usize;

    /// Rounds rows of `depth` floats, each to [`quantized_row_bytes`]. They can then only be
    /// multiplied all together.
    fn quantize(&self, shape: &BlockShape, rows: &[f32], depth: usize, quantized: &mut [u8]);

    /// Writes a row of the output for each quantized row.
    fn multiply_quantized(
        &self,
        quantized: &[u8],
        filters: BlockFilters<'_>,
        bias: Option<&[f32]>,
        output: &mut OutputTile<'_>,
    );

    /// Multiplies one row of floats, which is padded with zeros to whole blocks.
    fn multiply_row(
        &self,
        row: &[f32],
        filters: BlockFilters<'_>,
        bias: Option<&[f32]>,
        output: &mut [f32],
    );

    /// Writes a panel for the float GEMM: for each input of `depth`, the weights of the filters,
    /// padded to whole vectors. The range must be of whole steps.
    fn dequantize(&self, filters: BlockFilters<'_>, depth: Range<usize>, panel: &mut [f32]);
}

impl<D: BlockDot> BlockKernel for D {
    fn tile_rows(&self) -> usize {
        D::TILE_ROWS
    }

    fn quantize(&self, shape: &BlockShape, rows: &[f32], depth: usize, quantized: &mut [u8]) {
        quantize::quantize(self.simd(), D::TILE_ROWS, shape, rows, depth, quantized);
    }

    fn multiply_quantized(
        &self,
        quantized: &[u8],
        filters: BlockFilters<'_>,
        bias: Option<&[f32]>,
        output: &mut OutputTile<'_>,
    ) {
        match filters.layout.shape.bits {
            4 => integer::multiply::<D, 4>(*self, quantized, filters, bias, output),
            _ => integer::multiply::<D, 8>(*self, quantized, filters, bias, output),
        }
    }

    fn multiply_row(
        &self,
        row: &[f32],
        filters: BlockFilters<'_>,
        bias: Option<&[f32]>,
        output: &mut [f32],
    ) {
        match filters.layout.shape.bits {
            4 => float::multiply_row::<_, 4>(self.simd(), row, filters, bias, output),
            _ => float::multiply_row::<_, 8>(self.simd(), row, filters, bias, output),
        }
    }

    fn dequantize(&self, filters: BlockFilters<'_>, depth: Range<usize>, panel: &mut [f32]) {
        match filters.layout.shape.bits {
            4 => float::dequantize::<_, 4>(self.simd(), filters, depth, panel),
            _ => float::dequantize::<_, 8>(self.simd(), filters, depth, panel),
        }
    }
}

/// The scales that these bytes start with.
#[inline(always)]
fn load_scales<S: BlockVectors>(simd: S, scale_type: ScaleType, bytes: &[u8]) -> PanelVectors<S> {
    let second = 2 * S::LANES;
    match scale_type {
        ScaleType::Bf16 => [simd.bf16_scales(bytes), simd.bf16_scales(&bytes[second..])],
        ScaleType::F16 => [simd.f16_scales(bytes), simd.f16_scales(&bytes[second..])],
        ScaleType::F32 => bytemuck::pod_read_unaligned(&bytes[..8 * S::LANES]),
    }
}

/// The zero points that these bytes start with.
#[inline(always)]
fn load_zero_points<S: Simd>(simd: S, bytes: &[u8]) -> PanelVectors<S> {
    [
        simd.widen::<false>(bytes),
        simd.widen::<false>(&bytes[S::LANES..]),
    ]
}

/// What the sums of a panel's filters start from.
#[inline(always)]
fn load_bias<S: Simd>(simd: S, bias: Option<&[f32]>, columns: Range<usize>) -> PanelVectors<S> {
    let Some(bias) = bias else {
        return [simd.splat(0); 2];
    };
    let (first, second) = bias[columns.clone()].split_at(columns.len().min(S::LANES));
    [slices::load(simd, first), slices::load(simd, second)]
}

/// Writes the lanes for which there is room.
#[inline(always)]
fn store_panel<S: Simd>(simd: S, output: &mut [f32], vectors: PanelVectors<S>) {
    if output.len() == 2 * S::LANES {
        bytemuck::cast_slice_mut(output).copy_from_slice(bytemuck::bytes_of(&vectors));
    } else {
        let (first, second) = output.split_at_mut(output.len().min(S::LANES));
        slices::store(simd, first, vectors[0]);
        slices::store(simd, second, vectors[1]);
    }
}
