//! CpuAcc for x86-64: the shared CPU engine on AVX2 and on AVX-512, each with and without VNNI.

#[cfg(target_arch = "x86_64")]
mod isa;

use armnn_cpu_engine::{Architecture, Settings, Tier, description};
use armnn_plugin_api::sdk::{Description, OptionInfo};
use armnn_plugin_api::source_hash;

/// The tuned backend for x86-64.
pub type CpuAcc = armnn_cpu_engine::CpuAcc<X86>;

/// The architecture.
pub struct X86;

const OPTIONS: &[OptionInfo] = &[
    OptionInfo::new(
        "max-isa",
        "the newest instruction set to use: avx2, avx-vnni, avx512 or avx512-vnni",
    ),
    OptionInfo::new("isa", "one of those to use, or else to fail"),
    Settings::CACHE,
    Settings::FAST_MATH,
    Settings::WINOGRAD,
];

impl Architecture for X86 {
    const NAME: &str = "x86_64";
    const DESCRIPTION: Description = description(source_hash!()).options(OPTIONS);
    const TIERS: &[Tier] = &[
        Tier {
            option: "avx2",
            name: "AVX2",
        },
        Tier {
            option: "avx-vnni",
            name: "AVX-VNNI",
        },
        Tier {
            option: "avx512",
            name: "AVX-512",
        },
        Tier {
            option: "avx512-vnni",
            name: "AVX-512 with VNNI",
        },
    ];

    #[cfg(target_arch = "x86_64")]
    const OPENERS: &[armnn_cpu_engine::Opener] =
        &[isa::avx2, isa::avx_vnni, isa::avx512, isa::vnni];

    #[cfg(target_arch = "x86_64")]
    fn cache_kib(_threads: usize) -> usize {
        use std::arch::x86_64::{__cpuid, __cpuid_count};
        // Intel lists its caches in one leaf. The other is AMD's, in which some hypervisors
        // misreport Intel's sizes.
        const LIST: u32 = 4;
        const SIZES: u32 = 0x8000_0006;
        match (0..4)
            .map(|index| __cpuid_count(LIST, index))
            .find(|cache| cache.eax >> 5 & 7 == 2)
        {
            Some(cache) => {
                let factors = [
                    cache.ebx >> 22,
                    cache.ebx >> 12 & 0x3FF,
                    cache.ebx & 0xFFF,
                    cache.ecx,
                ];
                factors
                    .into_iter()
                    .map(|factor| factor as usize + 1)
                    .product::<usize>()
                    / 1024
            }
            None => {
                // AMD's L3 keeps up with the kernels, so a core counts on a share of that too.
                const L3_SHARE_KIB: usize = 2048;
                let sizes = __cpuid(SIZES);
                ((sizes.ecx >> 16) as usize).max(if sizes.edx >> 18 > 0 { L3_SHARE_KIB } else { 0 })
            }
        }
    }
}
