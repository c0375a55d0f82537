//! 512-bit vectors, without and with the dot products of VNNI.

use std::arch::x86_64::*;

use armnn_cpu_engine::simd::{
    ChannelScale, DepthwiseDot, Half, LookUp, Narrowing, PairedDot, Simd, mode,
};
use armnn_cpu_engine::{intrinsics, token};
use bytemuck::cast;

use super::dot::{ByteQuads, FloatDot, Int16Pairs, VnniDot};
use super::saturating::{Byte, BytePairs};
use super::scaler::{MAX_FLOAT_SHIFT, Scaler};

type V = __m512i;

token!(Avx512: is_x86_feature_detected, "avx512f" "avx512bw" "avx512dq" "avx512vl");
token!(Vnni: is_x86_feature_detected, "avx512f" "avx512bw" "avx512dq" "avx512vl" "avx512vnni");
token!(Vbmi: is_x86_feature_detected, "avx512f" "avx512bw" "avx512vbmi");

impl Avx512 {
    /// [`mode::POSITIVE`] gives uint8, which spares it the zero point.
    #[inline(always)]
    fn narrow<const MODE: u8>(
        self,
        [a, b, c, d]: [V; 4],
        Narrowing { min, max, flip }: Narrowing,
    ) -> V {
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe {
            let low = _mm512_packs_epi32(a, b);
            let high = _mm512_packs_epi32(c, d);
            if MODE == mode::POSITIVE {
                return _mm512_xor_si512(
                    _mm512_packus_epi16(low, high),
                    _mm512_set1_epi8(flip as i8 ^ i8::MIN),
                );
            }
            let raised = _mm512_max_epi8(_mm512_packs_epi16(low, high), _mm512_set1_epi8(min));
            _mm512_xor_si512(
                _mm512_min_epi8(raised, _mm512_set1_epi8(max)),
                _mm512_set1_epi8(flip as i8),
            )
        }
    }

    intrinsics! {
            fn even_and_odd(vectors: [V; 2]) -> [V; 2] {
    let [a, b] = vectors;
    let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
                [_mm512_permutex2var_epi32(a, even, b), _mm512_permutex2var_epi32(a, _mm512_add_epi32(even, _mm512_set1_epi32(1)), b)]
            }

            fn upper_halves(x: V, scaler: &Scaler<V>) -> V {
                let even = _mm512_add_epi64(_mm512_mul_epi32(x, scaler.mantissas[0]), scaler.addends[0]);
                let odd = _mm512_mul_epi32(_mm512_shuffle_epi32::<0xF5>(x), scaler.mantissas[1]);
                _mm512_mask_shuffle_epi32::<0xF5>(_mm512_add_epi64(odd, scaler.addends[1]), 0x5555, even)
            }
        }
}

/// Undoes the order that packing leaves.
// SAFETY: any bits are a vector.
static ORDER: V =
    unsafe { std::mem::transmute([0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15i32]) };

/// A mask of `count` lanes, at most 64.
#[inline(always)]
fn first_lanes(count: usize) -> u64 {
    u64::MAX.unbounded_shr(64 - count as u32)
}

