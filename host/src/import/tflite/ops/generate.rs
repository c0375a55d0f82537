//! Operators whose result follows from shapes, or from a few numbers.

use armnn_plugin_api::ops::BinaryFunction;
use armnn_plugin_api::{DataType, Shape};

use super::{Result, Site};
use crate::model::LowerError;

/// A constant of the declared type.
fn integers(site: &mut Site<'_, '_>, shape: impl Into<Shape>, values: &[usize]) -> Result {
    let values = values.iter().map(|&value| value as i64).collect::<Vec<_>>();
    let element = site.declared(0)?;
    let wide = site.values(shape, &values)?;
    let narrow = site.cast(wide, element)?;
    site.folded(narrow)
}

/// The first input's dimensions in the file, without the axis that the importer adds to a complex
/// tensor.
fn input_dims(site: &Site<'_, '_>) -> Result<Vec<usize>> {
    let shape = site.shape(site.input(0)?);
    Ok(shape[..shape.rank().saturating_sub(site.is_complex().into())].to_vec())
}

pub(super) fn shape(site: &mut Site<'_, '_>, out_type: Option<DataType>) -> Result {
    site.check_output_type("out_type", out_type)?;
    let dims = input_dims(site)?;
    integers(site, [dims.len()], &dims)
}

pub(super) fn rank(site: &mut Site<'_, '_>) -> Result {
    let rank = input_dims(site)?.len();
    integers(site, [], &[rank])
}

pub(super) fn broadcast_shapes(site: &mut Site<'_, '_>) -> Result {
    let a = Shape::new(&site.sizes(0)?)?;
    let b = Shape::new(&site.sizes(1)?)?;
    let both = a
        .broadcast(&b)
        .ok_or_else(|| LowerError::Invalid(format!("{a} and {b} do not broadcast")))?;
    integers(site, [both.rank()], &both)
}

pub(super) fn fill(site: &mut Site<'_, '_>) -> Result {
    let dims = site.sizes(0)?;
    let value = site.input(1)?;
    let value = site.reshape(value, &[])?;
    Ok(site.broadcast(value, &dims)?)
}

pub(super) fn range(site: &mut Site<'_, '_>) -> Result {
    let inputs @ [first, _, step] = site.inputs()?;
    if inputs
        .iter()
        .any(|&input| site.shape(input).element_count() != 1)
    {
        return Err(LowerError::Invalid(
            "its start, limit and step must each be one number".into(),
        ));
    }
    let count = range_count(site)?;
    let positions = site.positions(DataType::I64, count, 1)?;
    let first = site.reshape(first, &[])?;
    site.widened(first, |site, first| {
        let data_type = site.info(first).data_type();
        let step = site.reshape(step, &[])?;
        let step = site.cast(step, data_type)?;
        let positions = site.cast(positions, data_type)?;
        let offsets = site.binary(BinaryFunction::Mul, positions, step)?;
        Ok(site.binary(BinaryFunction::Add, offsets, first)?)
    })
}

/// LiteRT counts floats in f32, and integers exactly.
fn range_count(site: &mut Site<'_, '_>) -> Result<usize> {
    let count = if site.info(site.input(0)?).data_type().is_float() {
        let mut real = |index| -> Result<f32> { Ok(site.data(index)?.view().to_f64()[0] as f32) };
        let span = real(1)? - real(0)?;
        Some((span / real(2)?).ceil())
            .filter(|count| count.is_finite())
            .map(|count| count as usize)
    } else {
        let mut integer = |index| -> Result<i128> { Ok(site.integers(index)?[0].into()) };
        let span = integer(1)? - integer(0)?;
        let step = integer(2)?;
        let count = (span + step - step.signum()).checked_div(step);
        count.map(|count| usize::try_from(count.max(0)).unwrap_or(usize::MAX))
    };
    count.ok_or_else(|| LowerError::Invalid("its steps never reach its limit".into()))
}

pub(super) fn zeros_like(site: &mut Site<'_, '_>) -> Result {
    let shape = site.shape(site.input(0)?);
    let element = site.declared(0)?;
    Ok(site.filled(element, 0.0, &shape)?)
}
