//! 128-bit vectors, and exact rescaling with them.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use armnn_cpu_engine::simd::{ChannelScale, Half, Narrowing, Simd, mode, store_rows};
use armnn_cpu_engine::{intrinsics, token};
use bytemuck::{Pod, Zeroable, cast};

pub(super) type V = int32x4_t;

token!(Neon: is_aarch64_feature_detected, "neon");

/// The rounding multiply and the rounding shift are LiteRT's two roundings. A single rounding takes
/// the multiply that truncates.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Scaler {
    pub(super) mantissa: V,
    pub(super) left: V,
    /// Negative, as shifts to the right are.
    pub(super) right: V,
    /// All ones for a lane that rounds doubly.
    pub(super) twice: V,
    pub(super) zero_point: V,
}

// SAFETY: `LANES` is the number of 32-bit lanes in `V`.
unsafe impl Simd for Neon {
    type Vector = V;
    type Scaler = Scaler;
    const LANES: usize = 4;
    const PANEL: usize = 4;
    const REGISTERS: usize = 32;
    const HAS_MEMORY_OPERANDS: bool = false;

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        self.with_features(work)
    }

    intrinsics! {
        fn splat(bits: u32) -> V { vdupq_n_s32(bits as i32) }
        fn add_f32(a: V, b: V) -> V { cast(vaddq_f32(cast(a), cast(b))) }
        fn sub_f32(a: V, b: V) -> V { cast(vsubq_f32(cast(a), cast(b))) }
        fn mul_f32(a: V, b: V) -> V { cast(vmulq_f32(cast(a), cast(b))) }
        fn div_f32(a: V, b: V) -> V { cast(vdivq_f32(cast(a), cast(b))) }
        fn abs_f32(x: V) -> V { cast(vabsq_f32(cast(x))) }
        fn mul_add_f32(a: V, b: V, c: V) -> V { cast(vfmaq_f32(cast(c), cast(a), cast(b))) }
        fn max_f32(best: V, x: V) -> V { vbslq_s32(vcgtq_f32(cast(x), cast(best)), x, best) }
        fn clamp_f32(x: V, bounds: [V; 2]) -> V { cast(vminq_f32(vmaxq_f32(cast(x), cast(bounds[0])), cast(bounds[1]))) }
        fn add_i32(a: V, b: V) -> V { vaddq_s32(a, b) }
        fn sub_i32(a: V, b: V) -> V { vsubq_s32(a, b) }
        fn mul_i32(a: V, b: V) -> V { vmulq_s32(a, b) }
        fn shift_right(x: V, count: u32) -> V { vshlq_s32(x, vdupq_n_s32(-(count as i32))) }
        fn add_products(start: V, values: [V; 2], factors: [i16; 2]) -> V {
            vmlal_n_s16(vmlal_n_s16(start, vmovn_s32(values[0]), factors[0]), vmovn_s32(values[1]), factors[1])
        }
        fn add_i16(a: V, b: V) -> V { cast(vaddq_s16(cast(a), cast(b))) }
        fn sub_i16(a: V, b: V) -> V { cast(vsubq_s16(cast(a), cast(b))) }
        fn select_negative(condition: V, a: V, b: V) -> V { vbslq_s32(vcltzq_s32(condition), a, b) }
        fn permute(x: V, lanes: V) -> V { cast(vqtbl1q_u8(cast(x), cast(vmlaq_n_s32(vdupq_n_s32(0x0302_0100), lanes, 0x0404_0404)))) }
        fn zip(a: V, b: V) -> [V; 2] { [vzip1q_s32(a, b), vzip2q_s32(a, b)] }
        fn prefetch(address: *const u8) -> () { asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) }
    }

    #[inline(always)]
    fn opaque(self, mut pointer: *const u8) -> *const u8 {
        // SAFETY: there is no instruction.
        unsafe {
            asm!("/* {} */", inout(reg) pointer, options(readonly, nostack, preserves_flags))
        };
        pointer
    }

    #[inline(always)]
    fn pin(self, mut vector: V) -> V {
        // SAFETY: there is no instruction.
        unsafe { asm!("/* {:v} */", inout(vreg) vector, options(nomem, nostack, preserves_flags)) };
        vector
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 256], bytes: V) -> V {
        // SAFETY: `self` proves the instructions, and each load is of a quarter of the table.
        unsafe {
            let mut found = vqtbl4q_u8(vld1q_u8_x4(table.as_ptr()), cast(bytes));
            for first in [64, 128, 192] {
                let quarter = vld1q_u8_x4(table[usize::from(first)..].as_ptr());
                found = vqtbx4q_u8(found, quarter, veorq_u8(cast(bytes), vdupq_n_u8(first)));
            }
            cast(found)
        }
    }

    #[inline(always)]
    fn widen<const SIGNED: bool>(self, bytes: &[u8]) -> V {
        let bytes: uint8x8_t = cast([bytemuck::pod_read_unaligned::<u32>(&bytes[..4]), 0]);
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe {
            vmovl_s16(vget_low_s16(if SIGNED {
                vmovl_s8(cast(bytes))
            } else {
                cast(vmovl_u8(bytes))
            }))
        }
    }

    /// The compiler sees that the lanes come from 16 bits, and multiplies them with `smull`.
    #[inline(always)]
    fn widen_block<const SIGNED: bool>(self, bytes: &[u8], zero: i32) -> [V; 4] {
        let bytes: int8x16_t = bytemuck::pod_read_unaligned(&bytes[..16]);
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe {
            let zero = vdupq_n_s8(zero as i8);
            let halves: [V; 2] = if SIGNED {
                let low = vsubl_s8(vget_low_s8(bytes), vget_low_s8(zero));
                cast([low, vsubl_high_s8(bytes, zero)])
            } else {
                let (bytes, zero) = (cast(bytes), cast(zero));
                let low = vsubl_u8(vget_low_u8(bytes), vget_low_u8(zero));
                cast([low, vsubl_high_u8(bytes, zero)])
            };
            let (low, high) = (cast(self.pin(halves[0])), cast(self.pin(halves[1])));
            [
                vmovl_s16(vget_low_s16(low)),
                vmovl_high_s16(low),
                vmovl_s16(vget_low_s16(high)),
                vmovl_high_s16(high),
            ]
        }
    }

    #[inline(always)]
    fn widen_half(self, half: Half, bits: &[u16]) -> V {
        // SAFETY: `self` proves the instructions, and the slice has the floats.
        unsafe {
            let bits = vld1_u16(bits[..4].as_ptr());
            match half {
                Half::F16 => {
                    let wide;
                    asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) wide, in(vreg) bits, options(pure, nomem, nostack, preserves_flags));
                    wide
                }
                Half::Bf16 => cast(vshll_n_u16::<16>(bits)),
            }
        }
    }

    #[inline(always)]
    fn narrow_to_f16(self, x: V, bits: &mut [u16]) {
        // SAFETY: `self` proves the instructions, and the slice has room for the floats.
        unsafe {
            let narrow: uint16x4_t;
            asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) narrow, in(vreg) x, options(pure, nomem, nostack, preserves_flags));
            vst1_u16(bits[..4].as_mut_ptr(), narrow);
        }
    }

    #[inline(always)]
    unsafe fn load_part(self, from: *const u32, count: usize) -> V {
        // SAFETY: the caller vouches for these lanes.
        let read = |lane: usize| unsafe { from.add(lane).read_unaligned() };
        cast([0, 1, 2, 3].map(|lane| if lane < count { read(lane) } else { 0 }))
    }

    #[inline(always)]
    unsafe fn store_part(self, to: *mut u32, count: usize, vector: V) {
        let lanes: [u32; 4] = cast(vector);
        // SAFETY: the caller vouches for these lanes.
        (0..4)
            .filter(|&lane| lane < count)
            .for_each(|lane| unsafe { to.add(lane).write_volatile(lanes[lane]) });
    }

    #[inline(always)]
    unsafe fn store_bytes<const ROWS: usize, const MODE: u8>(
        self,
        to: [*mut u8; ROWS],
        count: usize,
        vectors: [V; 4],
        narrowing: Narrowing,
    ) {
        // SAFETY: each pointer is valid for `count` bytes, and no more are stored.
        unsafe {
            let bytes = match MODE {
                mode::POSITIVE => self.narrowed_from_zero(vectors, narrowing.flip),
                _ => self.narrowed(vectors, narrowing),
            };
            store_rows::<ROWS, 16>(to, count, bytes)
        }
    }

    /// [`mode::POSITIVE`] adds no zero point, so a constant channel must be at the usual one.
    fn supports_fast_modes(channel: ChannelScale) -> bool {
        channel.mantissa != 0 || channel.zero_point == i8::MIN.into()
    }

    fn scaler(channels: &[ChannelScale], mode: u8) -> Scaler {
        let lanes = |value: &dyn Fn(ChannelScale) -> i32| {
            cast(std::array::from_fn::<_, 4, _>(|lane| value(channels[lane])))
        };
        // One more bit of the product holds the first of two roundings.
        let left = |channel: ChannelScale| {
            if matches!(mode, mode::POSITIVE | mode::DOUBLE) {
                0
            } else {
                (32 - channel.shift).max(1)
            }
        };
        Scaler {
            mantissa: lanes(&|channel| channel.mantissa),
            left: lanes(&left),
            right: lanes(&|channel| 31 - channel.shift - left(channel)),
            twice: lanes(&|channel| -i32::from(channel.twice)),
            zero_point: lanes(&|channel| channel.zero_point),
        }
    }

    #[inline(always)]
    fn scale<const MODE: u8>(
        self,
        x: V,
        &Scaler {
            mantissa,
            left,
            right,
            twice,
            zero_point,
        }: &Scaler,
    ) -> V {
        // SAFETY: `self` proves that the processor has these instructions.
        unsafe {
            let scaled = match MODE {
                // Its zero point is -128, which narrowing adds at no cost.
                mode::POSITIVE => return vrshlq_s32(vqrdmulhq_s32(x, mantissa), right),
                mode::DOUBLE => vrshlq_s32(vsraq_n_s32::<31>(vqrdmulhq_s32(x, mantissa), x), right),
                mode::SIGNED => {
                    let away = vandq_s32(vorrq_s32(vshrq_n_s32::<31>(x), vdupq_n_s32(1)), twice);
                    vrshlq_s32(
                        vaddq_s32(vqdmulhq_s32(vshlq_s32(x, left), mantissa), away),
                        right,
                    )
                }
                mode::AWAY => {
                    let magnitude =
                        vrshlq_s32(vqdmulhq_s32(vshlq_s32(vabsq_s32(x), left), mantissa), right);
                    self.select_negative(x, vnegq_s32(magnitude), magnitude)
                }
                _ => vcvtnq_s32_f32(vmulq_f32(vcvtq_f32_s32(x), cast(mantissa))),
            };
            vaddq_s32(scaled, zero_point)
        }
    }
}

