//! Operators that move elements to or from places that a tensor gives.

use armnn_plugin_api::ops::ScatterFunction;
use armnn_plugin_api::{DataType, Op, TensorId};

use super::{Result, Site, calc, unimplemented};

pub(super) fn gather(site: &mut Site<'_, '_>) -> Result {
    let (x, indices) = (site.input(0)?, site.indices(1)?);
    let axis = site.axis_of(x, "axis", 0)?;
    Ok(site.add(Op::Gather { axis, batch_dims: 0 }, [x, indices])?)
}

pub(super) fn gather_nd(site: &mut Site<'_, '_>) -> Result {
    let (x, indices, batch_dims) = (site.input(0)?, site.indices(1)?, site.count("batch_dims", 0)?);
    Ok(site.add(Op::GatherNd { batch_dims }, [x, indices])?)
}

/// The coordinates of each of `indices`, with its own value in place of that along `axis`.
fn addresses(site: &mut Site<'_, '_>, indices: TensorId, axis: usize) -> Result {
    let (shape, indices) = (site.shape(indices), site.cast(indices, DataType::I64)?);
    let (own, axes) = (site.coordinates(&shape)?, site.positions(DataType::I64, shape.rank(), 1)?);
    Ok(calc!(site, Where(Equal(axes, { axis as f64 }), { site.unsqueeze(indices, shape.rank())? }, own)))
}

/// For each of `indices`, the element at its place but for `axis`, along which it says where.
pub(super) fn take_along(site: &mut Site<'_, '_>, x: TensorId, indices: TensorId, axis: usize) -> Result {
    let (own, theirs) = (site.shape(x), site.shape(indices));
    if axis + 1 == own.rank() && theirs.split_last().is_some_and(|(_, rows)| *rows == own[..axis]) {
        return Ok(site.add(Op::Gather { axis, batch_dims: axis }, [x, indices])?);
    }
    let addresses = addresses(site, indices, axis)?;
    Ok(site.add(Op::GatherNd { batch_dims: 0 }, [x, addresses])?)
}

pub(super) fn gather_elements(site: &mut Site<'_, '_>) -> Result {
    let (x, indices) = (site.input(0)?, site.indices(1)?);
    take_along(site, x, indices, site.axis_of(x, "axis", 0)?)
}

pub(super) fn scatter(site: &mut Site<'_, '_>) -> Result {
    let function = match site.node.text("reduction", "none") {
        "none" => ScatterFunction::Update,
        "add" => ScatterFunction::Add,
        "mul" => ScatterFunction::Mul,
        "max" => ScatterFunction::Max,
        "min" => ScatterFunction::Min,
        other => return unimplemented(format_args!("the reduction `{other}`")),
    };
    let (x, mut indices, updates) = (site.input(0)?, site.indices(1)?, site.input(2)?);
    if site.node.name != "ScatterND" {
        indices = addresses(site, indices, site.axis_of(x, "axis", 0)?)?;
    }
    Ok(site.add(Op::ScatterNd { function }, [x, indices, updates])?)
}

pub(super) fn one_hot(site: &mut Site<'_, '_>) -> Result {
    let ([indices, _, values], depth) =
        (site.inputs()?, site.data(1)?.view().to_f64().first().map_or(0.0, |depth| depth.trunc()));
    let (indices, axis) =
        (site.cast(indices, DataType::I64)?, site.axis(site.node.int("axis", -1), site.rank(indices) + 1)?);
    let indices = if site.node.opset < 11 {
        indices
    } else {
        calc!(site, Where(Less(indices, 0.0), Add(indices, depth), indices))
    };
    let values = site.split(values, 0, &[1, 1])?;
    Ok(site.one_hot(indices, depth as usize, axis, [values[0], values[1]])?)
}

pub(super) fn reverse_sequence(site: &mut Site<'_, '_>) -> Result {
    let (x, lengths) = (site.input(0)?, site.indices(1)?);
    let (batch, time) = (site.axis_of(x, "batch_axis", 1)?, site.axis_of(x, "time_axis", 0)?);
    Ok(site.reverse_sequences(x, lengths, batch, time)?)
}

/// For a matrix of this size, how far each element is above the main diagonal.
pub(super) fn diagonals(site: &mut Site<'_, '_>, rows: usize, columns: usize) -> Result {
    Ok(calc!(site, Sub({ site.positions(DataType::I64, columns, 1)? }, { site.positions(DataType::I64, rows, 2)? })))
}

pub(super) fn triangle(site: &mut Site<'_, '_>) -> Result {
    let x = site.input(0)?;
    let (shape, rows) = (site.shape(x), site.axis(-2, site.rank(x))?);
    let first = match site.given(1) {
        Some(offset) => site.reshape(offset, &[])?,
        None => site.scalar(DataType::I64, 0.0)?,
    };
    let diagonals = diagonals(site, shape[rows], shape[rows + 1])?;
    let kept = if site.node.int("upper", 1) != 0 {
        calc!(site, GreaterOrEqual(diagonals, first))
    } else {
        calc!(site, LessOrEqual(diagonals, first))
    };
    site.choose(kept, x, 0.0)
}
