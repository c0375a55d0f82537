//! [`ByLane`]'s K loop, with loads that hide behind the multiplies.
//!
//! Both cores load 64 bits a cycle, and a 128-bit load stops the multiplies for two. So each vector
//! comes in three pieces: its low half is loaded in place, and its high half is loaded into a
//! general register, and inserted later.
//!
//! A *word* is the 32 bits of a row that one multiply reads. A *group* multiplies one vector of
//! weights by a word of each of the six rows, and meanwhile fetches the next group's weights. A
//! *pass* is the groups of two words. An input vector has those two words of two rows, so the
//! first three groups of a pass fetch all the inputs of the next. With 24 sums, two vectors of
//! weights and twice three of inputs, every register is in use.

use std::arch::asm;
use std::array;
use std::mem::swap;

use armnn_cpu_engine::simd::Dot;
use bytemuck::Zeroable;

use super::{add, advance};
use crate::isa::by_lane::{ByLane, Products};
use crate::isa::vectors::{Neon, V};

/// The bytes of each row that a pass reads.
const PASS_BYTES: usize = 8;
/// How far ahead the A53 asks for weights. Its own prefetcher is slow to start.
const PREFETCH_BYTES: usize = 512;

/// With `A55`, the schedule is for that core, and otherwise for the A53. It takes tiles of five or
/// six rows by two to four vectors.
#[derive(Clone, Copy)]
pub(in crate::isa) struct HalfLoads<P, const A55: bool>(pub(in crate::isa) P);

// SAFETY: `accumulate` reads `len` inputs of each row, and `len` weights of each filter.
unsafe impl<P: Products, const A55: bool> Dot for HalfLoads<P, A55> {
    type Simd = Neon;
    type Input = P::Element;
    type Weight = P::Element;
    const GROUP: usize = ByLane::<P>::GROUP;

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
        const { assert!(ROWS <= 6 && 2 <= VECTORS && VECTORS <= 4) };
        let bytes = len * size_of::<P::Element>();
        let end = bytes & !(PASS_BYTES - 1);
        // SAFETY: the passes cover `end` bytes of each row, and the last fetches nothing for
        // another. At most one word is then left.
        unsafe {
            if end > 0 {
                let rows = array::from_fn(|row| rows[row.min(ROWS - 1)].cast());
                let mut state = Loop::<P, A55, VECTORS>::start(self.0, rows, weights.cast());
                // After two passes, the inputs are back in the registers where they began.
                while state.offset < end - PASS_BYTES {
                    state.pass::<ROWS, false>(sums);
                    state.pass::<ROWS, false>(sums);
                }
                if state.offset < end {
                    state.pass::<ROWS, false>(sums);
                }
                state.pass::<ROWS, true>(sums);
            }
            if end < bytes {
                let rows = array::from_fn(|row| rows[row].byte_add(end));
                let weights = weights.byte_add(4 * VECTORS * end);
                ByLane(self.0).accumulate(sums, rows, weights, Self::GROUP);
            }
        }
    }
}

/// What one group hands to the next. The `unsafe` methods need the operands of
/// [`Dot::accumulate`]. Unless a pass is the `LAST`, those must hold another.
struct Loop<P, const A55: bool, const VECTORS: usize> {
    products: P,
    rows: [*const u8; 6],
    /// Of the next pass, in each row.
    offset: usize,
    /// Once a word's first group has moved it, it is at the third vector of that word's weights.
    stream: *const u8,
    weights: V,
    next_weights: V,
    inputs: [V; 3],
    next_inputs: [V; 3],
    /// High halves that wait to be inserted.
    high_weights: u64,
    high_inputs: u64,
}

impl<P: Products, const A55: bool, const VECTORS: usize> Loop<P, A55, VECTORS> {
    #[inline(always)]
    unsafe fn start(products: P, rows: [*const u8; 6], weights: *const u8) -> Self {
        // SAFETY: there is a pass, so each row has two words, and there are two vectors of weights.
        unsafe {
            let words = |row: usize| rows[row].cast::<u64>().read_unaligned();
            Self {
                products,
                rows,
                offset: PASS_BYTES,
                stream: weights.wrapping_add(32).wrapping_sub(16 * VECTORS),
                weights: weights.cast::<V>().read_unaligned(),
                inputs: array::from_fn(|pair| {
                    bytemuck::cast([words(2 * pair), words(2 * pair + 1)])
                }),
                next_weights: V::zeroed(),
                next_inputs: [V::zeroed(); 3],
                high_weights: weights.add(24).cast::<u64>().read_unaligned(),
                high_inputs: 0,
            }
        }
    }

    #[inline(always)]
    unsafe fn pass<const ROWS: usize, const LAST: bool>(
        &mut self,
        sums: &mut [[V; VECTORS]; ROWS],
    ) {
        macro_rules! groups {
            ($word:literal, $odd:literal: $($vector:literal)+) => { $(if const { $vector < VECTORS } {
                // SAFETY: the groups come in their order.
                unsafe { self.group::<ROWS, LAST, $word, $odd>(sums, $vector) }
            })+ };
        }
        groups!(0, 2: 0 1 2 3);
        groups!(1, 3: 0 1 2 3);
        swap(&mut self.inputs, &mut self.next_inputs);
    }

