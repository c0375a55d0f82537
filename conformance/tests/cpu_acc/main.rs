//! CpuAcc against CpuRef, on graphs and sizes chosen to reach each of its algorithms and fusions.
//!
//! Most tests run once on each instruction set: see [`isa`].

// The host's tests use some helpers that these do not.
#[allow(dead_code)]
#[path = "../../../host/tests/host/support.rs"]
mod support;

mod harness;
mod isa;
mod layers;
#[path = "../skip/mod.rs"]
mod skip;

mod attention;
mod average_pool;
mod blocks;
mod cache_tiling;
mod concat;
mod conv_1d;
mod few_filters;
mod fused_activations;
mod fused_elementwise;
mod grouped_conv;
mod half_precision;
mod indexed;
mod k_blocking;
mod long_rows;
mod matmul_pair;
mod other_types;
mod planes;
#[cfg(target_arch = "x86_64")]
mod saturating_gemm;
mod short_rows;
mod subnormal_weights;
mod task_splitting;
mod tied_weights;
mod winograd_float;
mod winograd_integer;
