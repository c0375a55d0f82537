//! Multiplies rows of floats by block-quantized weights. A task is a band of rows by some filters.

use std::ops::Range;
use std::sync::Arc;

use armnn_plugin_api::NodeRef;
use armnn_plugin_api::sdk::{Call, Result, Workload};
use bytemuck::{cast_slice, cast_slice_mut};

use super::Request;
use crate::config::{BlockKernels, Config};
use crate::microkernel::blocks::{BlockShape, quantized_row_bytes};
use crate::microkernel::gemm::{
    Epilogue, Lhs, Operands, Prefetch, Residual, Rhs, TILE_ROWS, ZERO_BIAS,
};
use crate::ops::Kernel;
use crate::pack::PackedBlocks;
use crate::parallel::{GridTask, OffsetTable, ScratchSize, TaskGrid, even_part, task_count};
use crate::simd::BLOCK_STEP;

const INPUT: usize = 0;
const BIAS: usize = 4;

/// Threads get bands of their own if each then has so many rows to repay reading all the weights.
const MIN_ROWS_PER_THREAD: usize = 32;
/// The same where they would each dequantize all the weights. It is also the most rows of a band.
const DEQUANTIZED_BAND_ROWS: usize = 192;
/// So many multiplications take about as long as one of the simple operations that tasks count.
const MULTIPLIES_PER_OPERATION: usize = 4;

enum Method {
    /// The inputs are rounded to int8.
    Quantized,
    /// One row of floats, by codes that are converted in registers.
    FloatRow,
    /// Panels of weights are dequantized into scratch, for the float GEMM.
    Dequantized(Dequantized),
}

struct Dequantized {
    k_block: usize,
    /// Where each row of a band is read and written.
    input_rows: OffsetTable,
    output_rows: OffsetTable,
}

struct FullyConnected {
    kernels: BlockKernels,
    weights: Arc<PackedBlocks>,
    method: Method,
    depth: usize,
    has_bias: bool,
    /// The filters that the method takes at once.
    panel_filters: usize,
    row_cuts: Vec<usize>,
    column_cuts: Vec<usize>,
    grid: TaskGrid,
    scratch: ScratchSize,
    threads: usize,
}

/// What one task reads.
struct Part<'a> {
    rows: &'a [f32],
    filters: Range<usize>,
    /// Of those filters.
    bias: Option<&'a [f32]>,
}

pub(super) fn workload(
    config: &Config,
    node: NodeRef<'_>,
    request: &Request<'_>,
    weights: Arc<PackedBlocks>,
) -> Kernel {
    let shape = weights.layout.shape;
    let kernels = request.kernels.clone();
    let input = node.input(INPUT).shape;
    let depth = input[input.rank() - 1];
    let rows = input.element_count() / depth;
    let threads = config.threads();
    let longest = |cuts: &[usize]| {
        cuts.windows(2)
            .map(|cut| cut[1] - cut[0])
            .max()
            .unwrap_or(0)
    };

    let mut panel_filters = weights.layout.panel_filters();
    let scratch = ScratchSize::default();
    let (method, row_cuts, scratch) = if request.quantize_input {
        let row_bytes = quantized_row_bytes(&shape);
        let tile_rows = kernels.kernel.tile_rows();
        let band_rows = (config.l2_block_bytes() / row_bytes).max(MIN_ROWS_PER_THREAD);
        let bands = band_count(rows, band_rows, MIN_ROWS_PER_THREAD, threads);
        let row_cuts = cuts(rows, tile_rows, bands);
        let scratch = scratch.with::<u8>(longest(&row_cuts) * row_bytes);
        (Method::Quantized, row_cuts, scratch)
    } else if rows == 1 {
        let scratch = scratch.with::<f32>(shape.padded_depth());
        (Method::FloatRow, vec![0, 1], scratch)
    } else {
        let gemm = kernels.float_gemm.layout();
        panel_filters = gemm.lanes * gemm.panel_vectors;
        let bands = band_count(
            rows,
            DEQUANTIZED_BAND_ROWS,
            DEQUANTIZED_BAND_ROWS / 2,
            threads,
        );
        let row_cuts = cuts(rows, TILE_ROWS, bands);
        let band = 0..longest(&row_cuts);
        let method = Dequantized {
            k_block: k_block(config, depth, panel_filters),
            input_rows: OffsetTable::new(depth, band.clone()),
            output_rows: OffsetTable::new(shape.filters, band),
        };
        let scratch = scratch.with::<f32>(method.k_block * panel_filters);
        (Method::Dequantized(method), row_cuts, scratch)
    };

    let bands = row_cuts.len() - 1;
    let column_cuts = column_cuts(&shape, rows, bands, panel_filters, threads);
    let column_blocks = column_cuts.len() - 1;
    Box::new(FullyConnected {
        grid: TaskGrid::new(
            4,
            shape.filters,
            row_cuts.clone(),
            column_cuts.clone(),
            column_blocks,
        ),
        kernels,
        weights,
        method,
        depth,
        has_bias: node.optional_input(BIAS).is_some(),
        panel_filters,
        row_cuts,
        column_cuts,
        scratch,
        threads,
    })
}

/// Enough bands that none has more than `max_rows`. Threads get equally many, if each has
/// `rows_per_thread`.
fn band_count(rows: usize, max_rows: usize, rows_per_thread: usize, threads: usize) -> usize {
    let sharers = (rows / rows_per_thread).clamp(1, threads);
    rows.div_ceil(max_rows).next_multiple_of(sharers)
}

