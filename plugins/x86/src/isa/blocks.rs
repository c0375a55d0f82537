//! The K loops for block-quantized weights. Codes are the unsigned operand, and inputs the signed.
#![allow(
    clippy::needless_range_loop,
    reason = "tiles are indexed along both axes"
)]

use std::arch::x86_64::*;

use armnn_cpu_engine::intrinsics;
use armnn_cpu_engine::simd::{
    BLOCK_CHUNK, BLOCK_STEP, BlockDot, BlockOperands, BlockVectors, PanelVectors, Simd,
};
use bytemuck::{cast, pod_read_unaligned};

use super::avx2::Avx2;
use super::avx512::Avx512;
use super::dot::{ByteQuads, Int16Pairs, PREFETCHERS_STOP_AT_PAGES, VnniDot};
use super::saturating::BytePairs;

/// The steps whose products of nibbles fit 16 bits: each adds up to 4 * 15 * 127.
const STEPS_IN_16_BITS: usize = 4;

impl BlockVectors for Avx2 {
    intrinsics! {
        fn and_bits(a: __m256i, b: __m256i) -> __m256i { _mm256_and_si256(a, b) }
        fn or_bits(a: __m256i, b: __m256i) -> __m256i { _mm256_or_si256(a, b) }
        fn max_i32(a: __m256i, b: __m256i) -> __m256i { _mm256_max_epi32(a, b) }
        fn greatest_lane(x: __m256i) -> i32 {
            let four = _mm_max_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256::<1>(x));
            let two = _mm_max_epi32(four, _mm_shuffle_epi32::<0x4E>(four));
            _mm_cvtsi128_si32(_mm_max_epi32(two, _mm_shuffle_epi32::<0xB1>(two)))
        }
        fn lane_total(x: __m256i) -> i32 {
            let four = _mm_add_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256::<1>(x));
            let two = _mm_add_epi32(four, _mm_shuffle_epi32::<0x4E>(four));
            _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_shuffle_epi32::<0xB1>(two)))
        }
        fn nearest_integers(x: __m256i) -> __m256i { _mm256_cvtps_epi32(cast(x)) }
        fn narrow_chunk(vectors: [__m256i; 4]) -> [u8; BLOCK_CHUNK] {
            let [low, high]: [__m128i; 2] = cast(_mm256_packs_epi32(vectors[0], vectors[1]));
            cast(_mm_shuffle_epi32::<0xD8>(_mm_packs_epi16(low, high)))
        }
        fn integers_to_f32(x: __m256i) -> __m256i { cast(_mm256_cvtepi32_ps(x)) }
        fn f16_scales(bytes: &[u8]) -> __m256i {
            cast(_mm256_cvtph_ps(pod_read_unaligned(&bytes[..16])))
        }
        fn bf16_scales(bytes: &[u8]) -> __m256i {
            _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(pod_read_unaligned(&bytes[..16])))
        }
    }

    fn streams_need_prefetches(self) -> bool {
        *PREFETCHERS_STOP_AT_PAGES
    }
}

impl BlockVectors for Avx512 {
    intrinsics! {
        fn and_bits(a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
        fn or_bits(a: __m512i, b: __m512i) -> __m512i { _mm512_or_si512(a, b) }
        fn max_i32(a: __m512i, b: __m512i) -> __m512i { _mm512_max_epi32(a, b) }
        fn greatest_lane(x: __m512i) -> i32 { _mm512_reduce_max_epi32(x) }
        fn lane_total(x: __m512i) -> i32 { _mm512_reduce_add_epi32(x) }
        fn nearest_integers(x: __m512i) -> __m512i { _mm512_cvtps_epi32(cast(x)) }
        fn narrow_chunk(vectors: [__m512i; 4]) -> [u8; BLOCK_CHUNK] {
            cast(_mm512_cvtepi32_epi8(vectors[0]))
        }
        fn integers_to_f32(x: __m512i) -> __m512i { cast(_mm512_cvtepi32_ps(x)) }
        fn f16_scales(bytes: &[u8]) -> __m512i {
            cast(_mm512_cvtph_ps(pod_read_unaligned(&bytes[..32])))
        }
        fn bf16_scales(bytes: &[u8]) -> __m512i {
            _mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(pod_read_unaligned(&bytes[..32])))
        }
    }

    fn streams_need_prefetches(self) -> bool {
        *PREFETCHERS_STOP_AT_PAGES
    }
}

/// Sums that start from what centres the codes.
#[inline(always)]
fn initial_sums<S: Simd, const ROWS: usize>(
    simd: S,
    centring: &[i32; ROWS],
) -> [PanelVectors<S>; ROWS] {
    let mut sums = [[simd.splat(0); 2]; ROWS];
    for row in 0..ROWS {
        sums[row] = [simd.splat(centring[row] as u32); 2];
    }
    sums
}

/// Calls `add(sum, codes, inputs)` for each four inputs of one step of each row.
///
/// # Safety
/// `inputs` must be valid for a step of each row.
#[inline(always)]
unsafe fn add_step<S: Simd, const ROWS: usize>(
    simd: S,
    sums: &mut [PanelVectors<S>; ROWS],
    codes: [[S::Vector; 2]; 2],
    inputs: *const i8,
    add: impl Fn(S::Vector, S::Vector, S::Vector) -> S::Vector,
) {
    for half in 0..2 {
        for row in 0..ROWS {
            // SAFETY: each row has two words in the step.
            let word = unsafe { inputs.cast::<u32>().add(2 * row + half).read_unaligned() };
            let inputs = simd.splat(word);
            for vector in 0..2 {
                sums[row][vector] = add(sums[row][vector], codes[vector][half], inputs);
            }
        }
    }
}

