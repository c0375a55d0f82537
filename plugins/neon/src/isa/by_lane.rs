//! The products in which one lane of a row's vector meets whole vectors of filters: f32, and int8
//! with `sdot`.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};
use std::array;

use armnn_cpu_engine::simd::{Dot, LaneDot};
use armnn_cpu_engine::token;
use bytemuck::{Pod, cast};

use super::vectors::{Neon, V, next_pair};

token!(DotProducts: is_aarch64_feature_detected, "neon" "dotprod");

pub(super) trait Products: Copy + Send + Sync + 'static {
    type Element: Pod;

    fn enter<R>(self, work: impl FnOnce() -> R) -> R;
    fn add(self, sums: V, a: V, b: V) -> V;
    fn add_by_lane<const LANE: i32>(self, sums: V, weights: V, inputs: V) -> V;
}

impl Products for Neon {
    type Element = f32;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn add(self, sums: V, a: V, b: V) -> V {
        armnn_cpu_engine::simd::Simd::mul_add_f32(self, a, b, sums)
    }

    #[inline(always)]
    fn add_by_lane<const LANE: i32>(self, mut sums: V, weights: V, inputs: V) -> V {
        // SAFETY: `self` proves the instruction. Given the intrinsic, the compiler broadcasts the
        // lane first, and spills.
        unsafe {
            asm!("fmla {:v}.4s, {:v}.4s, {:v}.s[{}]", inout(vreg) sums, in(vreg) weights, in(vreg) inputs, const LANE, options(nomem, nostack, preserves_flags));
        }
        sums
    }
}

#[inline]
#[target_feature(enable = "dotprod")]
pub(super) fn sdot(mut sums: V, a: V, b: V) -> V {
    // SAFETY: the function's own feature is this instruction's.
    unsafe {
        asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack, preserves_flags))
    };
    sums
}

#[inline]
#[target_feature(enable = "dotprod")]
fn sdot_by_lane<const LANE: i32>(mut sums: V, weights: V, inputs: V) -> V {
    // SAFETY: the function's own feature is this instruction's.
    unsafe {
        asm!("sdot {:v}.4s, {:v}.16b, {:v}.4b[{}]", inout(vreg) sums, in(vreg) weights, in(vreg) inputs, const LANE, options(nomem, nostack, preserves_flags));
    }
    sums
}

impl Products for DotProducts {
    type Element = i8;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.with_features(work)
    }

    #[inline(always)]
    fn add(self, sums: V, a: V, b: V) -> V {
        // SAFETY: `self` proves that the processor has the instruction.
        unsafe { sdot(sums, a, b) }
    }

    #[inline(always)]
    fn add_by_lane<const LANE: i32>(self, sums: V, weights: V, inputs: V) -> V {
        // SAFETY: `self` proves that the processor has the instruction.
        unsafe { sdot_by_lane::<LANE>(sums, weights, inputs) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct ByLane<P>(pub(super) P);

impl<P: Products> ByLane<P> {
    /// # Safety
    /// `weights` must be valid for a vector of each filter.
    #[inline(always)]
    unsafe fn step<const LANE: i32, const ROWS: usize, const VECTORS: usize>(
        self,
        sums: &mut [[V; VECTORS]; ROWS],
        inputs: &[V; ROWS],
        weights: &mut *const V,
    ) {
        let mut filters = [inputs[0]; 2];
        for vector in 0..VECTORS {
            // SAFETY: the weights are valid for `VECTORS` vectors, and each is loaded once.
            unsafe {
                if vector % 2 == 0 && vector + 1 < VECTORS {
                    filters = next_pair(weights);
                } else if vector % 2 == 0 {
                    (filters[0], *weights) = (weights.read_unaligned(), weights.add(1));
                }
            }
            for row in 0..ROWS {
                sums[row][vector] =
                    self.0
                        .add_by_lane::<LANE>(sums[row][vector], filters[vector % 2], inputs[row]);
            }
        }
    }
}

// SAFETY: `accumulate` reads `len` inputs of each row, and `len` weights of each filter.
unsafe impl<P: Products> Dot for ByLane<P> {
    type Simd = Neon;
    type Input = P::Element;
    type Weight = P::Element;
    const GROUP: usize = 4 / size_of::<P::Element>();

    #[inline(always)]
    fn simd(self) -> Neon {
        Neon::BASELINE
    }

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.enter(work)
    }

    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        sums: &mut [[V; VECTORS]; ROWS],
        rows: [*const P::Element; ROWS],
        weights: *const P::Element,
        len: usize,
    ) {
        let mut weights = weights.cast::<V>();
        let bytes = len * size_of::<P::Element>();
        let mut offset = 0;
        // SAFETY: the rows and the weights are valid for `len` inputs, and the loop reads no
        // further.
        unsafe {
            while offset < bytes & !15 {
                let inputs =
                    array::from_fn(|row| rows[row].byte_add(offset).cast::<V>().read_unaligned());
                self.step::<0, ROWS, VECTORS>(sums, &inputs, &mut weights);
                self.step::<1, ROWS, VECTORS>(sums, &inputs, &mut weights);
                self.step::<2, ROWS, VECTORS>(sums, &inputs, &mut weights);
                self.step::<3, ROWS, VECTORS>(sums, &inputs, &mut weights);
                offset += 16;
            }
            while offset < bytes {
                let inputs = array::from_fn(|row| {
                    cast(vsetq_lane_u32::<0>(
                        rows[row].byte_add(offset).cast::<u32>().read_unaligned(),
                        vdupq_n_u32(0),
                    ))
                });
                self.step::<0, ROWS, VECTORS>(sums, &inputs, &mut weights);
                offset += 4;
            }
        }
    }
}

impl<P: Products> LaneDot for ByLane<P> {
    #[inline(always)]
    fn lane_dot(self, sums: V, inputs: V, weights: V) -> V {
        self.0.add(sums, inputs, weights)
    }
}