/// Cuts `0..total` at multiples of `unit`, into at most so many parts of nearly equal size.
fn cuts(total: usize, unit: usize, parts: usize) -> Vec<usize> {
    let units = total.div_ceil(unit);
    let parts = parts.min(units);
    let starts = (0..parts).map(|part| even_part(units, parts, part).start * unit);
    starts.chain([total]).collect()
}

/// Cuts the filters so that each thread has equally many tasks, if the work is worth sharing.
fn column_cuts(
    shape: &BlockShape,
    rows: usize,
    bands: usize,
    panel_filters: usize,
    threads: usize,
) -> Vec<usize> {
    let multiplies = (shape.filters * shape.padded_depth()).saturating_mul(rows);
    let blocks = match task_count(threads, multiplies / MULTIPLIES_PER_OPERATION).div_ceil(bands) {
        blocks if blocks > threads => blocks - blocks % threads,
        blocks => blocks,
    };
    cuts(shape.filters, panel_filters, blocks)
}

/// Equal K-blocks of whole steps, whose dequantized panel fits L1.
fn k_block(config: &Config, depth: usize, panel_filters: usize) -> usize {
    let most = config.tuning.cache.l1_bytes / (4 * panel_filters);
    depth
        .div_ceil(depth.div_ceil(most))
        .next_multiple_of(BLOCK_STEP)
}

impl FullyConnected {
    fn multiply_quantized(&self, part: Part<'_>, mut task: GridTask<'_>) {
        let shape = &self.weights.layout.shape;
        let kernel = &self.kernels.kernel;
        let rows = part.rows.len() / self.depth;
        let quantized = task.scratch.take::<u8>(rows * quantized_row_bytes(shape));
        if !task.follows_same_band {
            kernel.quantize(shape, part.rows, self.depth, quantized);
        }
        let filters = self.weights.filters(part.filters);
        kernel.multiply_quantized(quantized, filters, part.bias, &mut task.output);
    }

    fn multiply_row(&self, part: Part<'_>, mut task: GridTask<'_>) {
        let padded = task
            .scratch
            .take::<f32>(self.weights.layout.shape.padded_depth());
        padded[..self.depth].copy_from_slice(part.rows);
        padded[self.depth..].fill(0.0);
        let filters = self.weights.filters(part.filters);
        let output = cast_slice_mut(task.output.row(0));
        (self.kernels.kernel).multiply_row(padded, filters, part.bias, output);
    }

    /// Each K-block is summed from zero and then added, so that long sums do not drift.
    fn multiply_dequantized(&self, method: &Dequantized, part: Part<'_>, mut task: GridTask<'_>) {
        let BlockKernels { kernel, float_gemm } = &self.kernels;
        let rows = 0..part.rows.len() / self.depth;
        let k_blocks = self.depth.div_ceil(method.k_block);
        let scratch = task
            .scratch
            .take::<f32>(method.k_block * self.panel_filters);
        for first in (0..part.filters.len()).step_by(self.panel_filters) {
            let columns = first..part.filters.len().min(first + self.panel_filters);
            let width = columns.len().next_multiple_of(float_gemm.layout().lanes);
            let offset = part.filters.start;
            let filters = offset + columns.start..offset + columns.end;
            let next_panel = self.weights.bytes_after(filters.clone());
            let filters = self.weights.filters(filters);
            let mut bias = ZERO_BIAS;
            if let Some(given) = part.bias {
                bias[..columns.len()].copy_from_slice(cast_slice(&given[columns.clone()]));
            }
            for k_block in 0..k_blocks {
                let start = k_block * method.k_block;
                let k = method.k_block.min(self.depth - start);
                let padded_k = k.next_multiple_of(BLOCK_STEP);
                let panel = &mut scratch[..padded_k * width];
                kernel.dequantize(filters, start..start + padded_k, panel);
                let (bias, residual) = match start {
                    0 => (&bias, Residual::None),
                    _ => (&ZERO_BIAS, Residual::Output),
                };
                let input_rows = method.input_rows.slice(rows.clone());
                let operands = Operands {
                    lhs: Lhs::dense(cast_slice(&part.rows[start..]), input_rows, k),
                    rhs: Rhs {
                        weights: cast_slice(panel),
                        columns: columns.len(),
                        bias: Some(bias),
                    },
                    epilogue: Epilogue {
                        residual,
                        ..Epilogue::NONE
                    },
                    prefetch: Prefetch::input(
                        &next_panel[even_part(next_panel.len(), k_blocks, k_block)],
                    ),
                };
                let output = &mut task.output.columns(columns.clone());
                float_gemm.multiply(operands, output, method.output_rows.slice(rows.clone()));
            }
        }
    }
}

impl Workload for FullyConnected {
    fn scratch_bytes(&self) -> usize {
        self.scratch.for_threads(self.threads)
    }

    fn run(&self, mut call: Call<'_>) -> Result<()> {
        let input = call.inputs.get::<f32>(INPUT);
        let bias = self.has_bias.then(|| call.inputs.get::<f32>(BIAS));
        let scratch = self.scratch.of(call.scratch);
        self.grid
            .run(call.threads, call.outputs.bytes(0), scratch, |task| {
                let rows = self.row_cuts[task.band]..self.row_cuts[task.band + 1];
                let filters = self.column_cuts[task.block]..self.column_cuts[task.block + 1];
                let part = Part {
                    rows: &input[rows.start * self.depth..rows.end * self.depth],
                    bias: bias.map(|bias| &bias[filters.clone()]),
                    filters,
                };
                match &self.method {
                    Method::Quantized => self.multiply_quantized(part, task),
                    Method::FloatRow => self.multiply_row(part, task),
                    Method::Dequantized(method) => self.multiply_dequantized(method, part, task),
                }
            });
        Ok(())
    }
}