impl<Q: ByteQuads<Simd: BlockVectors>> BlockDot for VnniDot<Q> {
    type Simd = Q::Simd;
    const TILE_ROWS: usize = Q::Simd::REGISTERS / 4;

    #[inline(always)]
    fn simd(self) -> Q::Simd {
        self.0.simd()
    }

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.enter(work)
    }

    #[inline(always)]
    unsafe fn block_sums<const BITS: usize, const ROWS: usize>(
        self,
        block: BlockOperands<'_, ROWS>,
    ) -> [PanelVectors<Q::Simd>; ROWS] {
        let simd = self.0.simd();
        let mut sums = initial_sums(simd, block.centring);
        if BITS == 4 && ROWS == 1 {
            // SAFETY: the conditions are the same.
            unsafe { self.add_lone_row(&mut sums[0], &block) };
            return sums;
        }
        for step in 0..block.steps {
            // SAFETY: the inputs and the codes are valid for each step.
            unsafe {
                add_step(
                    simd,
                    &mut sums,
                    simd.load_step::<BITS>(block.codes.add(step * 2 * BITS * Q::Simd::LANES)),
                    block.inputs.add(step * ROWS * BLOCK_STEP),
                    #[inline(always)]
                    |sum, codes, inputs| self.0.add_quads(sum, codes, inputs),
                );
            }
        }
        sums
    }
}

impl<Q: ByteQuads<Simd: BlockVectors>> VnniDot<Q> {
    /// High nibbles stay in their place, and have sums of their own. That spares a shift, and a
    /// row's few sums wait half as long for each other.
    ///
    /// # Safety
    /// As for [`BlockDot::block_sums`], with one row and codes of 4 bits.
    #[inline(always)]
    unsafe fn add_lone_row<const ROWS: usize>(
        self,
        sums: &mut PanelVectors<Q::Simd>,
        block: &BlockOperands<'_, ROWS>,
    ) {
        let simd = self.0.simd();
        let masks = [simd.splat(0x0F0F_0F0F), simd.splat(0xF0F0_F0F0)];
        let mut halves = [*sums, [simd.splat(0); 2]];
        for step in 0..block.steps {
            // SAFETY: a step has two vectors of codes, and two words of inputs.
            let (codes, words) = unsafe {
                (
                    block
                        .codes
                        .cast::<PanelVectors<Q::Simd>>()
                        .add(step)
                        .read_unaligned(),
                    block.inputs.cast::<[u32; 2]>().add(step),
                )
            };
            for half in 0..2 {
                // SAFETY: it is one of those words.
                let inputs = simd.splat(unsafe { words.cast::<u32>().add(half).read_unaligned() });
                for vector in 0..2 {
                    let codes = simd.and_bits(codes[vector], masks[half]);
                    halves[half][vector] = self.0.add_quads(halves[half][vector], codes, inputs);
                }
            }
        }
        for vector in 0..2 {
            sums[vector] = simd.add_i32(halves[0][vector], simd.shift_right(halves[1][vector], 4));
        }
    }
}

/// Without VNNI, products are added in 16 bits. Those of whole bytes would saturate, so 8-bit codes
/// are multiplied as two nibbles.
#[derive(Clone, Copy)]
pub(super) struct NibbleDot<S>(pub(super) S);

impl<S: BytePairs + BlockVectors + Int16Pairs<Simd = S>> BlockDot for NibbleDot<S> {
    type Simd = S;
    const TILE_ROWS: usize = S::REGISTERS / 4;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    unsafe fn block_sums<const BITS: usize, const ROWS: usize>(
        self,
        block: BlockOperands<'_, ROWS>,
    ) -> [PanelVectors<S>; ROWS] {
        let simd = self.0;
        let mut sums = initial_sums(simd, block.centring);
        for first in (0..block.steps).step_by(STEPS_IN_16_BITS) {
            for shift in (0..BITS as u32).step_by(4) {
                let mut halves = [[simd.splat(0); 2]; ROWS];
                for step in first..block.steps.min(first + STEPS_IN_16_BITS) {
                    // SAFETY: the inputs and the codes are valid for each step.
                    unsafe {
                        let mut codes =
                            simd.load_step::<BITS>(block.codes.add(step * 2 * BITS * S::LANES));
                        if BITS == 8 {
                            for codes in codes.as_flattened_mut() {
                                *codes = simd.nibbles(simd.shift_right(*codes, shift))[0];
                            }
                        }
                        add_step(
                            simd,
                            &mut halves,
                            codes,
                            block.inputs.add(step * ROWS * BLOCK_STEP),
                            #[inline(always)]
                            |sum, codes, inputs| simd.add_i16(sum, simd.byte_pairs(codes, inputs)),
                        );
                    }
                }
                let place_value = simd.splat(0x0001_0001 << shift);
                for row in 0..ROWS {
                    for vector in 0..2 {
                        let sum = &mut sums[row][vector];
                        *sum = simd.add_pairs(*sum, halves[row][vector], place_value);
                    }
                }
            }
        }
        sums
    }
}
