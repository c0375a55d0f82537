//! CpuAcc for x86-64: the shared CPU engine on AVX2, AVX-512, and AVX-512 with VNNI.

#[cfg(target_arch = "x86_64")]
mod isa;

use armnn_cpu_engine::{Architecture, description};
use armnn_plugin_api::sdk::{Description, OptionInfo};
use armnn_plugin_api::source_hash;

/// The tuned backend for x86-64.
pub type CpuAcc = armnn_cpu_engine::CpuAcc<X86>;

/// The architecture.
pub struct X86;

const OPTIONS: &[OptionInfo] = &[
    OptionInfo::new("max-isa", "the newest instruction set to use: avx2, avx512 or avx512-vnni"),
    OptionInfo::new("isa", "one of those to use, or else to fail"),
];

impl Architecture for X86 {
    const NAME: &str = "x86_64";
    const DESCRIPTION: Description = description(source_hash!()).options(OPTIONS);
    const TIERS: &[(&str, &str)] = &[("avx2", "AVX2"), ("avx512", "AVX-512"), ("avx512-vnni", "AVX-512 with VNNI")];

    #[cfg(target_arch = "x86_64")]
    const ENGINES: &[armnn_cpu_engine::Opener] = &[isa::avx2, isa::avx512, isa::vnni];
}
