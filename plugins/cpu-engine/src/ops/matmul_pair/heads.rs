//! Runs attention a block of one head's queries at a time, so that the scores never leave the
//! cache.

use std::sync::Arc;

use armnn_plugin_api::sdk::{Call, Inputs, Result, Workload};
use armnn_plugin_api::{DataType, TensorInfo};
use bytemuck::{cast_slice, cast_slice_mut};

use super::Matrices;
use crate::config::Config;
use crate::microkernel::convert::ConvertKernel;
use crate::microkernel::gemm::{Epilogue, Gemm, Lhs, Operands, Prefetch, Residual, TILE_ROWS};
use crate::ops::conv::KBlocks;
use crate::ops::elementwise::ChainRunner;
use crate::pack::Packing;
use crate::parallel::{
    GridTask, OffsetTable, OutputTile, Scratch, ScratchSize, TaskGrid, even_part, task_count,
};
use crate::plan::{PairOperands, WeightView};

/// The step's inputs. Those of the chain follow.
mod port {
    pub(super) const QUERIES: usize = 0;
    pub(super) const KEYS: usize = 1;
    pub(super) const VALUES: usize = 2;
    /// It is added to the scores, and may be absent.
    pub(super) const RESIDUAL: usize = 3;
    pub(super) const COUNT: usize = 4;
}

const MIN_BLOCK_QUERIES: usize = 4 * TILE_ROWS;
const MAX_BLOCK_QUERIES: usize = 16 * TILE_ROWS;

/// One of the two GEMMs, whose weights are a head's keys or values.
struct HeadGemm {
    gemm: Gemm,
    convert: Arc<dyn ConvertKernel>,
    head_offsets: Vec<usize>,
    info: TensorInfo,
    packing: Packing,
    k_blocks: KBlocks,
    /// Where each row of a block is read and written.
    input_rows: OffsetTable,
    output_rows: OffsetTable,
}

impl HeadGemm {
    fn new(
        config: &Config,
        weights: Matrices,
        block_rows: usize,
        input_pitch: usize,
        output_pitch: usize,
    ) -> Self {
        let Matrices {
            head_offsets,
            rows: k,
            columns: n,
            row_stride,
            column_stride,
            ..
        } = weights;
        let gemm = config.kernels.gemm_f32.clone();
        let view = WeightView {
            filter_stride: column_stride,
            depth_stride: row_stride,
            ..WeightView::matrix(n, k)
        };
        let packing = Packing::new(gemm.layout(), view, 1, block_rows == 1);
        Self {
            convert: config.kernels.convert.clone(),
            head_offsets,
            info: TensorInfo::new(DataType::F32, [k, n]),
            k_blocks: KBlocks::new(config, &gemm, &packing, block_rows),
            input_rows: OffsetTable::new(input_pitch, 0..block_rows),
            output_rows: OffsetTable::new(output_pitch, 0..block_rows),
            gemm,
            packing,
        }
    }

    fn pack<'a>(&self, tensor: &[f32], head: usize, scratch: &mut Scratch<'a>) -> &'a [u8] {
        let packed = scratch.take(self.packing.bytes());
        self.packing.pack(
            &*self.convert,
            &self.info,
            cast_slice(&tensor[self.head_offsets[head]..]),
            packed,
        );
        packed
    }

    fn multiply(
        &self,
        input: &[f32],
        rows: usize,
        weights: &[u8],
        epilogue: Epilogue<'_>,
        output: &mut OutputTile<'_>,
    ) {
        let lhs = Lhs::dense(
            cast_slice(input),
            self.input_rows.slice(0..rows),
            self.packing.run_len,
        );
        let output_rows = self.output_rows.slice(0..rows);
        for k_block in 0..self.k_blocks.count() {
            for panel in &self.packing.panels {
                let mut whole = Operands {
                    lhs,
                    rhs: self.packing.rhs(weights, panel),
                    epilogue,
                    prefetch: Prefetch::NONE,
                };
                if let Residual::Tensor(residual) = &mut whole.epilogue.residual {
                    *residual = &residual[panel.filters.start..];
                }
                let mut output = output.columns(panel.filters.clone());
                let operands = self.k_blocks.operands(
                    k_block,
                    &self.packing,
                    panel,
                    whole,
                    &output,
                    output_rows,
                );
                self.gemm.multiply(operands, &mut output, output_rows);
            }
        }
    }
}

pub(super) struct Heads {
    queries: Matrices,
    keys: HeadGemm,
    values: HeadGemm,
    /// Of the scores, before the chain.
    clamp: [f32; 2],
    chain: ChainRunner,
    /// The most queries of a block.
    block_queries: usize,
    /// The result as a matrix, in which heads may lie both below and beside each other.
    grid: TaskGrid,
    /// The heads in the order of their results, and how many of those lie beside each other.
    heads_in_order: Vec<usize>,
    heads_per_row: usize,
    /// Into how many tasks each head's queries are cut.
    parts: usize,
    threads: usize,
}

