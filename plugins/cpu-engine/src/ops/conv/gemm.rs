//! A convolution as an implicit GEMM, whose rows are the windows of its output pixels.
//!
//! ```text
//! for each band of output rows        a task; its input is packed once, and stays in cache
//!   for each chunk of its pixels      the whole band, unless the microkernel packs its rows
//!     for each K-block                one, unless K is large and the type is f32
//!       for each panel of filters     one call of the microkernel
//!         for each tile of 6 pixels   in registers, through K and the epilogue
//!   apply the activation
//! ```

use std::ops::Range;

use armnn_plugin_api::sdk::{Call, Inputs, Result, Workload};

use super::filters::Filters;
use super::gemv::Gemv;
use super::k_blocks::KBlock;
use super::output_stage::OutputStage;
use super::tasks::{ConvTask, ConvTasks, Split, panel_columns};
use super::{KBlocks, PostOps, port};
use crate::config::Config;
use crate::microkernel::Sums;
use crate::microkernel::gemm::{Operands, Prefetch, TILE_ROWS};
use crate::ops::elementwise::InPlaceFn;
use crate::ops::{Context, Kernel};
use crate::parallel::{
    OffsetTable, Offsets, OutputTile, ScratchSize, even_part, for_each_piece, task_count,
};
use crate::plan::select::GemmKind;
use crate::plan::{BatchItem, ConvProblem, Subconv};

/// The most pixels whose sums wait in scratch for the output stage. So many stay in L1.
const BLOCK_PIXELS: usize = 16 * TILE_ROWS;
/// So many products of an int16 and a byte cannot overflow 32 bits.
const MAX_INT16_K: usize = 256;
/// Subconvolutions write alternate pixels. With fewer channels, calling the activation for each
/// would cost too much.
const MIN_CHANNELS_TO_ACTIVATE_BY_PIXEL: usize = 64;

pub(super) struct GemmConv {
    subconvs: Vec<SubconvGemm>,
    /// If it is applied to the whole output after the last subconvolution, rather than by each.
    final_activation: Option<InPlaceFn>,
    channels: usize,
    element_size: usize,
    threads: usize,
}

impl GemmConv {
    pub(super) fn new(
        context: &Context<'_>,
        problem: &ConvProblem<'_>,
        mut post_ops: PostOps,
    ) -> Result<Self> {
        let channels = problem.output_channels;
        let final_activation = post_ops.activation.take_if(|_| {
            problem.subconvs.len() > 1 && channels < MIN_CHANNELS_TO_ACTIVATE_BY_PIXEL
        });
        let subconvs = problem
            .subconvs
            .iter()
            .map(|subconv| SubconvGemm::new(context, problem, subconv, post_ops.clone()));
        Ok(Self {
            subconvs: subconvs.collect::<Result<_>>()?,
            final_activation,
            channels,
            element_size: problem.output_size(),
            threads: context.config.threads(),
        })
    }

    pub(super) fn first_filters(&self) -> &Filters {
        &self.subconvs[0].filters
    }

    /// Itself, or the [`Gemv`] that does the same with less overhead.
    pub(super) fn into_workload(mut self) -> Kernel {
        if !matches!(&self.subconvs[..], [only] if only.is_gemv()) {
            return Box::new(self);
        }
        let SubconvGemm {
            filters,
            output_stage,
            post_ops,
            ..
        } = self.subconvs.remove(0);
        Box::new(Gemv::new(
            filters,
            output_stage,
            post_ops.clamp,
            self.element_size,
        ))
    }
}

impl Workload for GemmConv {
    fn scratch_bytes(&self) -> usize {
        self.subconvs
            .iter()
            .map(|subconv| subconv.scratch.size().for_threads(self.threads))
            .max()
            .unwrap_or(0)
    }

