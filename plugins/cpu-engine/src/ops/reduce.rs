//! Reductions along axes.

use std::ops::{Add, Mul};

use armnn_plugin_api::integer::{Rescale, mean_multiplier};
use armnn_plugin_api::ops::{Bounds, ReduceFunction, Rounding};
use armnn_plugin_api::sdk::Call;
use armnn_plugin_api::{DataType, NodeRef};
use bytemuck::{cast_slice, cast_slice_mut};

use super::Kernel;
use super::channel_fold::{Fold, Grid, fold_channels, fold_in_one_pass, folder};
use super::elementwise::with_type;
use super::target::{Baseline, Target};
use crate::config::Config;
use crate::parallel::for_each_piece;
use crate::simd::scalar::{greater, lesser};
use crate::simd::{Simd, row_sums};

/// An input seen as `[outer, size, inner]`, of which the middle axis is reduced.
#[derive(Clone, Copy)]
struct Axes {
    size: usize,
    inner: usize,
    /// An image of more bytes does not stay in L2 while each block of channels passes over it.
    max_cached_bytes: usize,
}

pub(crate) fn reduce<S: Simd>(
    simd: S,
    config: &Config,
    node: NodeRef<'_>,
    function: ReduceFunction,
    axes: &[usize],
) -> Option<Kernel> {
    use ReduceFunction::*;
    let input = node.input(0);
    let data_type = match input.data_type() {
        DataType::Bool if matches!(function, Max | Min) => DataType::U8,
        other => other,
    };
    // The reduced axes must be one run, but for those of size 1.
    let reduced = |axis: &usize| axes.contains(axis) && input.shape[*axis] > 1;
    let all = 0..input.shape.rank();
    let run =
        all.clone().find(reduced).unwrap_or(0)..all.rev().find(reduced).map_or(0, |last| last + 1);
    let [size, inner] = [&input.shape[run.clone()], &input.shape[run.end..]]
        .map(|dims| dims.iter().product::<usize>());
    if size * node.output(0).shape.element_count() != input.shape.element_count() {
        return None;
    }
    let sizes = Axes {
        size,
        inner,
        max_cached_bytes: 3 * config.l2_block_bytes(),
    };
    let common = match (function, data_type) {
        (Product, DataType::F32) => in_lanes(
            simd,
            sizes,
            folder(1.0, |x: f32| x.into(), f64::mul),
            |total| total as f32,
        ),
        (Sum | Mean, DataType::F32) => {
            // In f64 no sum drifts, and the mean of equal values is that value, which a
            // normalization relies on.
            let factor = if function == Mean {
                1.0 / size as f64
            } else {
                1.0
            };
            if inner == 1 && size >= 16 {
                return Some(sum_rows(simd, size, factor));
            }
            kernel(
                simd,
                sizes,
                folder(0.0, |x: f32| x.into(), f64::add),
                move |total| (total * factor) as f32,
            )
        }
        (Max, DataType::F32) => kernel(
            simd,
            sizes,
            folder(i32::MIN, ordered::<false>, i32::max),
            unordered,
        ),
        (Min, DataType::F32) => kernel(
            simd,
            sizes,
            folder(i32::MIN, ordered::<true>, i32::max),
            |key| -unordered(key),
        ),
        (Sum, DataType::I32 | DataType::I64) if input.quantization().is_none() => {
            with_type!(data_type, T in [i32, i64] => kernel(simd, sizes, folder(0, |x: T| x, T::wrapping_add), |total| total))
        }
        (Max, _) => {
            with_type!(data_type, T in [i8, u8, i32, i64] => kernel(simd, sizes, folder(T::MIN, |x| x, T::max), |total| total))
        }
        (Min, _) => {
            with_type!(data_type, T in [i8, u8, i32, i64] => kernel(simd, sizes, folder(T::MAX, |x| x, T::min), |total| total))
        }
        (Sum | Mean, _) if data_type.size() <= 2 && size < 1 << (31 - 8 * data_type.size()) => {
            let (scale, zero) = input.element.per_tensor()?;
            let (output_scale, output_zero) = node.output(0).element.per_tensor()?;
            let multiplier = match function {
                Mean => mean_multiplier(scale, output_scale, size),
                _ => Rescale::between(scale, output_scale, Rounding::Double).multiplier(),
            };
            let offset = size as i64 * i64::from(zero);
            let (min, max) = Bounds::NONE.integers(data_type);
            with_type!(data_type, T in [i8, u8, i16] => kernel(simd, sizes, folder(0, |x: T| x.into(), i32::add), move |total| {
                (i64::from(multiplier.double(i64::from(total) - offset)) + i64::from(output_zero)).clamp(min, max) as T
            }))
        }
        _ => None,
    };
    let is_plain = input.quantization().is_none() || matches!(function, Max | Min);
    common.or_else(|| is_plain.then(|| rare(function, data_type, sizes))?)
}

