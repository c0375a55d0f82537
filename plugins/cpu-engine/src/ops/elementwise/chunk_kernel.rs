//! A node as a function from chunks of its inputs to the same chunk of its output.

use armnn_plugin_api::sdk::{Error, Result};
use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::ops::target::Target;

/// The most inputs of such a node.
pub(super) const MAX_INPUTS: usize = 3;

type Function = dyn Fn([&[u8]; MAX_INPUTS], &mut [u8]) -> Result<()> + Send + Sync;

/// A function of floats and of one more float.
pub(super) type ScalarFunction = dyn Fn(&[f32], f32, &mut [f32]) + Send + Sync;

/// A [`ChainRunner`](super::ChainRunner) calls it, with the inputs as the node's
/// [`Chunking`](crate::plan::Chunking) says.
///
/// The constructors give `Some`, for the functions that give `None` where they decline a node.
pub(crate) struct ChunkKernel {
    /// Roughly the operations for each element.
    pub(super) cost: usize,
    pub(super) function: Box<Function>,
    /// The same function, for elements that share one value of the second input.
    pub(super) of_scalar: Option<Box<ScalarFunction>>,
}

impl ChunkKernel {
    /// A function of equally long chunks of the node's `N` inputs.
    pub(crate) fn elementwise<const N: usize>(
        cost: usize,
        function: impl Fn([&[u8]; N], &mut [u8]) + Send + Sync + 'static,
    ) -> Option<Self> {
        Self::with_parameters(cost, move |inputs, output| {
            function(std::array::from_fn(|port| inputs[port]), output)
        })
    }

    /// A function of a chunk of the first input, and of all of the others.
    pub(crate) fn with_parameters(
        cost: usize,
        function: impl Fn([&[u8]; MAX_INPUTS], &mut [u8]) + Send + Sync + 'static,
    ) -> Option<Self> {
        Some(Self {
            cost,
            function: Box::new(move |inputs, output| {
                function(inputs, output);
                Ok(())
            }),
            of_scalar: None,
        })
    }

    /// A function of two inputs, which gives false if it has met a division by zero.
    pub(super) fn dividing<T: Pod>(
        cost: usize,
        function: impl Fn(&[T], &[T], &mut [T]) -> bool + Send + Sync + 'static,
    ) -> Option<Self> {
        let checked = move |[a, b, _]: [&[u8]; MAX_INPUTS], output: &mut [u8]| {
            let is_defined = function(cast_slice(a), cast_slice(b), cast_slice_mut(output));
            (is_defined.then_some(())).ok_or_else(|| Error::failed("division by zero"))
        };
        Some(Self {
            cost,
            function: Box::new(checked),
            of_scalar: None,
        })
    }

    /// With a function that is then applied to the output in place.
    pub(super) fn then(self, finish: impl Fn(&mut [u8]) + Send + Sync + 'static) -> Option<Self> {
        Some(Self {
            cost: self.cost + 1,
            function: Box::new(move |inputs, output| {
                (self.function)(inputs, output).map(|()| finish(output))
            }),
            of_scalar: None,
        })
    }
}

/// Applies `function` to each element of the node's first input.
pub(super) fn each<T: Pod, U: Pod>(
    target: impl Target,
    function: impl Fn(T) -> U + Copy + Send + Sync + 'static,
) -> Option<ChunkKernel> {
    ChunkKernel::elementwise(1, move |[input], output| {
        target.run(
            #[inline(always)]
            move || {
                for (to, &from) in cast_slice_mut(output).iter_mut().zip(cast_slice(input)) {
                    *to = function(from);
                }
            },
        );
    })
}

/// Applies `function` to each pair of elements of the node's two inputs.
pub(super) fn pairwise<T: Pod, U: Pod>(
    target: impl Target,
    function: impl Fn(T, T) -> U + Copy + Send + Sync + 'static,
) -> Option<ChunkKernel> {
    ChunkKernel::elementwise(1, move |[a, b], output| {
        target.run(
            #[inline(always)]
            move || {
                for ((to, &a), &b) in cast_slice_mut(output)
                    .iter_mut()
                    .zip(cast_slice(a))
                    .zip(cast_slice(b))
                {
                    *to = function(a, b);
                }
            },
        );
    })
}

/// As [`pairwise`], for a function that gives `None` for a division by zero.
pub(super) fn checked_pairwise<T: Pod>(
    function: impl Fn(T, T) -> Option<T> + Send + Sync + 'static,
) -> Option<ChunkKernel> {
    ChunkKernel::dividing(8, move |a, b, output| {
        let mut triples = output.iter_mut().zip(a).zip(b);
        triples.all(|((to, &a), &b)| function(a, b).map(|result| *to = result).is_some())
    })
}
