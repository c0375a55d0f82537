//! 256-bit vectors.

mod loops;
mod vnni;

use std::arch::asm;
use std::arch::x86_64::*;

use armnn_cpu_engine::simd::{ChannelScale, Half, Narrowing, Simd, mode, store_prefix, store_rows};
use armnn_cpu_engine::{intrinsics, token};
use bytemuck::cast;
use loops::{add_block_of_two, add_byte_block, add_byte_tile, add_signed_byte_tile, add_tile};

use super::dot::Int16Pairs;
use super::saturating::{Byte, BytePairs};
use super::scaler::{ORIGIN, Scaler, steps_avoid_integers};

type V = __m256i;

token!(Avx2: is_x86_feature_detected, "avx2" "fma" "f16c" "popcnt");
token!(AvxVnni: is_x86_feature_detected, "avx2" "fma" "f16c" "popcnt" "avxvnni");

impl Avx2 {
    /// Packs two vectors that were scaled in `MODE`.
    #[inline(always)]
    fn to_words<const MODE: u8>(self, a: V, b: V) -> V {
        let origin = if matches!(MODE, mode::POSITIVE | mode::DOUBLE) {
            ORIGIN
        } else {
            0
        };
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe { _mm256_subs_epi16(_mm256_packs_epi32(a, b), _mm256_set1_epi16(origin)) }
    }

    intrinsics! {
            fn first_lanes(count: usize) -> V {
                _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
            }

            fn in_one_binade(shifted: V, multiplier: [V; 2], inner: V) -> V {
    let real = _mm256_cvtepi32_ps(shifted);
    let [coarse, fine] = cast::<_, [__m256; 2]>(multiplier);
                _mm256_cvttps_epi32(_mm256_fmadd_ps(real, coarse, _mm256_fmadd_ps(real, fine, cast(inner))))
            }

            fn upper_halves(x: V, scaler: &Scaler<V>) -> V {
                let even = _mm256_add_epi64(_mm256_mul_epi32(x, scaler.mantissas[0]), scaler.addends[0]);
                let odd = _mm256_mul_epi32(_mm256_shuffle_epi32::<0xF5>(x), scaler.mantissas[1]);
                _mm256_blend_epi32::<0xAA>(_mm256_shuffle_epi32::<0xF5>(even), _mm256_add_epi64(odd, scaler.addends[1]))
            }
        }
}