/// The reductions of stored values that are not worth compiling for each instruction set.
fn rare(function: ReduceFunction, data_type: DataType, sizes: Axes) -> Option<Kernel> {
    use ReduceFunction::*;
    let size = sizes.size;
    macro_rules! doubles {
        ($start:expr, $combine:expr, $divisor:expr) => {{
            let divisor = $divisor;
            in_lanes(
                Baseline,
                sizes,
                folder($start, |x: f64| x, $combine),
                move |total| total / divisor,
            )
        }};
    }
    match (function, data_type) {
        (Sum | Mean, DataType::F64) => doubles!(
            0.0,
            f64::add,
            if function == Mean { size as f64 } else { 1.0 }
        ),
        (Product, DataType::F64) => doubles!(1.0, f64::mul, 1.0),
        (Max, DataType::F64) => doubles!(f64::NEG_INFINITY, greater, 1.0),
        (Min, DataType::F64) => doubles!(f64::INFINITY, lesser, 1.0),
        (Max, DataType::I16) => kernel(
            Baseline,
            sizes,
            folder(i16::MIN, |x| x, i16::max),
            |total| total,
        ),
        (Min, DataType::I16) => kernel(
            Baseline,
            sizes,
            folder(i16::MAX, |x| x, i16::min),
            |total| total,
        ),
        (Product, _) => {
            with_type!(data_type, T in [i32, i64] => kernel(Baseline, sizes, folder(1, |x: T| x, T::wrapping_mul), |total| total))
        }
        (Mean, DataType::I32) if u32::try_from(size).is_ok() => kernel(
            Baseline,
            sizes,
            folder(0, |x: i32| x.into(), i64::add),
            move |total| (total / size as i64) as i32,
        ),
        (Mean, DataType::I64) => kernel(
            Baseline,
            sizes,
            folder(0, |x: i64| x.into(), i128::add),
            move |total| (total / size as i128) as i64,
        ),
        _ => None,
    }
}

/// As [`kernel`], for floats. The compiler may not reorder their steps, so a long row is cut into
/// lanes here.
fn in_lanes<F: Fold<Total = f64>>(
    target: impl Target,
    sizes: Axes,
    fold: F,
    finish: impl Fn(F::Total) -> F::Input + Copy + Send + Sync + 'static,
) -> Option<Kernel> {
    const LANES: usize = 32;
    let size = sizes.size;
    if sizes.inner > 1 || size < 2 * LANES {
        return kernel(target, sizes, fold, finish);
    }
    Some(Box::new(move |mut call: Call<'_>| {
        let input = cast_slice::<u8, F::Input>(call.inputs.bytes(0));
        let fold_rows = |start: usize, piece: &mut [F::Input]| {
            target.run(
                #[inline(always)]
                || {
                    for (to, row) in piece
                        .iter_mut()
                        .zip(input[start * size..].chunks_exact(size))
                    {
                        let (blocks, rest) = row.as_chunks::<LANES>();
                        let mut totals = [fold.start(); LANES];
                        for block in blocks {
                            for lane in 0..LANES {
                                totals[lane] = fold.combine(totals[lane], fold.term(block[lane]));
                            }
                        }
                        let mut quarters = [fold.start(); LANES / 4];
                        for part in totals.as_chunks::<{ LANES / 4 }>().0 {
                            for (quarter, &total) in quarters.iter_mut().zip(part) {
                                *quarter = fold.combine(*quarter, total);
                            }
                        }
                        let terms = quarters
                            .into_iter()
                            .chain(rest.iter().map(|&x| fold.term(x)));
                        let mut total = terms.fold(fold.start(), |a, b| fold.combine(a, b));
                        // A lane can overflow or vanish where the row, taken in order, does not.
                        if !total.is_normal() {
                            total = (row.iter())
                                .fold(fold.start(), |a, &x| fold.combine(a, fold.term(x)));
                        }
                        *to = finish(total);
                    }
                },
            );
        };
        let output = cast_slice_mut(call.outputs.bytes(0));
        for_each_piece(call.threads, output, 1, size.div_ceil(4), &fold_rows);
        Ok(())
    }))
}