    fn run(&self, mut call: Call<'_>) -> Result<()> {
        let inputs = call.inputs;
        let output = call.outputs.bytes(0);
        for subconv in &self.subconvs {
            let scratch = subconv.scratch.size().of(call.scratch);
            subconv.tasks.run(call.threads, output, scratch, |task| {
                subconv.run_task(task, inputs)
            });
        }
        if let Some(activation) = &self.final_activation {
            let pixel_bytes = self.channels * self.element_size;
            for_each_piece(call.threads, output, pixel_bytes, 1, &|_, piece| {
                activation(piece, 0..self.channels)
            });
        }
        Ok(())
    }
}

struct SubconvGemm {
    filters: Filters,
    /// For integers.
    output_stage: Option<OutputStage>,
    post_ops: PostOps,
    batch: Vec<BatchItem>,
    tasks: ConvTasks,
    /// For each pixel of the largest band, where its window is in the band, and where it is in the
    /// output.
    windows: OffsetTable,
    pixels: OffsetTable,
    /// The most pixels that every panel passes over in turn.
    chunk_pixels: usize,
    k_blocks: KBlocks,
    /// Where each pixel of a block has its sums in scratch.
    sum_rows: OffsetTable,
    scratch: ScratchLengths,
    prefetches_input: bool,
    prefetches_weights: bool,
}

struct ScratchLengths {
    band_bytes: usize,
    packed_lhs_bytes: usize,
    sums: usize,
    /// None unless a sum can leave 32 bits, and must not wrap.
    wide_sums: usize,
}

impl ScratchLengths {
    fn size(&self) -> ScratchSize {
        ScratchSize::default()
            .with::<u8>(self.band_bytes)
            .with::<u8>(self.packed_lhs_bytes)
            .with::<i32>(self.sums)
            .with::<i64>(self.wide_sums)
    }
}

/// Scratch for the sums of a block of pixels.
struct SumBuffers<'a> {
    narrow: &'a mut [i32],
    wide: &'a mut [i64],
}

impl SubconvGemm {
    fn new(
        context: &Context<'_>,
        problem: &ConvProblem<'_>,
        subconv: &Subconv,
        post_ops: PostOps,
    ) -> Result<Self> {
        let config = context.config;
        let geometry = subconv.geometry;
        let filters = Filters::new(
            context,
            problem,
            subconv,
            geometry.output_pixels(),
            post_ops.has_gate,
        )?;
        let panels = &filters.packing.panels;
        let output_stage = OutputStage::new(config, problem, panels, &filters.sums);

        let mut split = split(config, problem, &filters);
        let band_rows = geometry.y.output.div_ceil(split.bands);
        let band_pixels = band_rows * geometry.x.output;
        let chunk_pixels = chunk_pixels(config, &filters, output_stage.as_ref(), band_pixels);
        if chunk_pixels < band_pixels {
            // Only the last chunk stays packed, so tasks that shared a band would each pack it
            // again.
            split.wanted_tasks = 1;
        }

        let pixel = |index: usize| {
            index / geometry.x.output * subconv.output.row_step
                + index % geometry.x.output * subconv.output.column_step
        };
        let sum_pitch = panels[0].width.next_multiple_of(config.kernels.lanes);
        let sum_rows = if output_stage.is_some() {
            band_pixels.min(BLOCK_PIXELS)
        } else {
            0
        };
        let may_overflow = problem.has_wide_sums()
            && filters
                .sums
                .iter()
                .any(|sums| sums.magnitude << 15 > i32::MAX.into());
        Ok(Self {
            batch: problem.batch.clone(),
            tasks: ConvTasks::new(problem, subconv, panels, &post_ops, split),
            windows: filters.input.window_offsets(band_rows),
            pixels: OffsetTable::new(problem.output_channels, (0..band_pixels).map(pixel)),
            chunk_pixels,
            k_blocks: KBlocks::new(
                config,
                &filters.gemm,
                &filters.packing,
                geometry.output_pixels(),
            ),
            sum_rows: OffsetTable::new(sum_pitch, 0..sum_rows),
            scratch: ScratchLengths {
                band_bytes: filters.input.scratch_bytes(band_rows),
                packed_lhs_bytes: filters.gemm.packed_lhs_bytes(
                    chunk_pixels,
                    filters.packing.runs() * filters.packing.run_len,
                ),
                sums: sum_rows * sum_pitch,
                wide_sums: if may_overflow {
                    sum_rows * sum_pitch
                } else {
                    0
                },
            },
            prefetches_input: config.spills_l2(problem.node.input(0).byte_size()),
            prefetches_weights: filters.packing.bytes() > config.l2_block_bytes() / 2,
            filters,
            output_stage,
            post_ops,
        })
    }

