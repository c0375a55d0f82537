//! Operators that divide each row by a statistic of it.

use std::f32::consts::LOG2_E;
use std::sync::Arc;

use armnn_plugin_api::integer::{self, Softmax8, Softmax16};
use armnn_plugin_api::{DataType, Element, NodeRef};
use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::elementwise::{ChunkKernel, with_type};
use crate::microkernel::transpose::{Pitched, transpose};
use crate::simd::moments::{Mean, Standardization, inverse_rms, standardize_in_f64};
use crate::simd::scalar::clamp;
use crate::simd::{LookUp, Simd, exponential, math, row_sums, slices};

/// The most rows that [`float_blocks`] gives at once.
const BLOCK_ROWS: usize = 32;
/// Two of the widest vectors.
const MAX_SHORT_ROW: usize = 32;
/// A row of so many bytes repays a table of its results.
const MIN_TABLED_ROW: usize = 128;

/// A node's second and third parameters.
type Parameters<'a> = [&'a [u8]; 2];

/// Computes each row by itself, provided that `axis` is the last one with more than one cell.
fn by_row<S: Simd, T: Pod, U: Pod>(
    simd: S,
    node: NodeRef<'_>,
    axis: usize,
    compute: impl Fn(&[T], &mut [U], Parameters<'_>) + Send + Sync + 'static,
) -> Option<ChunkKernel> {
    let [_, size, 1] = node.input(0).shape.around(axis) else {
        return None;
    };
    ChunkKernel::with_parameters(
        4 * size_of::<U>(),
        move |[input, parameters @ ..], output| {
            simd.vectorize(
                #[inline(always)]
                || {
                    for (row, output) in cast_slice(input)
                        .chunks_exact(size)
                        .zip(cast_slice_mut(output).chunks_exact_mut(size))
                    {
                        compute(row, output, parameters);
                    }
                },
            );
        },
    )
}

/// As [`by_row`], for an expression that gives the centred results of a row of bytes of type `T`.
macro_rules! of_bytes {
    ($simd:ident, $node:ident, $axis:ident, |$row:ident| $results:expr) => {{
        let output = &$node.output(0).element;
        let zero = output.zero_point();
        (output.data_type == $node.input(0).data_type()).then_some(())?;
        with_type!(output.data_type, T in [i8, u8] => {
            let bounds = [i32::from(T::MIN) - zero, i32::from(T::MAX) - zero];
            by_row($simd, $node, $axis, #[inline(always)] move |$row: &[T], output: &mut [T], _| {
                let (bounds, zero) = (bounds, zero);
                for (to, centred) in output.iter_mut().zip($results) {
                    *to = (clamp(centred, bounds) + zero) as T;
                }
            })
        })
    }};
}

/// As [`by_row`], for floats.
fn floats<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    axis: usize,
    compute: impl Fn(&[f32], &mut [f32], Parameters<'_>) + Send + Sync + 'static,
) -> Option<ChunkKernel> {
    (node.input(0).data_type() == DataType::F32).then_some(())?;
    by_row(simd, node, axis, compute)
}

#[inline(always)]
fn map_into(row: &[f32], output: &mut [f32], function: impl Fn(f32) -> f32) {
    for (to, &x) in output.iter_mut().zip(row) {
        *to = function(x);
    }
}

pub(crate) fn softmax<S: Simd>(
    simd: S,
    tables: &Arc<dyn LookUp>,
    node: NodeRef<'_>,
    axis: usize,
    beta: f32,
) -> Option<ChunkKernel> {
    let input_type = node.input(0).data_type();
    let output_type = node.output(0).data_type();
    let Some((scale, _)) = node.input(0).element.per_tensor() else {
        return float_softmax(simd, node, axis, beta);
    };
    if input_type == DataType::I16 {
        let rule = Softmax16::new(scale, beta);
        return by_row(
            simd,
            node,
            axis,
            #[inline(always)]
            move |row: &[i16], output: &mut [i16], [exp, reciprocal]| {
                rule.row_into(row, cast_slice(exp), cast_slice(reciprocal), output);
            },
        );
    }
    let rule = Softmax8::new(scale, beta);
    if output_type.size() == 1 && node.input(0).shape[axis] >= MIN_TABLED_ROW {
        return through_tables(
            simd,
            tables,
            node,
            axis,
            rule,
            #[inline(always)]
            move |rule, sum| table_of(rule.probability(sum, output_type)),
        );
    }
    with_type!(input_type, T in [i8, u8] => with_type!(output_type, U in [i8, u8, i16] => {
        by_row(simd, node, axis, #[inline(always)] move |row: &[T], output: &mut [U], _| {
            let results = rule.row(row.iter().map(|&x| x.into()), output_type);
            for (to, value) in output.iter_mut().zip(results) {
                *to = value as U;
            }
        })
    }))
}

