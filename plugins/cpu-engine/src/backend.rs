//! CpuAcc, for any architecture that gives the engine its instruction sets.

use std::borrow::Cow;
use std::marker::PhantomData;

use armnn_plugin_api::sdk::{
    Backend, Description, Error, Host, Options, Result, Schedule, ScheduleBuilder,
};
use armnn_plugin_api::{Changes, NodeRef, Subgraph, source_hash};

use crate::config::{Config, KernelTable, Settings, Tuning};
use crate::ops::{self, Context};
use crate::pack::{WeightCache, WeightPacker, keep_unpacked_constants};
use crate::plan::{self, Retyped, Rewritten, WideConstants};
use crate::program::Compiled;
use crate::simd::Simd;

/// The engine for an instruction set, if the processor has it.
pub type Opened = Result<Option<Box<dyn Engine>>>;
/// Opens the engine for an instruction set. The options are for those of its own architecture.
pub type Opener = fn(Settings, &Options) -> Opened;

/// The names of an instruction set that has kernels.
pub struct Tier {
    /// As the options `isa` and `max-isa` call it.
    pub option: &'static str,
    /// As people call it.
    pub name: &'static str,
}

/// A family of processors.
pub trait Architecture: Send + Sync + 'static {
    /// As Rust calls it in `target_arch`.
    const NAME: &str;
    /// [`description`], with `max-isa`, `isa` and those of [`Settings`] among its options.
    const DESCRIPTION: Description;
    /// Its instruction sets, from the oldest.
    const TIERS: &[Tier];
    /// One for each tier, where the crate is built for this architecture.
    const OPENERS: &[Opener] = &[];

    /// The KiB of L2 cache that a core can count on while so many threads run, or 0 if that is
    /// unknown.
    fn cache_kib(_threads: usize) -> usize {
        0
    }
}

/// CpuAcc's description, given the hash of the architecture's own sources.
pub const fn description(source_hash: u64) -> Description {
    Description::new("CpuAcc", env!("CARGO_PKG_VERSION"))
        .build(source_hash ^ source_hash!())
        .evaluates_constants()
        .loads_constants()
}

/// The tuned backend for an architecture.
pub struct CpuAcc<A> {
    engine: Box<dyn Engine>,
    tier: &'static Tier,
    architecture: PhantomData<A>,
}

impl<A: Architecture> Backend for CpuAcc<A> {
    const DESCRIPTION: Description = A::DESCRIPTION;
    const RESIZES: bool = true;

    type Program = Compiled;

    fn offered() -> Result<()> {
        match std::env::consts::ARCH {
            own if own == A::NAME => Ok(()),
            own => Err(Error::unsupported(format!(
                "it is for the {} architecture, and this is {own}",
                A::NAME
            ))),
        }
    }

    fn open(host: Host, options: &Options) -> Result<Self> {
        let choices: Vec<_> = A::TIERS.iter().map(|tier| tier.option).zip(0..).collect();
        let forced = options.choice("isa", &choices)?;
        let oldest = forced.unwrap_or(0);
        let newest = forced
            .or(options.choice("max-isa", &choices)?)
            .unwrap_or(choices.len() - 1);
        let settings = Settings::new(options, host.threads(), A::cache_kib(host.threads()))?;
        for index in (oldest..=newest).rev() {
            if let Some(engine) = A::OPENERS[index](settings, options)? {
                return Ok(Self {
                    engine,
                    tier: &A::TIERS[index],
                    architecture: PhantomData,
                });
            }
        }
        let reason = format!("the processor lacks {}", A::TIERS[oldest].name);
        Err(if forced.is_some() {
            Error::InvalidOption(reason)
        } else {
            Error::Unsupported(reason)
        })
    }

    fn device_name(&self) -> String {
        self.tier.name.into()
    }

    fn supports(&self, node: NodeRef<'_>) -> Result<()> {
        self.engine.supports(node)
    }

    fn compile(&self, graph: &Subgraph) -> Result<Compiled> {
        self.engine.compile(graph)
    }

    fn resize(&self, program: &Compiled, graph: &Subgraph, changes: &Changes) -> Result<Compiled> {
        let mut sizes = changes.tensors.iter().flat_map(|change| &*change.shape);
        if sizes.any(|&size| size == 0) {
            return Err(Error::unsupported("a tensor is empty"));
        }
        // Any other node that `supports` would decline fails to compile, with the same reason.
        self.engine.resize(program, graph, changes)
    }
}

