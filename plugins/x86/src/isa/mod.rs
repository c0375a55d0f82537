//! The vectors and inner loops of each instruction set.
//!
//! Each type here is made only after its instructions were detected, which is what makes its intrinsics sound.
#![allow(unsafe_code)]

mod avx2;
mod avx512;
mod dot;
mod scaler;

use armnn_cpu_engine::{Engine, Kernels, engine};
use avx2::Avx2;
use avx512::{Avx512, Vnni};
use dot::{Bytes, Floats, Words};

use crate::Tier;

/// The engine for the newest instruction set up to `cap` that the processor has, and that set's name.
pub(crate) fn best(cap: Tier, threads: usize) -> Option<(Box<dyn Engine>, &'static str)> {
    let Some(wide) = Avx512::detect().filter(|_| cap >= Tier::Avx512) else {
        let simd = Avx2::detect()?;
        return Some((engine(simd, Kernels::new(Floats(simd), Words::new(simd), Words::new(simd)), threads), "AVX2"));
    };
    let (kernels, name) = match Vnni::detect().filter(|_| cap >= Tier::Avx512Vnni) {
        Some(vnni) => (
            Kernels::new(Floats(wide), Words::new(vnni), Words::new(vnni)).with_bytes(Bytes(vnni)),
            "AVX-512 with VNNI",
        ),
        None => (Kernels::new(Floats(wide), Words::new(wide), Words::new(wide)), "AVX-512"),
    };
    Some((engine(wide, kernels, threads), name))
}

/// Implements methods whose bodies are intrinsics of the type's own instruction set, on registers alone.
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)+) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $result {
            // SAFETY: `self` proves that the processor has these instructions.
            unsafe { $body }
        }
    )+};
}
use intrinsics;

/// Declares a type that proves that the processor has some features, with `detect` and `with_features`.
macro_rules! token {
    ($name:ident: $($feature:tt)+) => {
        #[derive(Clone, Copy)]
        pub(super) struct $name(());

        impl $name {
            pub(super) fn detect() -> Option<Self> {
                ($(is_x86_feature_detected!($feature))&&+).then_some(Self(()))
            }

            #[inline(always)]
            fn with_features<R>(self, work: impl FnOnce() -> R) -> R {
                $(#[target_feature(enable = $feature)])+
                fn call<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
                // SAFETY: `self` proves that the processor has these features.
                unsafe { call(work) }
            }
        }
    };
}
use token;
