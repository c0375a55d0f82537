//! Lays out weights and inputs as the microkernels read them.

mod blocks;
mod cache;
mod depthwise;
mod input;
mod negligible;
mod tied;
mod weights;
mod winograd;

use armnn_plugin_api::ops::Hybrid;
use armnn_plugin_api::sdk::Result;
use armnn_plugin_api::{Op, Subgraph};
pub(crate) use blocks::PackedBlocks;
pub(crate) use cache::{PackedWeights, WeightCache, WeightPacker};
pub(crate) use depthwise::DepthwiseWeights;
pub(crate) use input::InputPacker;
pub(crate) use negligible::flush_negligible;
pub(crate) use tied::{PackedRows, TiedTable};
pub(crate) use weights::{Packing, Panel};

use crate::config::Config;
use crate::plan::{BlockMatrix, ConvProblem, FilterSums, PlainProduct, is_conv, select};

/// Loads the deferred constants that planning and lowering read as they go, and keeps them. That leaves the weights of plain
/// GEMMs, block-quantized matrices and tied tables, which are only loaded to be packed.
pub(crate) fn keep_unpacked_constants(
    config: &Config,
    packer: &WeightPacker<'_>,
    graph: &Subgraph,
) -> Result<()> {
    const WEIGHTS: usize = 1;
    let int8_gemm = config.kernels.gemm_i8.as_ref();
    let inspects_bytes = int8_gemm.is_some_and(|gemm| !gemm.layout().takes_minus_128);
    for node in graph.node_refs() {
        let is_gemm = is_conv(node.op())
            && !matches!(node.op(), Op::DepthwiseConv { .. })
            && PlainProduct::of(node).is_none()
            && !select::is_3x3(node);
        let is_only_packed = |port: usize| {
            let is_gemm_weights = is_gemm
                && port == WEIGHTS
                && !(inspects_bytes && node.input(port).data_type().size() == 1);
            let is_tied = port == 0 && TiedTable::of(config, packer, graph, node).is_some();
            is_gemm_weights
                || is_tied
                || BlockMatrix::ports(node.op()).is_some_and(|own| own.contains(&port))
        };
        for port in (0..node.node().inputs.len()).filter(|&port| !is_only_packed(port)) {
            if let Some(constant) = node.constant(port) {
                constant.keep()?;
            }
        }
    }
    Ok(())
}

/// What each filter's sum starts from, as the bits of a float or of an integer.
///
/// An integer bias takes in the share of `input_zero`, the zero point that the packed inputs still
/// have. Where the bias is not of the sums' type, the output stage adds it instead.
pub(crate) fn initial_sums(
    config: &Config,
    problem: &ConvProblem<'_>,
    sums: &[FilterSums],
    input_zero: i16,
) -> Vec<u32> {
    if problem.is_float() {
        let mut bias = problem.float_bias();
        flush_negligible(config, &mut bias);
        bytemuck::cast_vec(bias)
    } else if problem.has_wide_sums()
        || problem.hybrid != Hybrid::Off
        || (input_zero == 0 && problem.node.constant(2).is_none())
    {
        vec![0; problem.filters()]
    } else {
        let with_zero_point =
            |(bias, sums): (i64, &FilterSums)| (bias - i64::from(input_zero) * sums.sum) as u32;
        problem
            .integer_bias()
            .into_iter()
            .zip(sums)
            .map(with_zero_point)
            .collect()
    }
}

/// So many bytes from `start`, or as many as there are. It is for prefetching.
pub(crate) fn up_to(bytes: &[u8], start: usize, len: usize) -> &[u8] {
    let rest = bytes.get(start..).unwrap_or_default();
    &rest[..rest.len().min(len)]
}