// SAFETY: `LANES` is the number of 32-bit lanes in `V`.
unsafe impl Simd for Avx512 {
    type Vector = V;
    type Scaler = Scaler<V>;
    const LANES: usize = 16;
    const PANEL: usize = 4;
    const REGISTERS: usize = 32;
    const HAS_MASKED_STORES: bool = true;
    const ROUNDS_EXPONENTS_DOWN: bool = true;

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        self.with_features(work)
    }

    intrinsics! {
        fn splat(bits: u32) -> V { _mm512_set1_epi32(bits as i32) }
        fn add_f32(a: V, b: V) -> V { cast(_mm512_add_ps(cast(a), cast(b))) }
        fn sub_f32(a: V, b: V) -> V { cast(_mm512_sub_ps(cast(a), cast(b))) }
        fn mul_f32(a: V, b: V) -> V { cast(_mm512_mul_ps(cast(a), cast(b))) }
        fn div_f32(a: V, b: V) -> V { cast(_mm512_div_ps(cast(a), cast(b))) }
        fn abs_f32(x: V) -> V { cast(_mm512_abs_ps(cast(x))) }
        fn split_exponent(x: V) -> (V, V) { (cast(_mm512_reduce_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(cast(x))), x) }
        fn scale_add_f32(x: V, power: V, addend: V) -> V {
            let is_normal = _mm512_cmp_ps_mask::<_CMP_NLT_UQ>(cast(power), _mm512_set1_ps(-125.0));
            cast(_mm512_add_ps(_mm512_maskz_scalef_ps(is_normal, cast(x), cast(power)), cast(addend)))
        }
        fn mul_add_f32(a: V, b: V, c: V) -> V { cast(_mm512_fmadd_ps(cast(a), cast(b), cast(c))) }
        fn max_f32(best: V, x: V) -> V { cast(_mm512_max_ps(cast(x), cast(best))) }
        fn clamp_f32(x: V, bounds: [V; 2]) -> V {
            cast(_mm512_min_ps(cast(bounds[1]), _mm512_max_ps(cast(bounds[0]), cast(x))))
        }
        fn add_i32(a: V, b: V) -> V { _mm512_add_epi32(a, b) }
        fn sub_i32(a: V, b: V) -> V { _mm512_sub_epi32(a, b) }
        fn mul_i32(a: V, b: V) -> V { _mm512_mullo_epi32(a, b) }
        fn shift_right(x: V, count: u32) -> V { _mm512_srav_epi32(x, _mm512_set1_epi32(count as i32)) }
        fn add_products(start: V, values: [V; 2], factors: [i16; 2]) -> V {
            let upper = _mm512_slli_epi32::<16>(values[1]);
            _mm512_add_epi32(start, _mm512_madd_epi16(_mm512_mask_blend_epi16(0xAAAA_AAAA, values[0], upper), _mm512_set1_epi32(cast(factors))))
        }
        fn add_i16(a: V, b: V) -> V { _mm512_add_epi16(a, b) }
        fn sub_i16(a: V, b: V) -> V { _mm512_sub_epi16(a, b) }
        fn select_negative(condition: V, a: V, b: V) -> V { _mm512_mask_blend_epi32(_mm512_movepi32_mask(condition), b, a) }
        fn permute(x: V, lanes: V) -> V { _mm512_permutexvar_epi32(lanes, x) }
        fn zip(a: V, b: V) -> [V; 2] {
            let first = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            [_mm512_permutex2var_epi32(a, first, b), _mm512_permutex2var_epi32(a, _mm512_add_epi32(first, _mm512_set1_epi32(8)), b)]
        }
        fn prefetch(address: *const u8) -> () { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }

    /// The table is 128 pairs of bytes, of which one permutation reaches 64.
    #[inline(always)]
    fn look_up(self, table: &[u8; 256], bytes: V) -> V {
        let [a, b, c, d]: [V; 4] = cast(*table);
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe {
            let mut found = [_mm512_srli_epi16::<1>(bytes), _mm512_srli_epi16::<9>(bytes)];
            for pair in &mut found {
                let is_upper = _mm512_test_epi16_mask(*pair, _mm512_set1_epi16(64));
                *pair = _mm512_mask_blend_epi16(
                    is_upper,
                    _mm512_permutex2var_epi16(a, *pair, b),
                    _mm512_permutex2var_epi16(c, *pair, d),
                );
            }
            let [even, odd] = found;
            let even = _mm512_mask_srli_epi16::<8>(
                even,
                _mm512_test_epi16_mask(bytes, _mm512_set1_epi16(1)),
                even,
            );
            let odd = _mm512_mask_slli_epi16::<8>(
                odd,
                _mm512_testn_epi16_mask(bytes, _mm512_set1_epi16(256)),
                odd,
            );
            _mm512_mask_blend_epi8(0xAAAA_AAAA_AAAA_AAAA, even, odd)
        }
    }

    #[inline(always)]
    fn widen<const SIGNED: bool>(self, bytes: &[u8]) -> V {
        // SAFETY: `self` proves the instructions, and the slice has the bytes.
        unsafe {
            let bytes = _mm_loadu_si128(bytes[..16].as_ptr().cast());
            if SIGNED {
                _mm512_cvtepi8_epi32(bytes)
            } else {
                _mm512_cvtepu8_epi32(bytes)
            }
        }
    }

    #[inline(always)]
    fn widen_half(self, half: Half, bits: &[u16]) -> V {
        // SAFETY: `self` proves the instructions, and the slice has the floats.
        unsafe {
            let bits = _mm256_loadu_si256(bits[..16].as_ptr().cast());
            match half {
                Half::F16 => cast(_mm512_cvtph_ps(bits)),
                Half::Bf16 => _mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(bits)),
            }
        }
    }

    #[inline(always)]
    fn narrow_to_f16(self, x: V, bits: &mut [u16]) {
        // SAFETY: `self` proves the instructions, and the slice has room for the floats.
        unsafe {
            let narrow = _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(x));
            _mm256_storeu_si256(bits[..16].as_mut_ptr().cast(), narrow);
        }
    }

    #[inline(always)]
    unsafe fn load_part(self, from: *const u32, count: usize) -> V {
        // SAFETY: the caller vouches for the lanes that the mask lets through.
        unsafe { _mm512_maskz_loadu_epi32(first_lanes(count) as u16, from.cast()) }
    }

    #[inline(always)]
    unsafe fn store_part(self, to: *mut u32, count: usize, vector: V) {
        // SAFETY: the mask lets through just the `count` lanes that are valid.
        unsafe { _mm512_mask_storeu_epi32(to.cast(), first_lanes(count) as u16, vector) }
    }

    #[inline(always)]
    unsafe fn store_bytes<const ROWS: usize, const MODE: u8>(
        self,
        to: [*mut u8; ROWS],
        count: usize,
        vectors: [V; 4],
        narrowing: Narrowing,
    ) {
        // SAFETY: `self` proves the instructions, and the caller vouches for the bytes that the
        // masks let through.
        unsafe {
            let flipped = self.narrow::<MODE>(vectors, narrowing);
            // Where it sees these indices, the compiler makes three shuffles of this one.
            let order = (&raw const ORDER).cast::<V>().read_volatile();
            let ordered = _mm512_permutexvar_epi32(order, flipped);
            let mask = first_lanes(count);
            for (row, to) in to.into_iter().enumerate() {
                match ROWS {
                    1 => _mm512_mask_storeu_epi8(to.cast(), mask, ordered),
                    2 => _mm256_mask_storeu_epi8(
                        to.cast(),
                        mask as u32,
                        cast::<V, [__m256i; 2]>(ordered)[row],
                    ),
                    _ => _mm_mask_storeu_epi8(
                        to.cast(),
                        mask as u16,
                        cast::<V, [__m128i; 4]>(ordered)[row],
                    ),
                }
            }
        }
    }

    fn supports_fast_modes(channel: ChannelScale) -> bool {
        channel.shift <= MAX_FLOAT_SHIFT
    }

    fn scaler(channels: &[ChannelScale], mode: u8) -> Scaler<V> {
        if matches!(mode, mode::POSITIVE | mode::DOUBLE) {
            Scaler::in_floats(channels, mode)
        } else {
            Scaler::new(channels, mode)
        }
    }

    #[inline(always)]
    fn scale<const MODE: u8>(self, x: V, scaler: &Scaler<V>) -> V {
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe {
            match MODE {
                mode::POSITIVE | mode::DOUBLE => {
                    const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
                    /// The table of `a | b & c`.
                    const WITH_SIGN: i32 = 0xF8;
                    let [coarse, fine] = scaler.mantissas;
                    let [inner, outer] = scaler.addends;
                    let signed = _mm512_ternarylogic_epi32::<WITH_SIGN>(
                        inner,
                        x,
                        _mm512_set1_epi32(i32::MIN),
                    );
                    let real = _mm512_cvtepi32_ps(x);
                    let inner = if MODE == mode::DOUBLE { signed } else { inner };
                    let small = _mm512_fmadd_round_ps::<DOWN>(real, cast(fine), cast(inner));
                    let mut whole = _mm512_fmadd_round_ps::<DOWN>(real, cast(coarse), small);
                    if MODE == mode::DOUBLE {
                        whole = _mm512_add_round_ps::<DOWN>(whole, cast(outer));
                    }
                    _mm512_cvt_roundps_epi32::<DOWN>(whole)
                }
                mode::SIGNED => {
                    let upper = self.upper_halves(_mm512_sllv_epi32(x, scaler.left), scaler);
                    _mm512_srav_epi32(
                        _mm512_mask_add_epi32(upper, _mm512_movepi32_mask(x), upper, scaler.extra),
                        scaler.right,
                    )
                }
                mode::AWAY => {
                    let upper = self
                        .upper_halves(_mm512_sllv_epi32(_mm512_abs_epi32(x), scaler.left), scaler);
                    let magnitude = _mm512_srav_epi32(upper, scaler.right);
                    let above = _mm512_add_epi32(scaler.extra, magnitude);
                    _mm512_mask_sub_epi32(above, _mm512_movepi32_mask(x), scaler.extra, magnitude)
                }
                _ => {
                    let product = _mm512_mul_ps(_mm512_cvtepi32_ps(x), cast(scaler.mantissas[0]));
                    _mm512_add_epi32(_mm512_cvtps_epi32(product), scaler.extra)
                }
            }
        }
    }
}

