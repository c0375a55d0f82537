//! AVX-VNNI: the dot products of VNNI on 256-bit vectors, for cores without AVX-512.

use std::arch::asm;

use armnn_cpu_engine::intrinsics;
use armnn_cpu_engine::simd::Narrowing;

use super::{Avx2, AvxVnni, V};
use crate::isa::dot::{ByteQuads, Int16Pairs};

/// Declares an instruction that adds products to sums. Given the intrinsic, the compiler may split
/// it into a multiplication and an addition, for which a whole tile leaves no register.
macro_rules! accumulating {
    ($name:ident) => {
        #[inline]
        #[target_feature(enable = "avx2,avxvnni")]
        fn $name(mut sums: V, a: V, b: V) -> V {
            // SAFETY: it only computes on these registers.
            unsafe {
                asm!(
                    concat!("{{vex}} ", stringify!($name), " {}, {}, {}"),
                    inout(ymm_reg) sums,
                    in(ymm_reg) a,
                    in(ymm_reg) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }
    };
}

accumulating!(vpdpbusd);
accumulating!(vpdpwssd);

impl ByteQuads for AvxVnni {
    intrinsics! {
        fn add_quads(sums: V, unsigned: V, signed: V) -> V { vpdpbusd(sums, unsigned, signed) }
    }
}

/// Only the products differ from AVX2's.
impl Int16Pairs for AvxVnni {
    type Simd = Avx2;

    #[inline(always)]
    fn simd(self) -> Avx2 {
        Avx2(())
    }

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.with_features(work)
    }

    intrinsics! {
        fn add_pairs(sums: V, a: V, b: V) -> V { vpdpwssd(sums, a, b) }
    }

    #[inline(always)]
    fn pair(self, a: V, b: V) -> [V; 2] {
        self.simd().pair(a, b)
    }

    #[inline(always)]
    unsafe fn load_int8(self, from: *const i8) -> V {
        // SAFETY: the conditions are the same.
        unsafe { self.simd().load_int8(from) }
    }

    #[inline(always)]
    unsafe fn load_uint8(self, from: *const u8) -> V {
        // SAFETY: the conditions are the same.
        unsafe { self.simd().load_uint8(from) }
    }

    #[inline(always)]
    unsafe fn store_paired<const MODE: u8>(
        self,
        to: *mut u8,
        count: usize,
        values: [V; 2],
        narrowing: Narrowing,
    ) {
        // SAFETY: the conditions are the same.
        unsafe { (self.simd()).store_paired::<MODE>(to, count, values, narrowing) }
    }
}