    /// Whether it is one pixel in one task, which the microkernel finishes by itself.
    fn is_gemv(&self) -> bool {
        let Self {
            filters, post_ops, ..
        } = self;
        let is_one_call_per_panel = self.batch == [BatchItem::image(0)]
            && self.pixels.len() == 1
            && self.tasks.count() == 1
            && !self.k_blocks.is_cut();
        is_one_call_per_panel
            && filters.runs.len() == 1
            && filters.packing.view.groups == 1
            && filters.constant_weights().is_some()
            && !filters.gemm.packs_lhs()
            && self.pixels.all().pitch() == filters.packing.view.filters
            && !(post_ops.has_gate || post_ops.has_residual || post_ops.activation.is_some())
            && self
                .output_stage
                .as_ref()
                .is_none_or(|stage| stage.all_have_epilogues(1))
    }

    fn run_task(&self, task: ConvTask<'_>, inputs: Inputs<'_>) {
        let ConvTask {
            item,
            rows,
            panels,
            mut output,
            mut scratch,
            is_packed,
        } = task;
        let filters = &self.filters;
        let packing = &self.filters.packing;
        let BatchItem { image, weight_set } = self.batch[item];
        let pixel_count = rows.len() * filters.input.geometry.x.output;

        let band_scratch = scratch.take(self.scratch.band_bytes);
        let lhs_scratch = scratch.take(self.scratch.packed_lhs_bytes);
        let mut sums = SumBuffers {
            narrow: scratch.take(self.scratch.sums),
            wide: scratch.take(self.scratch.wide_sums),
        };

        let input = inputs.bytes(port::INPUT);
        let next_band = if self.prefetches_input {
            filters.input.next_band(input, image, &rows)
        } else {
            &[]
        };
        let band = match is_packed {
            true => filters.input.packed(input, image, rows, band_scratch),
            false => filters
                .input
                .pack(input, inputs.get(port::GATE), image, rows, band_scratch),
        };
        let weights = filters
            .constant_weights()
            .unwrap_or_else(|| &inputs.bytes(port::WEIGHTS)[weight_set * packing.bytes()..]);
        let upcoming = Upcoming {
            weights,
            next_band,
            panels: panels.clone(),
            band_pixels: pixel_count,
        };

        let mut first = 0;
        while first < pixel_count {
            let chunk = first..pixel_count.min(first + self.chunk_pixels);
            let lhs = filters.lhs(band, self.windows.slice(chunk.clone()));
            let pixels = self.pixels.slice(chunk.clone());
            let lhs = if is_packed {
                filters.gemm.packed_lhs(lhs, lhs_scratch)
            } else {
                filters.gemm.pack_lhs(lhs, lhs_scratch)
            };
            for k_block in 0..self.k_blocks.count() {
                for index in panels.clone() {
                    let panel = &packing.panels[index];
                    let mut output = output.columns(panel_columns(&packing.panels, &panels, index));
                    let mut operands = filters.operands(lhs, weights, panel);
                    operands.prefetch = self.prefetch(&upcoming, k_block, index);
                    match &self.output_stage {
                        None => {
                            operands.epilogue = self.post_ops.float_epilogue(inputs, &output);
                            let operands = self
                                .k_blocks
                                .operands(k_block, packing, panel, operands, &output, pixels);
                            filters.gemm.multiply(operands, &mut output, pixels);
                        }
                        Some(stage) => match stage.epilogue(index, TILE_ROWS) {
                            Some(epilogue) => filters.gemm.multiply(
                                Operands {
                                    epilogue,
                                    ..operands
                                },
                                &mut output,
                                pixels,
                            ),
                            None => {
                                let destination = Destination {
                                    stage,
                                    panel: index,
                                    output,
                                    pixels,
                                    row_scales: inputs.get(port::ROW_SCALES),
                                };
                                self.multiply_through_scratch(operands, &mut sums, destination);
                            }
                        },
                    }
                }
            }
            first = chunk.end;
        }
        self.post_ops.activate(
            &mut output,
            self.pixels.slice(0..pixel_count),
            packing.panels[panels.start].filters.start,
        );
    }