    /// `WORD` is also the lane of the even rows, and `ODD` is that of the others.
    #[inline(always)]
    unsafe fn group<const ROWS: usize, const LAST: bool, const WORD: i32, const ODD: i32>(
        &mut self,
        sums: &mut [[V; VECTORS]; ROWS],
        vector: usize,
    ) {
        let group = WORD as usize * VECTORS + vector;
        let is_followed_by = |groups: usize| !LAST || group + groups < 2 * VECTORS;
        // Of the next group's weights, before the stream moves.
        let place = 16 * ((vector + VECTORS - 1) % VECTORS);
        // Each is one instruction, or none where this group has no such work.
        macro_rules! issue {
            ($($verb:ident $object:tt),+) => {{ $(issue!(@ $verb $object);)+ }};
            (@ multiply $row:literal) => { if const { $row < ROWS } {
                let sum = &mut sums[$row][vector];
                let inputs = self.inputs[$row / 2];
                *sum = match const { $row % 2 == 0 } {
                    true => self.products.add_by_lane::<WORD>(*sum, self.weights, inputs),
                    false => self.products.add_by_lane::<ODD>(*sum, self.weights, inputs),
                };
            } };
            (@ low weights) => { if is_followed_by(1) { low(&mut self.next_weights, self.stream, place) } };
            (@ high weights) => { if is_followed_by(1) { self.high_weights = high(self.stream, place + 8) } };
            (@ later weights) => { if is_followed_by(2) { self.high_weights = high(self.stream, 16 * vector + 8) } };
            (@ join weights) => { if is_followed_by(1) { insert(&mut self.next_weights, self.high_weights) } };
            (@ move weights) => { if vector == 0 { self.stream = advance(self.stream, 16 * VECTORS) } };
            (@ prefetch weights) => { if vector == 0 { prefetch(self.stream) } };
            (@ low inputs) => { if !LAST && group < 3 { low(&mut self.next_inputs[group], self.rows[2 * group], self.offset) } };
            (@ high inputs) => { if !LAST && group < 3 { self.high_inputs = high(self.rows[2 * group + 1], self.offset) } };
            (@ join inputs) => { if !LAST && (1..4).contains(&group) { insert(&mut self.next_inputs[group - 1], self.high_inputs) } };
            (@ move inputs) => { if !LAST && group == 3 { self.offset = add(self.offset, PASS_BYTES) } };
        }
        // SAFETY: weights are loaded only for groups that follow, and inputs for a pass that does.
        // Each line below is meant to take one cycle.
        unsafe {
            if A55 {
                // Any one of the pieces issues beside a multiply. The high half of the weights
                // comes a group earlier, in time for its insertion.
                issue!(low weights); // beside the last multiply of the group before
                issue!(multiply 0, join inputs, move weights);
                issue!(multiply 1, low inputs, move inputs);
                issue!(multiply 2, join weights);
                issue!(multiply 3, high inputs);
                issue!(multiply 4, later weights);
                issue!(multiply 5);
            } else {
                // Only general registers can be written beside a multiply, but a load and an
                // insertion share a cycle. Neither can issue four cycles after an `fmla`, so
                // they get every fourth cycle.
                issue!(high weights); // beside the last multiply of the group before
                issue!(low weights, join inputs);
                issue!(multiply 0, move weights, move inputs);
                issue!(multiply 1);
                issue!(multiply 2, high inputs);
                issue!(low inputs, join weights);
                issue!(multiply 3);
                issue!(multiply 4, prefetch weights);
                issue!(multiply 5);
            }
        }
        swap(&mut self.weights, &mut self.next_weights);
    }
}

/// The old value counts as an input, so that the compiler reuses its register. Given the choice, it
/// spills.
///
/// # Safety
/// Eight bytes must be valid to read at that offset.
#[inline(always)]
unsafe fn low(vector: &mut V, base: *const u8, offset: usize) {
    // SAFETY: the caller vouches for the bytes.
    unsafe {
        asm!("ldr {:d}, [{}, {}]", inout(vreg) *vector, in(reg) base, in(reg) offset, options(readonly, nostack, preserves_flags));
    }
}

/// # Safety
/// As for [`low`].
#[inline(always)]
unsafe fn high(base: *const u8, offset: usize) -> u64 {
    let bits;
    // SAFETY: the caller vouches for the bytes.
    unsafe {
        asm!("ldr {}, [{}, {}]", lateout(reg) bits, in(reg) base, in(reg) offset, options(readonly, nostack, preserves_flags));
    }
    bits
}

#[inline(always)]
fn insert(vector: &mut V, high: u64) {
    // SAFETY: every core has this instruction.
    unsafe {
        asm!("ins {:v}.d[1], {}", inout(vreg) *vector, in(reg) high, options(nomem, nostack, preserves_flags));
    }
}

#[inline(always)]
fn prefetch(stream: *const u8) {
    // SAFETY: a prefetch of any address is harmless.
    unsafe {
        asm!("prfm pldl1keep, [{}, {}]", in(reg) stream, const PREFETCH_BYTES, options(readonly, nostack, preserves_flags));
    }
}
