//! The losses of classification.

use armnn_plugin_api::ops::ReduceFunction;
use armnn_plugin_api::{Op, TensorId};

use super::indexing::take_along;
use super::{Result, Site, calc, invalid};

pub(super) fn loss(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let (mut scores, labels, node) = (site.input(0)?, site.indices(1)?, site.node);
    if node.name == "SoftmaxCrossEntropyLoss" {
        scores = site.add(Op::LogSoftmax { axis: 1, beta: 1.0 }, [scores])?;
    }
    let (shape, data_type) = (site.shape(labels), site.type_of(scores));
    let counts = match node.attribute("ignore_index") {
        Some(_) => calc!(site, NotEqual(labels, { node.int("ignore_index", 0) as f64 })),
        None => calc!(site, Equal(labels, labels)),
    };
    let labels = calc!(site, Where(counts, labels, 0.0));
    let weights = match site.given(2) {
        Some(by_class) => site.add(Op::Gather { axis: 0, batch_dims: 0 }, [by_class, labels])?,
        None => site.filled(data_type, 1.0, &shape)?,
    };
    let places = site.unsqueeze(labels, 1)?;
    let chosen = take_along(site, scores, places, 1)?;
    let losses = calc!(site, Where(counts, Mul(Neg({ site.reshape(chosen, &shape)? }), weights), 0.0));
    let axes: Vec<_> = (0..shape.rank()).collect();
    let total = |site: &mut Site<'_, '_>, terms| {
        site.reduce(ReduceFunction::Sum, terms, &axes).and_then(|sum| site.reshape(sum, &[]))
    };
    let weights = calc!(site, Where(counts, weights, 0.0));
    let loss = match node.text("reduction", "mean") {
        "none" => losses,
        "sum" => total(site, losses)?,
        "mean" => calc!(site, Div({ total(site, losses)? }, { total(site, weights)? })),
        other => return invalid(format!("its reduction is `{other}`")),
    };
    Ok(vec![loss, scores])
}
