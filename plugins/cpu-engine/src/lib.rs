//! The CPU engine: CpuAcc without its instruction sets. `docs/cpu-engine.md` is the guided tour.
//!
//! The modules follow the stages of compilation, and each uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `backend` | Opens an instruction set, and drives the stages |
//! | `program` | A compiled partition, and what resizing it needs |
//! | `ops` | Turns each step into a workload: blocking, tasks and calls of microkernels |
//! | `pack` | Lays out weights and inputs as the microkernels read them |
//! | `plan` | Fuses nodes into steps, tiles them for the cache, and selects algorithms |
//! | `config` | An instruction set's [`KernelTable`] and [`Tuning`], and the user's [`Settings`] |
//! | `microkernel` | The inner loops, behind entry points that check every length |
//! | [`simd`] | The vector traits that an instruction set implements, and vector maths |
//! | `parallel` | Tasks, their scratch, and their disjoint tiles of an output |
//!
//! Only the last three may use `unsafe`.
//!
//! The crate serves this project's own backends, and changes with them. Other plugins build on
//! `armnn-plugin-api`, which is stable.

#[forbid(unsafe_code)]
mod backend;
#[forbid(unsafe_code)]
mod config;
mod microkernel;
#[forbid(unsafe_code)]
mod ops;
#[forbid(unsafe_code)]
mod pack;
mod parallel;
#[forbid(unsafe_code)]
mod plan;
#[forbid(unsafe_code)]
mod program;
pub mod simd;

pub use backend::{
    Architecture, CpuAcc, Engine, Opened, Opener, Tier, check_microkernels, description, engine,
};
pub use config::{
    Cache, DepthwiseTuning, GemmTuning, KernelTable, SaturatingTuning, Settings, TilingCosts,
    Tuning, WinogradTuning,
};
pub use microkernel::depthwise::{LaneLayout, SlidingKernel, SlidingRow, WeightAt};
pub use microkernel::gemm::{
    EpilogueArgs, GemmArgs, GemmKernel, GemmLayout, LhsArgs, PackedLhsKernel, Prefetch,
    RequantizationArgs,
};
pub use program::Compiled;
