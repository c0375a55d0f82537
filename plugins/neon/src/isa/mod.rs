//! The vectors, inner loops, kernel table and tuning of each instruction set.
//!
//! Each type here is made only after its instructions were detected, which is what makes its
//! intrinsics sound. Those that Rust has no stable intrinsic for are wrapped, one by one, in
//! `asm!`.
#![allow(unsafe_code)]
#![allow(
    clippy::needless_range_loop,
    reason = "tiles are indexed along both axes"
)]

mod blocks;
mod by_lane;
mod depthwise;
mod half;
mod i8mm;
mod in_order;
mod outer_products;
mod streaming;
mod vectors;
mod widening;

use armnn_cpu_engine::{KernelTable, Opened, Settings, Tuning, engine};
use armnn_plugin_api::sdk::{Error, Options};
use blocks::MatrixDot;
use by_lane::{ByLane, DotProducts};
use depthwise::{Depthwise, Floats, Quads, Widened};
use half::Fp16;
use i8mm::I8mm;
use in_order::{HalfLoads, HalfTiles, InOrderCores};
use outer_products::OuterProducts;
use streaming::Sme;
use vectors::Neon;
use widening::{Int16Dot, WideningInt8Dot};

use crate::processor::Pipeline;

/// No threshold has been timed on an Arm core, so every tier has the cautious ones.
const TUNING: Tuning = Tuning::COMMON;

pub(crate) fn base(settings: Settings, options: &Options) -> Opened {
    open(settings, options, |kernels, in_order| {
        let neon = Neon::BASELINE;
        let dot = WideningInt8Dot(neon);
        let kernels = kernels.with_int8_gemm(dot).with_blocks(neon);
        Some(match in_order {
            Some(cores) => {
                kernels.with_rescheduled_gemm(HalfTiles(dot), move || cores.run_this_thread())
            }
            None => kernels,
        })
    })
}

pub(crate) fn dot(settings: Settings, options: &Options) -> Opened {
    open(settings, options, |kernels, in_order| {
        let dot = DotProducts::detect()?;
        let kernels = kernels
            .with_int8_gemm(ByLane(dot))
            .with_own_int8_depthwise(Depthwise(Quads(dot)))
            .with_blocks(dot);
        Some(match in_order {
            Some(cores) => kernels
                .with_rescheduled_gemm(HalfLoads::<_, true>(dot), move || cores.run_this_thread()),
            None => kernels,
        })
    })
}

pub(crate) fn i8mm(settings: Settings, options: &Options) -> Opened {
    open(settings, options, |kernels, _| with_i8mm(kernels))
}

pub(crate) fn sme2(settings: Settings, options: &Options) -> Opened {
    open(settings, options, |kernels, _| {
        let sme = Sme::detect()?;
        let kernels = with_i8mm(kernels)?
            .with_matrix_unit(OuterProducts::<1>(sme))
            .with_matrix_unit(OuterProducts::<2>(sme))
            .with_matrix_unit(OuterProducts::<4>(sme));
        Some(kernels)
    })
}

fn with_i8mm(kernels: KernelTable) -> Option<KernelTable> {
    let pairs = I8mm::detect()?;
    let lone = DotProducts::detect()?;
    Some(
        kernels
            .with_int8_gemm(pairs)
            .with_own_int8_depthwise(Depthwise(Quads(lone)))
            .with_blocks(MatrixDot { pairs, lone }),
    )
}

/// `extend` adds a tier's own microkernels, or gives `None` if the processor lacks it.
fn open(
    settings: Settings,
    options: &Options,
    extend: impl Fn(KernelTable, Option<InOrderCores>) -> Option<KernelTable>,
) -> Opened {
    let Some(neon) = Neon::detect() else {
        return Ok(None);
    };
    let mut kernels = KernelTable::with_own_depthwise(
        ByLane(neon),
        Int16Dot::new(neon),
        Int16Dot::new(neon),
        (Depthwise(Floats), Depthwise(Widened)),
    );
    let in_order = InOrderCores::new(options)?;
    if let Some(cores) = in_order {
        let suits_core = move || cores.run_this_thread();
        kernels = match cores.pipeline {
            Pipeline::A53 => kernels.with_rescheduled_gemm(HalfLoads::<_, false>(neon), suits_core),
            Pipeline::A55 => kernels.with_rescheduled_gemm(HalfLoads::<_, true>(neon), suits_core),
        };
    }
    let mut kernels = extend(kernels, in_order);
    if options.flag("fp16")? {
        let fp16 = Fp16::detect().ok_or(Error::InvalidOption(
            "the processor lacks f16 arithmetic".into(),
        ))?;
        kernels = kernels.map(|kernels| kernels.with_f32_gemm(fp16));
    }
    Ok(kernels.map(|kernels| engine(neon, kernels, TUNING, settings)))
}
