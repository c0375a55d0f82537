//! Pools over two spatial axes.

mod byte_means;

use std::collections::BTreeSet;
use std::ops::{Add, Range};

use armnn_plugin_api::ops::{Bounds, PoolFunction, Window};
use armnn_plugin_api::sdk::{Call, Threads};
use armnn_plugin_api::{DataType, ElementType, NodeRef, Shape};
use byte_means::ByteMeans;
use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::Kernel;
use super::channel_fold::{Fold, Grid, fold_channels, folder};
use super::elementwise::with_type;
use super::workload::with_scratch;
use crate::parallel::for_each_piece;
use crate::simd::Simd;
use crate::simd::rescale::ByteOutput;
use crate::simd::scalar::{clamp, greater, round_away, to_integer};

/// An average of more floats is summed in f64, where it does not drift.
const MAX_F32_TAPS: usize = 64;
/// Where a stride spans at most so many elements, it is quicker to pool every position in vectors
/// and to drop those between.
const MAX_DENSE_STEP: usize = 12;
/// The elements that are pooled at once in that way.
const DENSE_LEN: usize = 256;

/// Pools the bytes of an input into those of an output.
type Pass = Box<dyn Fn(Threads<'_>, &[u8], &mut [u8]) + Send + Sync>;

/// What one position of a window covers along its axis.
#[derive(Clone, Copy)]
struct Coverage {
    first: usize,
    /// The cells of the input.
    real: usize,
    /// The cells that a mean divides by.
    counted: usize,
}

pub(crate) fn pool<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    function: PoolFunction,
    window: &[Window],
    count_padding: bool,
    bounds: Bounds,
) -> Option<Kernel> {
    let element = &node.input(0).element;
    let window @ [down, across] = <[Window; 2]>::try_from(window).ok()?;
    let (input, output) = (node.input(0).shape, node.output(0).shape);
    let pass = |window, input, output| {
        let pool = Pool {
            simd,
            input,
            output,
            window,
            count_padding,
        };
        pass(&pool, element, function, bounds)
    };
    // The comparisons for one row, with two for storing and loading each result in between.
    let [height, width, inputs, outputs] =
        [down.size, across.size, input[2], output[2]].map(|n| n as f64);
    let in_two_passes = (height + 2.0) * inputs + width * outputs;
    // With absurd padding, what lies between the passes could dwarf the input and the output.
    let middle_is_small = output[1] <= 2 * input[1] || input[2] <= 2 * output[2];
    let pays = middle_is_small && height * width * outputs >= 1.5 * in_two_passes;
    if function != PoolFunction::Max || !pays {
        let whole = pass(window, input, output)?;
        return Some(Box::new(move |mut call: Call<'_>| {
            whole(call.threads, call.inputs.bytes(0), call.outputs.bytes(0));
            Ok(())
        }));
    }
    let middle = Shape::from([input[0], output[1], input[2], input[3]]);
    let bytes = middle
        .iter()
        .fold(element.data_type.size(), |bytes, &size| {
            bytes.saturating_mul(size)
        });
    let first = pass([down, Window::new(1)], input, middle)?;
    let second = pass([Window::new(1), across], middle, output)?;
    Some(with_scratch(bytes, move |mut call: Call<'_>| {
        let middle = &mut call.scratch[..bytes];
        first(call.threads, call.inputs.bytes(0), middle);
        second(call.threads, middle, call.outputs.bytes(0));
        Ok(())
    }))
}

