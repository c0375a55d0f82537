//! Operators that divide each row by a statistic of it.

use std::ops::Add;

use armnn_plugin_api::integer::{Softmax8, Softmax16};
use armnn_plugin_api::sdk::{Call, Inputs};
use armnn_plugin_api::{DataType, NodeRef};
use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::Kernel;
use crate::elementwise::{fold_lanes, map, map_fold, math, normalize_row, with_type};
use crate::parallel::for_each_piece;
use crate::simd::Simd;

/// A kernel that computes each row by itself, provided that `axis` is the last one with more than one cell.
fn by_row<S: Simd, T: Pod + Sync, U: Pod + Send>(
    simd: S,
    node: NodeRef<'_>,
    axis: usize,
    compute: impl Fn(&[T], &mut [U], Inputs<'_>) + Send + Sync + 'static,
) -> Option<Kernel> {
    let [_, size, 1] = node.input(0).shape.around(axis) else { return None };
    Some(Box::new(move |mut call: Call<'_>| {
        let (inputs, input) = (call.inputs, cast_slice(call.inputs.bytes(0)));
        for_each_piece(call.threads, cast_slice_mut(call.outputs.bytes(0)), size, 4, &|start, piece: &mut [U]| {
            simd.vectorize(
                #[inline(always)]
                || {
                    for (row, output) in input[start..].chunks_exact(size).zip(piece.chunks_exact_mut(size)) {
                        compute(row, output, inputs);
                    }
                },
            );
        });
        Ok(())
    }))
}

/// As [`by_row`], for floats that are computed in place.
fn floats<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    axis: usize,
    compute: impl Fn(&mut [f32], Inputs<'_>) + Send + Sync + 'static,
) -> Option<Kernel> {
    (node.input(0).data_type() == DataType::F32).then_some(())?;
    by_row(
        simd,
        node,
        axis,
        #[inline(always)]
        move |row, output, inputs| {
            output.copy_from_slice(row);
            compute(output, inputs);
        },
    )
}

/// Passes over NaN.
#[inline(always)]
fn greatest(row: &[f32]) -> f32 {
    fold_lanes(row, f32::NEG_INFINITY, |best, x| if x > best { x } else { best })
}

pub(crate) fn softmax<S: Simd>(simd: S, node: NodeRef<'_>, axis: usize, beta: f32) -> Option<Kernel> {
    let (input_type, output_type) = (node.input(0).data_type(), node.output(0).data_type());
    let Some((scale, _)) = node.input(0).element.per_tensor() else {
        return floats(
            simd,
            node,
            axis,
            #[inline(always)]
            move |row, _| {
                let greatest = greatest(row);
                map(
                    row,
                    #[inline(always)]
                    |x| math::exp_of_negative((x - greatest) * beta),
                );
                let factor = 1.0 / fold_lanes(row, 0.0, f32::add);
                map(row, |x| x * factor);
            },
        );
    };
    if input_type == DataType::I16 {
        let rule = Softmax16::new(scale, beta);
        return by_row(simd, node, axis, move |row: &[i16], output: &mut [i16], inputs| {
            let results = rule.row(row.iter().map(|&x| x.into()), inputs.get(1), inputs.get(2));
            output.iter_mut().zip(results).for_each(|(to, value)| *to = value as i16);
        });
    }
    let rule = Softmax8::new(scale, beta);
    with_type!(input_type, T in [i8, u8] => with_type!(output_type, U in [i8, u8, i16] => {
        by_row(simd, node, axis, move |row: &[T], output: &mut [U], _| {
            let results = rule.row(row.iter().map(|&x| x.into()), output_type);
            output.iter_mut().zip(results).for_each(|(to, value)| *to = value as U);
        })
    }))
}

pub(crate) fn log_softmax<S: Simd>(simd: S, node: NodeRef<'_>, axis: usize, beta: f32) -> Option<Kernel> {
    floats(
        simd,
        node,
        axis,
        #[inline(always)]
        move |row, _| {
            let greatest = greatest(row);
            map(row, |x| (x - greatest) * beta);
            let logarithm = map_fold(row, 0.0, math::exp_of_negative, f32::add).ln();
            map(row, |x| x - logarithm);
        },
    )
}

pub(crate) fn layer_norm<S: Simd>(simd: S, node: NodeRef<'_>, epsilon: f32) -> Option<Kernel> {
    floats(
        simd,
        node,
        node.input(0).shape.rank() - 1,
        #[inline(always)]
        move |row, inputs| {
            normalize_row(row, epsilon);
            for (value, scale) in row.iter_mut().zip(inputs.get::<f32>(1)) {
                *value *= scale;
            }
            for (value, bias) in row.iter_mut().zip(inputs.get::<f32>(2)) {
                *value += bias;
            }
        },
    )
}

pub(crate) fn l2_normalize<S: Simd>(simd: S, node: NodeRef<'_>, epsilon: f32) -> Option<Kernel> {
    floats(
        simd,
        node,
        node.input(0).shape.rank() - 1,
        #[inline(always)]
        move |row, _| {
            let norm = map_fold(row, 0.0, |x| f64::from(x).powi(2), f64::add).sqrt() as f32;
            let divisor = if norm < epsilon { epsilon } else { norm };
            map(row, |x| x / divisor);
        },
    )
}