/// An integer that is ordered as the float or its negation is, with NaN above all. Their maximum is
/// one quick instruction.
#[inline(always)]
pub(super) fn ordered<const NEGATED: bool>(x: f32) -> i32 {
    let bits = x.to_bits() as i32;
    let key = bits ^ ((bits >> 31) & i32::MAX);
    // In integers alone, which the compiler is sure to vectorize.
    let nan = (0x7F80_0000 - (bits & i32::MAX)) >> 31;
    ((if NEGATED { !key } else { key }) & !nan) | (nan & i32::MAX)
}

#[inline(always)]
fn unordered(key: i32) -> f32 {
    f32::from_bits((key ^ ((key >> 31) & i32::MAX)) as u32)
}

fn sum_rows<S: Simd>(simd: S, size: usize, factor: f64) -> Kernel {
    Box::new(move |mut call: Call<'_>| {
        let input = call.inputs.get::<f32>(0);
        for_each_piece(
            call.threads,
            call.outputs.get::<f32>(0),
            1,
            size.div_ceil(4),
            &|start, piece| {
                simd.vectorize(
                    #[inline(always)]
                    || {
                        for (to, row) in piece
                            .iter_mut()
                            .zip(input[start * size..].chunks_exact(size))
                        {
                            *to = (row_sums::sum_in_f64(row, |x| x) * factor) as f32;
                        }
                    },
                );
            },
        );
        Ok(())
    })
}

/// Folds the middle axis of `[outer, size, inner]`.
fn kernel<F: Fold>(
    target: impl Target,
    Axes {
        size,
        inner,
        max_cached_bytes,
    }: Axes,
    fold: F,
    finish: impl Fn(F::Total) -> F::Input + Copy + Send + Sync + 'static,
) -> Option<Kernel> {
    Some(Box::new(move |mut call: Call<'_>| {
        let input = cast_slice(call.inputs.bytes(0));
        let output = cast_slice_mut(call.outputs.bytes(0));
        let unit = if inner == 1 { 1 } else { 64 };
        for_each_piece(
            call.threads,
            output,
            unit,
            size.div_ceil(4),
            &|mut start, mut piece: &mut [F::Input]| {
                target.run(
                    #[inline(always)]
                    || {
                        // The parts of complex numbers.
                        if inner == 1 && size == 2 {
                            for (to, &[a, b]) in
                                piece.iter_mut().zip(input[2 * start..].as_chunks().0)
                            {
                                *to = finish(fold.combine(fold.term(a), fold.term(b)));
                            }
                            return;
                        } else if inner == 1 {
                            for (to, row) in piece
                                .iter_mut()
                                .zip(input[start * size..].chunks_exact(size))
                            {
                                *to = finish(row.iter().fold(
                                    fold.start(),
                                    #[inline(always)]
                                    |total, &x| fold.combine(total, fold.term(x)),
                                ));
                            }
                            return;
                        }
                        while let Some(output) =
                            piece.split_off_mut(..(inner - start % inner).min(piece.len()).max(1))
                        {
                            let image = &input[start / inner * size * inner..][..size * inner];
                            let first = start % inner;
                            if size_of_val(image) > max_cached_bytes && output.len() > 32 {
                                fold_in_one_pass(fold, image.chunks(inner), first, output, finish);
                            } else {
                                fold_channels(
                                    fold,
                                    image,
                                    Grid {
                                        first,
                                        rows: 1,
                                        row_step: 0,
                                        columns: size,
                                        column_step: inner,
                                    },
                                    output,
                                    finish,
                                );
                            }
                            start += output.len();
                        }
                    },
                );
            },
        );
        Ok(())
    }))
}