/// The softmax of bytes, or its logarithm. A row's results depend only on their distances below its
/// greatest value, so `table` computes each once, from the row's sum.
fn through_tables<S: Simd>(
    simd: S,
    tables: &Arc<dyn LookUp>,
    node: NodeRef<'_>,
    axis: usize,
    rule: Softmax8,
    table: impl Fn(&Softmax8, i64) -> [u8; 256] + Send + Sync + 'static,
) -> Option<ChunkKernel> {
    /// Out of line, so that it has no vector gathers, which are slower than single loads.
    #[inline(never)]
    fn sum(rule: &Softmax8, distances: &[u8]) -> i64 {
        rule.sum(distances.iter().copied())
    }
    let tables = tables.clone();
    // Flipping the top bit of an int8 adds 128, which changes no distance.
    let flip = if node.input(0).data_type() == DataType::I8 {
        0x80
    } else {
        0
    };
    by_row(
        simd,
        node,
        axis,
        #[inline(always)]
        move |row: &[u8], output: &mut [u8], _| {
            // A copy, which the compiler can keep in a register.
            let flip = flip;
            let greatest = row.iter().fold(0, |most, x| most.max(x ^ flip));
            for (distance, x) in output.iter_mut().zip(row) {
                *distance = greatest - (x ^ flip);
            }
            tables.look_up_all(&table(&rule, sum(&rule, output)), output);
        },
    )
}

/// The stored byte that `function` gives for each distance.
#[inline(always)]
fn table_of(function: impl Fn(u8) -> i32) -> [u8; 256] {
    let mut table = [0; 256];
    for (index, entry) in table.iter_mut().enumerate() {
        *entry = function(index as u8) as u8;
    }
    table
}

/// As [`floats`], for a function of some rows of so many values. One row's wait for a total can
/// then overlap the work on the next.
fn float_blocks<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    axis: usize,
    compute: impl Fn(usize, &[f32], &mut [f32], Parameters<'_>) + Send + Sync + 'static,
) -> Option<ChunkKernel> {
    let [_, size, 1] = node.input(0).shape.around(axis) else {
        return None;
    };
    (node.input(0).data_type() == DataType::F32).then_some(())?;
    ChunkKernel::with_parameters(16, move |[input, parameters @ ..], output| {
        simd.vectorize(
            #[inline(always)]
            || {
                let block = BLOCK_ROWS * size;
                for (rows, output) in cast_slice(input)
                    .chunks(block)
                    .zip(cast_slice_mut(output).chunks_mut(block))
                {
                    compute(size, rows, output, parameters);
                }
            },
        );
    })
}

/// Gives each row a lane, so that no total has to cross lanes.
fn short_softmax<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    axis: usize,
    beta: f32,
) -> Option<ChunkKernel> {
    float_blocks(
        simd,
        node,
        axis,
        #[inline(always)]
        move |size, input, output, _| {
            let columns = &mut [simd.splat(0); MAX_SHORT_ROW][..size];
            let rate = simd.splat_f32(beta * LOG2_E);
            for (input, output) in input
                .chunks(S::LANES * size)
                .zip(output.chunks_mut(S::LANES * size))
            {
                let rows = input.len() / size;
                let by_column = Pitched {
                    values: cast_slice_mut(columns),
                    pitch: S::LANES,
                };
                transpose(
                    simd,
                    Pitched {
                        values: cast_slice(input),
                        pitch: size,
                    },
                    by_column,
                    rows,
                    size,
                );
                let mut greatest = simd.splat_f32(f32::NEG_INFINITY);
                let mut total = simd.splat(0);
                for &column in &*columns {
                    greatest = simd.max_f32(greatest, column);
                }
                for column in &mut *columns {
                    *column = exponential::exp2(
                        simd,
                        simd.mul_f32(simd.sub_f32(*column, greatest), rate),
                    );
                    total = simd.add_f32(total, *column);
                }
                let factor = simd.div_f32(simd.splat_f32(1.0), total);
                for column in &mut *columns {
                    *column = simd.mul_f32(*column, factor);
                }
                let by_row = Pitched {
                    values: cast_slice_mut(output),
                    pitch: size,
                };
                transpose(
                    simd,
                    Pitched {
                        values: cast_slice(columns),
                        pitch: S::LANES,
                    },
                    by_row,
                    size,
                    rows,
                );
            }
        },
    )
}

