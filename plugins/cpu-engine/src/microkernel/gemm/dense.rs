//! The usual GEMM microkernel. A tile of six rows by one panel stays in registers for the whole of
//! K.

use std::any::TypeId;
use std::array;
use std::ops::Range;

use super::store::Accumulators;
use super::{
    EpilogueArgs, GEMV_PANEL_VECTORS, GemmArgs, GemmKernel, GemmLayout, Prefetch, TILE_ROWS,
};
use crate::microkernel::CACHE_LINE;
use crate::simd::{Dot, Simd, Vector};

/// Rows that do not fill whole tiles go in a few tiles of this height, which wastes less than one
/// very short tile would.
pub(super) const SHORT_ROWS: usize = TILE_ROWS - 1;
/// Fewer rows go one at a time.
pub(super) const MIN_TILED_ROWS: usize = 3;

/// The side of the window with which most networks begin, and the colours of their images.
const FIRST_WINDOW: usize = 3;
const COLOURS: usize = 3;

/// The most cache lines that are prefetched in one burst.
const MAX_PREFETCHES: usize = 8;

// SAFETY: the layout is made of the same constants as the loops.
unsafe impl<D: Dot> GemmKernel for D {
    fn layout(&self) -> GemmLayout {
        GemmLayout {
            lanes: D::Simd::LANES,
            panel_vectors: D::Simd::PANEL,
            input_size: size_of::<D::Input>(),
            unsigned_input: TypeId::of::<D::Input>() == TypeId::of::<u8>(),
            weight_size: size_of::<D::Weight>(),
            group: D::GROUP,
            step: D::STEP,
            takes_minus_128: D::TAKES_MINUS_128,
            weight_offset: D::WEIGHT_OFFSET,
            widened_from: None,
            is_multi_stream: false,
            vector_lanes: D::Simd::LANES,
            scaler_size: size_of::<<D::Simd as Simd>::Scaler>(),
        }
    }

    unsafe fn multiply(&self, args: &GemmArgs<'_>) {
        // SAFETY: `args` is valid, and each arm has as many vectors as the columns fill.
        unsafe {
            match args.columns.div_ceil(D::Simd::LANES) {
                1 => panel::<D, 1>(*self, args),
                2 => panel::<D, 2>(*self, args),
                3 if const { D::Simd::PANEL == 4 } => panel::<D, 3>(*self, args),
                4 if const { D::Simd::PANEL == 4 } => panel::<D, 4>(*self, args),
                GEMV_PANEL_VECTORS => {
                    rows::<D, 1, GEMV_PANEL_VECTORS>(*self, args, 0..args.input_offsets.len())
                }
                vectors => unreachable!("no panel has {vectors} vectors"),
            }
        }
    }
}

/// How many of `count` rows go in full tiles, so that short tiles can take the rest.
pub(super) fn long_rows(count: usize) -> usize {
    count.saturating_sub((count.next_multiple_of(TILE_ROWS) - count) * SHORT_ROWS)
}

/// # Safety
/// `args` must be valid, for a panel of `VECTORS` vectors.
unsafe fn panel<D: Dot, const VECTORS: usize>(dot: D, args: &GemmArgs<'_>) {
    // SAFETY: `args` is passed on as it is.
    unsafe {
        match args.input_offsets.len() {
            count @ ..MIN_TILED_ROWS => rows::<D, 1, VECTORS>(dot, args, 0..count),
            _ => tiled_panel::<D, VECTORS>(dot, args),
        }
    }
}

/// Covers the rows with tiles of six and of five. Where that cannot be exact, the last tile repeats
/// its last row.
///
/// # Safety
/// As for [`panel`].
#[inline(always)]
pub(super) unsafe fn tiled_panel<D: Dot, const VECTORS: usize>(dot: D, args: &GemmArgs<'_>) {
    let count = args.input_offsets.len();
    let in_long_tiles = long_rows(count);
    let in_whole_tiles = count - (count - in_long_tiles) % SHORT_ROWS;
    // SAFETY: every tile takes its offsets from `args`, which is valid. A repeated row is stored
    // with the same values again.
    unsafe {
        rows::<D, TILE_ROWS, VECTORS>(dot, args, 0..in_long_tiles);
        rows::<D, SHORT_ROWS, VECTORS>(dot, args, in_long_tiles..in_whole_tiles);
        if in_whole_tiles < count {
            let [input_offsets, output_offsets] =
                [args.input_offsets, args.output_offsets].map(|offsets| {
                    array::from_fn::<_, SHORT_ROWS, _>(|row| {
                        offsets[(in_whole_tiles + row).min(count - 1)]
                    })
                });
            rows::<D, SHORT_ROWS, VECTORS>(
                dot,
                &GemmArgs {
                    input_offsets: &input_offsets,
                    output_offsets: &output_offsets,
                    prefetch: Prefetch::NONE,
                    ..*args
                },
                0..SHORT_ROWS,
            );
        }
    }
}

