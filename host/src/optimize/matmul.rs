//! Gives a matrix product the transposes of its inputs, and makes one by a constant a `FullyConnected`, which can take
//! a bias and a clamp.

use armnn_plugin_api::ops::{Bounds, Hybrid};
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

/// The source of a transpose of just the last two axes.
fn swapped(value: Value<'_>) -> Option<Value<'_>> {
    let (source, permutation) = transposed(value)?;
    let rows = permutation.len() - 2;
    permutation.iter().copied().eq((0..rows).chain([rows + 1, rows])).then_some(source)
}