fn float_softmax<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    axis: usize,
    beta: f32,
) -> Option<ChunkKernel> {
    if node.input(0).data_type() == DataType::F64 {
        return by_row(
            simd,
            node,
            axis,
            #[inline(always)]
            move |row, output, _| double_softmax(row, beta.into(), output),
        );
    }
    if node.input(0).shape[axis] <= 2 * S::LANES {
        return short_softmax(simd, node, axis, beta);
    }
    float_blocks(
        simd,
        node,
        axis,
        #[inline(always)]
        move |size, input, output, _| {
            let mut statistics = [0.0; BLOCK_ROWS];
            let rate = simd.splat_f32(beta * LOG2_E);
            for (greatest, row) in statistics.iter_mut().zip(input.chunks_exact(size)) {
                *greatest = row_sums::greatest(simd, row, 1.0, f32::NEG_INFINITY);
            }
            for ((&greatest, row), output) in statistics
                .iter()
                .zip(input.chunks_exact(size))
                .zip(output.chunks_exact_mut(size))
            {
                let greatest = simd.splat_f32(greatest);
                slices::zip(
                    simd,
                    [row],
                    output,
                    #[inline(always)]
                    |[x]| exponential::exp2(simd, simd.mul_f32(simd.sub_f32(x, greatest), rate)),
                );
            }
            for (factor, row) in statistics.iter_mut().zip(output.chunks_exact(size)) {
                *factor = 1.0 / row_sums::sum(simd, row);
            }
            for (&factor, row) in statistics.iter().zip(output.chunks_exact_mut(size)) {
                slices::map(
                    simd,
                    row,
                    #[inline(always)]
                    |x| simd.mul_f32(x, simd.splat_f32(factor)),
                );
            }
        },
    )
}

#[inline(always)]
fn double_softmax(row: &[f64], beta: f64, output: &mut [f64]) {
    /// In lanes, since the compiler may not reorder floats.
    #[inline(always)]
    fn fold(values: &[f64], start: f64, combine: impl Fn(f64, f64) -> f64) -> f64 {
        let (blocks, rest) = values.as_chunks::<8>();
        let mut totals = [start; 8];
        for block in blocks {
            (totals.iter_mut().zip(block)).for_each(|(total, &x)| *total = combine(*total, x));
        }
        totals.iter().chain(rest).fold(start, |a, &b| combine(a, b))
    }
    let greatest = fold(row, f64::NEG_INFINITY, |a, b| if b > a { b } else { a });
    for (to, x) in output.iter_mut().zip(row) {
        *to = math::double_exp_of_negative((x - greatest) * beta);
    }
    let factor = 1.0 / fold(output, 0.0, |a, b| a + b);
    output.iter_mut().for_each(|term| *term *= factor);
}

pub(crate) fn log_softmax<S: Simd>(
    simd: S,
    tables: &Arc<dyn LookUp>,
    node: NodeRef<'_>,
    axis: usize,
    beta: f32,
) -> Option<ChunkKernel> {
    if let Some((scale, _)) = node.input(0).element.per_tensor() {
        let rule = Softmax8::new(scale, beta);
        let output = &node.output(0).element;
        let types = [node.input(0).data_type(), output.data_type];
        if types.map(DataType::size) == [1, 1] && node.input(0).shape[axis] >= MIN_TABLED_ROW {
            let zero = output.zero_point();
            let least = output.data_type.integer_range()?.0 as i32;
            return through_tables(
                simd,
                tables,
                node,
                axis,
                rule,
                #[inline(always)]
                move |rule, sum| {
                    let logarithm = rule.log_probability(sum);
                    table_of(|distance| (logarithm(distance) + zero).max(least))
                },
            );
        }
        return of_bytes!(simd, node, axis, |row| rule
            .log_row(row.iter().map(|&x| x.into())));
    }
    floats(
        simd,
        node,
        axis,
        #[inline(always)]
        move |row, output, _| {
            let greatest = row_sums::greatest(simd, row, 1.0, f32::NEG_INFINITY);
            map_into(
                row,
                output,
                #[inline(always)]
                |x| math::exp_of_negative((x - greatest) * beta),
            );
            let sum = row_sums::sum(simd, output);
            // The greatest value's term is 1. Where the others are far smaller, a sum with it has
            // rounded them away.
            let logarithm = if sum < 1.01 {
                output
                    .iter_mut()
                    .for_each(|term| *term = if *term == 1.0 { 0.0 } else { *term });
                row_sums::sum(simd, output).ln_1p()
            } else {
                sum.ln()
            };
            map_into(row, output, |x| (x - greatest) * beta - logarithm);
        },
    )
}

