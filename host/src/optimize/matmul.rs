//! Gives a matrix product the transposes of its inputs, and makes one by a constant a `FullyConnected`, which can take
//! a bias and a clamp.

use armnn_plugin_api::ops::{BinaryFunction, Bounds, Hybrid};
use armnn_plugin_api::{DataType, Op, TensorId};

use super::transposes::transposed;
use super::{Patch, Site, Value};

pub(super) fn simplify(site: Site<'_>, patch: &mut Patch) -> Option<Vec<TensorId>> {
    let &Op::MatMul { transpose_a, transpose_b, rounding } = site.op() else { return None };
    let (a, b) = (site.input(0)?, site.input(1)?);
    let like_weights = b.info().data_type() == DataType::F32
        || (b.info().data_type().size() == 1 && b.info().quantization().is_some());
    if b.is_static() && b.shape().rank() == 2 && like_weights && !transpose_a {
        let (input, mut weights) = (patch.tap(a), patch.tap(b));
        if !transpose_b {
            weights = patch.transpose_matrices(weights).ok()?;
        }
        let op = Op::FullyConnected { rounding, hybrid: Hybrid::Off, clamp: Bounds::NONE };
        return Some(vec![patch.repeat(site, op, &[input, weights])?]);
    }
    let (from_a, from_b) = (swapped(a), swapped(b));
    from_a.or(from_b)?;
    let inputs = [from_a.unwrap_or(a), from_b.unwrap_or(b)].map(|input| patch.tap(input));
    let op = Op::MatMul {
        transpose_a: transpose_a != from_a.is_some(),
        transpose_b: transpose_b != from_b.is_some(),
        rounding,
    };
    Some(vec![patch.repeat(site, op, &inputs)?])
}

/// Moves a constant factor from a float product to its first input, where that is smaller, as it is in attention. From there
/// it mostly reaches some weights.
pub(super) fn scale_input(site: Site<'_>, patch: &mut Patch) -> Option<Vec<TensorId>> {
    let &Op::Binary { function: function @ (BinaryFunction::Mul | BinaryFunction::Div), clamp: Bounds::NONE, .. } =
        site.op()
    else {
        return None;
    };
    let orders = if function == BinaryFunction::Mul { 2 } else { 1 };
    let (product, factor) = site.either_way().take(orders).find_map(|(result, factor)| {
        let product = result.sole_producer().filter(|first| matches!(first.op(), Op::MatMul { .. }))?;
        // An extreme factor could overflow where it did not.
        (1e-3..1e3).contains(&factor.scalar()?.abs()).then_some((product, factor))
    })?;
    let (a, b) = (product.input(0)?, product.input(1)?);
    let pays = a.shape().element_count() <= site.result().shape.element_count() && product.result() == site.result();
    (pays && a.info().data_type() == DataType::F32).then_some(())?;
    let [a, b, factor] = [a, b, factor].map(|value| patch.tap(value));
    let factor = patch.reshape(factor, &[]).ok()?;
    let scaled = patch.binary(function, a, factor).ok()?;
    Some(vec![patch.repeat(product, product.op().clone(), &[scaled, b])?])
}

/// The source of a transpose of just the last two axes.
fn swapped(value: Value<'_>) -> Option<Value<'_>> {
    let (source, permutation) = transposed(value)?;
    let rows = permutation.len() - 2;
    permutation.iter().copied().eq((0..rows).chain([rows + 1, rows])).then_some(source)
}
