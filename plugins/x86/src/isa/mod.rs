//! The vectors, inner loops, kernel table and tuning of each instruction set.
//!
//! Each type here is made only after its instructions were detected, which is what makes its
//! intrinsics sound.
#![allow(unsafe_code)]

mod avx2;
mod avx512;
mod blocks;
mod dot;
mod saturating;
mod scaler;
mod tuning;

use armnn_cpu_engine::simd::BlockVectors;
use armnn_cpu_engine::{KernelTable, Opened, Settings, engine};
use armnn_plugin_api::sdk::Options;
use avx2::{Avx2, AvxVnni};
use avx512::{Avx512, Vbmi, Vnni};
use blocks::NibbleDot;
use dot::{FloatDot, Int16Dot, Int16Pairs, PREFETCHERS_STOP_AT_PAGES, VnniDot};
use saturating::{BytePairs, SaturatingByteDot};

pub(crate) fn avx2(settings: Settings, _: &Options) -> Opened {
    Ok(Avx2::detect().map(|simd| engine(simd, kernels_without_vnni(simd), tuning::AVX2, settings)))
}

pub(crate) fn avx_vnni(settings: Settings, _: &Options) -> Opened {
    Ok(AvxVnni::detect().map(|vnni| {
        // Depthwise convolutions stay in int16, since the sums of four taps a lane outnumber the registers.
        let kernels = common_kernels(vnni)
            .with_blocks(VnniDot(vnni))
            .with_int8_gemm(VnniDot(vnni));
        engine(vnni.simd(), kernels, tuning::AVX2, settings)
    }))
}

pub(crate) fn avx512(settings: Settings, _: &Options) -> Opened {
    Ok(Avx512::detect().map(|simd| {
        let kernels = kernels_without_vnni(simd).with_paired_lanes(FloatDot(simd));
        engine(simd, kernels, tuning::AVX512, settings)
    }))
}

pub(crate) fn vnni(settings: Settings, _: &Options) -> Opened {
    Ok(Vnni::detect().map(|vnni| {
        let mut kernels = common_kernels(vnni)
            .with_blocks(VnniDot(vnni))
            .with_int8_gemm(VnniDot(vnni))
            .with_int8_depthwise(VnniDot(vnni))
            .with_paired_lanes(FloatDot(vnni.simd()))
            .with_paired_lanes(VnniDot(vnni));
        if let Some(vbmi) = Vbmi::detect() {
            kernels = kernels.with_look_up(vbmi);
        }
        engine(vnni.simd(), kernels, tuning::AVX512, settings)
    }))
}

fn kernels_without_vnni<S: Int16Pairs<Simd = S> + BytePairs + BlockVectors>(
    simd: S,
) -> KernelTable {
    common_kernels(simd)
        .with_blocks(NibbleDot(simd))
        .with_saturating_gemms(SaturatingByteDot::new(simd), SaturatingByteDot::new(simd))
}

fn common_kernels(pairs: impl Int16Pairs) -> KernelTable {
    let f32_by_f32 = FloatDot(pairs.simd());
    let i16_by_i8 = Int16Dot::new(pairs);
    let kernels =
        KernelTable::new(f32_by_f32, Int16Dot::new(pairs), i16_by_i8).with_along_k(pairs.simd());
    if *PREFETCHERS_STOP_AT_PAGES {
        kernels
    } else {
        kernels
            .with_multi_stream(f32_by_f32)
            .with_multi_stream(i16_by_i8)
    }
}