    /// For integer outputs that the microkernel's epilogue cannot make.
    #[inline(never)]
    fn multiply_through_scratch(
        &self,
        whole: Operands<'_>,
        sums: &mut SumBuffers<'_>,
        destination: Destination<'_>,
    ) {
        let Destination {
            stage,
            panel,
            mut output,
            pixels,
            row_scales,
        } = destination;
        let blocks = pixels.len().div_ceil(BLOCK_PIXELS);
        let pitch = self.sum_rows.all().pitch();
        for index in 0..blocks {
            let block = even_part(pixels.len(), blocks, index);
            let pixels = pixels.slice(block.clone());
            let sum_rows = self.sum_rows.slice(0..block.len());
            let mut operands = whole;
            operands.lhs.rows = whole.lhs.rows.slice(block);
            if index + 1 < blocks {
                operands.prefetch = Prefetch::NONE;
            }
            if sums.wide.is_empty() {
                self.filters.gemm.multiply(
                    operands,
                    &mut OutputTile::new(sums.narrow, pitch),
                    sum_rows,
                );
                stage.write(
                    panel,
                    Sums {
                        values: sums.narrow,
                        pitch,
                    },
                    row_scales,
                    &mut output,
                    pixels,
                );
            } else {
                self.sum_in_64_bits(operands, panel, sums, sum_rows);
                stage.write_by_scalar_rule(
                    panel,
                    Sums {
                        values: sums.wide,
                        pitch,
                    },
                    &mut output,
                    pixels,
                );
            }
        }
    }

    /// Adds up K-blocks that are too short to overflow 32 bits.
    fn sum_in_64_bits(
        &self,
        whole: Operands<'_>,
        panel: usize,
        sums: &mut SumBuffers<'_>,
        rows: Offsets<'_>,
    ) {
        let packing = &self.filters.packing;
        let totals = &mut sums.wide[..rows.len() * rows.pitch()];
        totals.fill(0);
        for run in 0..packing.runs() {
            for first in (0..packing.run_len).step_by(MAX_INT16_K) {
                let block = KBlock {
                    run,
                    inputs: first..packing.run_len.min(first + MAX_INT16_K),
                };
                let operands = block.of(packing, &packing.panels[panel], whole);
                self.filters.gemm.multiply(
                    operands,
                    &mut OutputTile::new(sums.narrow, rows.pitch()),
                    rows,
                );
                totals
                    .iter_mut()
                    .zip(&*sums.narrow)
                    .for_each(|(total, &sum)| *total += i64::from(sum));
            }
        }
    }

    /// What to prefetch during one K-block of one of a task's panels.
    #[inline]
    fn prefetch(&self, upcoming: &Upcoming<'_>, k_block: usize, panel: usize) -> Prefetch {
        let &Upcoming {
            weights,
            next_band,
            ref panels,
            band_pixels,
        } = upcoming;
        let packing = &self.filters.packing;
        let is_last_panel = panel + 1 == panels.end;
        if self.k_blocks.is_cut() {
            let (next_block, next_panel) =
                match (is_last_panel, k_block + 1 == self.k_blocks.count()) {
                    (false, _) => (k_block, panel + 1),
                    (true, false) => (k_block + 1, panels.start),
                    (true, true) if self.tasks.is_finely_cut => {
                        (0, panels.end % packing.panels.len())
                    }
                    (true, true) => (0, panels.start),
                };
            return self.k_blocks.prefetch(
                next_block,
                packing,
                &packing.panels[next_panel],
                weights,
            );
        }
        // The panels share the fetching of the next band, unless they have each other's weights to
        // fetch.
        Prefetch::input(
            match self.prefetches_weights && band_pixels > 2 * TILE_ROWS {
                true if is_last_panel && !next_band.is_empty() => next_band,
                true => packing.weights_after(weights, &packing.panels[panel]),
                false if next_band.is_empty() => &[],
                false => &next_band[even_part(next_band.len(), panels.len(), panel - panels.start)],
            },
        )
    }
}

