//! CpuAcc for aarch64: the shared CPU engine on Armv8.0, with dot products, with i8mm, and with
//! SME2.

#[cfg(target_arch = "aarch64")]
mod isa;
#[cfg(any(target_arch = "aarch64", test))]
mod processor;

use armnn_cpu_engine::{Architecture, Settings, Tier, description};
use armnn_plugin_api::sdk::{Description, OptionInfo};
use armnn_plugin_api::source_hash;

/// The tuned backend for aarch64.
pub type CpuAcc = armnn_cpu_engine::CpuAcc<Aarch64>;

/// The architecture.
pub struct Aarch64;

const OPTIONS: &[OptionInfo] = &[
    OptionInfo::new(
        "max-isa",
        "the newest instruction set to use: neon, dot, i8mm or sme2",
    ),
    OptionInfo::new("isa", "one of those to use, or else to fail"),
    OptionInfo::new(
        "tune",
        "the core to schedule loops for, in place of those detected: cortex-a53, cortex-a55 or out-of-order",
    ),
    Settings::CACHE,
    Settings::FAST_MATH,
    Settings::WINOGRAD,
    OptionInfo::new(
        "fp16",
        "true to multiply f32 matrices in half precision, which is faster and less exact",
    ),
];

impl Architecture for Aarch64 {
    const NAME: &str = "aarch64";
    const DESCRIPTION: Description = description(source_hash!()).options(OPTIONS);
    const TIERS: &[Tier] = &[
        Tier {
            option: "neon",
            name: "NEON",
        },
        Tier {
            option: "dot",
            name: "NEON with dot products",
        },
        Tier {
            option: "i8mm",
            name: "NEON with i8mm",
        },
        Tier {
            option: "sme2",
            name: "SME2",
        },
    ];

    #[cfg(target_arch = "aarch64")]
    const OPENERS: &[armnn_cpu_engine::Opener] = &[isa::base, isa::dot, isa::i8mm, isa::sme2];

    #[cfg(target_arch = "aarch64")]
    fn cache_kib(threads: usize) -> usize {
        processor::Processor::own().cache_kib(threads)
    }
}
