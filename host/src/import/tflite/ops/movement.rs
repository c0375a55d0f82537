//! Operators that move elements to places that are known before the data is.

use armnn_plugin_api::ops::PadMode;
use armnn_plugin_api::{DataType, Op, Shape, TensorId};

use super::{Result, Site, code};
use crate::graph::SliceItem;
use crate::model::LowerError;

/// The rank of an input as the file counts it.
fn rank(site: &Site<'_, '_>, input: TensorId) -> usize {
    site.shape(input).rank().saturating_sub(site.is_complex().into())
}

pub(super) fn reshape(site: &mut Site<'_, '_>) -> Result {
    let input = site.input(0)?;
    let mut dims = match site.optional_input(1).map(|shape| site.shape(shape).rank()) {
        Some(1) => site.integers(1)?,
        // Old files have the shape as an option, where `[0]` stands for a scalar's.
        _ => match &site.options().numbers::<i32>(0)?[..] {
            [0] => Vec::new(),
            dims => dims.iter().copied().map(i64::from).collect(),
        },
    };
    dims.extend(site.is_complex().then_some(2));
    Ok(site.reshape_open(input, &dims)?)
}

pub(super) fn expand_dims(site: &mut Site<'_, '_>) -> Result {
    let input = site.input(0)?;
    let rank = rank(site, input) + 1;
    let axis = site.axis_input(1, rank)?;
    Ok(site.unsqueeze(input, axis)?)
}

pub(super) fn squeeze(site: &mut Site<'_, '_>) -> Result {
    let input = site.input(0)?;
    let (shape, rank) = (site.shape(input), rank(site, input));
    let listed: Vec<_> = site.options().numbers::<i32>(0)?.into_iter().map(i64::from).collect();
    let axes = match listed[..] {
        [] => (0..rank).filter(|&axis| shape[axis] == 1).collect(),
        _ => site.axes(&listed, rank)?,
    };
    Ok(site.squeeze(input, &axes)?)
}

pub(super) fn transpose(site: &mut Site<'_, '_>) -> Result {
    let (input, listed) = (site.input(0)?, site.integers(1)?);
    let permutation = listed.iter().map(|&axis| Ok(site.axis(axis, listed.len())?)).collect::<Result<Vec<_>>>()?;
    Ok(site.transpose(input, &permutation)?)
}

pub(super) fn broadcast(site: &mut Site<'_, '_>) -> Result {
    let (input, dims) = (site.input(0)?, site.sizes(1)?);
    Ok(site.broadcast(input, &dims)?)
}

pub(super) fn tile(site: &mut Site<'_, '_>) -> Result {
    let (input, multiples) = (site.input(0)?, site.sizes(1)?);
    Ok(site.tile(input, &multiples)?)
}

pub(super) fn reverse(site: &mut Site<'_, '_>) -> Result {
    let (input, listed) = (site.input(0)?, site.integers(1)?);
    let axes = site.axes(&listed, site.shape(input).rank())?;
    Ok(site.reverse(input, &axes)?)
}

pub(super) fn pad(site: &mut Site<'_, '_>) -> Result {
    let mode = match (site.code(), site.options().number::<u8>(0)?) {
        (code::MIRROR_PAD, 0) => PadMode::Reflect,
        (code::MIRROR_PAD, 1) => PadMode::Symmetric,
        (code::MIRROR_PAD, mode) => return Err(LowerError::Unsupported(format!("mode {mode} is not implemented"))),
        _ => PadMode::Constant,
    };
    let (input, pads) = (site.input_like_output(0)?, site.size_pairs(1)?);
    let value = site.optional_input(2).map(|_| site.input_like_output(2)).transpose()?;
    Ok(site.pad(input, mode, &pads, value)?)
}

pub(super) fn slice(site: &mut Site<'_, '_>) -> Result {
    let (input, starts, sizes) = (site.input(0)?, site.sizes(1)?, site.integers(2)?);
    let own = site.shape(input);
    // A size of -1 takes the rest of its axis.
    let size = |((&size, &start), &dim): ((&i64, &usize), &usize)| match size {
        -1 => dim.saturating_sub(start),
        _ => usize::try_from(size).unwrap_or(usize::MAX),
    };
    let shape = Shape::new(&sizes.iter().zip(&starts).zip(own.iter()).map(size).collect::<Vec<_>>())?;
    Ok(site.add(Op::Slice { steps: vec![1; sizes.len()], starts, shape }, [input])?)
}