impl Neon {
    /// Every aarch64 target with a standard library has NEON.
    pub(super) const BASELINE: Self = Self(());

    intrinsics! {
        fn narrowed(vectors: [V; 4], narrowing: Narrowing) -> [u8; 16] {
            let [a, b, c, d] = vectors;
            let packed = vqmovn_high_s16(vqmovn_s16(vqmovn_high_s32(vqmovn_s32(a), b)), vqmovn_high_s32(vqmovn_s32(c), d));
            let bounded = vminq_s8(vmaxq_s8(packed, vdupq_n_s8(narrowing.min)), vdupq_n_s8(narrowing.max));
            cast(veorq_s8(bounded, vdupq_n_s8(narrowing.flip as i8)))
        }
        fn narrowed_from_zero(vectors: [V; 4], flip: u8) -> [u8; 16] {
            let [a, b, c, d] = vectors;
            let packed = vqmovun_high_s16(vqmovun_s16(vqmovn_high_s32(vqmovn_s32(a), b)), vqmovn_high_s32(vqmovn_s32(c), d));
            cast(veorq_u8(packed, vdupq_n_u8(flip ^ 0x80)))
        }
    }
}

/// Loads two vectors with one instruction, and moves past them. Left to itself, the compiler loads
/// each before its use.
///
/// # Safety
/// They must be valid to read.
#[inline(always)]
pub(super) unsafe fn next_pair(from: &mut *const V) -> [V; 2] {
    let (first, second);
    // SAFETY: both vectors are valid to read, and the instruction touches nothing else.
    unsafe {
        std::arch::asm!("ldp {:q}, {:q}, [{}], #32", out(vreg) first, out(vreg) second, inout(reg) *from, options(readonly, nostack, preserves_flags));
    }
    [first, second]
}
