//! Operators that move elements to places that are known before the data is.

use armnn_plugin_api::ops::PadMode;
use armnn_plugin_api::{Shape, TensorId};

use super::{Result, Site, invalid, unimplemented};
use crate::graph::SliceItem;

pub(super) fn reshape(site: &mut Site<'_, '_>) -> Result {
    let (x, mut dims) = (site.input(0)?, site.integers(1)?);
    if !site.node.flag("allowzero") {
        dims.iter_mut()
            .zip(site.shape(x).iter())
            .filter(|(dim, _)| **dim == 0)
            .for_each(|(dim, &own)| *dim = own as i64);
    }
    Ok(site.reshape_open(x, &dims)?)
}

pub(super) fn flatten(site: &mut Site<'_, '_>) -> Result {
    let x = site.input(0)?;
    let shape = site.shape(x);
    let axis = if site.node.int("axis", 1) == shape.rank() as i64 { shape.rank() } else { site.axis_of(x, "axis", 1)? };
    Ok(site.reshape(x, &[shape[..axis].iter().product(), shape[axis..].iter().product()])?)
}

pub(super) fn squeeze(site: &mut Site<'_, '_>) -> Result {
    let x = site.input(0)?;
    let shape = site.shape(x);
    let axes = match site.list("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(listed) => site.axes(&listed, shape.rank())?,
        None => (0..shape.rank()).filter(|&axis| shape[axis] == 1).collect(),
    };
    Ok(site.squeeze(x, &axes)?)
}

pub(super) fn unsqueeze(site: &mut Site<'_, '_>) -> Result {
    let (x, listed) = (site.input(0)?, site.list("axes", 1)?.unwrap_or_default());
    let mut dims = site.shape(x).to_vec();
    let axes = site.axes(&listed, Shape::new(&vec![1; dims.len() + listed.len()])?.rank())?;
    if axes.len() < listed.len() {
        return invalid(format!("an axis is repeated in {listed:?}"));
    }
    axes.into_iter().for_each(|axis| dims.insert(axis, 1));
    Ok(site.reshape(x, &dims)?)
}

pub(super) fn transpose(site: &mut Site<'_, '_>) -> Result {
    let x = site.input(0)?;
    let (listed, rank) = (site.node.ints("perm"), site.rank(x));
    let permutation = if listed.is_some() { site.listed_axes(listed, rank)? } else { (0..rank).rev().collect() };
    Ok(site.transpose(x, &permutation)?)
}

pub(super) fn expand(site: &mut Site<'_, '_>) -> Result {
    let (x, wanted) = (site.input(0)?, Shape::new(&site.sizes(1)?)?);
    let shape = site.shape(x).broadcast(&wanted).unwrap_or(wanted);
    Ok(site.broadcast(x, &shape)?)
}

pub(super) fn tile(site: &mut Site<'_, '_>) -> Result {
    let (x, multiples) = (site.input(0)?, site.sizes(1)?);
    Ok(site.tile(x, &multiples)?)
}

/// Exporters join tensors of shape `[0]` to those of any other.
pub(super) fn concat(site: &mut Site<'_, '_>) -> Result {
    let (first, mut inputs) = (site.input(0)?, site.all_inputs()?);
    inputs.retain(|&input| site.shape(input).element_count() > 0);
    let inputs = if inputs.is_empty() {
        site.all_inputs()?.into_iter().filter(|&input| site.rank(input) == site.rank(first)).collect()
    } else {
        inputs
    };
    let axis = site.axis_of(inputs[0], "axis", 0)?;
    Ok(site.concat(&inputs, axis)?)
}

pub(super) fn split(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let (x, parts) = (site.input(0)?, site.node.wanted.len());
    let axis = site.axis_of(x, "axis", 0)?;
    let size = site.shape(x)[axis];
    let sizes: Vec<_> = match site.list("split", 1)?.filter(|sizes| !sizes.is_empty()) {
        Some(listed) => listed.into_iter().map(|size| size as usize).collect(),
        None => {
            (0..parts).map(|part| size.div_ceil(parts).min(size.saturating_sub(part * size.div_ceil(parts)))).collect()
        }
    };
    Ok(site.split(x, axis, &sizes)?)
}