/// One permutation of bytes reaches half the table.
impl LookUp for Vbmi {
    fn look_up_all(&self, table: &[u8; 256], bytes: &mut [u8]) {
        self.with_features(
            #[inline(always)]
            || {
                let [a, b, c, d]: [V; 4] = cast(*table);
                let (whole, rest) = bytes.as_chunks_mut::<64>();
                // SAFETY: `self` proves the instructions, and the mask lets through just the bytes
                // that are left.
                unsafe {
                    let find = |x: V| {
                        let low = _mm512_permutex2var_epi8(a, x, b);
                        let high = _mm512_permutex2var_epi8(c, x, d);
                        _mm512_mask_blend_epi8(_mm512_movepi8_mask(x), low, high)
                    };
                    for vector in whole {
                        *vector = cast(find(cast(*vector)));
                    }
                    if !rest.is_empty() {
                        let at = rest.as_mut_ptr().cast();
                        let mask = first_lanes(rest.len());
                        _mm512_mask_storeu_epi8(at, mask, find(_mm512_maskz_loadu_epi8(mask, at)));
                    }
                }
            },
        );
    }
}

impl ByteQuads for Vnni {
    intrinsics! {
        fn add_quads(sums: V, unsigned: V, signed: V) -> V { _mm512_dpbusd_epi32(sums, unsigned, signed) }
    }
}

