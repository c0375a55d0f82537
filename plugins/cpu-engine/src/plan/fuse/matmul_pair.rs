//! `MatMul(f(MatMul(q, k)), v)` of floats, where `f` works row by row. It runs a block of queries
//! at a time, so the scores stay in cache. The transposes around it become strides.

use armnn_plugin_api::ops::BinaryFunction;
use armnn_plugin_api::{NodeRef, Op, Shape, TensorId};

use super::Steps;
use crate::plan::{ChainStep, Chunking, ConvStep, MatMulPairStep, PairOperands, Step, select};

/// Every block of queries reads all of a head's keys and values, so each may be only so many L2
/// blocks.
const MAX_HEAD_BLOCKS: usize = 8;

pub(super) fn fuse(steps: &mut Steps<'_>, slot: usize) -> Option<usize> {
    let weighted_sum = steps
        .conv(slot)
        .filter(|conv| conv.nodes.len() == 1 && is_matmul_by_head(steps, conv))?;
    let middle = steps.sole_writer(weighted_sum.input)?;
    let chain = steps.chain_nodes(middle)?.to_vec();
    let chain_inputs = chain
        .iter()
        .flat_map(|&node| steps.graph.nodes[node as usize].present_inputs());
    let are_scores = |conv: &ConvStep<'_>| {
        is_matmul_by_head(steps, conv) && keeps_rows(steps, &chain, conv.output)
    };
    let first = chain_inputs
        .filter_map(|input| steps.sole_writer(input))
        .find(|&first| steps.conv(first).is_some_and(are_scores))?;

    steps.slots[middle] = None;
    let mut pair = MatMulPairStep {
        scores: steps.take_conv(first),
        chain: ChainStep { nodes: chain },
        weighted_sum: steps.take_conv(slot),
        transposes: PairOperands {
            queries: None,
            keys: None,
            values: None,
            result: None,
        },
    };
    // The GEMM needs dense rows of queries and results. Weights are packed as quickly from rows as
    // from columns.
    let tensors = pair.tensors();
    pair.transposes = PairOperands {
        queries: take_transpose(steps, steps.sole_writer(tensors.queries), 1),
        keys: take_transpose(steps, steps.sole_writer(tensors.keys), 2),
        values: take_transpose(steps, steps.sole_writer(tensors.values), 2),
        result: take_transpose(steps, steps.sole_reader(tensors.result), 1),
    };
    let last = pair.transposes.result.map_or(slot, |node| node as usize);
    steps.put(last, Step::MatMulPair(Box::new(pair)))
}

/// Whether it is a float MatMul in which each head has its own matrices, and those are computed.
fn is_matmul_by_head(steps: &Steps<'_>, conv: &ConvStep<'_>) -> bool {
    let problem = &conv.problem;
    let node = conv.problem.node;
    let output = node.output(0).shape;
    let has_each_head = |shape: Shape| {
        shape.rank() == output.rank() && shape[..shape.rank() - 2] == output[..output.rank() - 2]
    };
    matches!(
        node.op(),
        Op::MatMul {
            transpose_a: false,
            ..
        }
    ) && problem.is_float()
        && conv.activations.is_empty()
        && node.constant(1).is_none()
        && node.inputs().all(|info| has_each_head(info.shape))
        && problem.channels * problem.filters()
            <= MAX_HEAD_BLOCKS * steps.config.l2_block_bytes() / size_of::<f32>()
        && steps.config.kernels.gemm_f32.can_resume()
        && !select::may_use_matrix_unit(steps.config, problem)
}

/// Whether the chain can be given some rows of `scores`, and makes the same rows of a tensor like
/// it.
fn keeps_rows(steps: &Steps<'_>, chain: &[u32], scores: TensorId) -> bool {
    let output = steps.graph.node(chain[chain.len() - 1] as usize).output(0);
    chain
        .iter()
        .map(|&node| steps.graph.node(node as usize))
        .all(|node| {
            let Some(chunking) = Chunking::of(node) else {
                return false;
            };
            let mut ports = (0..node.node().inputs.len())
                .filter(|&port| node.node().inputs[port] == Some(scores));
            !may_divide_by_zero(node)
                && (chunking.row == 1 || Some(&chunking.row) == output.shape.last())
                && ports.all(|port| chunking.is_chunked(port) && node.input(port) == output)
        })
}

/// The tasks of a pair have no way to fail.
fn may_divide_by_zero(node: NodeRef<'_>) -> bool {
    use BinaryFunction::*;
    matches!(
        node.op(),
        Op::Binary {
            function: Div | FloorDiv | FloorMod | Rem | Pow,
            ..
        }
    ) && !node.input(0).data_type().is_float()
}

/// Removes the lone Transpose in a slot, if it keeps the last axis among the last `axes`.
fn take_transpose(steps: &mut Steps<'_>, slot: Option<usize>, axes: usize) -> Option<u32> {
    let slot = slot?;
    let Op::Transpose { permutation } = steps.lone_node(slot)?.op() else {
        return None;
    };
    permutation
        .iter()
        .rev()
        .take(axes)
        .find(|&axis| axis + 1 == permutation.len())?;
    steps.slots[slot] = None;
    Some(slot as u32)
}