/// What a task will read soon.
struct Upcoming<'a> {
    weights: &'a [u8],
    next_band: &'a [u8],
    panels: Range<usize>,
    band_pixels: usize,
}

/// Where one panel's integer sums go.
struct Destination<'a> {
    stage: &'a OutputStage,
    panel: usize,
    output: OutputTile<'a>,
    pixels: Offsets<'a>,
    row_scales: &'a [f32],
}

/// Sizes the bands for the cache, and then makes enough tasks for the threads.
fn split(config: &Config, problem: &ConvProblem<'_>, filters: &Filters) -> Split {
    let input = &filters.input;
    let packing = &filters.packing;
    let threads = config.threads();
    let y = input.geometry.y;
    let width = input.geometry.x.output;
    let pixels = input.geometry.output_pixels();
    let weight_bytes = packing.bytes();
    let weight_size = packing.layout.weight_size;

    // Weights that do not stay in cache are fetched once for each band, so the bands are then
    // large. Bands are also large for a matrix unit, which reads from L2 and is slow to start.
    let (band_bytes, min_pixels) =
        match weight_bytes > config.l2_block_bytes() / 2 || filters.kind == GemmKind::MatrixUnit {
            true => (config.l2_block_bytes(), 2 * BLOCK_PIXELS),
            false => (config.tuning.gemm.band_bytes, BLOCK_PIXELS / 2),
        };
    let shared_rows = y.span(1).saturating_sub(y.stride);
    let rows = (band_bytes / input.bytes_per_row())
        .max(min_pixels.div_ceil(width))
        .max(3 * shared_rows);
    let mut bands = y.output.div_ceil(rows);

    // Fetching weights from beyond L2 takes as long as multiplying a few pixels by them.
    let charged_pixels = if weight_bytes > config.l2_block_bytes() {
        pixels.max(weight_size)
    } else {
        pixels
    };
    let multiplies = problem.batch.len() * charged_pixels * (weight_bytes / weight_size);
    let tasks_per_image = task_count(threads, multiplies / 8).div_ceil(problem.batch.len());
    let mut panel_groups = 1;
    if tasks_per_image > bands && weight_bytes > input.band_bytes(y.output) {
        panel_groups = tasks_per_image
            .div_ceil(bands)
            .min(threads)
            .min(packing.panels.len());
    } else if tasks_per_image > 1 {
        let max_bands = (pixels / (4 * TILE_ROWS)).clamp(1, y.output).max(bands);
        bands = bands
            .max(tasks_per_image)
            .min(max_bands)
            .next_multiple_of(threads)
            .min(y.output);
    }
    Split {
        bands,
        panel_groups,
        wanted_tasks: tasks_per_image * problem.batch.len(),
        row_unit: 1,
    }
}

/// A microkernel that packs its rows takes as many at a time as stay in L2. Others take a whole
/// band.
fn chunk_pixels(
    config: &Config,
    filters: &Filters,
    output_stage: Option<&OutputStage>,
    band_pixels: usize,
) -> usize {
    if !filters.gemm.packs_lhs() {
        return band_pixels;
    }
    // Packed rows can only be multiplied all together, so sums that go through scratch must fit
    // there.
    let max_pixels = match output_stage.is_none_or(|stage| stage.all_have_epilogues(TILE_ROWS)) {
        true => (config.l2_block_bytes() / filters.packing.filter_bytes).max(3 * BLOCK_PIXELS),
        false => BLOCK_PIXELS,
    };
    band_pixels
        .div_ceil(band_pixels.div_ceil(max_pixels))
        .next_multiple_of(filters.gemm.tile_rows())
        .min(max_pixels)
}