// SAFETY: `LANES` is the number of 32-bit lanes in `V`.
unsafe impl Simd for Avx2 {
    type Vector = V;
    type Scaler = Scaler<V>;
    const LANES: usize = 8;
    const PANEL: usize = 2;
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        self.with_features(work)
    }

    intrinsics! {
            fn splat(bits: u32) -> V { _mm256_set1_epi32(bits as i32) }
            fn add_f32(a: V, b: V) -> V { cast(_mm256_add_ps(cast(a), cast(b))) }
            fn sub_f32(a: V, b: V) -> V { cast(_mm256_sub_ps(cast(a), cast(b))) }
            fn mul_f32(a: V, b: V) -> V { cast(_mm256_mul_ps(cast(a), cast(b))) }
            fn div_f32(a: V, b: V) -> V { cast(_mm256_div_ps(cast(a), cast(b))) }
            fn abs_f32(x: V) -> V { _mm256_and_si256(x, _mm256_set1_epi32(i32::MAX)) }
            fn mul_add_f32(a: V, b: V, c: V) -> V { cast(_mm256_fmadd_ps(cast(a), cast(b), cast(c))) }
            fn max_f32(best: V, x: V) -> V { cast(_mm256_max_ps(cast(x), cast(best))) }
            fn clamp_f32(x: V, bounds: [V; 2]) -> V {
                cast(_mm256_min_ps(cast(bounds[1]), _mm256_max_ps(cast(bounds[0]), cast(x))))
            }
            fn add_i32(a: V, b: V) -> V { _mm256_add_epi32(a, b) }
            fn sub_i32(a: V, b: V) -> V { _mm256_sub_epi32(a, b) }
            fn mul_i32(a: V, b: V) -> V { _mm256_mullo_epi32(a, b) }
            fn shift_right(x: V, count: u32) -> V { _mm256_srav_epi32(x, _mm256_set1_epi32(count as i32)) }
            fn add_products(start: V, values: [V; 2], factors: [i16; 2]) -> V {
                let upper = _mm256_slli_epi32::<16>(values[1]);
                _mm256_add_epi32(start, _mm256_madd_epi16(_mm256_blend_epi16::<0xAA>(values[0], upper), _mm256_set1_epi32(cast(factors))))
            }
            fn add_i16(a: V, b: V) -> V { _mm256_add_epi16(a, b) }
            fn sub_i16(a: V, b: V) -> V { _mm256_sub_epi16(a, b) }
            fn select_negative(condition: V, a: V, b: V) -> V { cast(_mm256_blendv_ps(cast(b), cast(a), cast(condition))) }
            fn permute(x: V, lanes: V) -> V { _mm256_permutevar8x32_epi32(x, lanes) }
            fn zip(a: V, b: V) -> [V; 2] {
    let low = _mm256_unpacklo_epi32(a, b);
    let high = _mm256_unpackhi_epi32(a, b);
                [_mm256_permute2x128_si256::<0x20>(low, high), _mm256_permute2x128_si256::<0x31>(low, high)]
            }
            fn prefetch(address: *const u8) -> () { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        }

    /// A shuffle takes the low four bits, and gives zero if the top one is set. The other three
    /// choose by blends.
    #[inline(always)]
    fn look_up(self, table: &[u8; 256], bytes: V) -> V {
        // SAFETY: `self` proves the instructions, and each load is of one sixteenth of the table.
        unsafe {
            let flipped = _mm256_xor_si256(bytes, _mm256_set1_epi8(i8::MIN));
            let mut found = [bytes; 8];
            for (row, found) in found.iter_mut().enumerate() {
                let low =
                    _mm256_broadcastsi128_si256(_mm_loadu_si128(table[16 * row..].as_ptr().cast()));
                let high = _mm256_broadcastsi128_si256(_mm_loadu_si128(
                    table[128 + 16 * row..].as_ptr().cast(),
                ));
                *found = _mm256_or_si256(
                    _mm256_shuffle_epi8(low, bytes),
                    _mm256_shuffle_epi8(high, flipped),
                );
            }
            let mut choice = bytes;
            for half in [4, 2, 1] {
                choice = _mm256_add_epi8(choice, choice);
                for row in 0..half {
                    found[row] = _mm256_blendv_epi8(found[row], found[row + half], choice);
                }
            }
            found[0]
        }
    }

    #[inline(always)]
    fn widen<const SIGNED: bool>(self, bytes: &[u8]) -> V {
        // SAFETY: `self` proves the instructions, and the slice has the bytes.
        unsafe {
            let bytes = _mm_loadl_epi64(bytes[..8].as_ptr().cast());
            if SIGNED {
                _mm256_cvtepi8_epi32(bytes)
            } else {
                _mm256_cvtepu8_epi32(bytes)
            }
        }
    }

    #[inline(always)]
    fn widen_half(self, half: Half, bits: &[u16]) -> V {
        // SAFETY: `self` proves the instructions, and the slice has the floats.
        unsafe {
            let bits = _mm_loadu_si128(bits[..8].as_ptr().cast());
            match half {
                Half::F16 => cast(_mm256_cvtph_ps(bits)),
                Half::Bf16 => _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(bits)),
            }
        }
    }

    #[inline(always)]
    fn narrow_to_f16(self, x: V, bits: &mut [u16]) {
        // SAFETY: `self` proves the instructions, and the slice has room for the floats.
        unsafe {
            let narrow = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(x));
            _mm_storeu_si128(bits[..8].as_mut_ptr().cast(), narrow);
        }
    }

    #[inline(always)]
    unsafe fn load_part(self, from: *const u32, count: usize) -> V {
        // SAFETY: the caller vouches for the lanes that the mask lets through.
        unsafe { _mm256_maskload_epi32(from.cast(), self.first_lanes(count)) }
    }

    #[inline(always)]
    unsafe fn store_part(self, mut to: *mut u32, count: usize, vector: V) {
        // SAFETY: each piece is a set bit of `count`, so just those lanes are written. A masked
        // store would be several times slower on AMD's cores.
        unsafe {
            if count == 8 {
                return _mm256_storeu_si256(to.cast(), vector);
            }
            let mut rest = _mm256_castsi256_si128(vector);
            if count & 4 != 0 {
                _mm_storeu_si128(to.cast(), rest);
                (rest, to) = (_mm256_extracti128_si256::<1>(vector), to.add(4));
            }
            if count & 2 != 0 {
                _mm_storel_epi64(to.cast(), rest);
                (rest, to) = (_mm_unpackhi_epi64(rest, rest), to.add(2));
            }
            if count & 1 != 0 {
                to.write_unaligned(_mm_cvtsi128_si32(rest) as u32);
            }
        }
    }

    #[inline(always)]
    unsafe fn store_bytes<const ROWS: usize, const MODE: u8>(
        self,
        to: [*mut u8; ROWS],
        count: usize,
        [a, b, c, d]: [V; 4],
        narrowing: Narrowing,
    ) {
        let narrowing = narrowing.in_mode::<MODE>();
        // SAFETY: `self` proves the instructions, and the caller vouches for `count` bytes of each
        // row.
        unsafe {
            let packed =
                _mm256_packs_epi16(self.to_words::<MODE>(a, b), self.to_words::<MODE>(c, d));
            let bounded = _mm256_min_epi8(
                _mm256_max_epi8(packed, _mm256_set1_epi8(narrowing.min)),
                _mm256_set1_epi8(narrowing.max),
            );
            let flipped = _mm256_xor_si256(bounded, _mm256_set1_epi8(narrowing.flip as i8));
            let ordered =
                _mm256_permutevar8x32_epi32(flipped, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
            store_rows::<ROWS, 32>(to, count, cast(ordered));
        }
    }

    fn supports_fast_modes(channel: ChannelScale) -> bool {
        steps_avoid_integers(channel)
    }

    fn scaler(channels: &[ChannelScale], mode: u8) -> Scaler<V> {
        if matches!(mode, mode::POSITIVE | mode::DOUBLE) {
            Scaler::in_one_binade(channels)
        } else {
            Scaler::new(channels, mode)
        }
    }

    #[inline(always)]
    fn begin_scale(self, x: V, scaler: &Scaler<V>) -> V {
        self.add_i32(x, scaler.extra)
    }

    #[inline(always)]
    fn finish_scale(self, x: V, scaler: &Scaler<V>) -> V {
        self.in_one_binade(x, scaler.mantissas, scaler.addends[0])
    }

    #[inline(always)]
    fn scale<const MODE: u8>(self, x: V, scaler: &Scaler<V>) -> V {
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe {
            match MODE {
                mode::POSITIVE => self.finish_scale(self.begin_scale(x, scaler), scaler),
                mode::DOUBLE => {
                    let [above, below] = scaler.addends;
                    self.in_one_binade(
                        self.begin_scale(x, scaler),
                        scaler.mantissas,
                        self.select_negative(x, below, above),
                    )
                }
                mode::SIGNED => {
                    let below_zero = _mm256_and_si256(_mm256_srai_epi32::<31>(x), scaler.extra);
                    let upper = self.upper_halves(_mm256_sllv_epi32(x, scaler.left), scaler);
                    _mm256_srav_epi32(_mm256_add_epi32(upper, below_zero), scaler.right)
                }
                mode::AWAY => {
                    let upper = self
                        .upper_halves(_mm256_sllv_epi32(_mm256_abs_epi32(x), scaler.left), scaler);
                    _mm256_add_epi32(
                        _mm256_sign_epi32(_mm256_srav_epi32(upper, scaler.right), x),
                        scaler.extra,
                    )
                }
                _ => {
                    let product = _mm256_mul_ps(_mm256_cvtepi32_ps(x), cast(scaler.mantissas[0]));
                    _mm256_add_epi32(_mm256_cvtps_epi32(product), scaler.extra)
                }
            }
        }
    }
}

