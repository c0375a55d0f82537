//! [`WideningInt8Dot`]'s K loop, for three rows at a time.
//!
//! Each sum takes a chain of three instructions. A whole tile leaves registers for only two chains,
//! so an in-order core would wait at every link. Half a tile leaves room for six.

use std::arch::asm;

use armnn_cpu_engine::simd::Dot;
use bytemuck::{Zeroable, cast};

use super::advance;
use crate::isa::vectors::{Neon, V};
use crate::isa::widening::WideningInt8Dot;

const HALF_ROWS: usize = 3;

/// It takes tiles of up to six rows by four vectors.
#[derive(Clone, Copy)]
pub(in crate::isa) struct HalfTiles(pub(in crate::isa) WideningInt8Dot);

// SAFETY: `accumulate` reads `len` inputs of each row, and `len` weights of each filter.
unsafe impl Dot for HalfTiles {
    type Simd = Neon;
    type Input = i8;
    type Weight = i8;
    const GROUP: usize = WideningInt8Dot::GROUP;
    const STEP: usize = WideningInt8Dot::STEP;
    const TAKES_MINUS_128: bool = false;

    #[inline(always)]
    fn simd(self) -> Neon {
        self.0.simd()
    }

    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        sums: &mut [[V; VECTORS]; ROWS],
        rows: [*const i8; ROWS],
        weights: *const i8,
        len: usize,
    ) {
        const { assert!(ROWS <= 2 * HALF_ROWS && VECTORS <= 4) };
        // SAFETY: both halves have the operands of the whole.
        unsafe {
            half::<ROWS, VECTORS, 0>(sums, rows, weights, len);
            half::<ROWS, VECTORS, HALF_ROWS>(sums, rows, weights, len);
        }
    }
}

/// The half that starts at row `FIRST`.
///
/// # Safety
/// As for [`Dot::accumulate`].
#[inline(always)]
unsafe fn half<const ROWS: usize, const VECTORS: usize, const FIRST: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    mut rows: [*const i8; ROWS],
    mut weights: *const i8,
    len: usize,
) {
    // Runs `$body` for each row of this half, with its place there.
    macro_rules! each_row {
        ($row:ident => $body:expr) => { each_row!($row => $body; 0 1 2) };
        ($row:ident => $body:expr; $($place:literal)+) => { $(if const { FIRST + $place < ROWS } {
            let $row = $place;
            $body;
        })+ };
    }
    // SAFETY: each turn reads four inputs of each row and four weights of each filter, and `len`
    // is a multiple of four.
    unsafe {
        let end = weights.add(4 * VECTORS * len);
        while weights < end {
            // Each step of four has an early pair and a late one. A vector has a pair of weights of
            // eight filters, or a row's pair in every lane. The loads come in the order of their
            // use, and take so long to issue that the first has arrived by then.
            let mut inputs = [[V::zeroed(); 2]; HALF_ROWS];
            let mut filters = [[V::zeroed(); 2]; 2];
            filters[0] = load_filters::<VECTORS>(weights, 0);
            each_row!(row => inputs[row] = load_pairs(rows[FIRST + row], row));
            if VECTORS > 2 {
                filters[1] = load_filters::<VECTORS>(weights, 1);
            }
            each_row!(row => rows[FIRST + row] = advance(rows[FIRST + row], 4));
            weights = advance(weights, 16 * VECTORS);
            for eight in 0..VECTORS.div_ceil(2) {
                let has_upper = 2 * eight + 1 < VECTORS;
                let mut products = [[V::zeroed(); 2]; HALF_ROWS];
                let [early, late] = filters[eight];
                each_row!(row => {
                    asm!("smull {:v}.8h, {:v}.8b, {:v}.8b", lateout(vreg) products[row][0], in(vreg) early, in(vreg) inputs[row][0], options(nomem, nostack, preserves_flags));
                    if has_upper {
                        asm!("smull2 {:v}.8h, {:v}.16b, {:v}.16b", lateout(vreg) products[row][1], in(vreg) early, in(vreg) inputs[row][0], options(nomem, nostack, preserves_flags));
                    }
                });
                each_row!(row => {
                    asm!("smlal {:v}.8h, {:v}.8b, {:v}.8b", inout(vreg) products[row][0], in(vreg) late, in(vreg) inputs[row][1], options(nomem, nostack, preserves_flags));
                    if has_upper {
                        asm!("smlal2 {:v}.8h, {:v}.16b, {:v}.16b", inout(vreg) products[row][1], in(vreg) late, in(vreg) inputs[row][1], options(nomem, nostack, preserves_flags));
                    }
                });
                each_row!(row => for upper in 0..1 + usize::from(has_upper) {
                    asm!("sadalp {:v}.4s, {:v}.8h", inout(vreg) sums[FIRST + row][2 * eight + upper], in(vreg) products[row][upper], options(nomem, nostack, preserves_flags));
                });
            }
        }
    }
}

/// The early and the late weights of the first or the second eight filters. After an odd number of
/// vectors there are only four.
///
/// # Safety
/// A step's weights must be valid to read.
#[inline(always)]
unsafe fn load_filters<const VECTORS: usize>(weights: *const i8, eight: usize) -> [V; 2] {
    let load = |pair: usize| {
        let from = weights.wrapping_add(8 * (pair * VECTORS + 2 * eight));
        // SAFETY: these are the weights of filters that exist.
        unsafe {
            match 2 * eight + 1 < VECTORS {
                true => from.cast::<V>().read_unaligned(),
                false => cast([from.cast::<u64>().read_unaligned(), 0]),
            }
        }
    };
    [load(0), load(1)]
}

/// Each of two pairs of inputs, in every lane. The instruction needs neighbouring registers, so
/// each place in a half has its own.
///
/// # Safety
/// The inputs must be valid to read.
#[inline(always)]
unsafe fn load_pairs(from: *const i8, place: usize) -> [V; 2] {
    let (early, late);
    // SAFETY: the caller vouches for the inputs.
    unsafe {
        match place {
            0 => {
                asm!("ld2r {{v0.8h, v1.8h}}, [{}]", in(reg) from, out("v0") early, out("v1") late, options(readonly, nostack, preserves_flags))
            }
            1 => {
                asm!("ld2r {{v2.8h, v3.8h}}, [{}]", in(reg) from, out("v2") early, out("v3") late, options(readonly, nostack, preserves_flags))
            }
            _ => {
                asm!("ld2r {{v4.8h, v5.8h}}, [{}]", in(reg) from, out("v4") early, out("v5") late, options(readonly, nostack, preserves_flags))
            }
        }
    }
    [early, late]
}
