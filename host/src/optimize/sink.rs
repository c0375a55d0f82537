//! Moves transposes and reshapes past the nodes that read them, until they meet another and cancel.

use armnn_plugin_api::{Op, Shape, TensorId};

use super::transposes::{moves_nothing, transposed};
use super::{Patch, Site, Value};
use crate::graph::inverse;

pub(super) fn transpose(site: Site<'_>, patch: &mut Patch) -> Option<Vec<TensorId>> {
    let rank = site.outputs().next()?.shape().rank();
    let operands: Vec<_> = match site.op() {
        Op::Concat { .. } => site.inputs().collect(),
        _ if site.is_elementwise() => site.operands().collect(),
        _ => site.input(0).into_iter().collect(),
    };
    let largest = operands.iter().map(|operand| operand.shape().element_count()).max()?;
    let leads = |operand: &&Value<'_>| operand.shape().rank() == rank && !operand.is_static();
    let leaders = operands
        .iter()
        .filter(leads)
        .filter(|operand| !site.is_elementwise() || operand.shape().element_count() == largest);
    let (origin, permutation) = leaders.copied().find_map(transposed)?;
    let (op, back) = (permuted(site, permutation)?, inverse(permutation));

    let before = |operand: Value<'_>| match transposed(operand) {
        Some((source, own)) if own == permutation => Some(patch.tap(source)),
        _ => {
            let dims = [&vec![1; rank - operand.shape().rank()][..], &operand.shape()].concat();
            let cheap = operand.is_static()
                || (operand != origin && operand.is_read_by(&Op::Transpose { permutation: back.clone() }))
                || moves_nothing(&dims, &back)
                || 4 * operand.shape().element_count() <= largest;
            let operand = cheap.then(|| patch.tap(operand))?;
            let aligned = patch.reshape(operand, &dims).ok()?;
            patch.transpose(aligned, &back).ok()
        }
    };
    let inputs = operands.into_iter().map(before).collect::<Option<Vec<_>>>()?;
    let result = patch.repeat(site, op, &inputs)?;
    Some(vec![patch.transpose(result, permutation).ok()?])
}

/// The operator that has the same effect before a transpose as that of `site` has after it.
fn permuted(site: Site<'_>, permutation: &[usize]) -> Option<Op> {
    fn reordered<T: Copy>(values: &[T], back: &[usize]) -> Vec<T> {
        back.iter().map(|&axis| values[axis]).collect()
    }
    let back = inverse(permutation);
    // Rows are only fast along the last axis, so these move only where that is what they get.
    let last = |axis: usize| Some(permutation[axis]).filter(|&axis| axis + 1 == permutation.len());
    Some(match *site.op() {
        _ if site.is_elementwise() => site.op().clone(),
        Op::Concat { axis } => Op::Concat { axis: permutation[axis] },
        Op::Pad { mode, ref before, ref after } => {
            Op::Pad { mode, before: reordered(before, &back), after: reordered(after, &back) }
        }
        Op::Slice { ref starts, ref steps, shape } => {
            let shape = Shape::new(&reordered(&shape, &back)).ok()?;
            Op::Slice { starts: reordered(starts, &back), steps: reordered(steps, &back), shape }
        }
        // A quantized product rounds at each step, so its order matters.
        Op::Reduce { function, ref axes } if function != crate::ops::ReduceFunction::Product => {
            Op::Reduce { function, axes: (0..back.len()).filter(|&axis| axes.contains(&back[axis])).collect() }
        }
        Op::ArgReduce { function, axis } => Op::ArgReduce { function, axis: last(axis)? },
        Op::Softmax { axis, beta } => Op::Softmax { axis: last(axis)?, beta },
        Op::LogSoftmax { axis, beta } => Op::LogSoftmax { axis: last(axis)?, beta },
        _ => return None,
    })
}

/// A function of one tensor then meets the node before the reshape, which may take it in.
pub(super) fn reshape(site: Site<'_>, patch: &mut Patch) -> Option<Vec<TensorId>> {
    let input = site.input(0).filter(|_| site.is_elementwise())?;
    let reshape = input.sole_producer().filter(|first| matches!(first.op(), Op::Reshape { .. }))?;
    site.operands().skip(1).all(|other| other.scalar().is_some()).then_some(())?;
    let mut inputs = vec![patch.tap(reshape.input(0)?)];
    for other in site.operands().skip(1) {
        let other = patch.tap(other);
        inputs.push(patch.reshape(other, &[]).ok()?);
    }
    let result = patch.repeat(site, site.op().clone(), &inputs)?;
    Some(vec![patch.name(reshape.name()).reshape(result, &site.result().shape).ok()?])
}