/// Keeps the compiler from reordering a chain of additions, which would need more registers than
/// there are.
#[inline]
#[target_feature(enable = "avx2")]
fn unreordered(mut sum: V) -> V {
    // SAFETY: it does nothing.
    unsafe { asm!("/* {} */", inout(ymm_reg) sum, options(pure, nomem, nostack, preserves_flags)) };
    sum
}

impl BytePairs for Avx2 {
    intrinsics! {
        fn byte_pairs(unsigned: V, signed: V) -> V { _mm256_maddubs_epi16(unsigned, signed) }
        fn add_halves(sums: V, halves: V) -> V { unreordered(_mm256_add_epi32(sums, _mm256_madd_epi16(halves, _mm256_set1_epi16(1)))) }
    }

    #[inline(always)]
    fn admit<I: Byte>(self, inputs: V, bound: &mut V, limits: V) -> u32 {
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe {
            let zero = _mm256_setzero_si256();
            let ones = _mm256_set1_epi8(1);
            let (grown, surplus) = if I::SIGNED {
                let above = self.byte_pairs(_mm256_max_epi8(inputs, zero), ones);
                let below = self.byte_pairs(_mm256_abs_epi8(_mm256_min_epi8(inputs, zero)), ones);
                let grown = _mm256_adds_epu8(
                    *bound,
                    _mm256_or_si256(above, _mm256_slli_epi16::<8>(below)),
                );
                (grown, _mm256_subs_epu8(grown, limits))
            } else {
                let halves =
                    _mm256_min_epu8(_mm256_avg_epu8(inputs, zero), _mm256_set1_epi8(i8::MAX));
                let grown = _mm256_adds_epu16(*bound, self.byte_pairs(inputs, halves));
                (grown, _mm256_subs_epu16(grown, limits))
            };
            let fits = _mm256_cmpeq_epi32(surplus, zero);
            *bound = self.select_negative(fits, grown, *bound);
            _mm256_movemask_ps(cast(fits)) as u32 ^ 0xFF
        }
    }