pub(super) fn slice(site: &mut Site<'_, '_>) -> Result {
    let x = site.input(0)?;
    let (shape, starts, ends) =
        (site.shape(x), site.list("starts", 1)?.unwrap_or_default(), site.list("ends", 2)?.unwrap_or_default());
    let listed = site.list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let (axes, steps) =
        (site.listed_axes(Some(&listed), shape.rank())?, site.list("steps", 4)?.unwrap_or(vec![1; starts.len()]));
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] {
        return invalid("its starts, ends, axes and steps differ in length");
    }
    let mut items = vec![SliceItem::ALL; shape.rank()];
    for (at, axis) in axes.into_iter().enumerate() {
        // Unlike NumPy's, a start before the first cell is that cell even when going backwards.
        items[axis] = SliceItem::Range {
            start: Some(starts[at].max(-(shape[axis] as i64))),
            end: Some(ends[at]),
            step: steps[at],
        };
    }
    Ok(site.strided_slice(x, &items)?)
}

/// Pads by each positive amount, and crops by each negative one.
fn pad_or_crop(
    site: &mut Site<'_, '_>,
    mut x: TensorId,
    mode: PadMode,
    edges: &[[i64; 2]],
    value: Option<TensorId>,
) -> Result {
    for (axis, edge) in edges.iter().enumerate() {
        let [before, after] = edge.map(|amount| amount.min(0).unsigned_abs() as usize);
        let size = site.shape(x)[axis].saturating_sub(before).saturating_sub(after);
        x = site.narrow(x, axis, before, size)?;
    }
    let mut pads: Vec<_> = edges.iter().map(|edge| edge.map(|amount| amount.max(0) as usize)).collect();
    // A reflection that is wider than its input is a reflection of a reflection.
    while mode == PadMode::Reflect
        && site.shape(x).iter().zip(&pads).any(|(&size, pad)| size > 1 && pad[0].max(pad[1]) >= size)
    {
        let now: Vec<_> = site
            .shape(x)
            .iter()
            .zip(&pads)
            .map(|(&size, pad)| pad.map(|amount| if size > 1 && amount >= size { size - 1 } else { 0 }))
            .collect();
        x = site.pad(x, mode, &now, None)?;
        pads.iter_mut().zip(now).for_each(|(pad, done)| *pad = [pad[0] - done[0], pad[1] - done[1]]);
    }
    Ok(site.pad(x, mode, &pads, value)?)
}

pub(super) fn pad(site: &mut Site<'_, '_>) -> Result {
    let mode = match site.node.text("mode", "constant") {
        "constant" => PadMode::Constant,
        "reflect" => PadMode::Reflect,
        "edge" => PadMode::Edge,
        "wrap" => PadMode::Wrap,
        other => return unimplemented(format_args!("the mode `{other}`")),
    };
    let (x, amounts, listed) = (site.input(0)?, site.list("pads", 1)?.unwrap_or_default(), site.list("axes", 3)?);
    let axes = site.listed_axes(listed.as_deref(), site.rank(x))?;
    if amounts.len() != 2 * axes.len() {
        return invalid(format!("it has {} pads for {} axes", amounts.len(), axes.len()));
    }
    let mut edges = vec![[0; 2]; site.rank(x)];
    axes.iter().enumerate().for_each(|(at, &axis)| edges[axis] = [amounts[at], amounts[axes.len() + at]]);
    let constant = site.node.float("value", 0.0);
    let value = if constant == 0.0 { site.given(2) } else { Some(site.number_like(x, constant)?) };
    pad_or_crop(site, x, mode, &edges, value.filter(|_| mode == PadMode::Constant))
}

pub(super) fn centre(site: &mut Site<'_, '_>) -> Result {
    let (x, sizes) = (site.input(0)?, site.sizes(1)?);
    let mut edges = vec![[0; 2]; site.rank(x)];
    for (axis, size) in site.listed_axes(site.node.ints("axes"), site.rank(x))?.into_iter().zip(sizes) {
        let change = size as i64 - site.shape(x)[axis] as i64;
        edges[axis] = [change / 2, change - change / 2];
    }
    pad_or_crop(site, x, PadMode::Constant, &edges, None)
}

pub(super) fn move_depth(site: &mut Site<'_, '_>) -> Result {
    let (x, block, node) = (site.input(0)?, site.count("blocksize", 0)?, site.node);
    Ok(site.channels_first(x, |graph, x| {
        let (last, area) = (graph.shape(x).rank().saturating_sub(1), block.saturating_mul(block).max(1));
        match (node.name.as_str(), node.text("mode", "DCR")) {
            ("SpaceToDepth", _) => graph.space_to_depth(x, block),
            (_, "CRD") => {
                graph.channel_shuffle(x, last, graph.shape(x)[last] / area).and_then(|x| graph.depth_to_space(x, block))
            }
            _ => graph.depth_to_space(x, block),
        }
    })?)
}