/// Picks the loop for some whole tiles.
///
/// # Safety
/// As for [`panel`].
#[inline(always)]
unsafe fn rows<D: Dot, const ROWS: usize, const VECTORS: usize>(
    dot: D,
    args: &GemmArgs<'_>,
    range: Range<usize>,
) {
    let is_whole = size_of::<D::Input>() < 4 || args.columns == VECTORS * D::Simd::LANES;
    let is_3x3_rgb = (args.runs.len(), args.run_len) == (FIRST_WINDOW, rgb_run_len::<D>());
    // SAFETY: `args` is valid, and the guards give `small_k_tiles` only what it takes.
    unsafe {
        match args {
            _ if range.is_empty() => {}
            _ if !args.epilogue.residual.is_null() || args.bias.is_null() => {
                general_tiles::<D, ROWS, VECTORS>(dot, args, range)
            }
            GemmArgs {
                runs: [_],
                run_len: 1..,
                prefetch: Prefetch { input_bytes: 0, .. },
                ..
            } if is_whole => {
                small_k_tiles::<D, ROWS, VECTORS, 1>(dot, args, range);
            }
            // An image of so few channels needs no prefetching.
            _ if const { ROWS == TILE_ROWS && (VECTORS <= 2 || VECTORS * D::Simd::LANES == 16) }
                && is_3x3_rgb =>
            {
                small_k_tiles::<D, ROWS, VECTORS, FIRST_WINDOW>(dot, args, range);
            }
            _ => general_tiles::<D, ROWS, VECTORS>(dot, args, range),
        }
    }
}

/// The length of a run in the usual first layer.
pub(super) const fn rgb_run_len<D: Dot>() -> usize {
    (FIRST_WINDOW * COLOURS).next_multiple_of(D::STEP)
}

/// For a small K, where the work of [`general_tiles`] between tiles would cost as much as the
/// tiles. There is one run and whole vectors of floats, or else the three runs of the usual first
/// layer, which are unrolled.
///
/// # Safety
/// As for [`panel`], with a bias, no residual and `RUNS` runs that are not empty. Three runs must
/// have [`rgb_run_len`].
#[inline(never)]
unsafe fn small_k_tiles<D: Dot, const ROWS: usize, const VECTORS: usize, const RUNS: usize>(
    dot: D,
    args: &GemmArgs<'_>,
    range: Range<usize>,
) {
    let GemmArgs {
        run_len,
        weights,
        columns,
        bias,
        output,
        epilogue,
        ..
    } = *args;
    let inputs: [_; RUNS] =
        array::from_fn(|run| args.input.cast::<D::Input>().wrapping_add(args.runs[run]));
    let mut prefetch = args.prefetch.after_tiles(range.start / TILE_ROWS);
    let [input_offsets, output_offsets] = [args.input_offsets, args.output_offsets]
        .map(|offsets| offsets[range.clone()].as_chunks::<ROWS>().0);
    dot.enter(
        #[inline(always)]
        move || {
            // Unrolled, a tile that takes nearly all the registers would have a sum kept in memory.
            let is_tight = size_of::<D::Input>() == 4 && VECTORS == 2 && D::Simd::REGISTERS == 16;
            let run_len = if RUNS == 1 || is_tight {
                run_len
            } else {
                rgb_run_len::<D>()
            };
            // SAFETY: the bias and the scalers cover the panel's `VECTORS` vectors.
            let bias = unsafe {
                epilogue.begin_scale(
                    dot.simd(),
                    bias.cast::<[Vector<D>; VECTORS]>().read_unaligned(),
                )
            };
            let columns = if RUNS == 1 && size_of::<D::Input>() == 4 {
                VECTORS * D::Simd::LANES
            } else {
                columns
            };
            for (input_offsets, output_offsets) in input_offsets.iter().zip(output_offsets) {
                if size_of::<D::Input>() == 4 {
                    prefetch.fetch_output::<_, VECTORS>(dot.simd());
                }
                // SAFETY: the runs of these rows, the panel and the outputs at these offsets are
                // valid. `rows` saw that the runs have this length, which is one or more whole
                // steps.
                unsafe {
                    std::hint::assert_unchecked(run_len >= D::STEP);
                    let mut sums = [bias; ROWS];
                    dot.rearrange(&mut sums);
                    for (run, input) in inputs.into_iter().enumerate() {
                        let weights = weights
                            .cast::<D::Weight>()
                            .add(run * run_len * VECTORS * D::Simd::LANES);
                        let rows = array::from_fn(|row| input.add(input_offsets[row]));
                        dot.accumulate(&mut sums, rows, weights, run_len);
                    }
                    dot.rearrange(&mut sums);
                    let tile = Accumulators {
                        simd: dot.simd(),
                        sums,
                        output,
                        output_offsets,
                        columns,
                    };
                    match size_of::<D::Input>() {
                        4 => tile.store_floats(EpilogueArgs {
                            residual: std::ptr::null(),
                            ..epilogue
                        }),
                        _ => tile.store_integers::<true>(epilogue.requantization),
                    }
                }
            }
        },
    );
}

