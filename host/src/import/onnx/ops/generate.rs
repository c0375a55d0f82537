//! Operators whose result follows from shapes.

use armnn_plugin_api::DataType;

use super::indexing::diagonals;
use super::{Result, Site, calc, invalid};

pub(super) fn shape(site: &mut Site<'_, '_>) -> Result {
    let shape = site.shape(site.input(0)?);
    if site.node.name == "Size" {
        return Ok(site.values([], &[shape.element_count() as i64])?);
    }
    let rank = shape.rank() as i64;
    let place = |name: &str, default: i64| {
        Some(site.node.int(name, default))
            .map_or(0, |at| if at < 0 { at.saturating_add(rank) } else { at })
            .clamp(0, rank) as usize
    };
    let dims: Vec<_> =
        shape.get(place("start", 0)..place("end", rank)).unwrap_or_default().iter().map(|&dim| dim as i64).collect();
    Ok(site.values([dims.len()], &dims)?)
}

pub(super) fn constant_of_shape(site: &mut Site<'_, '_>) -> Result {
    let dims = site.sizes(0)?;
    let value = match site.node.value.clone() {
        Some((info, data)) => site.constant(info, data).and_then(|value| site.reshape(value, &[])),
        None => site.scalar(DataType::F32, 0.0),
    }?;
    Ok(site.broadcast(value, &dims)?)
}

pub(super) fn eye(site: &mut Site<'_, '_>) -> Result {
    let x = site.input(0)?;
    let (&[rows, columns], data_type) = (&*site.shape(x), site.type_named("dtype", site.type_of(x))?) else {
        return invalid("its input is no matrix");
    };
    let chosen = calc!(site, Equal({ diagonals(site, rows, columns)? }, { site.node.int("k", 0) as f64 }));
    Ok(site.cast(chosen, data_type)?)
}
