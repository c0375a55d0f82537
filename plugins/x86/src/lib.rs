//! CpuAcc for x86-64: the shared CPU engine on AVX2, AVX-512, and AVX-512 with VNNI.

#[cfg(target_arch = "x86_64")]
mod isa;

use armnn_cpu_engine::{Engine, SOURCE_HASH};
use armnn_plugin_api::sdk::{Backend, Description, Error, Host, OptionInfo, Options, Result, Schedule};
use armnn_plugin_api::{NodeRef, Subgraph, source_hash};

/// The instruction sets that have kernels, from the oldest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Tier {
    Avx2,
    Avx512,
    Avx512Vnni,
}

const MAX_ISA: &str = "max-isa";
const OPTIONS: &[OptionInfo] =
    &[OptionInfo::new(MAX_ISA, "the newest instruction set to use: avx2, avx512 or avx512-vnni")];
const TIERS: [(&str, Tier); 3] = [("avx2", Tier::Avx2), ("avx512", Tier::Avx512), ("avx512-vnni", Tier::Avx512Vnni)];

/// The tuned backend for x86-64.
pub struct CpuAcc {
    engine: Box<dyn Engine>,
    instructions: &'static str,
}

impl Backend for CpuAcc {
    const DESCRIPTION: Description = Description::new("CpuAcc", env!("CARGO_PKG_VERSION"))
        .build(source_hash!() ^ SOURCE_HASH)
        .options(OPTIONS)
        .evaluates_constants();

    type Program = Schedule;

    fn offered() -> Result<()> {
        if cfg!(target_arch = "x86_64") { Ok(()) } else { Err(Error::unsupported("it is for x86-64 processors")) }
    }

    fn open(host: Host, options: &Options) -> Result<Self> {
        let cap = options.choice(MAX_ISA, &TIERS)?.unwrap_or(Tier::Avx512Vnni);
        let (engine, instructions) =
            isa::best(cap, host.threads()).ok_or_else(|| Error::unsupported("the processor lacks AVX2 or FMA"))?;
        Ok(Self { engine, instructions })
    }

    fn device_name(&self) -> String {
        self.instructions.into()
    }

    fn supports(&self, node: NodeRef<'_>) -> Result<()> {
        self.engine.supports(node)
    }

    fn compile(&self, graph: &Subgraph) -> Result<Schedule> {
        self.engine.compile(graph)
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod isa {
    pub(crate) fn best(_: super::Tier, _: usize) -> Option<(Box<dyn super::Engine>, &'static str)> {
        None
    }
}