/// The two differ only in how they add.
macro_rules! paired_dot {
    ($dot:ty, $add:ident) => {
        impl PairedDot for $dot {
            intrinsics! {
                fn splat_pair(bits: u64) -> V { _mm512_set1_epi64(bits as i64) }
            }

            #[inline(always)]
            fn add_neighbours(self, start: V, sums: [V; 2]) -> V {
                let simd = Avx512(());
                let [even, odd] = simd.even_and_odd(sums);
                simd.$add(start, simd.$add(even, odd))
            }
        }
    };
}

paired_dot!(FloatDot<Avx512>, add_f32);
paired_dot!(VnniDot<Vnni>, add_i32);

/// Unpacking and packing both keep within 128 bits, so each undoes the other's order.
impl DepthwiseDot<4> for VnniDot<Vnni> {
    fn channel(vector: usize, lane: usize) -> usize {
        lane / 4 * 16 + vector * 4 + lane % 4
    }

    #[inline(always)]
    unsafe fn load<const SIGNED: bool>(self, from: *const u8) -> V {
        // SAFETY: `self` proves the instructions, and the caller vouches for the bytes.
        unsafe {
            _mm512_xor_si512(
                _mm512_loadu_si512(from.cast()),
                _mm512_set1_epi8(if SIGNED { i8::MIN } else { 0 }),
            )
        }
    }

    intrinsics! {
            fn interleave(rows: [V; 4]) -> [V; 4] {
                let [a, b, c, d] = rows;
    let ab = _mm512_unpacklo_epi8(a, b);
    let cd = _mm512_unpacklo_epi8(c, d);
    let later_ab = _mm512_unpackhi_epi8(a, b);
    let later_cd = _mm512_unpackhi_epi8(c, d);
    let first = _mm512_unpacklo_epi16(ab, cd);
    let second = _mm512_unpackhi_epi16(ab, cd);
    let third = _mm512_unpacklo_epi16(later_ab, later_cd);
    let fourth = _mm512_unpackhi_epi16(later_ab, later_cd);
                [first, second, third, fourth]
            }
        }

    #[inline(always)]
    unsafe fn store<const MODE: u8>(
        self,
        to: *mut u8,
        count: usize,
        values: [V; 4],
        narrowing: Narrowing,
    ) {
        // SAFETY: `self` proves the instructions, and the caller vouches for the bytes that the
        // mask lets through.
        unsafe {
            _mm512_mask_storeu_epi8(
                to.cast(),
                first_lanes(count),
                Avx512(()).narrow::<MODE>(values, narrowing),
            )
        }
    }
}