pub(crate) fn layer_norm<S: Simd>(simd: S, node: NodeRef<'_>, epsilon: f32) -> Option<ChunkKernel> {
    float_blocks(
        simd,
        node,
        node.input(0).shape.rank() - 1,
        #[inline(always)]
        move |size, input, output, [scales, biases]| {
            let scales = cast_slice::<u8, f32>(scales);
            let biases = cast_slice::<u8, f32>(biases);
            let mut means = [Mean::default(); BLOCK_ROWS];
            for (mean, row) in means.iter_mut().zip(input.chunks_exact(size)) {
                *mean = Mean::of(simd, row);
            }
            let mut standardizations = [None; BLOCK_ROWS];
            for ((standardization, &mean), row) in standardizations
                .iter_mut()
                .zip(&means)
                .zip(input.chunks_exact(size))
            {
                *standardization = Standardization::new(simd, row, mean, epsilon);
            }
            for ((standardization, row), output) in standardizations
                .iter()
                .zip(input.chunks_exact(size))
                .zip(output.chunks_exact_mut(size))
            {
                match *standardization {
                    Some(standardization) if !scales.is_empty() && !biases.is_empty() => {
                        slices::zip(
                            simd,
                            [row, scales, biases],
                            output,
                            #[inline(always)]
                            |[x, scale, bias]| {
                                simd.mul_add_f32(standardization.apply(simd, x), scale, bias)
                            },
                        );
                        continue;
                    }
                    Some(standardization) => slices::zip(
                        simd,
                        [row],
                        output,
                        #[inline(always)]
                        |[x]| standardization.apply(simd, x),
                    ),
                    None => {
                        output.copy_from_slice(row);
                        standardize_in_f64(output, epsilon);
                    }
                }
                output
                    .iter_mut()
                    .zip(scales)
                    .for_each(|(value, scale)| *value *= scale);
                output
                    .iter_mut()
                    .zip(biases)
                    .for_each(|(value, bias)| *value += bias);
            }
        },
    )
}

pub(crate) fn rms_norm<S: Simd>(simd: S, node: NodeRef<'_>, epsilon: f32) -> Option<ChunkKernel> {
    floats(
        simd,
        node,
        node.input(0).shape.rank() - 1,
        #[inline(always)]
        move |row, output, [scales, _]| {
            let scales = cast_slice::<u8, f32>(scales);
            match inverse_rms(simd, row, epsilon) {
                Some(factor) if !scales.is_empty() => {
                    return slices::zip(
                        simd,
                        [row, scales],
                        output,
                        #[inline(always)]
                        |[x, scale]| simd.mul_f32(simd.mul_f32(x, simd.splat_f32(factor)), scale),
                    );
                }
                Some(factor) => map_into(row, output, |x| x * factor),
                None => {
                    let mean_square = row_sums::sum_in_f64(row, |x| x * x) / row.len() as f64;
                    let factor = 1.0 / (mean_square + f64::from(epsilon)).sqrt();
                    map_into(row, output, |x| (f64::from(x) * factor) as f32);
                }
            }
            (output.iter_mut().zip(scales)).for_each(|(value, scale)| *value *= scale);
        },
    )
}

pub(crate) fn l2_normalize<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    epsilon: f32,
) -> Option<ChunkKernel> {
    let axis = node.input(0).shape.rank() - 1;
    if let Some((_, zero)) = node.input(0).element.per_tensor() {
        let zero = zero as i16;
        return of_bytes!(simd, node, axis, |row| {
            integer::l2_normalize(
                T::DATA_TYPE,
                row.iter().map(move |&x| (i16::from(x) - zero).into()),
            )
        });
    }
    floats(
        simd,
        node,
        axis,
        #[inline(always)]
        move |row, output, _| {
            // In f32, the norm or its inverse could overflow.
            let norm = row_sums::sum_in_f64(row, |x| x * x).sqrt();
            let factor = 1.0
                / if norm < epsilon.into() {
                    epsilon.into()
                } else {
                    norm
                };
            map_into(row, output, |x| (f64::from(x) * factor) as f32);
        },
    )
}
