//! Operators whose result follows from shapes, or from a few numbers.

use armnn_plugin_api::Shape;

use super::{Result, Site, code};
use crate::model::LowerError;

/// A constant of the declared type.
fn integers(site: &mut Site<'_, '_>, shape: impl Into<Shape>, values: &[usize]) -> Result {
    let (values, element) = (values.iter().map(|&value| value as i64).collect::<Vec<_>>(), site.declared(0)?);
    let wide = site.values(shape, &values)?;
    let narrow = site.cast(wide, element)?;
    site.folded(narrow)
}

pub(super) fn shape(site: &mut Site<'_, '_>) -> Result {
    let shape = site.shape(site.input(0)?);
    let dims = &shape[..shape.rank().saturating_sub(site.is_complex().into())];
    if site.code() == code::RANK { integers(site, [], &[dims.len()]) } else { integers(site, [dims.len()], dims) }
}

pub(super) fn broadcast_shapes(site: &mut Site<'_, '_>) -> Result {
    let (a, b) = (Shape::new(&site.sizes(0)?)?, Shape::new(&site.sizes(1)?)?);
    let both = a.broadcast(&b).ok_or_else(|| LowerError::Invalid(format!("{a} and {b} do not broadcast")))?;
    integers(site, [both.rank()], &both)
}

pub(super) fn fill(site: &mut Site<'_, '_>) -> Result {
    let (dims, value) = (site.sizes(0)?, site.input(1)?);
    let value = site.reshape(value, &[])?;
    Ok(site.broadcast(value, &dims)?)
}

pub(super) fn zeros_like(site: &mut Site<'_, '_>) -> Result {
    let (shape, element) = (site.shape(site.input(0)?), site.declared(0)?);
    Ok(site.filled(element, 0.0, &shape)?)
}

/// The coordinates of the elements that are not zero.
pub(super) fn true_places(site: &mut Site<'_, '_>) -> Result {
    let data = site.data(0)?;
    let (shape, values) = (data.info().shape, data.view().to_f64());
    let (places, strides) = ((0..values.len()).filter(|&place| values[place] != 0.0), shape.strides());
    let coordinates = |place: usize| (0..shape.rank()).map(move |axis| place / strides[axis] % shape[axis]);
    let (count, all) = (places.clone().count(), places.flat_map(coordinates).collect::<Vec<_>>());
    integers(site, [count, shape.rank()], &all)
}
