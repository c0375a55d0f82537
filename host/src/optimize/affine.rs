//! Gives a scale or an offset for each filter to the float product before it. Batch normalization is one of each.

use armnn_plugin_api::ops::{BinaryFunction, Bounds};
use armnn_plugin_api::{DataType, Op, TensorId};

use super::{Patch, Site, Value};

pub(super) fn fold(site: Site<'_>, patch: &mut Patch) -> Option<Vec<TensorId>> {
    use BinaryFunction::*;
    let &Op::Binary { function: function @ (Add | Sub | Mul | Div), clamp, .. } = site.op() else { return None };
    let orders = if matches!(function, Add | Mul) { 2 } else { 1 };
    let (product, terms) =
        site.either_way().take(orders).find_map(|(input, terms)| Some((input.sole_producer()?, per_filter(terms)?)))?;
    let mut op = product.op().clone();
    let filter_axis = match op {
        Op::Conv { .. } | Op::TransposeConv { .. } | Op::FullyConnected { .. } => 0,
        Op::DepthwiseConv { .. } => 3,
        _ => return None,
    };
    let unclamped = std::mem::replace(op.clamp_mut()?, clamp) == Bounds::NONE;
    let (weights, filters) = (product.input(1)?, *product.result().shape.last()?);
    let fits = site.result().data_type() == DataType::F32 && product.inputs().skip(1).all(Value::is_static);
    let divides_by_zero = function == Div && terms.constant()?.to_f64().contains(&0.0);
    (unclamped && fits && !divides_by_zero).then_some(())?;

    let (input, mut new_weights, terms) = (patch.tap(product.input(0)?), patch.tap(weights), patch.tap(terms));
    let count = patch.shape(terms).element_count();
    let terms = patch.reshape(terms, &[count]).ok()?;
    if matches!(function, Mul | Div) {
        let mut dims = vec![1; weights.shape().rank()];
        dims[filter_axis] = count;
        let factors = patch.reshape(terms, &dims).ok()?;
        new_weights = patch.binary(function, new_weights, factors).ok()?;
    }
    let bias = match product.input(2) {
        Some(bias) => patch.tap(bias),
        None => patch.filled(DataType::F32, 0.0, &[filters]).ok()?,
    };
    let bias = patch.binary(function, bias, terms).ok()?;
    Some(vec![patch.repeat(product, op, &[input, new_weights, bias])?])
}

/// A constant that varies along the last axis alone. Infinities would meet zeros that they do not meet now.
pub(super) fn per_filter(value: Value<'_>) -> Option<Value<'_>> {
    let along_last = value.shape().element_count() == value.shape().last().copied().unwrap_or(1);
    (along_last && value.constant()?.to_f64().iter().all(|term| term.is_finite())).then_some(value)
}
