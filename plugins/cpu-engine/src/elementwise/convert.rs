//! From one element type to another.

use armnn_plugin_api::integer::Rescale;
use armnn_plugin_api::ops::{Bounds, Rounding, Ties};
use armnn_plugin_api::sdk::Call;
use armnn_plugin_api::{DataType, NodeRef, f16};
use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::zip::{each, zip_bytes};
use super::{quantized, round_away, to_integer, with_type};
use crate::Kernel;
use crate::parallel::for_each_piece;
use crate::simd::Simd;

pub(crate) fn cast<S: Simd>(simd: S, node: NodeRef<'_>) -> Option<Kernel> {
    match (node.input(0).data_type(), node.output(0).data_type()) {
        (from, to) if from == to => {
            zip_bytes(node, 1, Box::new(|[input]: [&[u8]; 1], output| output.copy_from_slice(input)))
        }
        (DataType::F16, DataType::F32) => each(simd, node, f16::to_f32),
        (DataType::F32, DataType::F16) => each(simd, node, f16::from_f32),
        (DataType::F32, DataType::U8) => each(simd, node, |x: f32| to_integer(x.trunc(), [0.0, 255.0]) as u8),
        (from, DataType::Bool) => {
            with_type!(from, T in [f32, i32, i64] => each(simd, node, |x: T| u8::from(x != 0 as T)))
        }
        (from, to) => {
            let from = if from == DataType::Bool { DataType::U8 } else { from };
            with_type!(from, T in [f32, i8, u8, i16, i32, i64] => with_type!(to, U in [f32, u8, i32, i64] => each(simd, node, |x: T| x as U)))
        }
    }
}

pub(crate) fn quantize<S: Simd>(simd: S, node: NodeRef<'_>, ties: Ties) -> Option<Kernel> {
    let (scale, zero) = node.output(0).element.per_tensor().filter(|_| node.input(0).data_type() == DataType::F32)?;
    with_type!(node.output(0).data_type(), T in [i8, u8, i16] => {
        let bounds = [T::MIN, T::MAX].map(|limit| (i32::from(limit) - zero) as f32);
        match ties {
            Ties::Away => each(simd, node, move |x: f32| (to_integer(round_away(x / scale), bounds) + zero) as T),
            Ties::Even => each(simd, node, move |x: f32| (to_integer((x / scale).round_ties_even(), bounds) + zero) as T),
            _ => None,
        }
    })
}

pub(crate) fn dequantize<S: Simd>(simd: S, node: NodeRef<'_>) -> Option<Kernel> {
    let (scale, zero) = node.input(0).element.per_tensor().filter(|_| node.output(0).data_type() == DataType::F32)?;
    with_type!(node.input(0).data_type(), T in [i8, u8, i16] => each(simd, node, move |x: T| (i32::from(x) - zero) as f32 * scale))
}

pub(crate) fn requantize<S: Simd>(simd: S, node: NodeRef<'_>, rounding: Rounding) -> Option<Kernel> {
    let (from, to) = (&node.input(0).element, &node.output(0).element);
    let ((from_scale, from_zero), (to_scale, to_zero)) = (from.per_tensor()?, to.per_tensor()?);
    let (rescale, (min, max)) = (Rescale::between(from_scale, to_scale, rounding), Bounds::NONE.integers(to.data_type));
    let flips = [from.data_type, to.data_type].map(DataType::size) == [1, 1] && from.data_type != to.data_type;
    if flips && from_scale == to_scale && (from_zero - to_zero).abs() == 128 {
        return each(simd, node, |byte: u8| byte ^ 0x80);
    }
    let exact =
        move |stored: i32| (i64::from(rescale.apply((stored - from_zero).into())) + i64::from(to_zero)).clamp(min, max);
    quantized::requantize(simd, node, &rescale).or_else(|| {
        with_type!(from.data_type, T in [i8, u8, i16] => with_type!(to.data_type, U in [i8, u8, i16] => {
            each(simd, node, move |x: T| exact(x.into()) as U)
        }))
    })
}

/// `signed` inputs index the table from its middle.
fn byte_table<S: Simd>(simd: S, signed: bool) -> Kernel {
    Box::new(move |mut call: Call<'_>| {
        let (input, mut table) = (call.inputs.bytes(0), [0; 256]);
        table.copy_from_slice(call.inputs.bytes(1));
        table.rotate_left(if signed { 128 } else { 0 });
        for_each_piece(call.threads, call.outputs.bytes(0), 64, 1, &|start, piece: &mut [u8]| {
            simd.vectorize(
                #[inline(always)]
                || {
                    let mut sources = input[start..][..piece.len()].chunks_exact(4 * S::LANES);
                    let mut targets = piece.chunks_exact_mut(4 * S::LANES);
                    for (to, from) in (&mut targets).zip(&mut sources) {
                        to.copy_from_slice(bytemuck::bytes_of(
                            &simd.look_up(&table, bytemuck::pod_read_unaligned(from)),
                        ));
                    }
                    targets
                        .into_remainder()
                        .iter_mut()
                        .zip(sources.remainder())
                        .for_each(|(to, &from)| *to = table[usize::from(from)]);
                },
            );
        });
        Ok(())
    })
}

pub(crate) fn table<S: Simd>(simd: S, node: NodeRef<'_>) -> Option<Kernel> {
    fn of<T: Pod + Into<usize> + Sync, U: Pod + Send + Sync>(flip: usize) -> Option<Kernel> {
        Some(Box::new(move |mut call: Call<'_>| {
            let (input, table) = (cast_slice::<u8, T>(call.inputs.bytes(0)), cast_slice::<u8, U>(call.inputs.bytes(1)));
            let last = (1 << (8 * size_of::<T>())) - 1;
            for_each_piece(call.threads, cast_slice_mut(call.outputs.bytes(0)), 64, 2, &|start, piece: &mut [U]| {
                let (table, flip) = (&table[..=last], flip & last);
                piece.iter_mut().zip(&input[start..]).for_each(|(to, &from)| *to = table[(from.into() ^ flip) & last]);
            });
            Ok(())
        }))
    }
    // The least value comes first, so a signed one is looked up with its top bit flipped.
    let data_type = node.input(0).data_type();
    let flip = data_type.integer_range()?.0.unsigned_abs() as usize;
    match (data_type.size(), node.output(0).data_type().size()) {
        (1, 1) => Some(byte_table(simd, flip > 0)),
        (1, 2) => of::<u8, u16>(flip),
        (1, 4) => of::<u8, u32>(flip),
        (2, 1) => of::<u16, u8>(flip),
        (2, 2) => of::<u16, u16>(flip),
        _ => None,
    }
}
