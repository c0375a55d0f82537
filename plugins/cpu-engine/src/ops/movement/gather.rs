//! Takes slices at places that a tensor gives.

use armnn_plugin_api::sdk::{Call, Result};
use armnn_plugin_api::{DataType, NodeRef};
use bytemuck::cast_slice;

use super::indices::{Addresses, BLOCK, cell};
use super::{copy_bytes, inner_bytes};
use crate::ops::Kernel;
use crate::ops::workload::FirstError;
use crate::parallel::for_each_piece;

/// A workload that calls `fill(source, indices, first, piece)` for pieces of its output, which
/// consists of slices of so many bytes. `first` is the number of a piece's first slice.
fn by_slice(
    slice: usize,
    fill: impl Fn(&[u8], &[u8], usize, &mut [u8]) -> Result<()> + Send + Sync + 'static,
) -> Kernel {
    Box::new(move |mut call: Call<'_>| {
        let [source, indices] = [0, 1].map(|port| call.inputs.bytes(port));
        let error = FirstError::default();
        for_each_piece(
            call.threads,
            call.outputs.bytes(0),
            slice,
            1,
            &|start, piece| {
                error.note(start, fill(source, indices, start / slice, piece));
            },
        );
        error.into_result()
    })
}

pub(super) fn gather(node: NodeRef<'_>, axis: usize, batch_dims: usize) -> Kernel {
    let input = node.input(0);
    let indices = node.input(1);
    let size = input.shape[axis];
    let slice = inner_bytes(input.shape, axis + 1, input.data_type().size());
    let count = indices.shape[batch_dims..].iter().product::<usize>();
    let is_i64 = indices.data_type() == DataType::I64;
    let per_batch = input.shape[batch_dims..axis].iter().product::<usize>();
    by_slice(slice, move |source, indices, first, mut piece| {
        let mut skipped = first % count;
        for (outer, source) in source
            .chunks_exact(size * slice)
            .enumerate()
            .skip(first / count)
        {
            if piece.is_empty() {
                break;
            }
            let target;
            (target, piece) = piece.split_at_mut(piece.len().min((count - skipped) * slice));
            let first = outer / per_batch * count + std::mem::take(&mut skipped);
            let is_taken = match is_i64 {
                true => take_elements::<i64>(slice, source, &cast_slice(indices)[first..], target),
                false => take_elements::<i32>(slice, source, &cast_slice(indices)[first..], target),
            };
            if is_taken {
                continue;
            }
            for (position, target) in (first..).zip(target.chunks_exact_mut(slice)) {
                copy_bytes(
                    &source[cell(indices, is_i64, position, size)? * slice..],
                    target,
                );
            }
        }
        Ok(())
    })
}

/// A quicker gather for slices of a few bytes. It gives false for others, and if an index is out of
/// range.
fn take_elements<I: Copy + Into<i64>>(
    slice: usize,
    source: &[u8],
    indices: &[I],
    target: &mut [u8],
) -> bool {
    fn take<const N: usize, I: Copy + Into<i64>>(
        source: &[u8],
        indices: &[I],
        target: &mut [u8],
    ) -> bool {
        let source = source.as_chunks::<N>().0;
        let mut pairs = target.as_chunks_mut().0.iter_mut().zip(indices);
        pairs.all(|(to, &index)| {
            let index: i64 = index.into();
            let cell = index + if index < 0 { source.len() as i64 } else { 0 };
            source.get(cell as usize).map(|from| *to = *from).is_some()
        })
    }
    match slice {
        1 => take::<1, I>(source, indices, target),
        2 => take::<2, I>(source, indices, target),
        4 => take::<4, I>(source, indices, target),
        8 => take::<8, I>(source, indices, target),
        _ => false,
    }
}

pub(super) fn gather_nd(node: NodeRef<'_>, batch_dims: usize) -> Kernel {
    let input = node.input(0);
    let size = input.data_type().size();
    let addresses = Addresses::new(node, batch_dims);
    let item = inner_bytes(input.shape, batch_dims, size);
    let slice = addresses.slice_len * size;
    let rows = addresses.rows / (input.byte_size() / item);
    by_slice(slice, move |source, indices, mut first, mut piece| {
        let mut numbers = [0; BLOCK];
        while !piece.is_empty() {
            let numbers = &mut numbers[..BLOCK.min(rows - first % rows).min(piece.len() / slice)];
            addresses.resolve(indices, first, numbers)?;
            let source = &source[first / rows * item..];
            let target;
            (target, piece) = piece.split_at_mut(numbers.len() * slice);
            for (target, number) in target.chunks_exact_mut(slice).zip(&*numbers) {
                copy_bytes(&source[number * slice..], target);
            }
            first += numbers.len();
        }
        Ok(())
    })
}
