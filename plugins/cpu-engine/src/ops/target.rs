//! Chooses the instructions that a plain loop is compiled for.

use crate::simd::Simd;

/// An instruction set, or [`Baseline`].
pub(crate) trait Target: Copy + Send + Sync + 'static {
    /// Calls `work`, which should be `#[inline(always)]`.
    fn run(self, work: impl FnOnce());
}

impl<S: Simd> Target for S {
    #[inline(always)]
    fn run(self, work: impl FnOnce()) {
        self.vectorize(work);
    }
}

/// What every processor of the architecture has. It is for rare types, and for loops that gain
/// nothing from wider vectors, which are then compiled only once. `mul_add` is slow in it.
#[derive(Clone, Copy)]
pub(crate) struct Baseline;

impl Target for Baseline {
    #[inline(always)]
    fn run(self, work: impl FnOnce()) {
        work();
    }
}