    #[inline(always)]
    unsafe fn add_byte_block<
        I: Byte,
        const ROWS: usize,
        const VECTORS: usize,
        const STEPS: usize,
    >(
        self,
        sums: &mut [[V; VECTORS]; ROWS],
        rows: (*const I, usize),
        weights: *const i8,
    ) -> bool {
        let sums = sums.as_mut_ptr().cast();
        // SAFETY: `self` proves the instructions, and the match gives each loop the shape of tile
        // that it is for.
        unsafe {
            match (ROWS, VECTORS, STEPS) {
                (2..=6, 2, 2) => add_block_of_two::<I, ROWS>(sums, rows, weights),
                (2..=6, 2, _) => add_byte_block::<I, ROWS, STEPS>(sums, rows, weights),
                _ => return false,
            }
        }
        true
    }

    /// The second byte becomes the saturated sum of the two, less the first.
    #[inline(always)]
    fn clip_pairs<I: Byte>(self, inputs: V, centre: i8) -> (V, u32) {
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe {
            let centre = _mm256_set1_epi8(centre);
            let centred = _mm256_subs_epi8(inputs, centre);
            let first = _mm256_slli_epi16::<8>(centred);
            let sum = if I::SIGNED {
                _mm256_adds_epi8(centred, first)
            } else {
                _mm256_adds_epu8(centred, first)
            };
            let kept = _mm256_sub_epi8(sum, first);
            (
                kept,
                _mm256_movemask_ps(cast(_mm256_cmpeq_epi32(
                    _mm256_add_epi8(kept, centre),
                    inputs,
                ))) as u32
                    ^ 0xFF,
            )
        }
    }

    #[inline(always)]
    unsafe fn add_byte_tile<I: Byte>(
        self,
        sums: &mut [V],
        rows: &[*const I],
        weights: *const i8,
        len: usize,
    ) -> bool {
        let (Ok(sums), Ok(rows), 1..) = (sums.as_chunks_mut().0.try_into(), rows.try_into(), len)
        else {
            return false;
        };
        let rows = <[*const I; 6]>::map(rows, <*const I>::cast);
        // SAFETY: `self` proves the instructions, and there are six rows, two vectors and at least
        // one step.
        unsafe {
            if I::SIGNED {
                add_signed_byte_tile(sums, rows, weights, len)
            } else {
                add_byte_tile(sums, rows, weights, len)
            }
        };
        true
    }
}

impl Int16Pairs for Avx2 {
    type Simd = Self;

    #[inline(always)]
    fn simd(self) -> Self {
        self
    }

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.with_features(work)
    }

    intrinsics! {
        fn add_pairs(sums: V, a: V, b: V) -> V { unreordered(_mm256_add_epi32(sums, _mm256_madd_epi16(a, b))) }
        fn pair(a: V, b: V) -> [V; 2] { [_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)] }
    }

    #[inline(always)]
    unsafe fn add_tile(
        self,
        sums: &mut [V],
        rows: &[*const i16],
        weights: *const i16,
        len: usize,
    ) -> bool {
        let (Ok(sums), Ok(rows), 1..) = (sums.as_chunks_mut().0.try_into(), rows.try_into(), len)
        else {
            return false;
        };
        // SAFETY: `self` proves the instructions, and there are six rows, two vectors and at least
        // one step.
        unsafe { add_tile(sums, rows, weights, len) };
        true
    }

    #[inline(always)]
    unsafe fn load_uint8(self, from: *const u8) -> V {
        // SAFETY: `self` proves the instructions, and half a vector is valid to read.
        unsafe { _mm256_cvtepu8_epi16(_mm_loadu_si128(from.cast())) }
    }

    #[inline(always)]
    unsafe fn store_paired<const MODE: u8>(
        self,
        to: *mut u8,
        count: usize,
        [low, high]: [V; 2],
        narrowing: Narrowing,
    ) {
        let narrowing = narrowing.in_mode::<MODE>();
        // SAFETY: `self` proves the instructions, and the caller vouches for `count` bytes.
        unsafe {
            let words = self.to_words::<MODE>(low, high);
            let bytes = _mm_packs_epi16(
                _mm256_castsi256_si128(words),
                _mm256_extracti128_si256::<1>(words),
            );
            let bounded = _mm_min_epi8(
                _mm_max_epi8(bytes, _mm_set1_epi8(narrowing.min)),
                _mm_set1_epi8(narrowing.max),
            );
            store_prefix::<16>(
                to,
                count,
                cast(_mm_xor_si128(bounded, _mm_set1_epi8(narrowing.flip as i8))),
            );
        }
    }

    #[inline(always)]
    unsafe fn load_int8(self, from: *const i8) -> V {
        // SAFETY: `self` proves the instructions, and half a vector is valid to read.
        unsafe { _mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast())) }
    }
}