fn pass<S: Simd>(
    pool: &Pool<S>,
    element: &ElementType,
    function: PoolFunction,
    bounds: Bounds,
) -> Option<Pass> {
    let Pool { simd, window, .. } = *pool;
    let limits = [bounds.min as f32, bounds.max as f32];
    let (min, max) = bounds.integers(element.data_type);
    match (function, element.data_type) {
        (PoolFunction::Max, DataType::F32) => pool.kernel(
            folder(f32::NEG_INFINITY, |x| x, greater),
            move |total, _| clamp(total, limits),
        ),
        (PoolFunction::Average, DataType::F32)
            if window[0].size * window[1].size > MAX_F32_TAPS =>
        {
            pool.kernel(
                folder(0.0, |x: f32| x.into(), f64::add),
                move |total, Cells { counted: count, .. }| {
                    clamp((total * (1.0 / f64::from(count))) as f32, limits)
                },
            )
        }
        (PoolFunction::Average, DataType::F32) => pool.kernel(
            folder(0.0, |x| x, f32::add),
            move |total, Cells { counted: count, .. }| clamp(total * (1.0 / count as f32), limits),
        ),
        // In f64, no square overflows.
        (PoolFunction::L2, DataType::F32) => pool.kernel(
            folder(0.0, |x: f32| f64::from(x) * f64::from(x), f64::add),
            move |total, Cells { counted: count, .. }| {
                clamp((total * (1.0 / f64::from(count))).sqrt() as f32, limits)
            },
        ),
        (PoolFunction::Max, data_type) => with_type!(data_type, T in [i8, u8, i16] => {
            pool.kernel(folder(T::MIN, |x| x, T::max), move |total, _| clamp(total, [min as T, max as T]))
        }),
        // While sums stay below 2^23, a quotient in f32 is only a tie where the true one is.
        (PoolFunction::Average, data_type)
            if window[0].size * window[1].size <= 1 << 23 >> (8 * data_type.size().min(3)) =>
        {
            let zero = element.zero_point();
            let limits = [min as f32, max as f32];
            if let Some(output) =
                ByteOutput::new(element, bounds).filter(|_| pool.input[3] >= S::LANES)
            {
                return match data_type {
                    DataType::I8 => {
                        pool.of_pixels(ByteMeans::<S, true>::new(simd, zero, output, pool.counts()))
                    }
                    _ => pool.of_pixels(ByteMeans::<S, false>::new(
                        simd,
                        zero,
                        output,
                        pool.counts(),
                    )),
                };
            }
            with_type!(data_type, T in [i8, u8, i16] => pool.kernel(folder(0, |x: T| x.into(), i32::add), move |total, Cells { real, counted: count }| {
                to_integer(round_away((total + (count - real) * zero) as f32 / count as f32), limits) as T
            }))
        }
        _ => None,
    }
}

/// The size of a window.
#[derive(Clone, Copy)]
struct Cells {
    /// Those of the input.
    real: i32,
    /// Those that a mean divides by.
    counted: i32,
}

/// How a window's cells become a pixel.
trait PixelPool: Send + Sync + 'static {
    type Element: Pod + Send + Sync;
    type Prepared;

    fn prepare(&self, cells: Cells) -> Self::Prepared;

    fn pool(
        &self,
        prepared: &Self::Prepared,
        input: &[Self::Element],
        grid: Grid,
        pixel: &mut [Self::Element],
    );
}

/// A fold, and what finishes its totals.
struct Folding<F, Finish>(F, Finish);

impl<F: Fold, Finish: Fn(F::Total, Cells) -> F::Input + Copy + Send + Sync + 'static> PixelPool
    for Folding<F, Finish>
{
    type Element = F::Input;
    type Prepared = (F, Finish, Cells);

    #[inline(always)]
    fn prepare(&self, cells: Cells) -> Self::Prepared {
        (self.0, self.1, cells)
    }

    #[inline(always)]
    fn pool(
        &self,
        &(fold, finish, cells): &Self::Prepared,
        input: &[F::Input],
        grid: Grid,
        pixel: &mut [F::Input],
    ) {
        fold_channels(
            fold,
            input,
            grid,
            pixel,
            #[inline(always)]
            move |total| finish(total, cells),
        );
    }
}

struct Pool<S> {
    simd: S,
    input: Shape,
    output: Shape,
    window: [Window; 2],
    count_padding: bool,
}

impl<S: Simd> Pool<S> {
    fn coverages(&self, axis: usize) -> Vec<Coverage> {
        let window = self.window[axis];
        let size = self.input[axis + 1];
        let Window {
            stride,
            dilation,
            pad_before,
            pad_after,
            ..
        } = window;
        let coverage = |position: usize| {
            let taps = |cells: Range<usize>| {
                [cells.start, cells.end].map(|cell| {
                    cell.saturating_sub(position * stride)
                        .div_ceil(dilation)
                        .min(window.size)
                })
            };
            let [start, end] = taps(pad_before..pad_before + size);
            let [_, padded] = taps(0..pad_before + size + pad_after);
            let first = (position * stride + start * dilation).saturating_sub(pad_before);
            Coverage {
                first,
                real: end - start,
                counted: if self.count_padding {
                    padded
                } else {
                    end - start
                },
            }
        };
        (0..self.output[axis + 1]).map(coverage).collect()
    }