/// Compiles graphs for one instruction set.
pub trait Engine: Send + Sync {
    /// As [`Backend::supports`].
    fn supports(&self, node: NodeRef<'_>) -> Result<()>;

    /// As [`Backend::compile`].
    fn compile(&self, graph: &Subgraph) -> Result<Compiled>;

    /// As [`Backend::resize`].
    fn resize(&self, program: &Compiled, graph: &Subgraph, changes: &Changes) -> Result<Compiled>;

    /// Its microkernels.
    fn kernels(&self) -> &KernelTable;
}

/// The engine for an instruction set's vectors, microkernels and tuning.
pub fn engine<S: Simd>(
    simd: S,
    kernels: KernelTable,
    tuning: Tuning,
    settings: Settings,
) -> Box<dyn Engine> {
    Box::new(Compiler {
        simd,
        wide: WideConstants::new(kernels.convert.clone()),
        config: Config {
            kernels,
            tuning,
            settings,
        },
        weights: WeightCache::default(),
    })
}

struct Compiler<S> {
    simd: S,
    config: Config,
    weights: WeightCache,
    wide: WideConstants,
}

impl<S: Simd> Engine for Compiler<S> {
    fn supports(&self, node: NodeRef<'_>) -> Result<()> {
        let widened = Retyped::of_node(node, &self.wide);
        let node = widened.as_ref().map_or(node, Retyped::first_node);
        ops::supports(self.simd, &self.config, node)
    }

    fn compile(&self, graph: &Subgraph) -> Result<Compiled> {
        let retyped = Retyped::new(graph, &self.config, &self.wide);
        let schedule = self.schedule(retyped.as_ref().map_or(graph, |own| &own.graph))?;
        Ok(Compiled::new(schedule, retyped.as_ref()))
    }

    fn resize(&self, program: &Compiled, graph: &Subgraph, changes: &Changes) -> Result<Compiled> {
        let retype = || Retyped::new(graph, &self.config, &self.wide);
        let retyped = program.retyped.get_or_init(retype).as_ref();
        let schedule = match retyped {
            None => self.resized(&program.schedule, graph, changes)?,
            Some(retyped) => match retyped.changes(graph, changes, &self.wide) {
                Some(changes) => self.resized(&program.schedule, &retyped.graph, &changes)?,
                None => return self.compile(&changes.applied_to(graph)),
            },
        };
        Ok(Compiled::new(schedule, retyped))
    }

    fn kernels(&self) -> &KernelTable {
        &self.config.kernels
    }
}

/// The graphs that these take need no more retyping.
impl<S: Simd> Compiler<S> {
    fn schedule(&self, graph: &Subgraph) -> Result<Schedule> {
        let packer = WeightPacker::new(&self.config, &self.weights, graph);
        keep_unpacked_constants(&self.config, &packer, graph)?;
        let Rewritten { graph, origins } = plan::rewrite(graph, &self.config)?;
        let context = Context {
            config: &self.config,
            graph: &graph,
            packer,
        };
        let mut builder =
            ScheduleBuilder::new(origins.as_ref().map_or(&graph, |own| &own.named_graph));
        for step in plan::fuse(&graph, &self.config)? {
            for mut lowered in ops::lower(self.simd, &context, &mut builder, step)? {
                // Profiles name nodes by their numbers before tiling.
                if let Some(origins) = &origins {
                    lowered
                        .nodes
                        .iter_mut()
                        .for_each(|node| *node = origins.of_node[*node as usize]);
                }
                builder.push(lowered)?;
            }
        }
        let schedule = builder.finish()?;
        Ok(match graph {
            Cow::Borrowed(_) => schedule,
            Cow::Owned(_) => schedule.rewritten(),
        })
    }

    fn resized(
        &self,
        schedule: &Schedule,
        graph: &Subgraph,
        changes: &Changes,
    ) -> Result<Schedule> {
        if plan::may_tile(graph, changes, &self.config) {
            self.schedule(&changes.applied_to(graph))
        } else {
            schedule.resized(graph, changes, |part| self.schedule(part))
        }
    }
}

/// For tests: compares the microkernels of each instruction set with scalar loops, and prints
/// `SKIPPED` for those that this processor lacks.
///
/// # Panics
/// If a microkernel is wrong.
pub fn check_microkernels<A: Architecture>() -> Result<()> {
    let options = Options::default();
    let settings = Settings::new(&options, 1, 0)?;
    for (index, tier) in A::TIERS.iter().enumerate() {
        match A::OPENERS
            .get(index)
            .map(|open| open(settings, &options))
            .transpose()?
            .flatten()
        {
            Some(engine) => engine.kernels().check(),
            None => eprintln!(
                "SKIPPED: the microkernels for {}, which this processor lacks",
                tier.name
            ),
        }
    }
    Ok(())
}
