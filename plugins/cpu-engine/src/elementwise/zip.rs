//! Runs a function of equally long slices over whole tensors.
//!
//! An input that is broadcast is written out a chunk at a time, in the first cache. So each function has one loop,
//! whatever the shapes.

use armnn_plugin_api::NodeRef;
use armnn_plugin_api::sdk::Call;
use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::Kernel;
use crate::movement::View;
use crate::parallel::for_each_piece;
use crate::simd::Simd;

/// The most bytes of one operand that a function is given at once.
const CHUNK_BYTES: usize = 8 << 10;

type Function<const N: usize> = dyn Fn([&[u8]; N], &mut [u8]) + Send + Sync;

/// A kernel that reads the node's first `N` inputs. `cost` is roughly the operations for each element.
pub(super) fn zip_bytes<const N: usize>(node: NodeRef<'_>, cost: usize, function: Box<Function<N>>) -> Option<Kernel> {
    let shape = node.output(0).shape;
    let size = node.output(0).data_type().size();
    let sizes: [usize; N] = std::array::from_fn(|port| node.input(port).data_type().size());
    let views: [Option<View>; N] = std::array::from_fn(|port| {
        let own = node.input(port).shape;
        (own.element_count() < shape.element_count()).then(|| View::broadcast(own, shape))
    });
    // With chunks of whole periods, an input that only repeats is written out once.
    let most = CHUNK_BYTES / sizes.into_iter().fold(size, usize::max);
    let period = views.iter().flatten().filter_map(View::period).filter(|&period| period <= most).max().unwrap_or(1);
    let unit = [period.next_multiple_of(64), 64 * period].into_iter().find(|&unit| unit <= most && unit % period == 0);
    let unit = unit.unwrap_or(period);
    let chunk = most / unit * unit;

    Some(Box::new(move |mut call: Call<'_>| {
        let inputs = call.inputs;
        for_each_piece(call.threads, call.outputs.bytes(0), unit * size, cost.div_ceil(size), &|start, piece| {
            let mut buffers = [const { None }; N];
            for (number, output) in piece.chunks_mut(chunk * size).enumerate() {
                let (first, count) = (start / size + number * chunk, output.len() / size);
                let mut spare = buffers.iter_mut();
                let operands = std::array::from_fn(|port| {
                    let (size, buffer) = (sizes[port], spare.next().expect("there is one for each input"));
                    let Some(view) = &views[port] else { return &inputs.bytes(port)[first * size..][..count * size] };
                    let buffer: &mut [u64; CHUNK_BYTES / 8] = buffer.get_or_insert_with(|| [0; _]);
                    let buffer = &mut cast_slice_mut(buffer)[..count * size];
                    if number == 0 || !view.period().is_some_and(|period| chunk.is_multiple_of(period)) {
                        view.copy(inputs.bytes(port), size, first, buffer);
                    }
                    &*buffer
                });
                function(operands, output);
            }
        });
        Ok(())
    }))
}

/// A kernel that applies `function` to each element of the node's first input.
pub(super) fn each<S: Simd, T: Pod, U: Pod>(
    simd: S,
    node: NodeRef<'_>,
    function: impl Fn(T) -> U + Copy + Send + Sync + 'static,
) -> Option<Kernel> {
    let chunk = move |[input]: [&[u8]; 1], output: &mut [u8]| {
        simd.vectorize(
            #[inline(always)]
            move || {
                for (to, &from) in cast_slice_mut(output).iter_mut().zip(cast_slice(input)) {
                    *to = function(from);
                }
            },
        );
    };
    zip_bytes(node, 1, Box::new(chunk))
}

/// A kernel that applies `function` to each pair of elements of the node's two inputs.
pub(super) fn pairwise<S: Simd, T: Pod, U: Pod>(
    simd: S,
    node: NodeRef<'_>,
    function: impl Fn(T, T) -> U + Copy + Send + Sync + 'static,
) -> Option<Kernel> {
    let chunk = move |[a, b]: [&[u8]; 2], output: &mut [u8]| {
        simd.vectorize(
            #[inline(always)]
            move || {
                for ((to, &a), &b) in cast_slice_mut(output).iter_mut().zip(cast_slice(a)).zip(cast_slice(b)) {
                    *to = function(a, b);
                }
            },
        );
    };
    zip_bytes(node, 1, Box::new(chunk))
}