pub(super) fn strided_slice(site: &mut Site<'_, '_>) -> Result {
    let (input, options) = (site.input(0)?, site.options());
    let (starts, ends, steps) = (site.integers(1)?, site.integers(2)?, site.integers(3)?);
    if [ends.len(), steps.len()] != [starts.len(); 2] {
        return Err(LowerError::Invalid("its begin, end and strides differ in length".into()));
    }
    let mut masks = [0; 5];
    (0..masks.len()).try_for_each(|field| options.number(field).map(|mask| masks[field] = mask))?;
    let end_is_offset = options.flag(5)?;
    let range =
        |at: usize| [starts[at], ends[at].saturating_add(if end_is_offset { starts[at] } else { 0 }), steps[at]];
    Ok(site.strided_slice(input, &SliceItem::from_masks((0..starts.len()).map(range), masks))?)
}

pub(super) fn concatenate(site: &mut Site<'_, '_>) -> Result {
    let axis = site.axis_option(0, site.shape(site.input(0)?).rank())?;
    let inputs = (0..site.input_count()).map(|index| rescaled_input(site, index)).collect::<Result<Vec<_>>>()?;
    let joined = site.concat(&inputs, axis)?;
    site.then_fused(1, joined)
}

/// An input at the output's scale, by the float rule of LiteRT's concatenation.
fn rescaled_input(site: &mut Site<'_, '_>, index: usize) -> Result {
    let (input, output) = (site.input(index)?, site.declared(0)?);
    let element = site.info(input).element.clone();
    let (Some((scale, zero)), Some((output_scale, output_zero))) = (element.per_tensor(), output.per_tensor()) else {
        return site.input_like_output(index);
    };
    if element == output || !matches!(output.data_type, DataType::U8 | DataType::I8 | DataType::I16) {
        return site.input_like_output(index);
    }
    let factor = scale * (1.0 / output_scale);
    let entry = |stored: i32| (stored as f32 * factor + -zero as f32 * factor).round() + output_zero as f32;
    Ok(site.table(input, output, |stored| entry(stored).into())?)
}

pub(super) fn pack(site: &mut Site<'_, '_>) -> Result {
    let axis = site.axis_option(1, site.shape(site.input(0)?).rank() + 1)?;
    let inputs = (0..site.input_count()).map(|index| site.input_like_output(index)).collect::<Result<Vec<_>>>()?;
    Ok(site.stack(&inputs, axis)?)
}

pub(super) fn unpack(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let (input, outputs) = (site.input(0)?, site.operator.outputs.len());
    let shape = site.shape(input);
    let axis = site.axis_option(1, shape.rank())?;
    if shape[axis] != outputs {
        return Err(LowerError::Invalid(format!("it has {outputs} outputs for axis {axis} of {shape}")));
    }
    Ok(site.unstack(input, axis)?)
}

pub(super) fn split(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let (input, parts) = (site.input(1)?, site.operator.outputs.len());
    let shape = site.shape(input);
    let axis = site.axis_input(0, shape.rank())?;
    Ok(site.split(input, axis, &vec![shape[axis] / parts.max(1); parts])?)
}

pub(super) fn split_by_sizes(site: &mut Site<'_, '_>) -> Result<Vec<TensorId>> {
    let (input, listed) = (site.input(0)?, site.integers(1)?);
    let shape = site.shape(input);
    let axis = site.axis_input(2, shape.rank())?;
    // A size of -1 takes what the others leave.
    let known = listed.iter().filter_map(|&size| usize::try_from(size).ok());
    let rest = known.fold(shape[axis], usize::saturating_sub);
    let sizes: Vec<_> = listed.iter().map(|&size| usize::try_from(size).unwrap_or(rest)).collect();
    Ok(site.split(input, axis, &sizes)?)
}
