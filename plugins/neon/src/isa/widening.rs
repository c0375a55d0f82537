//! Integer products with the widening multiplies that every core has.

use std::arch::aarch64::*;
use std::arch::asm;
use std::array;
use std::marker::PhantomData;

use armnn_cpu_engine::simd::{Dot, LaneDot};
use bytemuck::{Pod, cast};

use super::vectors::{Neon, V};

/// int16 inputs by weights of type `W`: `i16` or `i8`.
#[derive(Clone, Copy)]
pub(super) struct Int16Dot<W>(Neon, PhantomData<W>);

impl<W: Pod> Int16Dot<W> {
    pub(super) fn new(neon: Neon) -> Self {
        Self(neon, PhantomData)
    }

    /// # Safety
    /// `weights` must be valid for one of each filter.
    #[inline(always)]
    unsafe fn step<const LANE: i32, const ROWS: usize, const VECTORS: usize>(
        self,
        sums: &mut [[V; VECTORS]; ROWS],
        inputs: &[int16x8_t; ROWS],
        weights: &mut *const W,
    ) {
        // SAFETY: `self` proves the instructions, and the caller vouches for the weights.
        unsafe {
            for pair in 0..VECTORS.div_ceil(2) {
                let from = weights.add(8 * pair);
                let is_whole = 2 * pair + 1 < VECTORS;
                let filters = match (size_of::<W>(), is_whole) {
                    (1, true) => vmovl_s8(vld1_s8(from.cast())),
                    (1, false) => vmovl_s8(cast([from.cast::<u32>().read_unaligned(), 0])),
                    (_, true) => vld1q_s16(from.cast()),
                    (_, false) => vcombine_s16(vld1_s16(from.cast()), vdup_n_s16(0)),
                };
                for row in 0..ROWS {
                    let sums = &mut sums[row];
                    let input = inputs[row];
                    asm!("smlal {:v}.4s, {:v}.4h, {:v}.h[{}]", inout(vreg) sums[2 * pair], in(vreg) filters, in(vreg_low16) input, const LANE, options(nomem, nostack, preserves_flags));
                    if is_whole {
                        asm!("smlal2 {:v}.4s, {:v}.8h, {:v}.h[{}]", inout(vreg) sums[2 * pair + 1], in(vreg) filters, in(vreg_low16) input, const LANE, options(nomem, nostack, preserves_flags));
                    }
                }
            }
            *weights = weights.add(4 * VECTORS);
        }
    }
}

// SAFETY: `accumulate` reads `len` inputs of each row, and `len` weights of each filter.
unsafe impl<W: Pod + Send + Sync> Dot for Int16Dot<W> {
    type Simd = Neon;
    type Input = i16;
    type Weight = W;
    const GROUP: usize = 1;

    #[inline(always)]
    fn simd(self) -> Neon {
        self.0
    }

    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        sums: &mut [[V; VECTORS]; ROWS],
        rows: [*const i16; ROWS],
        mut weights: *const W,
        len: usize,
    ) {
        let mut offset = 0;
        // SAFETY: the rows and the weights are valid for `len` inputs, and the loop reads no
        // further.
        unsafe {
            while offset < 2 * (len & !7) {
                let inputs = array::from_fn(|row| vld1q_s16(rows[row].byte_add(offset)));
                macro_rules! steps {
                    ($($lane:literal)+) => { $(self.step::<$lane, ROWS, VECTORS>(sums, &inputs, &mut weights);)+ };
                }
                steps!(0 1 2 3 4 5 6 7);
                offset += 16;
            }
            while offset < 2 * len {
                self.step::<0, ROWS, VECTORS>(
                    sums,
                    &array::from_fn(|row| vld1q_dup_s16(rows[row].byte_add(offset))),
                    &mut weights,
                );
                offset += 2;
            }
        }
    }
}

impl LaneDot for Int16Dot<i16> {
    const PLANAR: bool = true;

    #[inline(always)]
    fn lane_dot(self, sums: V, inputs: V, weights: V) -> V {
        let a = cast(inputs);
        let b = cast(weights);
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe { vmlal_high_s16(vmlal_s16(sums, vget_low_s16(a), vget_low_s16(b)), a, b) }
    }
}

/// int8 by weights above -128. Two such products fit 16 bits, so three instructions do the work of
/// four.
#[derive(Clone, Copy)]
pub(super) struct WideningInt8Dot(pub(super) Neon);

// SAFETY: `accumulate` reads `len` inputs of each row, and `len` weights of each filter.
unsafe impl Dot for WideningInt8Dot {
    type Simd = Neon;
    type Input = i8;
    type Weight = i8;
    const GROUP: usize = 2;
    const STEP: usize = 4;
    const TAKES_MINUS_128: bool = false;

    #[inline(always)]
    fn simd(self) -> Neon {
        self.0
    }

    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        sums: &mut [[V; VECTORS]; ROWS],
        mut rows: [*const i8; ROWS],
        weights: *const i8,
        len: usize,
    ) {
        // SAFETY: `self` proves the instructions, and the caller vouches for the memory.
        unsafe {
            let end = weights.add(4 * VECTORS * len);
            let mut weights = weights;
            while weights < end {
                // Each is two weights of eight filters. After an odd number of vectors, the upper
                // half is not used.
                let load = |group: usize, pair: usize| match (
                    weights.add(8 * (group * VECTORS + 2 * pair)),
                    VECTORS.saturating_sub(2 * pair),
                ) {
                    (_, 0) => vdupq_n_s8(0),
                    (from, 1) => vcombine_s8(vld1_s8(from), vdup_n_s8(0)),
                    (from, _) => vld1q_s8(from),
                };
                let filters: [[_; 2]; 4] = array::from_fn(|pair| [load(0, pair), load(1, pair)]);
                for (sums, row) in sums.iter_mut().zip(&mut rows) {
                    let (first, second): (int8x16_t, int8x16_t);
                    asm!("ld2r {{v0.8h, v1.8h}}, [{}], #4", inout(reg) *row, out("v0") first, out("v1") second, options(nostack, readonly, preserves_flags));
                    for (sums, [early, late]) in sums.chunks_mut(2).zip(filters) {
                        let [low, high] = sums else {
                            sums[0] = vpadalq_s16(
                                sums[0],
                                vmlal_s8(
                                    vmull_s8(vget_low_s8(early), vget_low_s8(first)),
                                    vget_low_s8(late),
                                    vget_low_s8(second),
                                ),
                            );
                            continue;
                        };
                        asm!(
                            "smull {a:v}.8h, {early:v}.8b, {first:v}.8b",
                            "smull2 {b:v}.8h, {early:v}.16b, {first:v}.16b",
                            "smlal {a:v}.8h, {late:v}.8b, {second:v}.8b",
                            "smlal2 {b:v}.8h, {late:v}.16b, {second:v}.16b",
                            "sadalp {low:v}.4s, {a:v}.8h",
                            "sadalp {high:v}.4s, {b:v}.8h",
                            low = inout(vreg) *low, high = inout(vreg) *high, a = out(vreg) _, b = out(vreg) _,
                            early = in(vreg) early, late = in(vreg) late, first = in(vreg) first, second = in(vreg) second,
                            options(nomem, nostack, preserves_flags),
                        );
                    }
                }
                weights = weights.add(16 * VECTORS);
            }
        }
    }
}
