//! A dense GEMM with a second K loop, for some of the processor's cores.
//!
//! Both loops read the same packed weights and give the same bits. So each call can take the one
//! that suits the core that it finds itself on.

use std::sync::Arc;

use super::dense::{MIN_TILED_ROWS, tiled_panel};
use super::{Gemm, GemmArgs, GemmKernel, GemmLayout};
use crate::simd::{Dot, Simd};

struct Rescheduled<D, F> {
    usual: Arc<dyn GemmKernel>,
    dot: D,
    suits_core: F,
}

impl Gemm {
    /// This GEMM, with `dot` for its tiles wherever `suits_core` gives true. The two must have the
    /// same layout.
    pub(crate) fn rescheduled<D: Dot>(
        &self,
        dot: D,
        suits_core: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        assert!(self.layout == dot.layout() && !self.packs_lhs());
        Self::new(Rescheduled {
            usual: self.kernel.clone(),
            dot,
            suits_core,
        })
    }
}

// SAFETY: both microkernels have this layout, as `Gemm::rescheduled` checked.
unsafe impl<D: Dot, F: Fn() -> bool + Send + Sync> GemmKernel for Rescheduled<D, F> {
    fn layout(&self) -> GemmLayout {
        self.usual.layout()
    }

    unsafe fn multiply(&self, args: &GemmArgs<'_>) {
        const { assert!(D::Simd::PANEL == 4) };
        // Single rows and single vectors wait for their loads in any order of instructions.
        let suits = args.input_offsets.len() >= MIN_TILED_ROWS && (self.suits_core)();
        // SAFETY: `args` is valid, and each arm has as many vectors as the columns fill.
        unsafe {
            match args.columns.div_ceil(D::Simd::LANES) {
                2 if suits => tiled_panel::<D, 2>(self.dot, args),
                3 if suits => tiled_panel::<D, 3>(self.dot, args),
                4 if suits => tiled_panel::<D, 4>(self.dot, args),
                _ => self.usual.multiply(args),
            }
        }
    }
}