impl Heads {
    /// The rows of the queries and of the result must be dense.
    pub(super) fn new(
        config: &Config,
        operands: PairOperands<Matrices>,
        clamp: [f32; 2],
        chain: ChainRunner,
    ) -> Self {
        let PairOperands {
            queries,
            keys,
            values,
            result,
        } = operands;
        let rows = queries.rows;
        let key_count = keys.columns;
        let heads = queries.head_offsets.len();
        let threads = config.threads();

        // The scores and the probabilities together take half of an L2 block.
        let rows_in_cache = config.l2_block_bytes() / 4 / (size_of::<f32>() * key_count);
        let block_queries = rows_in_cache
            .next_multiple_of(TILE_ROWS)
            .clamp(MIN_BLOCK_QUERIES, MAX_BLOCK_QUERIES)
            .min(rows);
        // Each part packs the keys and the values again, so heads are cut only if they cannot keep
        // the threads evenly busy.
        let cost = heads * rows * key_count * queries.columns / 4;
        let is_uneven = !heads.is_multiple_of(threads) && heads < task_count(threads, cost);
        let parts = if is_uneven {
            threads.min(rows.div_ceil(MIN_BLOCK_QUERIES))
        } else {
            1
        };

        let mut heads_in_order: Vec<_> = (0..heads).collect();
        heads_in_order.sort_unstable_by_key(|&head| result.head_offsets[head]);
        let heads_per_row = result.row_stride / result.columns;
        let row_cuts = (0..=heads / heads_per_row * parts)
            .map(|band| band / parts * rows + even_part(rows, parts, band % parts).start);
        let column_cuts = (0..=heads_per_row).map(|head| head * result.columns);
        Self {
            grid: TaskGrid::new(
                size_of::<f32>(),
                result.row_stride,
                row_cuts.collect(),
                column_cuts.collect(),
                1,
            ),
            keys: HeadGemm::new(config, keys, block_queries, queries.row_stride, key_count),
            values: HeadGemm::new(config, values, block_queries, key_count, result.row_stride),
            queries,
            clamp,
            chain,
            block_queries,
            heads_in_order,
            heads_per_row,
            parts,
            threads,
        }
    }

    fn key_count(&self) -> usize {
        self.keys.packing.view.filters
    }

    fn scratch_size(&self) -> ScratchSize {
        let scores = self.block_queries * self.key_count();
        ScratchSize::default()
            .with::<u8>(self.keys.packing.bytes())
            .with::<u8>(self.values.packing.bytes())
            .with::<f32>(scores)
            .with::<f32>(scores)
            .followed_by(self.chain.scratch_size())
    }

    fn run_task(&self, task: GridTask<'_>, inputs: Inputs<'_>) {
        let GridTask {
            band,
            block,
            mut output,
            mut scratch,
            ..
        } = task;
        let head = self.heads_in_order[band / self.parts * self.heads_per_row + block];
        let rows = even_part(self.queries.rows, self.parts, band % self.parts);
        let key_count = self.key_count();
        let keys = self.keys.pack(inputs.get(port::KEYS), head, &mut scratch);
        let values = self
            .values
            .pack(inputs.get(port::VALUES), head, &mut scratch);
        let scores = scratch.take::<f32>(self.block_queries * key_count);
        let probabilities = scratch.take::<f32>(self.block_queries * key_count);

        for row in rows.clone().step_by(self.block_queries) {
            let count = self.block_queries.min(rows.end - row);
            let scores = &mut scores[..count * key_count];
            let probabilities = &mut probabilities[..count * key_count];
            let first_score = (head * self.queries.rows + row) * key_count;
            let residual = match inputs.get::<f32>(port::RESIDUAL) {
                [] => Residual::None,
                all => Residual::Tensor(&all[first_score..]),
            };
            let queries = &inputs.get(port::QUERIES)
                [self.queries.head_offsets[head] + row * self.queries.row_stride..];
            let epilogue = Epilogue {
                residual,
                ..Epilogue::clamp(self.clamp)
            };
            self.keys.multiply(
                queries,
                count,
                keys,
                epilogue,
                &mut OutputTile::new(scores, key_count),
            );

            let first_byte = size_of::<f32>() * first_score;
            self.chain
                .run_piece(
                    inputs.skip(port::COUNT),
                    cast_slice(scores),
                    first_byte,
                    cast_slice_mut(probabilities),
                    scratch.reborrow(),
                )
                .expect("a pair's chain divides no integers");

            self.values.multiply(
                probabilities,
                count,
                values,
                Epilogue::NONE,
                &mut output.rows_from(row - rows.start),
            );
        }
    }
}

impl Workload for Heads {
    fn scratch_bytes(&self) -> usize {
        self.scratch_size().for_threads(self.threads)
    }

    fn run(&self, mut call: Call<'_>) -> Result<()> {
        let inputs = call.inputs;
        let scratch = self.scratch_size().of(call.scratch);
        self.grid
            .run(call.threads, call.outputs.bytes(0), scratch, |task| {
                self.run_task(task, inputs)
            });
        Ok(())
    }
}