    /// The numbers of cells that its means divide by.
    fn counts(&self) -> impl Iterator<Item = i32> {
        let [rows, columns] = [0, 1].map(|axis| {
            self.coverages(axis)
                .iter()
                .map(|own| own.counted)
                .collect::<BTreeSet<_>>()
        });
        let products = rows.iter().flat_map(|row| {
            columns
                .iter()
                .map(move |column| (row * column).max(1) as i32)
        });
        products.collect::<BTreeSet<_>>().into_iter()
    }

    /// `finish` makes an output of a total and of the size of its window.
    fn kernel<F: Fold>(
        &self,
        fold: F,
        finish: impl Fn(F::Total, Cells) -> F::Input + Copy + Send + Sync + 'static,
    ) -> Option<Pass> {
        self.of_pixels(Folding(fold, finish))
    }

    fn of_pixels<P: PixelPool>(&self, pixels: P) -> Option<Pass> {
        let simd = self.simd;
        let rows = self.coverages(0);
        let columns = self.coverages(1);
        let strides = self.input.strides();
        let [down, across] = [0, 1].map(|axis| self.window[axis].dilation * strides[axis + 1]);
        let channels = strides[2];
        let taps = self.window[0].size * self.window[1].size;
        // Neighbours that cover alike are taken together, since working out a window costs as much
        // as folding it.
        let stride = self.window[1].stride;
        let follows = |a: &Coverage, b: &Coverage| {
            (a.first + stride, a.real, a.counted) == (b.first, b.real, b.counted)
        };
        let runs: Vec<_> = columns
            .chunk_by(follows)
            .map(|run| (run[0], run.len()))
            .collect();
        let row_len = columns.len() * channels;
        let step = stride.min(self.input[2]) * channels;
        // The pixels that one call pools. Without a stride, the elements of neighbours are like more
        // channels.
        let is_dense = step > channels && step <= MAX_DENSE_STEP && channels < S::LANES.min(8);
        let most = match step {
            _ if step == channels => usize::MAX,
            _ if is_dense => DENSE_LEN / step,
            _ => 1,
        };
        let kernel = move |threads: Threads<'_>, input: &[u8], output: &mut [u8]| {
            let input = cast_slice(input);
            let output = cast_slice_mut(output);
            let rows = &rows[..];
            let runs = &runs[..];
            let pixels = &pixels;
            for_each_piece(
                threads,
                output,
                row_len,
                taps.div_ceil(4),
                &|start, piece: &mut [P::Element]| {
                    simd.vectorize(
                        #[inline(always)]
                        move || {
                            let mut dense = [P::Element::zeroed(); DENSE_LEN];
                            for (index, output) in
                                (start / row_len..).zip(piece.chunks_exact_mut(row_len))
                            {
                                let image = index / rows.len() * strides[0];
                                let row = rows[index % rows.len()];
                                let mut rest = output;
                                for &(column, mut count) in runs {
                                    let mut first =
                                        image + row.first * strides[1] + column.first * channels;

                                    let cells = Cells {
                                        real: (row.real * column.real) as i32,
                                        counted: (row.counted * column.counted).max(1) as i32,
                                    };
                                    let prepared = pixels.prepare(cells);
                                    while count > 0 {
                                        let taken = count.min(most);
                                        let own;
                                        (own, rest) = rest.split_at_mut(taken * channels);
                                        let grid = Grid {
                                            first,
                                            rows: row.real,
                                            row_step: down,
                                            columns: column.real,
                                            column_step: across,
                                        };
                                        let results = match is_dense {
                                            true => &mut dense[..(taken - 1) * step + channels],
                                            false => &mut *own,
                                        };
                                        pixels.pool(&prepared, input, grid, results);
                                        if is_dense {
                                            subsample(&dense, step, channels, own);
                                        }
                                        first += taken * step;
                                        count -= taken;
                                    }
                                }
                            }
                        },
                    );
                },
            );
        };
        (taps < 1 << 31).then(|| Box::new(kernel) as Pass)
    }
}

/// Takes the pixels that start `step` elements apart.
fn subsample<T: Copy>(dense: &[T], step: usize, channels: usize, output: &mut [T]) {
    for channel in 0..channels {
        let pixels = output
            .chunks_exact_mut(channels)
            .zip(dense.chunks_exact(step));
        pixels.for_each(|(to, from)| to[channel] = from[channel]);
    }
}