/// The two differ only in how they add products.
macro_rules! pair_products {
    ($token:ident, |$sums:ident, $a:ident, $b:ident| $add:expr) => {
        impl Int16Pairs for $token {
            type Simd = Avx512;

            #[inline(always)]
            fn simd(self) -> Avx512 {
                Avx512(())
            }

            #[inline(always)]
            fn enter<R>(self, work: impl FnOnce() -> R) -> R {
                self.with_features(work)
            }

            intrinsics! {
                fn add_pairs($sums: V, $a: V, $b: V) -> V { $add }
                fn pair(a: V, b: V) -> [V; 2] { [_mm512_unpacklo_epi16(a, b), _mm512_unpackhi_epi16(a, b)] }
            }

            #[inline(always)]
            unsafe fn load_uint8(self, from: *const u8) -> V {
                // SAFETY: `self` proves the instructions, and half a vector is valid to read.
                unsafe { _mm512_cvtepu8_epi16(_mm256_loadu_si256(from.cast())) }
            }

            #[inline(always)]
            unsafe fn store_paired<const MODE: u8>(
                self,
                to: *mut u8,
                count: usize,
                [low, high]: [V; 2],
                narrowing: Narrowing,
            ) {
                // SAFETY: `self` proves the instructions, and the caller vouches for `count` bytes.
                unsafe {
                    let Narrowing { min, max, flip } = narrowing;
                    let (bytes, flip) = if MODE == mode::POSITIVE {
                        (_mm512_cvtusepi16_epi8(_mm512_packus_epi32(low, high)), flip ^ 0x80)
                    } else {
                        let bytes = _mm512_cvtsepi16_epi8(_mm512_packs_epi32(low, high));
                        (_mm256_min_epi8(_mm256_max_epi8(bytes, _mm256_set1_epi8(min)), _mm256_set1_epi8(max)), flip)
                    };
                    let flipped = _mm256_xor_si256(bytes, _mm256_set1_epi8(flip as i8));
                    _mm256_mask_storeu_epi8(to.cast(), first_lanes(count) as u32, flipped);
                }
            }

            #[inline(always)]
            unsafe fn load_int8(self, from: *const i8) -> V {
                // SAFETY: `self` proves the instructions, and half a vector is valid to read.
                unsafe { _mm512_cvtepi8_epi16(_mm256_loadu_si256(from.cast())) }
            }
        }
    };
}

pair_products!(Avx512, |sums, a, b| _mm512_add_epi32(
    sums,
    _mm512_madd_epi16(a, b)
));
pair_products!(Vnni, |sums, a, b| _mm512_dpwssd_epi32(sums, a, b));

impl BytePairs for Avx512 {
    intrinsics! {
        fn byte_pairs(unsigned: V, signed: V) -> V { _mm512_maddubs_epi16(unsigned, signed) }
        fn add_halves(sums: V, halves: V) -> V { _mm512_add_epi32(sums, _mm512_madd_epi16(halves, _mm512_set1_epi16(1))) }
    }

    #[inline(always)]
    fn admit<I: Byte>(self, inputs: V, bound: &mut V, limits: V) -> u32 {
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe {
            let zero = _mm512_setzero_si512();
            let ones = _mm512_set1_epi8(1);
            let (grown, surplus) = if I::SIGNED {
                let above = self.byte_pairs(_mm512_max_epi8(inputs, zero), ones);
                let below = self.byte_pairs(_mm512_abs_epi8(_mm512_min_epi8(inputs, zero)), ones);
                let grown = _mm512_adds_epu8(
                    *bound,
                    _mm512_or_si512(above, _mm512_slli_epi16::<8>(below)),
                );
                (grown, _mm512_subs_epu8(grown, limits))
            } else {
                let halves =
                    _mm512_min_epu8(_mm512_avg_epu8(inputs, zero), _mm512_set1_epi8(i8::MAX));
                let grown = _mm512_adds_epu16(*bound, self.byte_pairs(inputs, halves));
                (grown, _mm512_subs_epu16(grown, limits))
            };
            let refused = _mm512_test_epi32_mask(surplus, surplus);
            *bound = _mm512_mask_blend_epi32(refused, grown, *bound);
            refused.into()
        }
    }

    /// The second byte becomes the saturated sum of the two, less the first.
    #[inline(always)]
    fn clip_pairs<I: Byte>(self, inputs: V, centre: i8) -> (V, u32) {
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe {
            let centre = _mm512_set1_epi8(centre);
            let centred = _mm512_subs_epi8(inputs, centre);
            let first = _mm512_slli_epi16::<8>(centred);
            let sum = if I::SIGNED {
                _mm512_adds_epi8(centred, first)
            } else {
                _mm512_adds_epu8(centred, first)
            };
            let kept = _mm512_sub_epi8(sum, first);
            (
                kept,
                _mm512_cmpneq_epi32_mask(_mm512_add_epi8(kept, centre), inputs).into(),
            )
        }
    }
}
