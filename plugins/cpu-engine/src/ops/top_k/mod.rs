//! Selects the most extreme values of each row.
//!
//! Values first become integer keys, of which a greater one is better. The methods see only those.

mod one_pass;
mod short_rows;

use armnn_plugin_api::ops::Extreme;
use armnn_plugin_api::sdk::Call;
use armnn_plugin_api::{DataType, NodeRef};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use one_pass::{Key, OnePass};
use short_rows::ShortRows;

use super::Kernel;
use super::elementwise::with_type;
use super::movement::copy_bytes;
use super::reduce::ordered;
use super::target::{Baseline, Target};
use super::workload::with_scratch;
use crate::config::Config;
use crate::parallel::{Scratch, ScratchSize, for_each_piece_with_scratch};
use crate::simd::Simd;

/// Writes a key for each value, and gives the greatest.
type Keys<K> = Box<dyn Fn(&[u8], &mut [K]) -> K + Send + Sync>;

#[derive(Clone, Copy)]
struct Sizes {
    k: usize,
    row_len: usize,
    element_size: usize,
}

trait Method: Send + Sync + 'static {
    fn scratch_size(&self) -> ScratchSize;

    /// Writes the places of the best values of as many rows as there is room for, best first.
    fn select(&self, rows: &[u8], places: &mut [i32], scratch: Scratch<'_>);
}

pub(super) fn top_k<S: Simd>(
    simd: S,
    config: &Config,
    node: NodeRef<'_>,
    function: Extreme,
    k: usize,
) -> Option<Kernel> {
    let input = node.input(0);
    let sizes = Sizes {
        k,
        row_len: *input.shape.last()?,
        element_size: input.data_type().size(),
    };
    let flip: i32 = match function {
        Extreme::Max => 0,
        Extreme::Min => !0,
        _ => return None,
    };
    let of_wide_keys = |keys| {
        Some(workload(
            OnePass::<i64> { sizes, keys },
            sizes,
            config.threads(),
        ))
    };
    // Adding zero makes the two zeros equal.
    let keys = match input.data_type() {
        DataType::I64 => return of_wide_keys(keys(simd, flip.into(), |x: i64| x)),
        DataType::F64 => {
            return of_wide_keys(keys(Baseline, flip.into(), |x: f64| ordered_f64(x + 0.0)));
        }
        DataType::F32 => keys(simd, flip, |x: f32| ordered::<false>(x + 0.0)),
        other => with_type!(other, T in [i8, u8, i16, i32] => {
            Some(keys(simd, flip, <i32 as From<T>>::from))
        })?,
    };
    Some(
        match short_rows::suits(sizes, input.shape.element_count() / sizes.row_len) {
            true => workload(ShortRows { simd, sizes, keys }, sizes, config.threads()),
            false => workload(OnePass { sizes, keys }, sizes, config.threads()),
        },
    )
}

/// As [`ordered`].
fn ordered_f64(x: f64) -> i64 {
    let bits = x.to_bits() as i64;
    if x.is_nan() {
        i64::MAX
    } else {
        bits ^ ((bits >> 63) & i64::MAX)
    }
}

fn keys<T: Pod, K: Key>(
    target: impl Target,
    flip: K,
    key_of: impl Fn(T) -> K + Copy + Send + Sync + 'static,
) -> Keys<K> {
    Box::new(move |values, keys| {
        let mut greatest = K::LEAST;
        target.run(
            #[inline(always)]
            || {
                // A copy, which can stay in registers.
                let flip = { flip };
                let pairs = keys.iter_mut().zip(cast_slice(values));
                greatest = pairs.fold(K::LEAST, |greatest, (key, &value)| {
                    *key = key_of(value) ^ flip;
                    greatest.max(*key)
                });
            },
        );
        greatest
    })
}

fn workload(method: impl Method, sizes: Sizes, threads: usize) -> Kernel {
    let Sizes {
        k,
        row_len,
        element_size,
    } = sizes;
    let row_bytes = row_len * element_size;
    let place_bytes = k * size_of::<i32>();
    let scratch = method.scratch_size();
    with_scratch(scratch.for_threads(threads), move |mut call: Call<'_>| {
        let input = call.inputs.bytes(0);
        let [values, places] = call.outputs.split();
        for_each_piece_with_scratch(
            call.threads,
            places,
            place_bytes,
            row_len.div_ceil(place_bytes),
            scratch.of(call.scratch),
            &|start, piece, scratch| {
                let rows = &input[start / place_bytes * row_bytes..];
                method.select(rows, cast_slice_mut(piece), scratch);
            },
        );
        let places = cast_slice::<u8, i32>(places).chunks_exact(k);
        let rows = input.chunks_exact(row_bytes).zip(places);
        for ((row, places), values) in rows.zip(values.chunks_exact_mut(k * element_size)) {
            for (index, &place) in places.iter().enumerate() {
                let value = &mut values[index * element_size..][..element_size];
                copy_bytes(&row[place as usize * element_size..], value);
            }
        }
        Ok(())
    })
}