/// # Safety
/// As for [`panel`].
#[inline(never)]
unsafe fn general_tiles<D: Dot, const ROWS: usize, const VECTORS: usize>(
    dot: D,
    args: &GemmArgs<'_>,
    range: Range<usize>,
) {
    let GemmArgs {
        input,
        runs,
        run_len,
        weights,
        columns,
        bias,
        output,
        epilogue,
        ..
    } = *args;
    let mut upcoming = weights;
    let mut piece_len = run_len;
    let mut lines_per_piece = 0;
    let mut prefetch = args.prefetch.after_tiles(range.start / TILE_ROWS);
    if prefetch.input_bytes > 0 && !runs.is_empty() && run_len > 0 {
        // A core stalls if it has many misses at once. So a run is cut into pieces, with a few
        // prefetches before each.
        let lines_per_run = prefetch
            .input_bytes
            .div_ceil(CACHE_LINE)
            .div_ceil(args.input_offsets.len().div_ceil(TILE_ROWS) * runs.len());
        piece_len = run_len
            .div_ceil(lines_per_run.div_ceil(MAX_PREFETCHES).max(1))
            .next_multiple_of(16);
        lines_per_piece = lines_per_run.div_ceil(run_len.div_ceil(piece_len));
        let earlier_lines = range.start / TILE_ROWS * runs.len() * lines_per_run;
        upcoming = prefetch.input.wrapping_add(CACHE_LINE * earlier_lines);
    }
    let [input_offsets, output_offsets] = [args.input_offsets, args.output_offsets]
        .map(|offsets| offsets[range.clone()].as_chunks::<ROWS>().0);
    dot.enter(
        #[inline(always)]
        move || {
            let simd = dot.simd();
            let width = VECTORS * D::Simd::LANES;
            for (input_offsets, output_offsets) in input_offsets.iter().zip(output_offsets) {
                if size_of::<D::Input>() == 4 {
                    prefetch.fetch_output::<_, VECTORS>(simd);
                }
                // SAFETY: the pieces add up to each run, and the weights advance with them. The
                // bias, and the outputs at these offsets, are valid.
                unsafe {
                    let mut sums = if size_of::<D::Input>() == 4 && bias.is_null() {
                        Accumulators::load_floats(simd, output, output_offsets, columns)
                    } else {
                        [bias.cast::<[Vector<D>; VECTORS]>().read_unaligned(); ROWS]
                    };
                    dot.rearrange(&mut sums);
                    // The residual is read all at once, after the last product.
                    if size_of::<D::Input>() == 4 && !epilogue.residual.is_null() {
                        for target in output_offsets {
                            for line in 0..width.div_ceil(16) {
                                simd.prefetch(
                                    epilogue.residual.wrapping_add(target + 16 * line).cast(),
                                );
                            }
                        }
                    }
                    let mut weights = weights.cast::<D::Weight>();
                    for &run in runs {
                        let mut from = input.cast::<D::Input>().add(run);
                        let mut left = run_len;
                        while left > 0 {
                            let len = piece_len.min(left);
                            let end = upcoming.wrapping_add(CACHE_LINE * lines_per_piece);
                            while upcoming < end {
                                simd.prefetch(upcoming);
                                upcoming = upcoming.wrapping_add(CACHE_LINE);
                            }
                            dot.accumulate(
                                &mut sums,
                                array::from_fn(|row| from.add(input_offsets[row])),
                                weights,
                                len,
                            );
                            (weights, from, left) =
                                (weights.add(len * width), from.add(len), left - len);
                        }
                    }
                    dot.rearrange(&mut sums);
                    store::<D, ROWS, VECTORS>(
                        Accumulators {
                            simd,
                            sums,
                            output,
                            output_offsets,
                            columns,
                        },
                        epilogue,
                    );
                }
            }
        },
    );
}

/// Applies the epilogue of `D`'s type, and stores the tile.
///
/// # Safety
/// The tile and the epilogue must come from valid [`GemmArgs`].
#[inline(always)]
pub(super) unsafe fn store<D: Dot, const ROWS: usize, const VECTORS: usize>(
    tile: Accumulators<'_, D::Simd, ROWS, VECTORS>,
    epilogue: EpilogueArgs,
) {
    // SAFETY: valid arguments have outputs, a residual and scalers for the tile's columns at each
    // offset.
    unsafe {
        if size_of::<D::Input>() == 4 {
            tile.store_floats(epilogue)
        } else {
            tile.store_integers::<false>(epilogue.requantization)
        }
    }
}
