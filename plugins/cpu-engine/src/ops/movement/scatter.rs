//! Replaces or updates slices at places that a tensor gives.
//!
//! Each thread takes a range of the output, and applies in order the updates that fall in it.

use armnn_plugin_api::ops::ScatterFunction;
use armnn_plugin_api::sdk::{Call, Result};
use armnn_plugin_api::{DataType, NodeRef};
use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::indices::{Addresses, BLOCK};
use crate::ops::Kernel;
use crate::ops::elementwise::with_type;
use crate::ops::target::{Baseline, Target};
use crate::ops::workload::FirstError;
use crate::parallel::task_count;
use crate::simd::Simd;
use crate::simd::scalar::{greater, lesser};

/// Every thread reads all the indices, which only pays if each moves so many bytes.
const MIN_SHARED_SLICE: usize = 128;

/// Successive updates that go to successive elements.
#[derive(Clone, Copy)]
struct Run {
    start: usize,
    len: usize,
}

/// Applies runs of updates to a piece of the output, which starts at the given element.
type Apply = Box<dyn Fn(&[Run], &[u8], usize, &mut [u8]) + Send + Sync>;

pub(crate) fn scatter_nd<S: Simd>(
    simd: S,
    node: NodeRef<'_>,
    function: ScatterFunction,
) -> Option<Kernel> {
    let apply = match (function, node.input(0).data_type()) {
        (ScatterFunction::Add, DataType::F32) => combining(simd, |a: f32, b| a + b),
        (_, data_type) => any_function(function, data_type),
    };
    Some(workload(node, function, apply?))
}

fn any_function(function: ScatterFunction, data_type: DataType) -> Option<Apply> {
    use ScatterFunction::*;
    match (function, data_type) {
        (Update, _) => match data_type.size() {
            1 => replacing::<u8>(),
            2 => replacing::<u16>(),
            4 => replacing::<u32>(),
            _ => replacing::<u64>(),
        },
        (Max, _) => {
            with_type!(data_type, T in [f32, f64, i32, i64] => combining(Baseline, greater::<T>))
        }
        (Min, _) => {
            with_type!(data_type, T in [f32, f64, i32, i64] => combining(Baseline, lesser::<T>))
        }
        _ if data_type.is_float() => with_type!(data_type, T in [f32, f64] => match function {
            Add => combining(Baseline, |a: T, b| a + b),
            Sub => combining(Baseline, |a: T, b| a - b),
            Mul => combining(Baseline, |a: T, b| a * b),
            _ => None,
        }),
        _ => with_type!(data_type, T in [i32, i64] => match function {
            Add => combining(Baseline, T::wrapping_add),
            Sub => combining(Baseline, T::wrapping_sub),
            Mul => combining(Baseline, T::wrapping_mul),
            _ => None,
        }),
    }
}

fn replacing<T: Pod>() -> Option<Apply> {
    of_slices(Baseline, |_, new: T| new, <[T]>::copy_from_slice)
}

fn combining<T: Pod>(
    target: impl Target,
    combine: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
) -> Option<Apply> {
    of_slices(
        target,
        combine,
        #[inline(always)]
        move |old: &mut [T], new: &[T]| {
            for (old, &new) in old.iter_mut().zip(new) {
                *old = combine(*old, new);
            }
        },
    )
}

/// From the same function of single elements and of slices.
fn of_slices<T: Pod>(
    target: impl Target,
    single: impl Fn(T, T) -> T + Send + Sync + 'static,
    several: impl Fn(&mut [T], &[T]) + Send + Sync + 'static,
) -> Option<Apply> {
    Some(Box::new(move |runs, updates, first, piece| {
        let (mut updates, piece) = (cast_slice::<u8, T>(updates), cast_slice_mut::<u8, T>(piece));
        target.run(
            #[inline(always)]
            || {
                for &Run { start, len } in runs {
                    let own;
                    (own, updates) = updates.split_at(len);
                    if let [new] = *own {
                        if let Some(old) = piece.get_mut(start.wrapping_sub(first)) {
                            *old = single(*old, new);
                        }
                        continue;
                    }
                    let (from, to) = (start.max(first), (start + len).min(first + piece.len()));
                    if from < to {
                        several(
                            &mut piece[from - first..to - first],
                            &own[from - start..to - start],
                        );
                    }
                }
            },
        );
    }))
}

fn workload(node: NodeRef<'_>, function: ScatterFunction, apply: Apply) -> Kernel {
    let size = node.input(0).data_type().size();
    let addresses = Addresses::new(node, 0);
    let known = node
        .constant(1)
        .and_then(|indices| joined_runs(&addresses, indices.bytes()));
    let len = node.input(0).shape.element_count();
    let replaces_all = function == ScatterFunction::Update
        && matches!(known.as_deref(), Some(&[Run { start: 0, len: own }]) if own == len);
    let run_count = known.as_ref().map_or(addresses.rows, Vec::len);
    let moved_bytes = node.input(0).byte_size() + node.input(2).byte_size();
    let shared_cost = if moved_bytes / run_count >= MIN_SHARED_SLICE {
        moved_bytes / 8
    } else {
        0
    };

    let update =
        move |[indices, updates]: [&[u8]; 2], first: usize, piece: &mut [u8]| -> Result<()> {
            if let Some(runs) = &known {
                apply(runs, updates, first, piece);
                return Ok(());
            }
            let len = addresses.slice_len;
            let mut numbers = [0; BLOCK];
            let mut runs = [Run { start: 0, len }; BLOCK];
            for row in (0..addresses.rows).step_by(BLOCK) {
                let numbers = &mut numbers[..BLOCK.min(addresses.rows - row)];
                addresses.resolve(indices, row, numbers)?;
                (runs.iter_mut().zip(&*numbers)).for_each(|(run, number)| run.start = number * len);
                apply(
                    &runs[..numbers.len()],
                    &updates[row * len * size..],
                    first,
                    piece,
                );
            }
            Ok(())
        };
    Box::new(move |mut call: Call<'_>| {
        let [input, indices, updates] = [0, 1, 2].map(|port| call.inputs.bytes(port));
        let tasks = task_count(call.threads.count(), shared_cost).min(call.threads.count());
        let error = FirstError::default();
        let piece_len = len.div_ceil(tasks) * size;
        call.threads
            .for_each_chunk(call.outputs.bytes(0), piece_len, |start, piece| {
                if !replaces_all {
                    piece.copy_from_slice(&input[start..][..piece.len()]);
                }
                error.note(start, update([indices, updates], start / size, piece));
            });
        error.into_result()
    })
}

/// The longest runs that the indices name. Exporters list a slice's elements one by one.
fn joined_runs(addresses: &Addresses, indices: &[u8]) -> Option<Vec<Run>> {
    let mut numbers = vec![0; addresses.rows];
    addresses.resolve(indices, 0, &mut numbers).ok()?;
    let run = |numbers: &[usize]| Run {
        start: numbers[0] * addresses.slice_len,
        len: numbers.len() * addresses.slice_len,
    };
    Some(numbers.chunk_by(|a, b| a + 1 == *b).map(run).collect())
}
